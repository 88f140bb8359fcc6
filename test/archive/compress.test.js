import fs from 'node:fs'
import { join } from 'node:path'
import zlib from 'node:zlib'
import t from 'tap'
import { CODECS, getMemberHeaderLength } from '../../lib/archive/compression/members.js'
import { compress, extractArchive } from '../../lib/archive/index.js'
import { createPool, getPoolWorkers } from '../../lib/engine/pool.js'
import { listTreePaths, writeFileTree, buildRawTar } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import {
  matchArgumentError,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  splitBytes,
  waitUntil,
} from '../support/common.js'
import {
  collectBuffer,
  extractToBuffer,
  extractToTempDirectory,
  key,
  createOneShotStream,
  listArchivePaths,
  createCompressibleBytes,
  encryptWithTestKey,
  packToBuffer,
} from './support.js'

t.setTimeout(300_000)
const DATA = createCompressibleBytes(4 * MiB)
const TAR = buildRawTar([
  { path: 'a', body: DATA.subarray(0, MiB) },
  { path: 'b', body: 'b' },
])

t.test('gzip output is identical for any source type and thread count', async (t) => {
  const path = join(createTempDirectory(t), 'data')
  fs.writeFileSync(path, DATA)
  const compressed = await collectBuffer(compress(DATA, { threads: 1 }))
  assertSameBytes(t, zlib.gunzipSync(compressed), DATA)
  t.ok(compressed.length < zlib.gzipSync(DATA).length * 1.02)
  assertSameBytes(t, await collectBuffer(compress(path, { threads: 2 })), compressed)
  for (const size of [0, 1, MiB / 2, MiB / 2 + 1]) {
    assertSameBytes(t, zlib.gunzipSync(await collectBuffer(compress(DATA.subarray(0, size)))), DATA.subarray(0, size))
  }
})

t.test("pool workers compress beyond libuv's thread count, and a worker failure loses no data", async (t) => {
  const data = Buffer.concat([DATA, DATA])
  const compressed = await collectBuffer(compress(data, { level: 1, threads: 1 }))
  const pool = createPool({ threads: 2 })
  t.teardown(() => pool.close())
  await pool.ready()
  // The default pool's size depends on the core count, so the test delegates its tasks to a running worker.
  const [testWorkers, defaultWorkers] = [getPoolWorkers(pool), getPoolWorkers()]
  let taskCount = 0
  const runTask = (...task) =>
    ++taskCount === 1 ? Promise.reject(new Error('The worker died')) : testWorkers.runTask(...task)
  const stubs = { threads: 2, start() {}, hasCapacity: true, runTask }
  for (const [name, value] of Object.entries(stubs))
    Object.defineProperty(defaultWorkers, name, { value, configurable: true })
  t.teardown(() => Object.keys(stubs).forEach((name) => delete defaultWorkers[name]))
  assertSameBytes(t, await collectBuffer(compress(data, { level: 1, threads: 4 })), compressed)
  t.ok(taskCount > 1, `${taskCount} tasks`)
})

t.test('a reader that stops after the first of several members gets less than one tar header', async (t) => {
  const inflateFirstMember = (compressed) =>
    zlib.inflateRawSync(compressed.subarray(getMemberHeaderLength(CODECS.gzip)))
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: createSeededBytes(1000) })
  const small = await packToBuffer(root, { compress: true })
  assertSameBytes(t, inflateFirstMember(small), zlib.gunzipSync(small), 'what fits one member is not split')
  assertSameBytes(
    t,
    inflateFirstMember(await collectBuffer(compress(DATA.subarray(0, 100_000)))),
    DATA.subarray(0, 100_000),
  )
  writeFileTree(root, { b: createSeededBytes(100_000), c: '' })
  for (const compressed of [
    await packToBuffer(root, { compress: true }),
    await collectBuffer(compress(TAR, { level: 1 })),
  ]) {
    t.ok(inflateFirstMember(compressed).length < 512)
  }
})

t.test('an empty, failing or modified source rejects', async (t) => {
  await t.rejects(collectBuffer(compress(createOneShotStream(Buffer.alloc(0)), { failIfEmpty: true })), {
    code: 'EMPTY_INPUT',
  })
  async function* generateThenThrow() {
    yield DATA
    throw new Error('The dump failed')
  }
  await t.rejects(collectBuffer(compress(generateThenThrow())), /The dump failed/)
  const path = join(createTempDirectory(t), 'data')
  fs.writeFileSync(path, DATA)
  const output = compress(path, { threads: 1 })[Symbol.asyncIterator]()
  await output.next()
  fs.appendFileSync(path, 'more')
  await t.rejects(collectBuffer(output), { code: 'CHANGED' })
  t.throws(() => compress(DATA, { level: 10 }), matchArgumentError('"level"', RangeError))
})

