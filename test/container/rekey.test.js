import fs from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { withFileSecret } from '../../lib/keys/envelope.js'
import { parseHeader } from '../../lib/format/header.js'
import { rekeyHeader } from '../../lib/keys/slot-changes.js'
import {
  decrypt,
  encrypt,
  generateKey,
  generateKeyPair,
  inspect,
  open,
  parseKey,
  password,
  rekey,
} from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import {
  matchArgumentError,
  MINIMAL_ARGON2_COST,
  CIPHERS,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
} from '../support/common.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import {
  ONLY_NEW_KEY_OPENS,
  ONLY_OLD_KEY_OPENS,
  createContainerFile,
  NEW_KEY,
  OLD_KEY,
  getDecryptOutcomes,
  startRekey,
} from '../support/rekey/setup.js'

const key = OLD_KEY
const pair = await generateKeyPair()
const postQuantumPair = await generateKeyPair({ postQuantum: true })
const [first, second] = ['first', 'second'].map((text) => password(text, MINIMAL_ARGON2_COST))
const WRONG_KEY = 'WRONG_KEY'
const getFrameBytes = async (bytes) => bytes.subarray((await inspect(bytes)).headerSize)

t.test('each kind of key is added, opens, and is removed, and no frame changes', async (t) => {
  const service = createLocalKeyService().key
  const kinds = [
    [parseKey(NEW_KEY), NEW_KEY, true],
    [first, first, true],
    [service, service, true],
    [pair.publicKey, pair.privateKey, true],
    [postQuantumPair.publicKey, postQuantumPair.privateKey, false],
  ]
  for (const [added, reader, inPlace] of kinds) {
    const file = await createContainerFile(t, { metadata: { name: 'a' } })
    t.match(await rekey(file.path, { key, add: added }), { inPlace, otherLinks: 0, slots: { length: 2 } }, added.type)
    t.same(await getDecryptOutcomes(file, [key, reader]), [true, true])
    t.match(await rekey(file.path, { key, add: added }), { inPlace: true, slots: { length: 2 } }, 'only once')
    t.match(await rekey(pathToFileURL(file.path), { key: reader, remove: added }), { inPlace: true })
    t.same(await getDecryptOutcomes(file, [key, reader]), [true, WRONG_KEY])
    assertSameBytes(t, await getFrameBytes(fs.readFileSync(file.path)), await getFrameBytes(file.bytes))
    t.same([(await inspect(file.path, { key })).metadata, file.listOrphans()], [{ name: 'a' }, []])
  }
})

t.test('remove accepts every form of slot selector', async (t) => {
  const [kms, sameNameKms] = [createLocalKeyService().key, createLocalKeyService().key]
  const keys = [parseKey(key), first, second, kms, sameNameKms, pair.privateKey]
  const file = await createContainerFile(t, { key: keys })
  const id = await pair.publicKey.id()
  const cases = [
    [id, [5]],
    [` ${id.toUpperCase()}\n`, [5]],
    [pair.publicKey.export(), [5]],
    [password('second'), [2]],
    ['password', [1, 2]],
    [sameNameKms, [4]],
    ['service:kms', [3, 4]],
    [
      [id, first, OLD_KEY],
      [0, 1, 5],
    ],
  ]
  for (const [remove, removedIndexes] of cases) {
    fs.writeFileSync(file.path, await rekey(file.bytes, { key, remove }))
    t.same(
      await getDecryptOutcomes(file, keys),
      keys.map((_, index) => (removedIndexes.includes(index) ? WRONG_KEY : true)),
      `without ${removedIndexes}`,
    )
  }
  fs.writeFileSync(
    file.path,
    await rekey(file.bytes, { key: first, remove: first, add: password('third', MINIMAL_ARGON2_COST) }),
  )
  t.same(
    await getDecryptOutcomes(file, [first, second, password('third')]),
    [WRONG_KEY, true, true],
    'one password is changed',
  )
})

