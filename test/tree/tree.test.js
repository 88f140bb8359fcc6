import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { join } from 'node:path'
import t from 'tap'
import {
  ChunkcryptError,
  createVault,
  encrypt,
  generateKey,
  generateKeyPair,
  keyService,
  password,
} from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyTree, decryptTree, importTree, inspectTree, rekeyTree, verifyTree } from '../../lib/tree/index.js'
import { createStagingVault } from '../../lib/vault/vault.js'
import { writeFileTree, snapshotTree } from '../support/backups.js'
import {
  matchArgumentError,
  MINIMAL_ARGON2_COST,
  MiB,
  createSeededBytes,
  createTempDirectory,
  formatFailures,
} from '../support/common.js'

t.setTimeout(300_000)
const FILES = {
  'a.txt': 'text',
  '.dot': '',
  'films/é 1.mp4': createSeededBytes(5 * MiB),
  'films/x.ccr': 'not encrypted',
}
const [key, newKey, revokedPair] = [generateKey(), generateKey(), await generateKeyPair()]
const snapshotFiles = (root) => Object.entries(snapshotTree(root)).filter(([, { contents }]) => contents)

function setUp(t, kind) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  writeFileTree(path('src'), FILES)
  const tree = kind === 'directory' ? path('data') : memoryStore()
  return { path, tree, store: kind === 'directory' ? fileStore(tree) : tree }
}

const readText = async (store, id, key) => String(await (await createVault({ store, key }).open(id)).read())

for (const kind of ['directory', 'store']) {
  t.test(`a tree round-trips through import and decrypt (${kind})`, async (t) => {
    const { path, tree } = setUp(t, kind)
    fs.chmodSync(path('src/a.txt'), 0o751)
    for (const name of Object.keys(FILES)) fs.utimesSync(path(`src/${name}`), 1e9, 1e9)
    const options = { key, bindIds: true }
    const totals = { size: 5 * MiB + 17, leftOut: 0, failed: [] }
    t.same(await importTree(path('src'), tree, options), { imported: 4, upToDate: 0, ...totals })
    t.has(await importTree(path('src'), tree, options), { imported: 0, upToDate: 4 })
    let progress
    t.same(await verifyTree(tree, { ...options, onProgress: (event) => (progress = event) }), {
      verified: 4,
      ...totals,
    })
    t.ok(progress.files === 4 && progress.done >= totals.size)
    t.same(await decryptTree(tree, path('out'), options), { decrypted: 4, ...totals })
    t.same(snapshotFiles(path('out')), snapshotFiles(path('src')))
    t.match(formatFailures(await decryptTree(tree, path('out'), options)), Array(4).fill(/^EXISTS/))
    t.match(formatFailures(await verifyTree(tree, { key })), Array(4).fill(/^WRONG_CONTEXT/))
  })

  t.test(`a rekey is idempotent, and failIfKey confirms that the old key is removed (${kind})`, async (t) => {
    const { path, tree, store } = setUp(t, kind)
    await importTree(path('src'), tree, { key: [key, revokedPair.publicKey] })
    await createVault({ store, key }).put('never shared', 'text')
    const checkKeyAbsent = () => inspectTree(tree, { failIfKey: revokedPair.publicKey })
    t.match(formatFailures(await checkKeyAbsent()), Array(4).fill(/^KEY_FOUND/))
    t.has(await rekeyTree(tree, { key, remove: revokedPair.publicKey }), { rekeyed: 4, skipped: 1 })
    t.same([(await checkKeyAbsent()).failed, (await checkKeyAbsent()).keys], [[], { [await key.id()]: 5 }])
    for (const [from, to] of [
      [key, password('one', MINIMAL_ARGON2_COST)],
      [password('one', MINIMAL_ARGON2_COST), newKey],
    ]) {
      t.has(await rekeyTree(tree, { key: from, to }), { rekeyed: 5, skipped: 0 })
      t.has(await rekeyTree(tree, { key: from, to }), { rekeyed: 0, skipped: 5 })
    }
    t.has(await rekeyTree(tree, { key: newKey, reencrypt: true }), { rekeyed: 5 })
    t.has(await verifyTree(tree, { key: newKey }), { verified: 5 })
  })

  for (const overwrite of [false, true]) {
    t.test(`an upload concurrent with an import is preserved (${kind}, overwrite: ${overwrite})`, async (t) => {
      const { path, tree, store } = setUp(t, kind)
      await importTree(path('src'), tree, { key })
      writeFileTree(path('src'), { 'a.txt': 'changed', new: 'new' })
      // A file's key is wrapped after its existing container is classified, and before the new one is written.
      let uploads
      const upload = () => Promise.all(['a.txt', 'new'].map((id) => createVault({ store, key }).put(id, 'upload')))
      const { promise, resolve } = Promise.withResolvers()
      let wrapCount = 0
      const slowService = keyService({
        name: 'slow',
        async wrap(fileKey) {
          if (++wrapCount === 2) resolve((uploads = upload()))
          await promise
          return fileKey
        },
        unwrap: async (bytes) => bytes,
      })
      for (const name of ['films', '.dot']) fs.rmSync(path(`src/${name}`), { recursive: true })
      t.same(formatFailures(await importTree(path('src'), tree, { key: [key, slowService], overwrite })), [
        'CHANGED a.txt',
        'EXISTS new',
      ])
      await uploads
      for (const id of ['a.txt', 'new']) t.equal(await readText(store, id, key), 'upload')
    })
  }

  t.test(`an import names the keys that were not given, and overwrite removes them (${kind})`, async (t) => {
    const { path, tree } = setUp(t, kind)
    const [one, two, three] = ['one', 'two', 'three'].map((text) => password(text, MINIMAL_ARGON2_COST))
    await importTree(path('src'), tree, { key: [one, two, revokedPair.publicKey] })
    const otherKeys = []
    await importTree(path('src'), tree, { key: one, onFile: ({ result }) => otherKeys.push(result.otherKeys) })
    t.same(otherKeys, Array(4).fill(['password', await revokedPair.publicKey.id()]))
    t.match(formatFailures(await importTree(path('src'), tree, { key: [one, three] })), Array(4).fill(/^EXISTS/))
    t.has(await importTree(path('src'), tree, { key: one, overwrite: true }), { imported: 4 })
    t.has(await importTree(path('src'), tree, { key: one, overwrite: true }), { upToDate: 4 })
    t.has(await verifyTree(tree, { key: [two, revokedPair.privateKey] }), { verified: 0 })
  })

  t.test(`a tree with no container is an error (${kind})`, async (t) => {
    const { path, tree } = setUp(t, kind)
    writeFileTree(path('data'), { 'notes.txt': '' })
    await t.rejects(inspectTree(tree, { failIfKey: key }), { code: 'NOT_FOUND' })
  })
}