t.test('a gzip tar is read in one member or many, with or without padding', async (t) => {
  const members = Buffer.concat([...splitBytes(TAR, 100_001)].map((segment) => zlib.gzipSync(segment)))
  for (const compressed of [zlib.gzipSync(TAR), members, Buffer.concat([members, Buffer.alloc(300_000)])]) {
    const container = await encryptWithTestKey(compressed)
    for (const source of [() => container, () => createOneShotStream(container)]) {
      t.same(await listArchivePaths(source(), { onWarning: t.fail }), ['a', 'b'])
      assertSameBytes(t, await extractToBuffer(source()), Buffer.concat([DATA.subarray(0, MiB), Buffer.from('b')]))
    }
  }
})

t.test('a second compressed tar is rejected, even after the padding of the first', async (t) => {
  for (const { compressSync, format } of Object.values(CODECS)) {
    const [first, second] = ['a', 'b'].map((path) => compressSync(buildRawTar([{ path }])))
    for (const paddingLength of [0, 1, 10_240 - first.length, MiB]) {
      const container = await encryptWithTestKey(Buffer.concat([first, Buffer.alloc(paddingLength), second]))
      for (const source of [container, createOneShotStream(container)]) {
        const expectedError = { code: 'BAD_ARCHIVE', message: /data after the end/ }
        await t.rejects(listArchivePaths(source), expectedError, `${format}, ${paddingLength} bytes of padding`)
      }
    }
  }
})

t.test('corrupt compressed data rejects', async (t) => {
  const compressed = zlib.gzipSync(TAR)
  for (const bytes of [compressed.subarray(0, -4), compressed.subarray(0, 100_000), flipBit(compressed, -6)]) {
    await t.rejects(listArchivePaths(await encryptWithTestKey(bytes)), { code: 'BAD_ARCHIVE', message: /broken gzip/ })
  }
  await t.rejects(listArchivePaths(await encryptWithTestKey(zlib.gzipSync(createSeededBytes(5000)))), {
    message: /holds no tar/,
  })
  await t.rejects(listArchivePaths(await encryptWithTestKey(Buffer.from('fd377a585a000004', 'hex'))), {
    code: 'UNSUPPORTED',
    message: /xz -d/,
  })
  await t.rejects(
    listArchivePaths(
      createOneShotStream((await encryptWithTestKey(Buffer.concat([compressed, Buffer.alloc(MiB)]))).subarray(0, -100)),
    ),
    {
      code: /TRUNCATED|END_DAMAGED/,
    },
  )
})

t.test('a zstd archive is read', async (t) => {
  const { zstdCompressSync: zstd } = zlib
  const skipped = Buffer.from('502a4d180400000001020304', 'hex')
  const frames = Buffer.concat([...splitBytes(TAR, 100_001)].flatMap((segment) => [skipped, zstd(segment)]))
  for (const bytes of [zstd(TAR), frames]) {
    const { directory, errors, warnings } = await extractToTempDirectory(t, await encryptWithTestKey(bytes))
    t.same([errors, warnings, listTreePaths(directory)], [[], [], ['a', 'b']])
    assertSameBytes(t, fs.readFileSync(join(directory, 'a')), DATA.subarray(0, MiB))
  }
  for (const bytes of [zstd(TAR).subarray(0, 300_000), zstd(TAR.subarray(0, MiB + 512))]) {
    await t.rejects(listArchivePaths(await encryptWithTestKey(bytes)), { code: 'BAD_ARCHIVE' })
  }
})

t.test('a decompression bomb respects backpressure', async (t) => {
  const zeros = zlib.gzipSync(Buffer.alloc(8 * MiB))
  const header = buildRawTar([{ path: 'zeros', size: 800 * MiB }]).subarray(0, 512)
  const bomb = await encryptWithTestKey(Buffer.concat([zlib.gzipSync(header), ...Array(100).fill(zeros)]))
  const before = process.memoryUsage().arrayBuffers
  const getCalls = t.capture(CODECS.gzip, 'createDecompressor', CODECS.gzip.createDecompressor)
  async function write() {
    // A decompressor stops when its output buffer is full, which happens only if nothing drains it.
    const { returned: decompressor } = getCalls().at(-1)
    await waitUntil(() => decompressor.readableLength >= decompressor.readableHighWaterMark)
    t.ok(process.memoryUsage().arrayBuffers - before < 16 * MiB)
    throw new Error('Enough')
  }
  await t.rejects(extractArchive(bomb, { write }, { key }), /Enough/)
})

t.test('a compressed archive round-trips through pipes', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('a.tar'), TAR)
  const dump = [process.execPath, '-e', 'fs.createReadStream("a.tar").pipe(process.stdout)']
  const { code, bytes } = await run(['encrypt', '--compress', '--exec', '-k', 'key', '--', ...dump])
  t.ok(code === 0 && bytes.length < TAR.length * 0.7)
  t.match(await run(['list', '-', '-k', 'key'], { input: bytes }), { code: 0, stdout: 'a\nb\n' })
  t.match(await run(['extract', '-', 'b', '-O', '-k', 'key'], { input: bytes }), { code: 0, stdout: /^b$/ })
})