t.test('a rejected rekey changes nothing', async (t) => {
  const file = await createContainerFile(t)
  const fivePasswords = ['a', 'b', 'c', 'd', 'e'].map((text) => password(text, MINIMAL_ARGON2_COST))
  const invalidCases = [
    [{ remove: key }, { code: 'INVALID_KEY', message: /no key that opens it/ }],
    [
      { remove: '0123456789abcdef', add: NEW_KEY },
      { code: 'NOT_FOUND', message: await parseKey(key).id() },
    ],
    [{ remove: first }, { code: 'NOT_FOUND', message: /that password/ }],
    [{ remove: 'password' }, { code: 'NOT_FOUND' }],
    [{ key: NEW_KEY, to: NEW_KEY }, { code: 'WRONG_KEY' }],
    [{ to: NEW_KEY, context: 'x' }, { code: 'WRONG_CONTEXT' }],
    [{ add: fivePasswords }, { code: 'LIMIT' }],
    [{ add: Array.from({ length: 255 }, generateKey) }, { code: 'LIMIT' }],
    [{ add: NEW_KEY.slice(1) }, { code: 'INVALID_KEY', message: /"add"/ }],
    [{ to: NEW_KEY, signal: AbortSignal.abort(new Error('test abort')) }, /test abort/],
    ...[
      {},
      { to: [] },
      { to: NEW_KEY, add: NEW_KEY },
      { remove: 7 },
      { remove: key, add: undefined },
      { reencrypt: 'no' },
    ].map((options) => [options, matchArgumentError(/"(add|remove|to|reencrypt)"/)]),
  ]
  for (const [options, error] of invalidCases) {
    await t.rejects(rekey(file.path, { key, ...options }), error)
    t.same([fs.readFileSync(file.path), file.listOrphans()], [file.bytes, []])
  }
  await t.rejects(rekey(join(file.directory, 'none'), { key, to: NEW_KEY }), { code: 'NOT_FOUND' })
  await t.rejects(rekey(file.directory, { key, to: NEW_KEY }), { code: 'IO_FAILED', message: /directory/ })
  fs.writeFileSync(file.path, 'plain text')
  await t.rejects(rekey(file.path, { key, to: NEW_KEY }), { code: 'NOT_A_CONTAINER' })
})

t.test('a slot of unknown type is kept, unless all are replaced', async (t) => {
  const plain = await encrypt('text', { key })
  const header = await parseHeader(plain)
  const extended = await withFileSecret(header, { keys: [parseKey(key)] }, (secret) =>
    rekeyHeader({ header, secret }, [...header.slots, { type: 77, body: createSeededBytes(9) }], []),
  )
  const bytes = Buffer.concat([extended, await getFrameBytes(plain)])
  const getSlotTypes = async (options) =>
    (await inspect(await rekey(bytes, { key, ...options }))).slots.map(({ type }) => type)
  t.same(await getSlotTypes({ add: first, remove: key }), ['unknown', 'password'])
  t.same(await getSlotTypes({ to: first }), ['password'])
  await t.rejects(getSlotTypes({ remove: key }), { code: 'INVALID_KEY' })
  await t.rejects(getSlotTypes({ reencrypt: true }), { message: /lock out an unknown kind \(77\)/ })
})

t.test('rekeying bytes returns a new container and does not modify the input', async (t) => {
  const bytes = await encrypt('text', { key, context: 'row 1' })
  const before = Buffer.from(bytes)
  for (const options of [{ to: NEW_KEY }, { add: NEW_KEY }, { to: NEW_KEY, reencrypt: true }]) {
    const rekeyed = await rekey(bytes, { key, context: 'row 1', ...options })
    t.equal(String(await decrypt(rekeyed, { key: NEW_KEY, context: 'row 1' })), 'text')
  }
  t.same(bytes, before)
})

