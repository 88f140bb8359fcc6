// Jobs between descriptors: files, and a job's effects on the caller's pipes. pipes.test.js covers ordering across threads.
import { pbkdf2 } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createPool, decrypt, decryptFile, encrypt, encryptFile } from '../../lib/index.js'
import { MiB, assertSameBytes, createTempDirectory, waitUntil } from '../support/common.js'
import { DATA, key, native, createPipe, pool } from './pipe-cases.js'

const { O_NONBLOCK } = fs.constants

t.test('of several damaged chunks in a file, the first is reported', async (t) => {
  const path = join(createTempDirectory(t), 'in')
  const container = await encrypt(DATA, { key })
  for (const offset of [3, 3.5, 4, 4.5]) container[offset * MiB] ^= 1
  fs.writeFileSync(path, container)
  await t.rejects(decryptFile(path, `${path}.out`, { key, pool }), { code: 'CHUNK_DAMAGED', index: 47 })
})

t.test('a job without workers is correct at every size near a chunk or batch boundary', async (t) => {
  const [plain, sealed, opened] = ['plain', 'sealed', 'opened'].map((name) => join(createTempDirectory(t), name))
  const options = { key, pool: createPool({ threads: 2 }) }
  for (const size of [0, 1, 65535, 65536, MiB - 1, MiB, MiB + 1, MiB + 65536, 2 * MiB, 3 * MiB + 70_000]) {
    fs.writeFileSync(plain, DATA.subarray(0, size))
    t.same(await encryptFile(plain, sealed, options), { size })
    assertSameBytes(t, await decrypt(fs.readFileSync(sealed), { key }), DATA.subarray(0, size))
    t.same(await decryptFile(sealed, opened, options), { size, metadata: {} })
    assertSameBytes(t, fs.readFileSync(opened), DATA.subarray(0, size))
  }
})

t.test('background writes to a pipe keep their order, and report a closed reader', async (t) => {
  const path = join(createTempDirectory(t), 'in')
  fs.writeFileSync(path, DATA)
  const options = { key, pool: createPool({ threads: 2 }) }
  const [to, closed] = [createPipe(t, 'write'), createPipe(t, 'write')]
  const output = to.stream.toArray()
  await encryptFile(path, { fd: to.fd }, options)
  fs.closeSync(to.fd)
  assertSameBytes(t, await decrypt(Buffer.concat(await output), { key }), DATA)
  let received = 0
  closed.stream.on('data', (buffer) => (received += buffer.length) > 2 * MiB && closed.stream.destroy())
  await t.rejects(encryptFile(path, { fd: closed.fd }, options), { code: 'IO_FAILED', cause: { code: 'EPIPE' } })
})

t.test('a failed background write ends a job whose input pipe is idle', async (t) => {
  const from = createPipe(t, 'read')
  const path = join(createTempDirectory(t), 'out')
  fs.writeFileSync(path, '')
  const readOnlyFd = fs.openSync(path)
  t.teardown(() => fs.closeSync(readOnlyFd))
  from.stream.write(DATA.subarray(0, 65536))
  const options = { key, pool: createPool({ threads: 2 }) }
  await t.rejects(encryptFile({ fd: from.fd }, { fd: readOnlyFd }, options), {
    code: 'IO_FAILED',
    cause: { code: 'EBADF' },
  })
})

t.test('an empty input with failIfEmpty writes no header to a pipe', async (t) => {
  const [from, to] = [createPipe(t, 'read'), createPipe(t, 'write')]
  const output = to.stream.toArray()
  from.stream.destroy()
  await t.rejects(encryptFile({ fd: from.fd }, { fd: to.fd }, { key, failIfEmpty: true }), { code: 'EMPTY_INPUT' })
  fs.closeSync(to.fd)
  t.same(await output, [])
})

t.test("workers continue on a file while the calling thread's event loop is blocked", async (t) => {
  const directory = createTempDirectory(t)
  fs.writeFileSync(join(directory, 'in'), '')
  fs.truncateSync(join(directory, 'in'), 24 * MiB)
  const getOutputSize = () =>
    fs.statSync(
      join(
        directory,
        fs.readdirSync(directory).find((name) => name !== 'in'),
      ),
    ).size
  let sizeWhileBlocked
  function onProgress({ done }) {
    if (done < MiB || sizeWhileBlocked) return
    for (const deadline = Date.now() + 60_000; getOutputSize() < 23 * MiB && Date.now() < deadline;);
    sizeWhileBlocked = { done, size: getOutputSize() }
  }
  await encryptFile(join(directory, 'in'), join(directory, 'out'), { key, pool, onProgress })
  t.ok(sizeWhileBlocked.size >= 23 * MiB)
  t.ok((await decrypt(fs.readFileSync(join(directory, 'out')), { key })).equals(Buffer.alloc(24 * MiB)))
})

