// `authorize`, the File-Id header and the body checks, under every way to mount a tus server.

import { once } from 'node:events'
import { setTimeout } from 'node:timers/promises'
import { gzipSync } from 'node:zlib'
import { getRequestListener } from '@hono/node-server'
import { Server } from '@tus/server'
import express from 'express'
import { Hono } from 'hono'
import t from 'tap'
import { tusHandler, tusMiddleware, tusStore } from '../../../lib/adapters/tus/index.js'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { getRequestHeader } from '../../http/support/adapters.js'
import { waitUntil } from '../../support/common.js'
import { startHttpServer } from '../../support/stores/static-host.js'
import {
  countStagedObjects,
  createManualBody,
  createTusClient,
  listAllIds,
  SEGMENT_BYTES,
  setUpTusVault,
  uploadWithClient,
} from './support.js'

const toListener = (fetch) => getRequestListener(fetch, { overrideGlobalObjects: false })
const MOUNTS = {
  tusMiddleware: (server) =>
    express()
      .use('/uploads', tusMiddleware(server))
      .use((error, req, res, next) => (error.status ? res.status(error.status).send(error.message) : next(error))),
  handle: (server) => (req, res) => server.handle(req, res),
  tusHandler: (server) => toListener(tusHandler(server)),
  handleWeb: (server) => toListener((request) => server.handleWeb(request)),
}

const getTenant = (req) => getRequestHeader(req, 'x-tenant')
const TENANT_OPTIONS = {
  id: ({ metadata }, req) => metadata.path ?? `${getTenant(req)}/${metadata.filename}`,
  authorize: (req, id) => id.startsWith(`${getTenant(req)}/`),
}
const createClients = (endpoint) => ['ann', 'bob'].map((tenant) => createTusClient(endpoint, { 'X-Tenant': tenant }))