t.test('reencrypt invalidates the old header, and preserves the content and settings', async (t) => {
  for (const [index, cipher] of CIPHERS.entries()) {
    const metadata = { name: 'ü', user: { a: [1] } }
    const file = await createContainerFile(t, { size: [0, 3000, 5 * MiB][index], cipher, chunkSize: 1000, metadata })
    const before = await inspect(file.path, { key })
    let progress
    t.match(await rekey(file.path, { key, reencrypt: true, onProgress: (update) => (progress = update) }), {
      inPlace: false,
    })
    t.same([await inspect(file.path, { key }), await getDecryptOutcomes(file)], [before, ONLY_OLD_KEY_OPENS], cipher)
    t.same(progress, { done: file.bytes.length, total: file.bytes.length })
    const spliced = Buffer.concat([
      file.bytes.subarray(0, before.headerSize),
      await getFrameBytes(fs.readFileSync(file.path)),
    ])
    await t.rejects(decrypt(spliced, { key }), { code: /DAMAGED/ })
  }
})

t.test('reencrypt never drops a slot implicitly', async (t) => {
  const file = await createContainerFile(t, { key: [key, first, pair.publicKey] })
  const id = await pair.publicKey.id()
  await t.rejects(rekey(file.path, { key, reencrypt: true }), {
    code: 'INVALID_KEY',
    message: `lock out password, ${id}`,
  })
  await t.rejects(rekey(file.path, { key: [key, second], remove: id, reencrypt: true }), /lock out password,/)
  const cases = [
    [{ key: [first, key, NEW_KEY, pair.publicKey] }, [true, true, true, WRONG_KEY]],
    [{ key, add: [first, pair.publicKey] }, [true, true, true, WRONG_KEY]],
    [{ key: [key, first], remove: [id, first] }, [true, WRONG_KEY, WRONG_KEY, WRONG_KEY]],
    [{ key, to: NEW_KEY }, [WRONG_KEY, WRONG_KEY, WRONG_KEY, true]],
  ]
  for (const [options, expected] of cases) {
    fs.writeFileSync(file.path, file.bytes)
    await rekey(file.path, { ...options, reencrypt: true })
    t.same(await getDecryptOutcomes(file, [key, first, pair.privateKey, NEW_KEY]), expected)
  }
})

t.test('damage or an abort during a copy leaves the file unchanged', async (t) => {
  const file = await createContainerFile(t, { size: 3 * MiB })
  for (const options of [{ reencrypt: true }, { add: postQuantumPair.publicKey }]) {
    const controller = new AbortController()
    const onProgress = () => controller.abort(new Error('test abort'))
    await t.rejects(rekey(file.path, { key, ...options, signal: controller.signal, onProgress }), /test abort/)
    t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_OLD_KEY_OPENS, []])
  }
  for (const bytes of [flipBit(file.bytes, 2 * MiB), file.bytes.subarray(0, -16)]) {
    fs.writeFileSync(file.path, bytes)
    await t.rejects(rekey(file.path, { key, reencrypt: true }), { code: /CHUNK_DAMAGED|TRUNCATED/ })
    t.same([bytes.equals(fs.readFileSync(file.path)), file.listOrphans()], [true, []])
  }
})

t.test('an error from onProgress propagates unwrapped', async (t) => {
  const file = await createContainerFile(t)
  const onProgress = () => fs.readFileSync(join(file.directory, 'log'))
  await t.rejects(rekey(file.path, { key, reencrypt: true, onProgress }), { code: 'ENOENT' })
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_OLD_KEY_OPENS, []])
})

