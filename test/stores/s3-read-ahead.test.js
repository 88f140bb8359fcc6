// Parallel downloads, on a fake client whose responses arrive slowly.
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { s3Store } from '../../lib/stores/s3.js'
import { MiB, assertSameBytes, createSeededBytes, waitUntil } from '../support/common.js'
import { readBytes } from '../support/store-conformance/helpers.js'
import { createFakeS3Client } from '../support/stores/fake-s3.js'

const BYTES = createSeededBytes(24 * MiB + 5)
/** It does not divide a range, so a truncated request ends inside a buffer. */
const BUFFER_BYTES = 500_000

/** `traffic` counts the open responses, and the bytes that they have sent. */
function openSlowStore({ delayMs = 10, failsAt, ...options } = {}) {
  const traffic = { openCount: 0, maxOpenCount: 0, sentBytes: 0 }
  async function* generateBuffers(bytes) {
    for (let start = 0; start < bytes.length; start += BUFFER_BYTES) {
      if (delayMs) await sleep(delayMs)
      if (start > 0 && failsAt?.()) throw Object.assign(new Error('aborted'), { code: 'ECONNRESET' })
      const buffer = bytes.subarray(start, start + BUFFER_BYTES)
      traffic.sentBytes += buffer.length
      yield buffer
    }
  }
  function createBody(bytes) {
    traffic.maxOpenCount = Math.max(traffic.maxOpenCount, ++traffic.openCount)
    return Readable.from(generateBuffers(bytes), { objectMode: false }).on('close', () => traffic.openCount--)
  }
  const client = createFakeS3Client({ createBody })
  const { ETag } = client.put('a.ccr', { size: BYTES.length, bytes: BYTES })
  return { client, traffic, ETag, store: s3Store(client, { bucket: 'b', ...options }) }
}

/** Counts all of a pull's duration as idle time, so that read-ahead starts however loaded the machine is. */
function mockIdleTime(t) {
  const descriptor = Object.getOwnPropertyDescriptor(performance.nodeTiming, 'idleTime')
  Object.defineProperty(performance.nodeTiming, 'idleTime', { get: () => performance.now() })
  t.teardown(() => void Object.defineProperty(performance.nodeTiming, 'idleTime', descriptor))
}

/** Reads at least `length` bytes of `body`, and leaves it open. */
async function consumeBytes(body, length) {
  const buffers = []
  for (let count = 0; count < length; count += buffers.at(-1).length) buffers.push((await body.next()).value)
  return buffers
}

t.test('a slow connection is joined by others, which read the same version and resume after a reset', async (t) => {
  mockIdleTime(t)
  let bufferCount = 0
  const { client, store, traffic, ETag } = openSlowStore({ failsAt: () => ++bufferCount === 25 })
  assertSameBytes(t, await readBytes(store, 'a', { offset: 3 }), BYTES.subarray(3))
  t.ok(traffic.maxOpenCount >= 3 && traffic.maxOpenCount <= 9, `${traffic.maxOpenCount} connections`)
  t.same(new Set(client.requests.slice(1).map(({ input }) => input.IfMatch)), new Set([ETag]))
  t.ok(traffic.sentBytes < BYTES.length + 3 * MiB)
})

t.test('a fast connection, a short range and a small budget each use one request', async (t) => {
  for (const [options, length] of [
    [{ delayMs: 0 }, BYTES.length],
    [{}, 5 * MiB],
    [{ maxBytesInFlight: 4 * MiB }, 10 * MiB],
  ]) {
    const { client, store } = openSlowStore(options)
    assertSameBytes(t, await readBytes(store, 'a', { length }), BYTES.subarray(0, length))
    t.equal(client.requests.length, 1)
  }
})

t.test('a replacement during a parallel read is CHANGED, after only bytes of the first version', async (t) => {
  mockIdleTime(t)
  const { client, store } = openSlowStore()
  const { body } = await store.read('a')
  const buffers = await consumeBytes(body, 8 * MiB)
  client.put('a.ccr', { size: BYTES.length, bytes: Buffer.alloc(BYTES.length) })
  await t.rejects(
    Array.fromAsync(body, (buffer) => buffers.push(buffer)),
    { code: 'CHANGED' },
  )
  const received = Buffer.concat(buffers)
  assertSameBytes(t, received, BYTES.subarray(0, received.length))
})

t.test(
  'paused and abandoned reads hold no connection or budget, and waste at most half of what they read',
  async (t) => {
    mockIdleTime(t)
    const [READ_COUNT, READ_BYTES] = [6, 10 * MiB]
    // The budget allows four prefetched ranges.
    const { store, traffic } = openSlowStore({ delayMs: 20, maxBytesInFlight: 32 * MiB })
    const reads = await Promise.all(
      Array.from({ length: READ_COUNT }, async (_, index) => {
        const { body } = await store.read('a')
        const buffers = await consumeBytes(body, READ_BYTES)
        if (index % 2) await body.return()
        return { body, buffers }
      }),
    )
    await waitUntil(() => traffic.openCount === 0)
    t.ok(traffic.maxOpenCount <= READ_COUNT + 5, `${traffic.maxOpenCount} connections`)
    t.ok(traffic.sentBytes <= 1.5 * READ_COUNT * READ_BYTES, `${traffic.sentBytes} bytes`)
    traffic.maxOpenCount = 0
    const [{ body, buffers }] = reads
    assertSameBytes(t, await readBytes(store, 'a'), BYTES)
    t.ok(traffic.maxOpenCount >= 3, 'a later read has the budget')
    assertSameBytes(t, Buffer.concat([...buffers, ...(await Array.fromAsync(body))]), BYTES, 'a paused read resumes')
  },
)