for (const [name, mount] of Object.entries(MOUNTS)) {
  async function setUp(t, options, wrapListener = (listener) => listener, serverOptions = {}) {
    const setup = await setUpTusVault(t, options, { relativeLocation: true, ...serverOptions })
    const endpoint = `${await startHttpServer(t, wrapListener(mount(setup.server)))}uploads`
    return { ...setup, endpoint, ...createTusClient(endpoint) }
  }

  t.test(`${name}: authorize is called once for every request, with the file's id`, async (t) => {
    const [calls, events] = [[], []]
    const { vault, endpoint, errors } = await setUp(t, {
      ...TENANT_OPTIONS,
      authorize: async (req, id) => calls.push(`${req.method} ${id}`) && TENANT_OPTIONS.authorize(req, id),
      onAccess: ({ id, outcome }, upload, req) => events.push(`${getTenant(req)} ${id} ${outcome}`),
    })
    const [ann, bob] = createClients(endpoint)
    for (const size of [0, 2]) t.has(await bob.post(size, { path: 'ann/a' }), { status: 403 })
    t.same([await listAllIds(vault), await countStagedObjects(vault)], [[], 0])
    const upload = await ann.create(2)
    async function assertRefused(offset) {
      const replies = [await bob.head(upload), await bob.patch(upload, offset, 'no'), await bob.remove(upload)]
      for (const { status, headers, offset } of replies)
        t.same([status, offset, headers.get('file-id')], [403, undefined, null])
    }
    await assertRefused(0)
    calls.length = 0
    t.has(await ann.head(upload), { status: 200, offset: 0 })
    t.has(await ann.patch(upload, 0, 'ok'), { status: 204 })
    t.same(calls, ['HEAD ann/a', 'PATCH ann/a'])
    await assertRefused(2)
    t.has(await ann.remove(upload), { status: 204 })
    t.has(await ann.head(upload), { status: 404 })
    t.equal(String(await vault.get('ann/a')), 'ok')
    t.same(events, [...Array(5).fill('bob ann/a refused'), 'ann ann/a complete', ...Array(3).fill('bob ann/a refused')])
    t.same(errors, [])
  })

  t.test(`${name}: a client receives the file's id, even if the final response is lost`, async (t) => {
    const methods = []
    let dropsPatchResponse = false
    const { vault, endpoint, post, head, patch } = await setUp(t, {}, (listener) => (req, res) => {
      methods.push(req.method)
      if (dropsPatchResponse && req.method === 'PATCH') res.end = () => res.destroy()
      listener(req, res)
    })
    const filename = 'a b/é%2F?.txt'
    for (const [data, options] of [
      ['', {}],
      ['abc', { uploadDataDuringCreation: true }],
      ['abc', { chunkSize: 2 }],
      ['abcd', { retryDelays: [0] }],
    ]) {
      dropsPatchResponse = 'retryDelays' in options
      methods.length = 0
      let lastResponse
      const onAfterResponse = (request, response) => void (lastResponse = response)
      await uploadWithClient(Buffer.from(data), { ...options, endpoint, metadata: { filename }, onAfterResponse })
      t.equal(decodeURIComponent(lastResponse.getHeader('File-Id')), filename)
      t.match(lastResponse.getHeader('Access-Control-Expose-Headers'), /Upload-Offset.*File-Id/)
      t.equal(String(await vault.get(filename)), data)
    }
    t.same(methods, ['POST', 'PATCH', 'HEAD'])
    dropsPatchResponse = false
    const created = await post(2)
    for (const { headers } of [created, await patch(created.upload, 0, 'a'), await head(created.upload)])
      t.equal(headers.get('file-id'), null, 'an unfinished upload has no file')
  })

  t.test(`${name}: after a disconnect, idle() waits for the server's hooks, and then resolves`, async (t) => {
    const events = []
    let response
    async function onUploadFinish() {
      await once(response.destroy(), 'close')
      await setTimeout(20)
      events.push('onUploadFinish')
      return {}
    }
    const recordResponse = (listener) => (req, res) => listener(req, (response = res))
    const { vault, post } = await setUp(t, {}, recordResponse, { onUploadFinish })
    await t.rejects(post(2, undefined, 'ok'), /fetch failed/)
    await vault.idle()
    t.same(events, ['onUploadFinish'])
  })

  t.test(`${name}: an encoded, excess or consumed body replaces no file`, async (t) => {
    const { vault, endpoint, post, patch, create, head } = await setUp(t, {}, (listener) => (req, res) => {
      if (req.headers['x-consume']) req.once('data', () => listener(req.pause(), res))
      else listener(req, res)
    })
    await vault.put('a', 'original')
    const encoded = gzipSync('text')
    const upload = await create(encoded.length)
    t.has(await patch(upload, 0, encoded, { 'Content-Encoding': 'gzip' }), { status: 415 })
    const encodingClient = createTusClient(endpoint, { 'Content-Encoding': 'gzip' })
    t.has(await encodingClient.post(encoded.length, undefined, encoded), { status: 415 })
    t.has(await post(0, undefined, 'text'), { status: 413 })
    t.match(await patch(upload, 0, encoded, { 'X-Consume': 'yes' }), { status: 500, text: /already read/ })
    t.has(await head(upload), { offset: 0 })
    t.equal(String(await vault.get('a')), 'original')
  })
}

t.test("tusHandler passes locals to each hook, and keeps the headers of Hono's middleware", async (t) => {
  const { vault, server } = await setUpTusVault(t, {
    id: (upload, request, c) => `${c.get('tenant')}/a`,
    authorize: (request, id, c) => id.startsWith(`${c.get('tenant')}/`),
  })
  const handle = tusHandler(server)
  const app = new Hono()
    .use((c, next) => (c.set('tenant', 'ann'), c.header('X-Request-Id', '7'), next()))
    .all('*', (c) => handle(c.req.raw, c))
  const { post } = createTusClient(`${await startHttpServer(t, toListener(app.fetch))}uploads`)
  const { headers } = await post(2, undefined, 'ok')
  t.same([headers.get('file-id'), headers.get('x-request-id'), await listAllIds(vault)], ['ann/a', '7', ['ann/a']])
})

t.test("a refused request does not take the lock of the owner's request", async (t) => {
  const { vault, endpoint } = await setUpTusVault(t, TENANT_OPTIONS, { lockDrainTimeout: 1 })
  const [ann, bob] = createClients(endpoint)
  const upload = await ann.create(SEGMENT_BYTES + 2)
  const body = createManualBody(new Uint8Array(SEGMENT_BYTES + 1))
  const reply = ann.patch(upload, 0, body.stream)
  await waitUntil(async () => (await countStagedObjects(vault)) === 2)
  t.has(await bob.head(upload), { status: 403 })
  body.add(new Uint8Array(1))
  body.end()
  t.has(await reply, { status: 204, offset: SEGMENT_BYTES + 2 })
})

