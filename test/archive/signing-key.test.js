// The file of a signing key is not stored in what it signs, or every reader could sign.

import fs from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import t from 'tap'
import { compress, packFolders } from '../../lib/archive/index.js'
import { createEncryptStream, createVault, encryptFile, readKeyFile } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { importTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'
import { SIGNER } from '../support/signing.js'
import { key, listArchivePaths } from './support.js'

async function setUpSource(t) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  writeFileTree(directory, { 'etc/a': 'text', 'etc/key': SIGNER.privateKey })
  fs.linkSync(path('etc/key'), path('etc/link'))
  return { path, options: { key, signingKey: await readKeyFile(path('etc/key')) } }
}

t.test('encryptFile leaves out the key, and reports it once unless it is in leaveOut', async (t) => {
  const { path, options } = await setUpSource(t)
  const skipped = []
  const onSkip = ({ path, reason }) => skipped.push([path, reason])
  for (const source of [
    packFolders(path('etc'), { onSkip }),
    packFolders(path('etc'), { onSkip, leaveOut: [path('etc/key')] }),
    compress(packFolders(path('etc'))),
  ]) {
    await encryptFile(source, path('out'), { ...options, overwrite: true })
    t.same(await listArchivePaths(path('out')), ['etc', 'etc/a'])
  }
  t.same(skipped, [[path('etc/key'), 'keyFile']])
  await encryptFile(packFolders(path('etc')), path('unsigned'), { key })
  t.same(await listArchivePaths(path('unsigned')), ['etc', 'etc/a', 'etc/key', 'etc/link'])
})

t.test("vault.put and importTree leave out the vault's signing key", async (t) => {
  const { path, options } = await setUpSource(t)
  const vault = createVault({ store: fileStore(path('data')), ...options })
  await vault.put('archive', packFolders(path('etc')))
  t.same(await listArchivePaths(path('data/archive.ccr')), ['etc', 'etc/a'])
  t.match(await importTree(path('etc'), vault), { imported: 1, leftOut: 2 })
  t.match(await importTree(path('etc'), path('tree'), options), { imported: 1, leftOut: 2 })
  t.same(fs.readdirSync(path('tree')), ['a.ccr'])
})

for (const [name, writeArchive] of Object.entries({
  encryptFile: (source, path, options) => encryptFile(Readable.from(source), path('out.ccr'), options),
  'vault.put': (source, path, options) =>
    createVault({ store: fileStore(path('.')), ...options }).put('out', Readable.from(source)),
  createEncryptStream: (source, path, options) =>
    pipeline(source, createEncryptStream(options), fs.createWriteStream(path('out.ccr'))),
})) {
  t.test(`${name} rejects a wrapped archive that has the signing key, unless it is in leaveOut`, async (t) => {
    const { path, options } = await setUpSource(t)
    await t.rejects(writeArchive(packFolders(path('etc')), path, options), { code: 'KEY_FOUND' })
    await writeArchive(packFolders(path('etc'), { leaveOut: [path('etc/key')] }), path, options)
    t.same(await listArchivePaths(path('out.ccr')), ['etc', 'etc/a'])
  })
}

t.test('a copy of the key in a snapshot is left out, and another file of its size is stored', async (t) => {
  const { path, options } = await setUpSource(t)
  const sameSizeText = 'x'.repeat(SIGNER.privateKey.length)
  writeFileTree(path('.'), { 'snapshot/a': sameSizeText, 'snapshot/kéy': SIGNER.privateKey })
  const skipped = []
  const onSkip = ({ path, reason }) => skipped.push([path, reason])
  await encryptFile(packFolders([path('snapshot'), path('snapshot/kéy')], { onSkip }), path('out'), options)
  t.same(await listArchivePaths(path('out')), ['snapshot', 'snapshot/a'])
  t.same(skipped, [[path('snapshot/kéy'), 'keyFile']])
  t.match(await importTree(path('snapshot'), path('tree'), options), { imported: 1, leftOut: 1 })
  t.same(fs.readdirSync(path('tree')), ['a.ccr'])
})
