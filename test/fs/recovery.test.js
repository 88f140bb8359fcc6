import { createHash } from 'node:crypto'
import fs from 'node:fs'
import { basename, dirname, join } from 'node:path'
import t from 'tap'
import { createVault, decryptFile, generateKey, inspect, open, rekey, verify } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { flipBit, MiB, createSeededBytes, createTempDirectory } from '../support/common.js'
import { createSystemError, runWithDiskInterceptor } from '../support/rekey/faults.js'
import { testRecovery, FILE_VARIANTS } from '../support/rekey/recovery.js'
import {
  ONLY_NEW_KEY_OPENS,
  ONLY_OLD_KEY_OPENS,
  createContainerFile,
  NEW_KEY,
  OLD_KEY,
  getDecryptOutcomes,
  sealWithPadding,
  snapshotTornFile,
  startRekey,
  TORN_HEADER_FAULT,
  createTornFile,
} from '../support/rekey/setup.js'

t.setTimeout(600_000)
const key = OLD_KEY
const output = join(createTempDirectory(t), 'plain')
const isRoot = process.geteuid?.() === 0
const NOBODY_UID = 65534

const readAll = (file) => file.read().finally(() => file.close())
const LIBRARY_READERS = {
  open: async ({ path, plain }) => plain.equals(await readAll(await open(path, { key }))),
  inspect: async ({ path, plain }) => (await inspect(path)).size === plain.length,
  verify: async ({ path, plain }) => (await verify(path, { key })).size === plain.length,
  'the file store': async ({ directory, plain }) =>
    plain.equals(await readAll(await createVault({ store: fileStore(directory), key }).open('a'))),
}

testRecovery(t, {
  ...LIBRARY_READERS,
  decryptFile: ({ path, plain }) =>
    decryptFile(path, output, { key }).then(() => plain.equals(fs.readFileSync(output))),
})

for (const [shape, options] of Object.entries(FILE_VARIANTS)) {
  t.test(`${shape} on a read-only disk is read through its journal`, async (t) => {
    const file = await createTornFile(t, options)
    const simulateReadOnlyDisk = ({ call }) => Promise.reject(createSystemError('EROFS', call))
    for (const [name, read] of Object.entries(LIBRARY_READERS))
      t.ok(await runWithDiskInterceptor(simulateReadOnlyDisk, () => read(file)), name)
    t.same(await getDecryptOutcomes(file), ['HEADER_DAMAGED', 'HEADER_DAMAGED'])
  })
}

t.test('a file that the reader may not write keeps its journal', async (t) => {
  const file = await createTornFile(t)
  fs.chmodSync(file.directory, 0o777)
  fs.chmodSync(file.path, 0o444)
  if (isRoot) process.seteuid(NOBODY_UID)
  try {
    for (const [name, read] of Object.entries(LIBRARY_READERS)) t.ok(await read(file), name)
  } finally {
    if (isRoot) process.seteuid(0)
  }
  t.same([fs.existsSync(file.journal), await getDecryptOutcomes(file, [key])], [true, ['HEADER_DAMAGED']])
})

t.test('a journal with the stored name and layout repairs any combination of written sectors', async (t) => {
  const file = await createContainerFile(t, { metadata: { name: 'x'.repeat(900) } })
  const { headerSize } = await inspect(file.path)
  const after = await rekey(file.bytes, { key, add: NEW_KEY })
  const name = `.chunkcrypt-${createHash('sha256').update('a.ccr').digest('hex').slice(0, 16)}.journal`
  const sectorCount = Math.ceil(headerSize / 512)
  for (let sectorMask = 1; sectorMask < 2 ** sectorCount; sectorMask++) {
    const mixed = file.bytes.map((byte, offset) =>
      offset < headerSize && sectorMask & (1 << (offset >> 9)) ? after[offset] : byte,
    )
    fs.writeFileSync(file.path, mixed)
    fs.writeFileSync(
      join(file.directory, name),
      Buffer.concat([file.bytes, after].map((bytes) => bytes.subarray(0, headerSize))),
    )
    t.ok(await LIBRARY_READERS.open(file))
    t.same(file.listOrphans(), [])
  }
})

t.test('a stale journal changes nothing', async (t) => {
  const file = await createTornFile(t)
  const restoreTornState = snapshotTornFile(file)
  const thirdKey = generateKey()
  const successors = {
    replaced: await sealWithPadding(file.plain, { key: thirdKey }),
    'rekeyed again': await rekey(file.bytes, { key, to: thirdKey }),
  }
  for (const [name, bytes] of Object.entries(successors)) {
    restoreTornState()
    fs.writeFileSync(file.path, flipBit(bytes, 300))
    await t.rejects(open(file.path, { key: [key, thirdKey] }), { code: 'HEADER_DAMAGED' }, `${name}, and then damaged`)
    t.same(fs.readFileSync(file.path), flipBit(bytes, 300))
    fs.writeFileSync(file.path, bytes)
    await t.rejects(open(file.path, { key }), { code: 'WRONG_KEY' }, name)
    t.same([fs.readFileSync(file.path), file.listOrphans()], [bytes, []])
  }
})

