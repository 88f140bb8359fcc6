import { setTimeout as sleep } from 'node:timers/promises'
import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../common.js'
import { drainBody, createSegmentedSource, readBytes, assertCompleteOrError } from './helpers.js'

// A persistent fault times out on several attempts, so its tests use the shorter timeout. They still take longer than
// one `TIMEOUT_MS`, which is for tests in which a request to a healthy server must not time out.
const TIMEOUT_MS = 10_000
const SHORT_TIMEOUT_MS = 1500

/** Tests a store under network faults. `open` returns a `store` that connects through `proxy`, and a direct `writer`. */
export function testNetworkConformance(t, subject) {
  t.test('network faults', async (t) => {
    // Each test has its own proxy, and spends most of its time waiting.
    t.jobs = 7
    testNetworkFaults(t, subject)
  })
}

function testNetworkFaults(t, { open }) {
  const bytes = createSeededBytes(12 * MiB)

  async function openFile(t, options) {
    const { store, writer, proxy } = await open(t, options)
    const key = generateKey()
    await createVault({ store: writer, key }).put('a', createSegmentedSource(bytes))
    const vault = createVault({ store, key })
    const file = await retryUntilAvailable(() => vault.open('a'))
    t.teardown(() => file.close())
    return { store, writer, proxy, vault, file }
  }

  t.test('a range read fetches only the chunks that cover it', async (t) => {
    const { file, proxy } = await openFile(t)
    const before = proxy.received
    const start = 7 * MiB - 5
    assertSameBytes(t, await file.read({ start, end: start + 9 }), bytes.subarray(start, start + 10), 'ten bytes')
    t.ok(proxy.received - before < 0.55 * MiB, 'at most two storage chunks were fetched', {
      found: proxy.received - before,
    })
  })

  for (const kind of ['disconnect', 'stall']) {
    t.test(`after one ${kind}, a read resumes from the last verified frame`, async (t) => {
      const { file, proxy } = await openFile(t, { timeout: TIMEOUT_MS })
      const before = proxy.received
      proxy.failAfter(10 * MiB, kind)
      const { bytes: actual, error } = await drainBody(file.createReadStream())
      t.error(error)
      t.equal(proxy.faults, 1)
      assertSameBytes(t, actual, bytes, 'every byte, once')
      t.ok(proxy.received - before < bytes.length + 7 * MiB, 'the read did not restart from offset 0')
    })

    t.test(`a persistent ${kind} is STORE_FAILED, and the store recovers after it`, async (t) => {
      const { file, proxy, vault } = await openFile(t, { timeout: SHORT_TIMEOUT_MS })
      proxy.failAfter(3 * MiB, kind, { persistent: true })
      let outcome
      // On a busy machine, a read can time out before it has reached the fault.
      await waitUntil(async () => (outcome = await drainBody(file.createReadStream())) && proxy.faults > 0, 200_000)
      t.ok(outcome.error)
      assertCompleteOrError(t, outcome, bytes, ['STORE_FAILED'])
      await t.rejects(vault.open('a'), { code: 'STORE_FAILED' })
      proxy.clearFault()
      assertSameBytes(
        t,
        await retryUntilAvailable(() => file.read({ start: 0, end: 99 })),
        bytes.subarray(0, 100),
        'served again',
      )
    })
  }

  t.test('a reader that pauses is not timed out', async (t) => {
    const { store, writer } = await openFile(t, { timeout: TIMEOUT_MS })
    const outcome = await drainBody((await retryUntilAvailable(() => store.read('a'))).body, () =>
      sleep(TIMEOUT_MS + 500),
    )
    t.error(outcome.error)
    assertSameBytes(t, outcome.bytes, await readBytes(writer, 'a'), 'the whole container')
  })

  t.test('an abort ends a stalled read at once', async (t) => {
    const { store, proxy } = await openFile(t, { timeout: 600_000 })
    const controller = new AbortController()
    proxy.failAfter(MiB, 'stall')
    const reading = drainBody((await store.read('a', { signal: controller.signal })).body)
    await waitUntil(() => proxy.faults > 0)
    controller.abort()
    t.equal((await reading).error, controller.signal.reason)
  })
}

/** Retries `request` on STORE_FAILED, because a driver takes time to reconnect to a restarted server. */
export async function retryUntilAvailable(request) {
  let result
  const ignoreStoreFailure = (error) => (error.code === 'STORE_FAILED' ? undefined : Promise.reject(error))
  await waitUntil(async () => (result = await request().catch(ignoreStoreFailure)), 90_000)
  return result
}