t.test('concurrency decreases with file size', async (t) => {
  for (const [size, expected] of [
    [4000, 32],
    [4 * MiB, 8],
  ]) {
    let [activeReads, maxActiveReads] = [0, 0]
    const store = {
      list: () => Array.from({ length: 40 }, (_, index) => ({ id: `f${index}`, size })),
      async read() {
        maxActiveReads = Math.max(maxActiveReads, ++activeReads)
        await new Promise(setImmediate)
        activeReads--
        throw new Error('Not stored')
      },
    }
    t.equal((await verifyTree(store, { key })).failed.length, 40)
    t.equal(maxActiveReads, expected)
  }
})

t.test('a directory listing skips no container silently', async (t) => {
  const { path, tree } = setUp(t, 'directory')
  await importTree(path('src'), tree, { key })
  const container = fs.readFileSync(path('data/a.txt.ccr'))
  writeFileTree(tree, {
    'back\\slash.ccr': container,
    'LOUD.CCR': container,
    'truncated.ccr': container.subarray(0, -1),
    notes: '',
  })
  fs.writeFileSync(Buffer.from(path('data/caf\xe9.ccr'), 'latin1'), container)
  fs.symlinkSync('films', path('data/link'))
  const reasons = []
  const report = await verifyTree(tree, { key, onFile: ({ id, reason }) => reason && reasons.push([id, reason]) })
  t.has(report, { verified: 6, leftOut: 2 })
  t.match(formatFailures(report), ['INVALID_ID caf\\xe9', / truncated$/])
  t.same(reasons, [
    ['link', 'symlink'],
    ['notes', 'otherName'],
  ])
})

