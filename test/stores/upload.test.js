import * as fc from 'fast-check'
import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { withRecycler } from '../../lib/buffers.js'
import { MemoryBudget } from '../../lib/stores/shared/budget.js'
import { sendChunks } from '../../lib/stores/shared/send-chunks.js'
import { createSeededBytes, waitUntil } from '../support/common.js'
import { createGatedSource, createSegmentedSource } from '../support/store-conformance/helpers.js'

const SEND_OPTIONS = { chunkSize: 16, chunksPerRequest: 4, concurrency: 2 }

t.test('uploads that share a budget send every byte in whole chunks, and never exceed the budget', async (t) => {
  const upload = fc.record({ length: fc.nat(1000), segmentSize: fc.integer({ min: 1, max: 200 }) })
  const cases = [fc.array(upload, { maxLength: 6 }), fc.integer({ min: 1, max: 600 })]
  const property = fc.asyncProperty(...cases, async (uploads, limit) => {
    const budget = new MemoryBudget(limit)
    let [inFlight, withinBudget] = [0, true]
    const results = uploads.map(async ({ length, segmentSize }, seed) => {
      const [bytes, stored] = [createSeededBytes(length, seed), []]
      async function send(first, block) {
        const size = block.length
        inFlight += size
        withinBudget &&= inFlight <= Math.max(limit / 2, size) && size <= 4 * 16
        await nextTurn()
        for (let i = 0; i * 16 < size; i++) stored[first + i] = Buffer.from(block.subarray(i * 16, (i + 1) * 16))
        inFlight -= size
      }
      // Overwrites each released buffer, as a source that reuses its memory would.
      const source = withRecycler(createSegmentedSource(bytes, segmentSize), (buffer) => buffer.fill(0))
      const size = await sendChunks(source, { ...SEND_OPTIONS, budget, send })
      const areChunksFull = stored.slice(0, -1).every((chunk) => chunk.length === 16)
      return size === length && areChunksFull && bytes.equals(Buffer.concat(stored))
    })
    return (await Promise.all(results)).every(Boolean) && withinBudget && budget.buffering.tryReserve(limit / 2)
  })
  await t.resolves(fc.assert(property, { seed: 1 }))
})

t.test('stalled uploads send their whole chunks, and do not block other uploads', async (t) => {
  const budget = new MemoryBudget(128)
  let sent = 0
  const send = async (first, block) => void (sent += block.length / 16)
  const stalled = Array.from({ length: 20 }, () => createGatedSource(createSeededBytes(3 * 16 + 5)))
  const uploads = stalled.map(({ source }) => sendChunks(source, { ...SEND_OPTIONS, budget, send }))
  await waitUntil(() => sent === 20 * 3)
  t.equal(await sendChunks(createSegmentedSource(createSeededBytes(1000)), { ...SEND_OPTIONS, budget, send }), 1000)
  for (const { release } of stalled) release()
  t.same(await Promise.all(uploads), Array(20).fill(53))
})

t.test('a source that pauses anywhere in a block loses nothing', async (t) => {
  const uploads = [5, 16, 21, 48, 64, 69, 80, 85].map(async (pauseAt) => {
    const [bytes, stored, budget] = [createSeededBytes(200, pauseAt), Buffer.alloc(200), new MemoryBudget(128)]
    let sent = 0
    async function* source() {
      yield bytes.subarray(0, pauseAt)
      await waitUntil(() => sent === pauseAt - (pauseAt % 16) && budget.buffering.tryReserve(64))
      budget.buffering.release(64)
      yield bytes.subarray(pauseAt)
    }
    const send = async (first, block) => void (sent += block.copy(stored, first * 16))
    t.equal(await sendChunks(source(), { ...SEND_OPTIONS, budget, send }), 200)
    t.same(stored, bytes)
  })
  await Promise.all(uploads)
})

t.test('a failed send ends the write while the source is stalled, and releases the budget', async (t) => {
  const [failure, budget] = [new Error('refused'), new MemoryBudget(128)]
  const send = () => nextTurn().then(() => Promise.reject(failure))
  await t.rejects(
    sendChunks(createGatedSource(createSeededBytes(100)).source, { ...SEND_OPTIONS, budget, send }),
    failure,
  )
  t.ok(budget.buffering.tryReserve(64))
  await t.resolves(budget.sending.reserve(64))
})

t.test('an upload that is aborted while it waits leaves the queue', async (t) => {
  const [budget, controller] = [new MemoryBudget(200), new AbortController()]
  await budget.sending.reserve(60)
  const [large, small] = [budget.sending.reserve(100, controller.signal), budget.sending.reserve(40)]
  controller.abort(new Error('aborted'))
  await t.rejects(large, { message: 'aborted' })
  await t.resolves(small)
})
