// Frozen fixtures of stored data that involves several layers. Those of one layer are tested with that layer.

import fs from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import t from 'tap'
import { createVault, decrypt, generateKey, inspect } from '../../lib/index.js'
import { resolveKeys } from '../../lib/keys/parse.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { checkEarlierImport } from '../../lib/tree/earlier-import.js'
import { decryptTree } from '../../lib/tree/index.js'
import { runCli } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { getFixturePath, readFixture, readKeyFixture } from '../support/fixtures.js'
import { SIGNER, OTHER_SIGNER } from '../support/signing.js'

/** `a.ccr` was being rekeyed from `oldKey` to `newKey`, and its process was killed halfway through the header write. */
t.test('a frozen journal opens its torn container, and a sweep restores the old header', async (t) => {
  const { oldKey: key, files } = JSON.parse(readFixture('journal.json'))
  const directory = createTempDirectory(t)
  for (const [name, base64] of Object.entries(files)) fs.writeFileSync(join(directory, name), base64, 'base64')
  const decryptWithoutJournal = () => decrypt(fs.readFileSync(join(directory, 'a.ccr')), { key })
  await t.rejects(decryptWithoutJournal(), { code: 'HEADER_DAMAGED' })

  const vault = createVault({ store: fileStore(directory), key })
  t.equal(String(await vault.get('a')), 'journal')
  await vault.sweep({ olderThan: 0 })
  t.same(fs.readdirSync(directory), ['a.ccr'])
  t.equal(String(await decryptWithoutJournal()), 'journal')
})

t.test('a frozen signed import restores its modes, and is up to date only for its signer', async (t) => {
  const [id, store, output] = ['docs/a.txt', memoryStore(), join(createTempDirectory(t), 'out')]
  const { version } = await store.write(id, Readable.from([readFixture('import/signed.ccr')]))
  await decryptTree(store, output, { key: readKeyFixture('import/private.key'), signers: SIGNER.publicKey })
  t.equal(fs.readFileSync(join(output, id), 'utf8'), 'one')
  t.same(
    ['docs', id].map((name) => fs.statSync(join(output, name)).mode & 0o777),
    [0o750, 0o640],
  )

  const original = JSON.parse(readFixture('import/signed-original.json'))
  const check = (keyName, { privateKey: signingKey }) => {
    const options = { key: resolveKeys(readKeyFixture(keyName)).keys, signingKey, overwrite: false }
    return checkEarlierImport({ store, id, name: id, version }, original, options)
  }
  t.same(await check('import/private.key', SIGNER), { otherKeys: [] }, 'by the sealed field')
  t.same(await check('import/public.key', SIGNER), { otherKeys: [] }, 'by the salt')
  t.equal(await check('import/public.key', OTHER_SIGNER), undefined, 'another signer imports it again')
})

t.test('a frozen public-key import is up to date only for its context', async (t) => {
  const [id, store, container] = ['docs/a.txt', memoryStore(), readFixture('import/context.ccr')]
  t.equal(String(await decrypt(container, { key: readKeyFixture('import/private.key'), context: 'tenant' })), 'one')
  const { version } = await store.write(id, Readable.from([container]))
  const original = JSON.parse(readFixture('import/signed-original.json'))
  const options = { key: resolveKeys(readKeyFixture('import/public.key')).keys, overwrite: false }
  const checkContext = (context) =>
    checkEarlierImport({ store, id, name: id, version }, original, { ...options, context })
  t.same([await checkContext('tenant'), await checkContext('other')], [{ otherKeys: [] }, undefined])
})

t.test('a frozen signed archive extracts, and shows its sources', async (t) => {
  const [archive, keyPath] = ['archives/signed.tar.zst.ccr', 'archives/key'].map(getFixturePath)
  const flags = ['-k', keyPath, '--signer', SIGNER.publicKey]
  const { stdout } = await runCli(['inspect', archive, ...flags])
  t.match(stdout, /^\s*source\b.*"\/srv\/source\/docs", stored as "source\/docs"$/m)
  t.match(await runCli(['extract', archive, '--to-stdout', ...flags]), { code: 0, stdout: /^one$/ })
  await t.rejects(inspect(archive, { key: readKeyFixture('archives/key'), signers: OTHER_SIGNER.publicKey }), {
    code: 'BAD_SIGNATURE',
  })
})

/** A process was killed after it had staged "ann/a.txt" and "bob/b.txt". */
t.test("the frozen objects of a form's batch are erased by prefix, and swept once they are old", async (t) => {
  const { objects } = JSON.parse(readFixture('batch.json'))
  const store = fileStore(createTempDirectory(t))
  for (const [id, base64] of Object.entries(objects))
    await store.write(id, Readable.from([Buffer.from(base64, 'base64')]))
  const vault = createVault({ store, key: generateKey() })
  const listIds = () => Array.fromAsync(store.list(), ({ id }) => id)

  t.same((await vault.removeAll({ prefix: 'ann/' })).failed, [])
  t.same(await listIds(), [Object.keys(objects)[1]])
  t.same(await vault.sweep({ olderThan: 0 }), { removed: 0 })
  const twoHoursLater = Date.now() + 2 * 3_600_000
  t.intercept(Date, 'now', { value: () => twoHoursLater })
  t.same([await vault.sweep({ olderThan: 0 }), await listIds()], [{ removed: 1 }, []])
})