t.test('a misnamed container whose path is not UTF-8 fails, and any other such file is left out', async (t) => {
  const { path, store } = setUp(t, 'directory')
  await createVault({ store, key }).put('a', 'text')
  const getRawPath = (name) => Buffer.concat([Buffer.from(path('data')), Buffer.from(`/${name}`, 'latin1')])
  fs.mkdirSync(getRawPath('caf\xe9'))
  for (const name of ['caf\xe9.bak', 'caf\xe9/a.bak']) fs.copyFileSync(path('data/a.ccr'), getRawPath(name))
  fs.writeFileSync(getRawPath('caf\xe9.txt'), 'plaintext')
  const expected = ['INVALID_ID caf\\xe9.bak', 'INVALID_ID caf\\xe9/a.bak']
  for (const tree of [path('data'), store]) {
    for (const report of [
      await verifyTree(tree, { key }),
      await rekeyTree(tree, { key, add: newKey }),
      await inspectTree(tree, { failIfKey: revokedPair.publicKey }),
    ]) {
      t.same(formatFailures(report).sort(), expected)
      t.equal(report.leftOut, 1)
    }
  }
  t.same(formatFailures(await copyTree(store, memoryStore())).sort(), expected)
  const temporaryName = '.chunkcrypt-0123456789abcdef.tmp'
  fs.copyFileSync(path('data/a.ccr'), getRawPath(`caf\xe9/${temporaryName}`))
  const failures = formatFailures(await inspectTree(store, { failIfKey: key }))
  t.ok(failures.includes(`INVALID_ID caf\\xe9/${temporaryName}`), 'an unchecked temporary file fails a key check')
})

t.test('a check for a key fails if the store keeps older versions that it cannot list', async (t) => {
  const { store } = setUp(t, 'store')
  await createVault({ store, key }).put('a', 'text')
  const versioned = { ...store, keepsOldVersions: async () => true }
  t.match((await inspectTree(versioned, { failIfKey: newKey })).failed, [{ error: { code: 'STORE_FAILED' } }])
})

t.test('a check for a key follows a symbolic link to a container', async (t) => {
  const { path } = setUp(t, 'store')
  await createVault({ store: fileStore(path('outside')), key }).put('a', 'text')
  await createVault({ store: fileStore(path('checked')), key: newKey }).put('b', 'text')
  fs.symlinkSync(path('outside/a.ccr'), path('checked/a.ccr'))
  fs.symlinkSync(path('outside/a.ccr'), path('checked/latest'))
  fs.symlinkSync('b.ccr', path('checked/alias'))
  fs.symlinkSync(path('src/films/é 1.mp4'), path('checked/plaintext'))
  for (const tree of [path('checked'), fileStore(path('checked'))]) {
    const report = await inspectTree(tree, { failIfKey: key })
    t.same(formatFailures(report).sort(), ['KEY_FOUND a', 'KEY_FOUND latest'])
    t.has(report, { inspected: 1, leftOut: 2 })
    t.has(await inspectTree(tree, { failIfKey: revokedPair.publicKey }), { inspected: 3, failed: [] })
  }
  t.same(formatFailures(await copyTree(path('checked'), memoryStore())).sort(), ['INVALID_ID a', 'INVALID_ID latest'])
})

t.test('a check for a key fails for a symbolic link that may lead to unchecked containers', async (t) => {
  const { path } = setUp(t, 'store')
  await createVault({ store: fileStore(path('outside')), key }).put('a', 'text')
  await createVault({ store: fileStore(path('checked')), key: newKey }).put('inside/b', 'text')
  fs.symlinkSync('../outside', path('checked/moved'))
  fs.symlinkSync('../missing', path('checked/unmounted'))
  fs.symlinkSync('inside', path('checked/alias'))
  for (const tree of [path('checked'), fileStore(path('checked'))]) {
    const report = await inspectTree(tree, { failIfKey: key })
    t.same(formatFailures(report).sort(), ['INVALID_ID moved', 'INVALID_ID unmounted'])
    t.has(report, { inspected: 1, leftOut: 1 })
  }
})

