import { createVault, generateKey } from '../../../lib/index.js'
import { startServers } from '../servers.js'
import { openTempStore } from '../stores/backends.js'
import { openStore } from '../stores/open.js'
import { startProxy } from '../stores/proxy.js'
import { MiB, createSeededBytes, assertSameBytes } from '../common.js'
import {
  collectBodyBytes,
  drainBody,
  createGatedSource,
  listIds,
  createSegmentedSource,
  assertCompleteOrError,
} from './helpers.js'
import { testNetworkConformance, retryUntilAvailable } from './network.js'
import { testProcessConformance } from './processes.js'
import { testStoreConformance } from './store.js'

const createStoreOpener = (backend, env) => async (t, options) => {
  const tempStore = await openTempStore(backend, env, options)
  t.teardown(tempStore.close)
  return tempStore
}

/** Starts the server of `backend` for this test file, unless the environment names a running one. */
export async function useServer(t, backend) {
  t.setTimeout(1_800_000)
  const { env, stop } = await startServers([backend.server])
  t.teardown(stop)
  return { env, open: createStoreOpener(backend, env) }
}

/** Opens a second client of a store, which connects through a fault-injecting proxy. */
async function openProxiedStore(t, backend, storeConfig, options) {
  const proxy = await startProxy(storeConfig.env[backend.address])
  const { store, close } = await openStore({
    ...storeConfig,
    ...options,
    env: { ...storeConfig.env, [backend.address]: proxy.url },
  })
  t.teardown(() => (proxy.clearFault(), close().finally(proxy.close)))
  return { store, proxy }
}

/** These tests start a dedicated server on loopback. */
async function testFaultConformance(t, backend) {
  const server = await backend.start()
  t.teardown(server.stop)
  const open = createStoreOpener(backend, server.env)

  testNetworkConformance(t, {
    async open(t, options) {
      const { store: writer, storeConfig } = await open(t)
      return { writer, ...(await openProxiedStore(t, backend, storeConfig, options)) }
    },
  })

  t.test('replaceHeader does not transfer the object over the network', async (t) => {
    const { store: writer, storeConfig } = await open(t)
    await writer.write('a', createSegmentedSource(createSeededBytes(40 * MiB)))
    const { store, proxy } = await openProxiedStore(t, backend, storeConfig)
    await store.replaceHeader('a', (await store.read('a', { length: 0 })).version, createSeededBytes(700, 1))
    t.ok(proxy.sent < 6 * MiB)
    t.ok(proxy.received < 11 * MiB, 'the first part is downloaded twice')
    const expected = Buffer.concat([createSeededBytes(700, 1), createSeededBytes(40 * MiB).subarray(700)])
    assertSameBytes(
      t,
      await collectBodyBytes((await writer.read('a')).body),
      expected,
      'the bytes after the header are unchanged',
    )
  })

  t.test('copy does not transfer the object over the network', async (t) => {
    const { store: writer, storeConfig } = await open(t)
    const bytes = createSeededBytes(40 * MiB)
    await writer.write('a', createSegmentedSource(bytes))
    const { store, proxy } = await openProxiedStore(t, backend, storeConfig)
    await store.copy('a', 'b')
    t.ok(Math.max(proxy.sent, proxy.received) < MiB)
    assertSameBytes(t, await collectBodyBytes((await writer.read('b')).body), bytes, 'the copy is complete')
  })

  t.test('a write whose connection is closed fails, and publishes nothing', async (t) => {
    const { store: writer, storeConfig } = await open(t)
    const { store, proxy } = await openProxiedStore(t, backend, storeConfig, { timeout: 4000 })
    await retryUntilAvailable(() => listIds(store))
    const { source, reached, release } = createGatedSource(createSeededBytes(MiB), createSeededBytes(20 * MiB))
    const write = store.write('a', source)
    await Promise.race([reached, write])
    proxy.failAfter(0, 'disconnect', { persistent: true })
    release()
    await t.rejects(write, { code: 'STORE_FAILED' })
    t.same(await listIds(writer), [])
  })

  t.test('a server restarted in mid-read', async (t) => {
    const vault = createVault({ store: (await open(t)).store, key: generateKey() })
    const bytes = createSeededBytes(48 * MiB)
    await vault.put('a', createSegmentedSource(bytes))
    const file = await vault.open('a')
    t.teardown(() => file.close())

    const after = await drainBody(file.createReadStream(), server.restart)
    t.error(after.error, 'a reader that was paused during the restart resumes')
    assertSameBytes(t, after.bytes, bytes, 'every byte, once')

    let restarting
    const during = await drainBody(file.createReadStream(), () => void (restarting = server.restart()))
    await restarting
    assertCompleteOrError(t, during, bytes, ['STORE_FAILED'])
    assertSameBytes(t, await retryUntilAvailable(() => file.read()), bytes, 'served again')
  })
}

/** Runs the full conformance suite against a server-backed store. */
export async function testServerConformance(t, backend) {
  const { open } = await useServer(t, backend)
  const subject = { open, chunkSize: backend.chunkSize, atomicRemove: backend.atomicRemove }
  t.test('without network faults', async (t) => {
    // The first group spends much of its time waiting for a sweep, so the second runs concurrently.
    t.jobs = 2
    t.test('several processes', async (t) => testProcessConformance(t, subject))
    t.test('one process', async (t) => testStoreConformance(t, subject))
  })
  // These run serially, because they have short timeouts.
  t.test('faults', (t) => testFaultConformance(t, backend))

  if (backend.deleteChunk) {
    t.test('a missing chunk is STORE_FAILED, wherever it was', async (t) => {
      const bytes = createSeededBytes(10.5 * backend.chunkSize)
      for (const n of [0, 4, 10]) {
        const { store, driver, storeConfig } = await open(t)
        const vault = createVault({ store, key: generateKey() })
        await vault.put('a', createSegmentedSource(bytes))
        await backend.deleteChunk(driver, storeConfig, n)
        async function* readAll() {
          yield* (await vault.open('a')).createReadStream()
        }
        const outcome = await drainBody(readAll())
        t.match(outcome.error, { message: /missing/ })
        assertCompleteOrError(t, outcome, bytes, ['STORE_FAILED'])
        const { version } = await store.read('a', { length: 0 })
        t.match((await drainBody((await store.read('a', { version })).body)).error, { code: 'STORE_FAILED' })
      }
    })
  }
}