t.test('only the owner can terminate an upload whose log is damaged', async (t) => {
  const { vault, endpoint } = await setUpTusVault(t, TENANT_OPTIONS)
  const [ann, bob] = createClients(endpoint)
  const upload = await ann.create(2)
  await ann.patch(upload, 0, 'a')
  const staging = createStagingVault(vault)
  await staging.put(
    (await listAllIds(staging)).find((id) => id.endsWith('.0')),
    'under another key',
  )
  t.same([(await bob.remove(upload)).status, await countStagedObjects(vault)], [403, 2])
  t.same([(await ann.remove(upload)).status, await countStagedObjects(vault)], [204, 0])
})

t.test('an error of authorize keeps its 4xx status, and any other is hidden and retryable', async (t) => {
  let failure
  const { create, head, errors } = await setUpTusVault(t, { authorize: () => !failure || Promise.reject(failure) })
  const upload = await create(2)
  failure = Object.assign(new Error('Log in.'), { status: 401 })
  t.has(await head(upload), { status: 401 })
  failure = new Error('The session store is unavailable.')
  t.same([(await head(upload)).status, errors], [423, [failure]])
})

t.test('with authorize, a call outside a request is refused', async (t) => {
  const { datastore, create } = await setUpTusVault(t, { authorize: () => true })
  const upload = await create(2)
  for (const method of ['getUpload', 'remove']) await t.rejects(datastore[method](upload), /outside a request/)
})

t.test('a server that cannot pass its requests to the DataStore is refused', async (t) => {
  const { datastore } = await setUpTusVault(t, { authorize: () => true, onError() {} })
  const wrapper = { extensions: datastore.extensions, create: (upload) => datastore.create(upload) }
  const server = new Server({ path: '/uploads', datastore: wrapper })
  const headers = { 'Tus-Resumable': '1.0.0', 'Upload-Length': '0' }
  t.match(await server.handleWeb(new Request('http://127.0.0.1/uploads', { method: 'POST', headers })), { status: 500 })
  t.throws(() => tusHandler(server), /not a wrapper/)
  t.throws(() => tusHandler({ handle() {}, datastore }), /one copy of @tus\/server/)
})

t.test('a wrapped DataStore stores nothing, since its request bodies are not checked', async (t) => {
  const { vault } = await setUpTusVault(t)
  const errors = []
  const datastore = tusStore(vault, { id: () => 'a', onError: (error) => errors.push(error) })
  const wrapper = new Proxy(datastore, { get: (target, name) => target[name]?.bind?.(target) ?? target[name] })
  async function send(store, method, path, headers, body) {
    headers = { 'Tus-Resumable': '1.0.0', 'Content-Type': 'application/offset+octet-stream', ...headers }
    const request = new Request(new URL(path, 'http://127.0.0.1'), { method, headers, body })
    return new Server({ path: '/uploads', datastore: store }).handleWeb(request)
  }
  const encoded = { 'Content-Encoding': 'gzip' }
  t.match(await send(wrapper, 'POST', '/uploads', { 'Upload-Length': '4', ...encoded }, 'text'), { status: 500 })
  const location = (await send(datastore, 'POST', '/uploads', { 'Upload-Length': '4' }, '')).headers.get('Location')
  t.match(await send(wrapper, 'PATCH', location, { 'Upload-Offset': '0', ...encoded }, 'text'), { status: 500 })
  t.match(errors, [{ message: /unwrapped/ }, { message: /unwrapped/ }])
  t.same(await Array.fromAsync(vault.list()), [])
})

t.test('a server with another DataStore is unaffected', async (t) => {
  await setUpTusVault(t)
  const server = new Server({ path: '/uploads', datastore: { extensions: [] } })
  const response = await server.handleWeb(new Request('http://localhost/uploads', { method: 'OPTIONS' }))
  t.equal(response.status, 204)
  t.notMatch(response.headers.get('access-control-expose-headers'), 'File-Id')
})