t.test('a listed id cannot cause path traversal in decryptTree', async (t) => {
  const { path, store } = setUp(t, 'store')
  await createVault({ store, key }).put('a', 'text')
  const maliciousStore = { read: (_, options) => store.read('a', options), list: () => [{ id: '../escaped', size: 1 }] }
  t.same(formatFailures(await decryptTree(maliciousStore, path('out'), { key })), ['INVALID_ID ../escaped'])
  t.same(fs.readdirSync(path('.')), ['src'])
})

t.test('a store that cannot check a condition is imported into only with overwrite', async (t) => {
  const { path, store } = setUp(t, 'store')
  const unconditionalStore = { ...store, write: (id, source) => store.write(id, source) }
  t.match(formatFailures(await importTree(path('src'), unconditionalStore, { key })), Array(4).fill(/^UNSUPPORTED/))
  t.has(await importTree(path('src'), unconditionalStore, { key, overwrite: true }), { imported: 4 })
})

t.test('invalid arguments and an abort end the whole run', async (t) => {
  const { path, tree } = setUp(t, 'directory')
  await importTree(path('src'), tree, { key })
  await t.rejects(verifyTree(tree, {}), matchArgumentError('"key"'))
  await t.rejects(verifyTree({}, { key }), /"tree" must be/)
  await t.rejects(verifyTree(tree, { key, bindIds: true, context: 'c' }), /"context" cannot/)
  await t.rejects(inspectTree(tree, { failIfKey: undefined }), /"failIfKey" must be/)
  await t.rejects(inspectTree(tree, { failIfKey: password('one') }), /has no id/)
  await t.rejects(rekeyTree(tree, { key, remove: undefined }), /"remove" must be/)
  const controller = new AbortController()
  await t.rejects(verifyTree(tree, { key, signal: controller.signal, onFile: () => controller.abort() }), /aborted/)
})

t.test('two spellings of the extension do not share an output', async (t) => {
  const { path, tree } = setUp(t, 'directory')
  writeFileTree(tree, { 'a.CCR': await encrypt('first', { key }), 'a.ccr': await encrypt('second', { key }) })
  const report = await decryptTree(tree, path('out'), { key, overwrite: true })
  t.same([formatFailures(report), report.decrypted], [['SAME_FILE a'], 1])
  t.equal(fs.readFileSync(path('out/a'), 'utf8'), 'first')
})

t.test('a container is detected by its magic bytes, regardless of its name', async (t) => {
  const { path, tree } = setUp(t, 'directory')
  const sealText = (text, context) => encrypt(text, { key: [key, revokedPair.publicKey], context })
  const unfinished = '.chunkcrypt-0123456789abcdef.tmp'
  writeFileTree(tree, {
    '2.enc': await sealText('two'),
    notes: 'plain',
    [unfinished]: (await sealText('truncated')).subarray(0, -1),
  })
  const listKeyFailures = async () => formatFailures(await inspectTree(tree, { failIfKey: revokedPair.publicKey }))
  t.same((await listKeyFailures()).toSorted(), [`KEY_FOUND ${unfinished}`, 'KEY_FOUND 2.enc'])
  t.has(await inspectTree(tree), { inspected: 1, leftOut: 2 })
  // With an old heartbeat, the rekey removes the temporary file without watching it.
  fs.utimesSync(`${tree}/${unfinished}`, 1, 1)
  t.has(await rekeyTree(tree, { key, remove: revokedPair.publicKey }), { rekeyed: 1, leftOut: 1, failed: [] })
  t.same(await listKeyFailures(), [])
  t.has(await decryptTree(tree, path('out'), { key }), { decrypted: 1 })
  t.equal(fs.readFileSync(path('out/2.enc'), 'utf8'), 'two')
  t.same(formatFailures(await decryptTree(tree, tree, { key, overwrite: true })), ['SAME_FILE 2.enc'])

  writeFileTree(tree, { '2.enc.ccr': await sealText('another') })
  t.same(formatFailures(await decryptTree(tree, path('out'), { key, overwrite: true })), ['SAME_FILE 2.enc'])
  t.equal(fs.readFileSync(path('out/2.enc'), 'utf8'), 'two', 'neither plaintext replaces the other')
  fs.truncateSync(path('data/2.enc'), fs.statSync(path('data/2.enc')).size - 1)
  t.match(await verifyTree(tree, { key }), { verified: 1, failed: [{ id: '2.enc', isMisnamed: true }] })

  writeFileTree(path('bound'), {
    'v.1/a.mp4.ccr.bak': await sealText('', 'v.1/a.mp4'),
    'b.enc': await sealText('', 'b'),
  })
  t.has(await verifyTree(path('bound'), { key, bindIds: true }), { verified: 2 })
})

