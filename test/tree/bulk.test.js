import { getEventListeners } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { BulkJob, mapBounded } from '../../lib/bulk.js'

const createRange = (count) => Array.from({ length: count }, (_, index) => index)

async function resolveAfterTurns(count, value) {
  while (count-- > 0) await nextTurn()
  return value
}

t.test('concurrency reaches but never exceeds the limit, and results preserve order', async (t) => {
  let [activeCount, maxActiveCount] = [0, 0]
  async function runOperation(n) {
    maxActiveCount = Math.max(maxActiveCount, ++activeCount)
    await resolveAfterTurns(1 + (n % 3))
    activeCount--
    return n
  }
  t.same(await Array.fromAsync(mapBounded(createRange(20), runOperation, { concurrency: 5 })), createRange(20))
  t.equal(maxActiveCount, 5)
})

t.test('without preserveOrder, a slow operation does not block others', async (t) => {
  const results = mapBounded(createRange(6), (n) => resolveAfterTurns(n === 0 ? 30 : 1, n), {
    concurrency: 2,
    preserveOrder: false,
  })
  t.same(await Array.fromAsync(results), [1, 2, 3, 4, 5, 0])
})

for (const preserveOrder of [true, false]) {
  for (const terminationCause of ['break', 'operation', 'listing', 'abort']) {
    t.test(
      `no operation remains pending (ended by: ${terminationCause}, preserveOrder: ${preserveOrder})`,
      async (t) => {
        const [controller, error] = [new AbortController(), new Error(terminationCause)]
        let [activeCount, isClosed] = [0, false]
        async function* listItems() {
          try {
            yield* createRange(terminationCause === 'listing' ? 3 : 100)
            throw error
          } finally {
            isClosed = await resolveAfterTurns(2, true)
          }
        }
        async function runOperation(n) {
          activeCount++
          await resolveAfterTurns(n === 0 ? 1 : 10)
          activeCount--
          if (terminationCause === 'operation') throw error
          if (terminationCause === 'abort') controller.abort(error)
        }
        const results = mapBounded(listItems(), runOperation, {
          concurrency: 4,
          preserveOrder,
          signal: controller.signal,
        })
        if (terminationCause === 'break') await results.next().then(() => results.return())
        else await t.rejects(Array.fromAsync(results), error)
        t.same([activeCount, isClosed, getEventListeners(controller.signal, 'abort')], [0, true, []])
      },
    )
  }
}

t.test("the caller's signal gets one listener, and an abort reaches every operation", async (t) => {
  const [controller, reason] = [new AbortController(), new Error('enough')]
  const signals = new Set()
  const runOperation = (_, signal) =>
    new Promise((_, reject) => {
      signals.add(signal)
      signal.addEventListener('abort', () => reject(signal.reason))
    })
  const results = Array.fromAsync(
    mapBounded(createRange(100), runOperation, { concurrency: 32, signal: controller.signal }),
  )
  while (signals.size === 0) await nextTurn()
  await nextTurn()
  t.same([signals.size, getEventListeners(controller.signal, 'abort').length], [32, 1])
  controller.abort(reason)
  await t.rejects(results, reason)
})

t.test('a job continues after a failure, unless it is fatal', async (t) => {
  const error = new Error('broken')
  const items = ['done', 'broken', 'unseen', 'done'].map((id) => ({ id }))
  async function runOperation({ id }) {
    if (id === 'broken') throw error
    return id === 'done' ? { outcome: 'done' } : undefined
  }
  const outcomes = []
  const job = new BulkJob(['done', 'other'], { concurrency: 2, onOutcome: ({ outcome }) => outcomes.push(outcome) })
  await job.run(items, runOperation)
  t.strictSame(job.report, { done: 2, other: 0, failed: [{ id: 'broken', error }] })
  t.same(outcomes, ['done', 'failed', 'done'])
  await t.rejects(new BulkJob(['done'], { concurrency: 2, isFatal: () => true }).run(items, runOperation), error)
})
