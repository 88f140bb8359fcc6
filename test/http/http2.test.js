import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import http2 from 'node:http2'
import { join } from 'node:path'
import { getRequestListener } from '@hono/node-server'
import Fastify from 'fastify'
import t from 'tap'
import * as node from '../../lib/adapters/express/index.js'
import chunkcrypt from '../../lib/adapters/fastify.js'
import * as web from '../../lib/adapters/fetch.js'
import { createDiskVault } from '../adapters/express/support.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'
import { CHUNK_BYTES, corruptDataFrame, DATA } from './support/serving.js'

/** Each returns a request listener. `wait()` simulates async middleware before the upload. */
const LISTENERS = {
  middleware(vault, options, wait) {
    const [serve, upload] = [node.serve(vault, options), node.upload(vault, { ...options, id: () => 'old' })]
    return async (req, res) => {
      const next = (error) => res.writeHead(error?.status ?? 201).end()
      if (req.method === 'GET') return serve(req, res, next)
      await wait()
      upload(req, res, next)
    }
  },
  fetch(vault, options, wait) {
    const [serve, upload] = [web.serve(vault, options), web.upload(vault, { ...options, id: () => 'old' })]
    return getRequestListener((request) =>
      request.method === 'GET' ? serve(request) : wait().then(() => upload(request)),
    )
  },
  async Fastify(vault, options, wait) {
    const app = Fastify({ http2: true }).addHook('preHandler', () => wait())
    await app.register(chunkcrypt, { vault, ...options }).ready()
    return app.routing
  },
}

async function collectStream(stream) {
  const buffers = []
  stream.on('data', (buffer) => buffers.push(buffer)).on('error', () => {})
  await new Promise((resolve) => stream.on('close', resolve))
  return { body: Buffer.concat(buffers), reset: stream.rstCode !== 0 }
}

for (const [name, createListener] of Object.entries(LISTENERS)) {
  async function setUp(t, wait = async () => {}) {
    t.capture(console, 'error')
    const disk = createDiskVault(t)
    const [events, streams] = [[], []]
    const listener = await createListener(disk.vault, { onAccess: (event) => events.push(event) }, wait)
    const server = http2.createServer(listener).on('stream', (stream) => streams.push(stream))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    const session = http2.connect(`http://127.0.0.1:${server.address().port}`)
    t.teardown(() => server.close(session.destroy()))
    const request = (path, headers, options) =>
      session.request({ ':path': path, ...headers }, options).on('error', () => {})
    return { ...disk, events, streams, request }
  }

  t.test(`${name}: an upload that is reset stores nothing, however late it is read`, async (t) => {
    let gate
    const { vault, request, events, streams, listFiles } = await setUp(t, async () => gate)
    await vault.put('old', 'the older version')
    for (const isLate of [true, false]) {
      for (const length of [{ 'content-length': 5000 }, {}]) {
        let releaseGate
        gate = isLate && new Promise((resolve) => (releaseGate = resolve))
        const reset = new AbortController()
        request('/old', { ':method': 'PUT', ...length }, { signal: reset.signal }).write(createSeededBytes(1000))
        await waitUntil(() => streams.length > 0 && (isLate || listFiles().length > 1))
        reset.abort()
        await waitUntil(() => streams[0].destroyed)
        streams.pop()
        releaseGate?.()
        await waitUntil(() => events.length > 0)
        t.equal(events.pop().outcome, 'cancelled', JSON.stringify({ isLate, length }))
        t.equal(String(await (await vault.open('old')).read()), 'the older version')
      }
    }
    const [headers] = await once(request('/old', { ':method': 'PUT' }).end(DATA), 'response')
    t.equal(headers[':status'], 201)
    assertSameBytes(t, await (await vault.open('old')).read(), DATA)
  })

  t.test(`${name}: corruption in one download does not affect others on its connection`, async (t) => {
    const { vault, directory, request, events } = await setUp(t)
    const big = createSeededBytes(4 * MiB)
    await vault.put('big', big)
    await vault.put('bad', DATA)
    writeFileSync(join(directory, 'bad.ccr'), corruptDataFrame(readFileSync(join(directory, 'bad.ccr')), 10))
    const paused = request('/big')
    await once(paused, 'response')
    const { body, reset } = await collectStream(request('/bad'))
    t.ok(reset && body.length <= 10 * CHUNK_BYTES, 'its own stream is reset')
    assertSameBytes(t, body, DATA.subarray(0, body.length))
    t.has(events, [{ id: 'bad', outcome: 'failed' }])
    assertSameBytes(t, (await collectStream(paused)).body, big)
    assertSameBytes(t, (await collectStream(request('/big', { range: 'bytes=0-9' }))).body, big.subarray(0, 10))
  })

  t.test(`${name}: a download that is reset frees its read, and no other`, async (t) => {
    const { vault, request, events, openReads } = await setUp(t)
    const big = createSeededBytes(4 * MiB)
    await vault.put('big', big)
    const [kept, dropped] = [request('/big'), request('/big')]
    await Promise.all([once(kept, 'response'), once(dropped, 'response')])
    dropped.close(http2.constants.NGHTTP2_CANCEL)
    dropped.resume()
    await waitUntil(() => events.length > 0)
    t.has(events, [{ outcome: 'cancelled' }])
    assertSameBytes(t, (await collectStream(kept)).body, big)
    await t.resolves(waitUntil(() => openReads.size === 0))
  })
}