t.test('a forged journal is rejected, or is never written to the container', async (t) => {
  const file = await createTornFile(t)
  const restoreTornState = snapshotTornFile(file)
  const [torn, journal] = [file.path, file.journal].map((path) => fs.readFileSync(path))
  const headerSize = journal.length / 2
  const foreign = (await sealWithPadding(createSeededBytes(10), { key })).subarray(0, headerSize)
  const forgeries = {
    empty: Buffer.alloc(0),
    truncated: journal.subarray(0, -2),
    'too long': createSeededBytes(3 * MiB),
    "another container's header": Buffer.concat([foreign, journal.subarray(headerSize)]),
    'the torn header itself': Buffer.concat([journal.subarray(0, headerSize), torn.subarray(0, headerSize)]),
  }
  for (const [name, bytes] of Object.entries(forgeries)) {
    fs.writeFileSync(file.journal, bytes)
    await t.rejects(open(file.path, { key }), { code: 'HEADER_DAMAGED' }, name)
    t.same(fs.readFileSync(file.path), torn)
  }

  // The checksum is valid, but the MAC is not.
  const unsigned = flipBit(journal.subarray(headerSize), -20)
  unsigned.set(createHash('sha256').update(unsigned.subarray(0, -8)).digest().subarray(0, 8), headerSize - 8)
  fs.writeFileSync(file.journal, Buffer.concat([unsigned, journal.subarray(0, headerSize)]))
  await t.rejects(open(file.path, { key: NEW_KEY }), { code: 'HEADER_DAMAGED', message: /MAC/ })

  if (!isRoot) return
  restoreTornState()
  fs.chownSync(file.journal, NOBODY_UID, NOBODY_UID)
  t.ok(await LIBRARY_READERS.open(file), "another user's journal is read, because the key authenticates it")
  t.same(fs.readFileSync(file.path), torn, 'but never written to the file')
  t.match(await rekey(file.path, { key, to: NEW_KEY }), { inPlace: false })
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
})

t.test("a symbolic link or directory at the journal's path is not followed, and does not block a rekey", async (t) => {
  const file = await createTornFile(t)
  const other = join(createTempDirectory(t), 'other')
  fs.writeFileSync(other, 'untouched')
  for (const occupyJournalPath of [() => fs.symlinkSync(other, file.journal), () => fs.mkdirSync(file.journal)]) {
    fs.writeFileSync(file.path, file.bytes)
    fs.rmSync(file.journal, { force: true })
    occupyJournalPath()
    await rekey(file.path, { key, to: NEW_KEY })
    t.same([await getDecryptOutcomes(file), fs.readFileSync(other, 'utf8')], [ONLY_NEW_KEY_OPENS, 'untouched'])
  }
})

t.test('a rekey killed through a symbolic link is recovered through another, with a name of 255 bytes', async (t) => {
  const file = await createContainerFile(t, { name: `${'é'.repeat(125)}a.ccr` })
  const links = ['one', 'two'].map((name) => join(createTempDirectory(t), name))
  for (const link of links) fs.symlinkSync(file.path, link)
  await startRekey(links[0], TORN_HEADER_FAULT).done
  t.same(await getDecryptOutcomes(file, [key]), ['HEADER_DAMAGED'])
  await verify(links[1], { key })
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_OLD_KEY_OPENS, []])
})

t.test('a sweep recovers a torn file that was moved away from its journal', async (t) => {
  const file = await createTornFile(t)
  const movedPath = join(file.directory, 'subdirectory', 'renamed')
  fs.mkdirSync(dirname(movedPath))
  fs.renameSync(file.path, movedPath)
  t.same(await fileStore(file.directory).sweep({ olderThan: 0 }), { removed: 2 })
  t.ok(file.bytes.equals(fs.readFileSync(movedPath)))
  t.same(fs.readdirSync(file.directory, { recursive: true }), ['subdirectory', join('subdirectory', 'renamed')])
})

t.test('a sweep keeps the journal of a file that is outside its directory', async (t) => {
  const file = await createTornFile(t)
  const outsidePath = join(createTempDirectory(t), 'moved')
  const sweep = () => fileStore(file.directory).sweep({ olderThan: 0 })
  fs.renameSync(file.path, outsidePath)
  await t.rejects(sweep(), { code: 'STORE_FAILED', message: /journal" is kept/ })
  fs.writeFileSync(file.path, (await createContainerFile(t)).bytes)
  await t.rejects(sweep(), { code: 'STORE_FAILED', message: /journal" is kept/ }, 'another container has its name')
  const returnedPath = join(file.directory, 'returned')
  fs.renameSync(outsidePath, returnedPath)
  t.same(await sweep(), { removed: 1 })
  t.ok(file.bytes.equals(fs.readFileSync(returnedPath)))
})

t.test('a sweep removes the journal of a renamed file whose header is intact', async (t) => {
  const file = await createTornFile(t)
  fs.rmSync(file.path)
  fs.writeFileSync(join(file.directory, 'renamed'), file.bytes)
  await fileStore(file.directory).sweep({ olderThan: 0 })
  t.same(fs.readdirSync(file.directory), ['renamed'])
})

t.test('a store hides, sweeps and removes the files that a killed rekey left', async (t) => {
  const file = await createTornFile(t)
  const restoreTornState = snapshotTornFile(file)
  const vault = createVault({ store: fileStore(file.directory), key })
  const ids = []
  for await (const { id } of vault.list()) ids.push(id)
  t.same(ids, ['a'])
  t.same(await vault.sweep(), { removed: 0 })
  t.same(await vault.sweep({ olderThan: 0 }), { removed: 2 })
  t.same(
    [await getDecryptOutcomes(file), file.listOrphans()],
    [ONLY_OLD_KEY_OPENS, []],
    'a sweep repairs before it removes',
  )

  const cleanupOperations = {
    put: () => vault.put('a', 'new'),
    remove: () => vault.remove('a'),
  }
  for (const [name, runOperation] of Object.entries(cleanupOperations)) {
    restoreTornState()
    await runOperation()
    t.same(file.listOrphans(), [], name)
  }
  await t.rejects(vault.put(`${basename(file.journal)}/x`, ''), { code: 'INVALID_ID' })
})
