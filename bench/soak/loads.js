// Slow, stalled and concurrent clients on each store. Every transfer is completed and verified afterwards.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { startServers } from '../../test/support/servers.js'
import { gridfs, postgres, s3, openTempStore } from '../../test/support/stores/backends.js'
import { startProxy } from '../../test/support/stores/proxy.js'
import { runAutocannon } from '../harness/http-load.js'
import { startServer } from './child.js'

/** @import { Backend } from '../../test/support/stores/backends.js' */
/** @import { Server } from './child.js' */

/** @typedef {(server: Server) => Promise<{ ok: boolean }>} Load */

const MiB = 2 ** 20
const SOURCE = randomBytes(21 * MiB)
// Clients connect in batches, so that the figure is retained memory rather than allocator fragmentation from one burst.
const BATCH_SIZE = 10
const SETTLE_MS = 2000
/** autocannon's timeout covers a whole request, which takes minutes on the throttled connection. */
const UPLOAD_TIMEOUT_SECONDS = 1800

/** @type {(id: number, size: number) => Buffer} The content differs for each `id`. */
const getObjectBytes = (id, size) => SOURCE.subarray(id, id + size)
/** @type {(bytes: number) => number} */
const toMiB = (bytes) => Number((bytes / MiB).toFixed(2))
/** @type {(count: number) => number[]} */
const createIds = (count) => Array.from({ length: count }, (_, id) => id)

/**
 * @param {Server} server
 * @param {number} id
 * @param {http.RequestOptions} [options]
 */
const startRequest = ({ port }, id, options) =>
  http.request({ host: '127.0.0.1', port, path: `/${id}`, agent: false, ...options })

/**
 * Sends the first `stallAt` bytes of an upload.
 * @param {Server} server
 * @param {number} id
 * @param {number} size
 * @param {number} [stallAt]
 * @returns {Promise<() => Promise<boolean>>} Sends the remainder, and resolves to whether the status was 201.
 */
async function startUpload(server, id, size, stallAt = 0) {
  const bytes = getObjectBytes(id, size)
  const request = startRequest(server, id, { method: 'PUT', headers: { 'content-length': size } })
  const accepted = once(request, 'response').then(
    ([response]) => response.resume().statusCode === 201,
    () => false,
  )
  await new Promise((resolve) => request.write(bytes.subarray(0, stallAt), resolve))
  return () => (request.end(bytes.subarray(stallAt)), accepted)
}

/**
 * Reads at least the first `pauseAt` bytes of a download.
 * @param {Server} server
 * @param {number} id
 * @param {number} size
 * @param {number} [pauseAt]
 * @returns {Promise<() => Promise<boolean>>} Reads the remainder, and resolves to whether every byte matched.
 */
async function startDownload(server, id, size, pauseAt = 0) {
  const [response] = await once(startRequest(server, id).end(), 'response')
  const buffers = response[Symbol.asyncIterator]()
  let [offset, isCorrect] = [0, response.statusCode === 200]
  /** @param {number} end */
  async function readTo(end) {
    while (isCorrect && offset < end) {
      const { value } = await buffers.next().catch(() => ({}))
      isCorrect = value?.equals(getObjectBytes(id, size).subarray(offset, (offset += value.length))) ?? false
    }
    return isCorrect
  }
  await readTo(pauseAt)
  return () => readTo(size).finally(() => response.destroy())
}

/** @type {(server: Server, id: number, size: number) => Promise<boolean>} */
const uploadObject = async (server, id, size) => (await startUpload(server, id, size))()
/** @type {(server: Server, id: number, size: number) => Promise<boolean>} */
const isStored = async (server, id, size) => (await startDownload(server, id, size))()

/**
 * @template T, R
 * @param {T[]} items
 * @param {(item: T, index: number) => Promise<R>} callback
 */
async function mapInBatches(items, callback) {
  const results = []
  for (let i = 0; i < items.length; i += BATCH_SIZE) {
    results.push(...(await Promise.all(items.slice(i, i + BATCH_SIZE).map((item, j) => callback(item, i + j)))))
  }
  return results
}

/**
 * Measures the memory per idle client, and checks that other requests succeed meanwhile and that every client can resume.
 * @param {Server} server
 * @param {{ count: number, limitMiB: number }} target `limitMiB` applies to the heap and buffers. RSS is only reported.
 * @param {(index: number) => Promise<() => Promise<boolean>>} startClient
 */
