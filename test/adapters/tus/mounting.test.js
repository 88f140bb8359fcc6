import { setTimeout } from 'node:timers/promises'
import { serve as serveHono } from '@hono/node-server'
import express from 'express'
import { Hono } from 'hono'
import t from 'tap'
import { tusMiddleware } from '../../../lib/adapters/tus/index.js'
import { createSeededBytes, assertSameBytes, waitUntil, readObject } from '../../support/common.js'
import { startHttpServer } from '../../support/stores/static-host.js'
import {
  createTusClient,
  createManualBody,
  listAllIds,
  SEGMENT_BYTES,
  setUpTusVault,
  countStagedObjects,
  uploadWithClient,
} from './support.js'

t.setTimeout(300_000)
const bytes = createSeededBytes(2 * SEGMENT_BYTES + 5)

t.test('tus-js-client uploads in Express and through fetch', async (t) => {
  const { vault, server } = await setUpTusVault(t, {}, { relativeLocation: true })
  const expressUrl = await startHttpServer(t, express().all('/uploads{/*id}', tusMiddleware(server)))
  const { fetch } = new Hono().all('/uploads/*', ({ req }) => server.handleWeb(req.raw))
  const honoUrl = await new Promise((resolve) => {
    const settings = { fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false }
    const listener = serveHono(settings, ({ port }) => resolve(`http://127.0.0.1:${port}/`))
    t.teardown(() => listener.close().closeAllConnections())
  })
  const variants = [
    {},
    { chunkSize: 50_000 },
    { uploadDataDuringCreation: true },
    { uploadLengthDeferred: true, chunkSize: SEGMENT_BYTES },
  ]
  for (const url of [expressUrl, honoUrl]) {
    for (const variant of variants) {
      for (const length of [0, 1, SEGMENT_BYTES, bytes.length]) {
        const filename = `${length} ${Object.keys(variant)} ${new URL(url).port}`
        const data = bytes.subarray(0, length)
        await uploadWithClient(data, { ...variant, endpoint: `${url}uploads`, metadata: { filename } })
        assertSameBytes(t, await readObject(vault, filename), data, filename)
      }
    }
  }
  t.equal(await countStagedObjects(vault), 32, 'only the records are left')
})

t.test('behind middleware that reads the body, an upload is stored completely or rejected', async (t) => {
  // The tus server reads nothing until its hooks and the store have resolved.
  const { vault, server } = await setUpTusVault(t, {}, { onIncomingRequest: () => setTimeout(20) })
  const observeBody = (req, res, next) => (req.on('data', () => {}), next())
  async function send(filename, middleware) {
    const app = express()
      .use(middleware)
      .all('/uploads{/*id}', tusMiddleware(server))
      .use((error, req, res, next) => (error.code ? res.status(error.status).send(error.code) : next(error)))
    return uploadWithClient(bytes, { endpoint: `${await startHttpServer(t, app)}uploads`, metadata: { filename } })
  }
  await send('counted', observeBody)
  assertSameBytes(t, await readObject(vault, 'counted'), bytes)
  for (const [name, middleware] of Object.entries({
    parsed: express.raw({ type: '*/*', limit: '1mb' }),
    begun: (req, res, next) => (req.method === 'PATCH' ? req.once('data', () => next()) : next()),
    decoded: (req, res, next) => (req.method === 'PATCH' && req.setEncoding('utf8'), next()),
  })) {
    await t.rejects(send(name, middleware), /response code: 500, response text: BODY_CONSUMED/, name)
  }
  t.same(await listAllIds(vault), ['counted'])
  t.throws(() => tusMiddleware(server.datastore), /"server" must be a Server from @tus\/server/)
})

t.test('behind middleware whose res.end takes no callback, every request is answered', async (t) => {
  const { vault, server } = await setUpTusVault(t)
  const errors = []
  // Like express-session, this writes the first argument as a chunk, and ends the response once the session is saved.
  function deferEnd(req, res, next) {
    const { end } = res
    res.end = (chunk, encoding) => {
      if (chunk) res.write(chunk, encoding)
      setImmediate(() => end.call(res))
    }
    next()
  }
  const app = express()
    .use(deferEnd)
    .all('/uploads{/*id}', tusMiddleware(server))
    .use((error, req, res, next) => (errors.push(error.code), next(error)))
  const endpoint = `${await startHttpServer(t, app)}uploads`
  await uploadWithClient(bytes, { endpoint, chunkSize: SEGMENT_BYTES, retryDelays: null, metadata: { filename: 'a' } })
  assertSameBytes(t, await readObject(vault, 'a'), bytes)
  t.same(errors, [])
})

t.test('vault.idle() waits for a request, its clean-up and every hook', async (t) => {
  const events = []
  const createDelayedHook = (name, milliseconds) => () => setTimeout(milliseconds).then(() => void events.push(name))
  const { vault, server } = await setUpTusVault(
    t,
    { onAccess: createDelayedHook('onAccess', 150) },
    { onUploadFinish: createDelayedHook('onUploadFinish', 30) },
  )
  const { create, patch } = createTusClient(`${await startHttpServer(t, express().use(tusMiddleware(server)))}uploads`)
  const body = createManualBody(bytes.subarray(0, SEGMENT_BYTES + 1))
  const reply = patch(await create(bytes.length), 0, body.stream)
  await waitUntil(async () => (await countStagedObjects(vault)) === 2)
  const idle = vault.idle()
  body.add(bytes.subarray(SEGMENT_BYTES + 1))
  body.end()
  await idle
  t.same(events.toSorted(), ['onAccess', 'onUploadFinish'])
  t.same([await listAllIds(vault), await countStagedObjects(vault)], [['a'], 1])
  t.has(await reply, { status: 204 })
})

t.test("the tus server reads a request's buffers without copying them, and with backpressure", async (t) => {
  const emittedBuffers = new Set()
  async function onIncomingRequest(request) {
    const { req } = request.runtime.node
    req.on('data', (buffer) => emittedBuffers.add(buffer))
    const reader = request.body.getReader()
    t.ok(emittedBuffers.has((await reader.read()).value))
    await waitUntil(() => emittedBuffers.size > 1 && req.isPaused())
    t.equal(emittedBuffers.size, 2, 'one buffer is queued')
    while (!(await reader.read()).done);
    throw { status_code: 403, body: 'Rejected by the hook' }
  }
  const { post } = await setUpTusVault(t, {}, { onIncomingRequest })
  t.has(await post(bytes.length, undefined, bytes), { status: 403 })
})
