import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { Socket } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { createPool, decrypt, decryptFile, encrypt, encryptFile, generateKey, nativeStatus } from '../../lib/index.js'
import {
  CIPHERS,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  splitBytes,
  waitUntil,
} from '../support/common.js'

const { O_NONBLOCK, O_RDONLY, O_WRONLY } = fs.constants

// Threads share a pipe only once the native addon is loaded, which these small inputs would not trigger.
export const { native } = nativeStatus()

export const key = generateKey()
export const pool = createPool({ threads: 3 })
export const DATA = createSeededBytes(9 * MiB + 77)
t.setTimeout(300_000)
t.beforeEach(() => pool.ready())
t.teardown(() => pool.close())

/** A pipe with a descriptor at one end, for a job, and a stream at the other, for the test. */
export function createPipe(t, jobDirection, flags = 0) {
  const path = join(createTempDirectory(t), 'pipe')
  execFileSync('mkfifo', [path])
  const opener = fs.openSync(path, O_RDONLY | O_NONBLOCK)
  const writeFd = fs.openSync(path, O_WRONLY | (jobDirection === 'write' ? flags : O_NONBLOCK))
  const readFd = fs.openSync(path, O_RDONLY | (jobDirection === 'read' ? flags : O_NONBLOCK))
  fs.closeSync(opener)
  const isJobReader = jobDirection === 'read'
  const stream = new Socket({ fd: isJobReader ? writeFd : readFd, readable: !isJobReader, writable: isJobReader }).on(
    'error',
    () => {},
  )
  t.teardown(() => stream.destroy())
  return { fd: isJobReader ? readFd : writeFd, stream, path }
}

/** Whether a write to the named pipe at `path` would block. If not, this adds one page to its contents. */
function isPipeFull(path) {
  const fd = fs.openSync(path, O_WRONLY | O_NONBLOCK)
  try {
    fs.writeSync(fd, Buffer.alloc(4096))
    return false
  } catch (error) {
    if (error.code !== 'EAGAIN') throw error
    return true
  } finally {
    fs.closeSync(fd)
  }
}

/** Runs a job from one pipe to another. */
async function runBetweenPipes(t, job, input, options, flags) {
  const [from, to] = [createPipe(t, 'read', flags), createPipe(t, 'write', flags)]
  const output = to.stream.toArray()
  from.stream.end(input)
  const result = await job({ fd: from.fd }, { fd: to.fd }, { key, pool, ...options }).catch((error) => error)
  fs.closeSync(to.fd)
  return { result, bytes: Buffer.concat(await output) }
}

/** Registers the tests for pipes that the caller has opened with `flags`. */
export function testPipes(kind, flags) {
  t.test(`${kind} pipes keep their order across threads`, async (t) => {
    for (const [index, chunkSize] of [65536, 1000, MiB].entries()) {
      const { completed } = pool
      const sealed = await runBetweenPipes(t, encryptFile, DATA, { chunkSize, cipher: CIPHERS[index] }, flags)
      t.same(sealed.result, { size: DATA.length })
      assertSameBytes(t, await decrypt(sealed.bytes, { key }), DATA)
      const opened = await runBetweenPipes(t, decryptFile, sealed.bytes, {}, flags)
      t.same(opened.result, { size: DATA.length, metadata: {} })
      assertSameBytes(t, opened.bytes, DATA)
      if (index === 0) t.ok(pool.completed > completed, 'workers processed batches')
    }
  })

  t.test(`${kind} pipes: a writer that pauses in mid-chunk loses no byte between threads`, async (t) => {
    const [from, to] = [createPipe(t, 'read', flags), createPipe(t, 'write', flags)]
    const output = to.stream.toArray()
    const job = encryptFile({ fd: from.fd }, { fd: to.fd }, { key, pool, chunkSize: MiB / 2 })
    // Each write ends just before a chunk boundary, so the read after each pause has capacity for only a few bytes.
    for (const buffer of [DATA.subarray(0, MiB - 10), ...splitBytes(DATA.subarray(MiB - 10), MiB / 2)]) {
      await new Promise((resolve) => from.stream.write(buffer, resolve))
      await sleep(5)
    }
    from.stream.end()
    await job
    fs.closeSync(to.fd)
    assertSameBytes(t, await decrypt(Buffer.concat(await output), { key }), DATA)
  })

  t.test(`${kind} pipes emit all chunks before a damaged chunk, and none after it`, async (t) => {
    const container = await encrypt(DATA, { key })
    const { result, bytes } = await runBetweenPipes(
      t,
      decryptFile,
      flipBit(flipBit(container, 6 * MiB), (6.1 * MiB) | 0),
      {},
      flags,
    )
    t.match(result, { code: 'CHUNK_DAMAGED', index: 95 })
    assertSameBytes(t, bytes, DATA.subarray(0, 95 * 65536))
    const truncated = await runBetweenPipes(t, decryptFile, container.subarray(0, -77 - 16), {}, flags)
    t.equal(truncated.result.code, 'TRUNCATED')
  })

  t.test(
    `${kind} pipes: complete chunks are flushed while the input is idle, and an abort ends the wait`,
    async (t) => {
      const [from, to] = [createPipe(t, 'read', flags), createPipe(t, 'write', flags)]
      let received = 0
      to.stream.on('data', (buffer) => (received += buffer.length))
      const controller = new AbortController()
      const job = encryptFile({ fd: from.fd }, { fd: to.fd }, { key, pool, signal: controller.signal })
      from.stream.write(DATA.subarray(0, 4 * MiB + 5))
      await waitUntil(() => received > 64 * 65552)
      // The pause is the input under test: it lasts several of a worker's poll timeouts.
      await sleep(300)
      from.stream.write(DATA.subarray(0, 65536))
      await waitUntil(() => received > 65 * 65552)
      controller.abort()
      await t.rejects(job, { name: 'AbortError' })
    },
  )

  t.test(`${kind} pipes: an abort does not wait for a reader that has stopped`, async (t) => {
    const path = join(createTempDirectory(t), 'in')
    fs.writeFileSync(path, DATA)
    const to = createPipe(t, 'write', flags)
    let received = 0
    to.stream.on('data', (buffer) => (received += buffer.length) > 2 * MiB && to.stream.pause())
    const controller = new AbortController()
    const job = encryptFile(path, { fd: to.fd }, { key, pool, signal: controller.signal })
    // A paused stream keeps reading until its own buffer is full.
    await waitUntil(() => to.stream.readableLength >= to.stream.readableHighWaterMark && isPipeFull(to.path))
    controller.abort()
    await t.rejects(job, { name: 'AbortError' })
  })
}