for (const kind of ['directory', 'store']) {
  t.test(`an unfinished upload does not fail a rekey or a check (${kind})`, async (t) => {
    const { tree, store } = setUp(t, kind)
    const vault = createVault({ store, key })
    const record = `tus.${'a'.repeat(40)}`
    await vault.put('a', 'text')
    await createStagingVault(vault).put(record, 'record')
    await createStagingVault(vault).put(`${record}.0123456789abcdef.0`, 'segment', { key: generateKey() })
    await createStagingVault(vault).put(`tus.${'b'.repeat(40)}`, "another vault's", { key: revokedPair.publicKey })
    t.same(formatFailures(await inspectTree(tree, { key, failIfKey: newKey })), [])
    t.has(await rekeyTree(tree, { key, to: newKey }), { rekeyed: 1, skipped: 0, failed: { length: 0 } })
    t.same(formatFailures(await inspectTree(tree, { failIfKey: key })), [], 'the record has the new key too')
    t.match(formatFailures(await rekeyTree(tree, { key: newKey, remove: revokedPair.publicKey })), [
      /^WRONG_KEY .*tus.b/,
    ])
  })
}

t.test('a file that is renamed before the directory listing cursor is rekeyed too', async (t) => {
  const { path, tree } = setUp(t, 'directory')
  const container = await encrypt('text', { key })
  writeFileTree(
    tree,
    Object.fromEntries(Array.from({ length: 60 }, (_, n) => [n === 59 ? 'z/z.ccr' : `m/${n}.ccr`, container])),
  )
  const onFile = ({ id }) => id === 'm/0' && fs.renameSync(path('data/z/z.ccr'), path('data/a.ccr'))
  t.has(await rekeyTree(tree, { key, to: newKey, onFile }), { rekeyed: 60, failed: { length: 0 } })
})

t.test('the files to keep are looked up once, however many files are decrypted', async (t) => {
  const { path, tree } = setUp(t, 'store')
  for (const id of ['a', 'b', 'c', 'd']) await createVault({ store: tree, key }).put(id, id)
  writeFileTree(path('out'), { a: 'kept', other: '' })
  const calls = [t.capture(fs, 'statSync', fs.statSync), t.capture(fs.promises, 'stat', fs.promises.stat)]
  syncBuiltinESMExports()
  const report = await decryptTree(tree, path('out'), {
    key,
    overwrite: true,
    keep: [path('out/a'), path('out/other')],
  })
  t.same([formatFailures(report), report.decrypted], [['SAME_FILE a'], 3])
  t.equal(calls.flatMap((getCalls) => getCalls()).filter(({ args }) => args[0] === path('out/other')).length, 1)
})

t.test('a final store error is reported without retries, and the other objects are processed', async (t) => {
  const store = memoryStore()
  for (const id of ['a', 'cold', 'z']) await createVault({ store, key }).put(id, id)
  let attemptCount = 0
  const error = Object.assign(new ChunkcryptError('STORE_FAILED', 'It is in cold storage.'), { isTemporary: false })
  const read = (id, options) =>
    id === 'cold' && options.length ? (attemptCount++, Promise.reject(error)) : store.read(id, options)
  const archivedStore = { ...store, read }
  const failed = [{ id: 'cold', error }]
  t.match(await verifyTree(archivedStore, { key }), { verified: 2, failed })
  t.match(await inspectTree(archivedStore), { inspected: 2, failed })
  t.match(await decryptTree(archivedStore, createTempDirectory(t), { key }), { decrypted: 2, failed })
  t.match(await rekeyTree(archivedStore, { key, add: newKey }), { rekeyed: 2, failed })
  t.equal(attemptCount, 4)
})