async function measureIdleClients(server, { count, limitMiB }, startClient) {
  // Warm-up, so that the server's lazy initialization is part of the baseline.
  await mapInBatches(createIds(BATCH_SIZE), async (i) => (await startClient(count + i))())
  await sleep(SETTLE_MS)
  const before = await server.getUsage({ collect: true })
  const finishers = await mapInBatches(createIds(count), startClient)
  await sleep(SETTLE_MS)
  const during = await server.getUsage({ collect: true })
  const [heldMiBEach, rssMiBEach] = [during.held - before.held, during.rss - before.rss].map((total) =>
    toMiB(total / count),
  )
  const otherId = count + BATCH_SIZE
  const othersServed = (await uploadObject(server, otherId, 17 * MiB)) && (await isStored(server, otherId, 17 * MiB))
  const failed = (await mapInBatches(finishers, (finish) => finish())).filter((ok) => !ok).length
  const ok = failed === 0 && othersServed && heldMiBEach <= limitMiB
  return { count, heldMiBEach, rssMiBEach, limitMiB, othersServed, failed, ok }
}

/** @type {(target: { count: number, limitMiB: number }, stallAt: number) => Load} */
const createStalledUploadLoad = (target, stallAt) => (server) =>
  measureIdleClients(server, target, async (id) => {
    const finish = await startUpload(server, id, stallAt + 1000, stallAt)
    return async () => (await finish()) && isStored(server, id, stallAt + 1000)
  })

/** @type {Load} */
async function runPausedDownloads(server) {
  await uploadObject(server, 0, 20 * MiB)
  return measureIdleClients(server, { count: 200, limitMiB: 1 }, () => startDownload(server, 0, 20 * MiB, 4 * MiB))
}

/** @type {(count: number, size: number) => Load} */
const createConcurrentUploadLoad = (count, size) => async (server) => {
  const limitMiB = 512
  const accepted = createIds(count).map(() => false)
  const url = `http://127.0.0.1:${server.port}`
  const options = { url, connections: count, amount: count, timeout: UPLOAD_TIMEOUT_SECONDS }
  let nextId = 0
  const result = await runAutocannon(options, () => {
    const id = nextId++
    return {
      method: 'PUT',
      path: `/${id}`,
      body: getObjectBytes(id, size),
      onResponse: ({ status }) => (accepted[id] = status === 201),
    }
  })
  const seconds = Math.round(result.seconds)
  const peakMiB = Math.round((await server.getUsage()).peakRss / MiB)
  const stored = await mapInBatches(accepted, async (ok, id) => ok && isStored(server, id, size))
  const failed = stored.filter((ok) => !ok).length
  return { count, seconds, peakMiB, limitMiB, failed, ok: failed === 0 && peakMiB <= limitMiB }
}

/**
 * @param {Backend | undefined} backend Default: a file store.
 * @param {Load} load
 * @param {{ uploadRate: number }} [throttle] Throttles the connection to the back end.
 */
const createCase = (backend, load, throttle) => async () => {
  /** @type {(() => unknown)[]} */
  const cleanUps = []
  try {
    let storeConfig
    if (backend) {
      const { env, stop } = await startServers([backend.server])
      cleanUps.push(stop)
      // Each driver's default pool size.
      const connections = { file: 0, s3: 50, postgres: 10, gridfs: 100 }[backend.kind]
      const temporary = await openTempStore(backend, env, { connections })
      cleanUps.push(temporary.close)
      const proxy = throttle && (await startProxy(env[backend.address], throttle))
      if (proxy) cleanUps.push(proxy.close)
      storeConfig = { ...temporary.storeConfig, env: { ...env, ...(proxy && { [backend.address]: proxy.url }) } }
    }
    const server = await startServer(storeConfig)
    cleanUps.push(server.stop)
    return await load(server)
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp()
  }
}

export const LOAD_CASES = {
  'file-stalled-uploads': createCase(undefined, createStalledUploadLoad({ count: 1000, limitMiB: 0.4 }, 2 * MiB)),
  ...Object.fromEntries(
    [postgres, gridfs, s3].flatMap((backend) => [
      [`${backend.kind}-paused-downloads`, createCase(backend, runPausedDownloads)],
      [
        `${backend.kind}-stalled-uploads`,
        createCase(backend, createStalledUploadLoad({ count: 200, limitMiB: 1 }, 4 * MiB)),
      ],
      [`${backend.kind}-many-uploads`, createCase(backend, createConcurrentUploadLoad(200, 10 * MiB))],
    ]),
  ),
  's3-slow-link': createCase(s3, createConcurrentUploadLoad(30, 17 * MiB), { uploadRate: 20e6 / 8 }),
}