t.test('a rekey preserves the mode, the owner, a symlink and an open reader', async (t) => {
  for (const options of [
    { to: NEW_KEY },
    { to: [NEW_KEY, postQuantumPair.publicKey] },
    { to: NEW_KEY, reencrypt: true },
  ]) {
    for (const mode of [0o664, 0o400]) {
      const file = await createContainerFile(t)
      const link = join(createTempDirectory(t), 'link')
      fs.symlinkSync(file.path, link)
      fs.chmodSync(file.path, mode)
      if (process.geteuid?.() === 0) fs.chownSync(file.path, 1234, 5678)
      const getOwnership = ({ mode, uid, gid } = fs.statSync(file.path)) => [mode, uid, gid]
      const before = getOwnership()
      const reader = await open(file.path, { key })
      await rekey(link, { key, ...options })
      t.same(
        [getOwnership(), fs.readlinkSync(link), await getDecryptOutcomes(file)],
        [before, file.path, ONLY_NEW_KEY_OPENS],
      )
      assertSameBytes(t, await reader.read(), file.plain)
      await reader.close()
    }
  }
})

t.test('another hard link keeps the old header, and is counted in otherLinks', async (t) => {
  const file = await createContainerFile(t)
  const snapshot = join(file.directory, 'snapshot')
  fs.linkSync(file.path, snapshot)
  t.match(await rekey(file.path, { key, to: NEW_KEY }), { inPlace: false, otherLinks: 1 })
  t.same(
    [await getDecryptOutcomes(file), await getDecryptOutcomes({ ...file, path: snapshot })],
    [ONLY_NEW_KEY_OPENS, ONLY_OLD_KEY_OPENS],
  )
})

t.test('a store object is rekeyed like a path', async (t) => {
  const cases = [
    [{ to: NEW_KEY }, true],
    [{ to: [NEW_KEY, postQuantumPair.publicKey] }, false],
    [{ to: NEW_KEY, reencrypt: true }, false],
  ]
  for (const [options, inPlace] of cases) {
    const file = await createContainerFile(t)
    const source = { store: fileStore(file.directory), id: 'a' }
    await t.rejects(rekey(source, { key, remove: NEW_KEY }), { code: 'NOT_FOUND', message: /no slot/ })
    await t.rejects(rekey({ ...source, id: 'b' }, { key, ...options }), { code: 'NOT_FOUND', message: /no object/ })
    let progress
    const result = await rekey(source, { key, ...options, onProgress: (update) => (progress = update) })
    t.same(result, { slots: (await inspect(file.path)).slots, inPlace, otherLinks: 0 })
    t.same(progress, inPlace ? undefined : { done: file.bytes.length, total: file.bytes.length })
    t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
  }
  await t.rejects(rekey({ store: 'data', id: 'a' }, { key, to: NEW_KEY }), matchArgumentError('store'))
})

t.test('ifNeeded is idempotent', async (t) => {
  const id = await parseKey(key).id()
  const changes = [
    [{ add: NEW_KEY, remove: id }, key, [WRONG_KEY, true, true]],
    [{ to: NEW_KEY }, key, [WRONG_KEY, true, WRONG_KEY]],
    [{ remove: 'password' }, NEW_KEY, [true, WRONG_KEY, WRONG_KEY]],
    [{ remove: first, add: second }, [key, second], [true, WRONG_KEY, WRONG_KEY]],
    [{ to: first }, first, [WRONG_KEY, WRONG_KEY, true]],
  ]
  for (const [options, secondKey, expected] of changes) {
    const file = await createContainerFile(t, { key: [key, first] })
    t.match(await rekey(file.path, { key, ...options, ifNeeded: true }), { changed: true })
    t.same(await getDecryptOutcomes(file, [key, NEW_KEY, first]), expected)
    const bytes = fs.readFileSync(file.path)
    t.match(await rekey(file.path, { key: secondKey, ...options, ifNeeded: true }), { changed: false })
    t.same(fs.readFileSync(file.path), bytes)
  }
  const file = await createContainerFile(t)
  await t.rejects(rekey(file.path, { key, remove: id, ifNeeded: true }), { code: 'INVALID_KEY' }, 'never the last key')
  await startRekey(file.path, { at: 'unlink journal' }).done
  t.match(await rekey(file.path, { key, to: NEW_KEY, ifNeeded: true }), { changed: false })
  t.same(file.listOrphans(), [], "a killed run's journal is removed")
})