t.test('a descriptor is read and written from its own position', async (t) => {
  const [from, to] = ['in', 'out'].map((name) => join(createTempDirectory(t), name))
  fs.writeFileSync(from, DATA)
  fs.writeFileSync(to, 'before')
  const [input, output] = [fs.openSync(from), fs.openSync(to, 'a')]
  fs.readSync(input, Buffer.alloc(1000))
  await encryptFile({ fd: input }, { fd: output }, { key, pool })
  assertSameBytes(t, await decrypt(fs.readFileSync(to).subarray(6), { key }), DATA.subarray(1000))
})

t.test('a file that is modified while it is encrypted to a pipe gets no last frame', async (t) => {
  const path = join(createTempDirectory(t), 'in')
  fs.writeFileSync(path, DATA)
  const to = createPipe(t, 'write')
  const output = to.stream.toArray()
  const onProgress = () => fs.utimesSync(path, 1, 1)
  await t.rejects(encryptFile(path, { fd: to.fd }, { key, pool, onProgress }), { code: 'CHANGED' })
  fs.closeSync(to.fd)
  await t.rejects(decrypt(Buffer.concat(await output), { key }), { code: /^(TRUNCATED|END_DAMAGED)$/ })
})

t.test('after an abort, no write reaches a file that reuses the descriptor number', async (t) => {
  const [out, other] = ['out', 'other'].map((name) => join(createTempDirectory(t), name))
  const fd = fs.openSync(out, 'w')
  const controller = new AbortController()
  let busy
  function onMetadata() {
    // These saturate libuv's thread pool, so the next write is queued.
    busy = Promise.all([1, 2, 3, 4].map(() => new Promise((done) => pbkdf2('a', 'b', 2e5, 32, 'sha256', done))))
    setImmediate(() => controller.abort())
  }
  const options = { key, signal: controller.signal, onMetadata }
  await t.rejects(decryptFile(await encrypt(DATA, { key }), { fd }, options), { name: 'AbortError' })
  fs.closeSync(fd)
  t.equal(fs.openSync(other, 'w'), fd)
  await busy
  await waitUntil(() => !process.getActiveResourcesInfo().some((type) => type.startsWith('FSReq')))
  t.equal(fs.statSync(other).size, 0)
})

t.test("progress is monotonic, and a listener's error propagates unwrapped", async (t) => {
  const path = join(createTempDirectory(t), 'in')
  fs.writeFileSync(path, DATA)
  const steps = []
  await encryptFile(path, `${path}.ccr`, { key, chunkSize: 16 * MiB, onProgress: ({ done }) => steps.push(done) })
  t.same(
    steps,
    steps.toSorted((a, b) => a - b),
  )
  const listenerError = await fs.promises.readFile(`${path}.absent`).catch((error) => error)
  function onProgress({ done }) {
    if (done > MiB) throw listenerError
  }
  t.equal(await encryptFile(path, `${path}.ccr`, { key, pool, onProgress }).catch((error) => error), listenerError)
})

t.test("a job leaves the caller's pipes blocking and open, with no extra bytes", async (t) => {
  const [from, to] = [createPipe(t, 'read'), createPipe(t, 'write')]
  const getFlags = (fd) => /flags:.*/.exec(fs.readFileSync(`/proc/self/fdinfo/${fd}`, 'latin1'))[0]
  const before = [from.fd, to.fd].map(getFlags)
  let received = 0
  to.stream.on('data', (buffer) => (received += buffer.length))
  const controller = new AbortController()
  const job = encryptFile({ fd: from.fd }, { fd: to.fd }, { key, pool, signal: controller.signal })
  from.stream.write(DATA.subarray(0, 2 * MiB))
  await waitUntil(() => received > 2 * MiB)
  controller.abort()
  await t.rejects(job, { name: 'AbortError' })
  t.same([from.fd, to.fd].map(getFlags), before)
  from.stream.end('for the next reader')
  await once(from.stream, 'close')
  t.equal(fs.readFileSync(from.fd, 'utf8'), 'for the next reader')
})

t.test('a named pipe whose writer has already closed reaches EOF', async (t) => {
  const from = createPipe(t, 'read')
  from.stream.end('short')
  await once(from.stream, 'close')
  const path = join(createTempDirectory(t), 'out')
  t.same(await encryptFile({ fd: from.fd }, path, { key }), { size: 5 })
})

t.test('the wrong end of a pipe is rejected', async (t) => {
  await t.rejects(encryptFile(Buffer.from('a'), { fd: createPipe(t, 'read').fd }, { key }), { code: 'IO_FAILED' })
  await t.rejects(encryptFile({ fd: createPipe(t, 'write').fd }, null, { key }), { code: 'IO_FAILED' })
})

t.test("only the native path enlarges a pipe's buffer", async (t) => {
  const to = createPipe(t, 'write', O_NONBLOCK)
  await encryptFile(Buffer.from('a'), { fd: to.fd }, { key })
  // Nothing reads the pipe during a synchronous write, so the byte count is the pipe's capacity.
  const bytesWritten = fs.writeSync(to.fd, DATA)
  t.equal(bytesWritten > MiB / 2, native, `${bytesWritten} bytes`)
})
