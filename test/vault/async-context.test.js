import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks'
import { once } from 'node:events'
import { buffer } from 'node:stream/consumers'
import { Server } from '@tus/server'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, serve, upload } from '../../lib/adapters/express/index.js'
import * as fetchAdapter from '../../lib/adapters/fetch.js'
import { tusMiddleware, tusStore } from '../../lib/adapters/tus/index.js'
import { createVault, generateKey, keyService } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { MiB, createSeededBytes } from '../support/common.js'

const storage = new AsyncLocalStorage()
const DATA = createSeededBytes(MiB)

/** `spy(name, hook)` records the context of each call. `assertContexts` expects `context` in all calls so far. */
function createRecorder(t) {
  const calls = new Set()
  const spy =
    (name, hook = () => {}) =>
    (...parameters) => {
      calls.add(`${name} in ${storage.getStore()}`)
      return hook(...parameters)
    }
  const service = keyService({
    name: 'identity',
    wrap: spy('wrap', (bytes) => bytes.slice()),
    unwrap: spy('unwrap', (bytes) => bytes),
    cacheTime: 0,
  })
  const vault = createVault({ store: memoryStore(), key: spy('key', () => service), cacheSize: 0 })
  async function assertContexts(context, names) {
    await vault.idle()
    t.same([...calls].sort(), names.map((name) => `${name} in ${context}`).sort(), context)
    calls.clear()
  }
  return { vault, spy, assertContexts }
}

t.test("a vault's hooks run in the caller's context", async (t) => {
  const { vault, spy, assertContexts } = createRecorder(t)
  await storage.run('put', () => vault.put('a', DATA, { beforePublish: spy('beforePublish') }))
  await assertContexts('put', ['key', 'wrap', 'beforePublish'])
  await buffer(storage.run('stream', () => vault.createReadStream('a')))
  await assertContexts('stream', ['key', 'unwrap'])
  await storage.run('verify', () => vault.verify('a', { onProgress: spy('onProgress') }))
  await assertContexts('verify', ['key', 'unwrap', 'onProgress'])
  await storage.run('list', () => Array.fromAsync(vault.list({ details: true, context: spy('context') })))
  await assertContexts('list', ['key', 'unwrap', 'context'])
  await storage.run('rekey', () => vault.rekey({ reencrypt: true, onProgress: spy('onProgress') }))
  await assertContexts('rekey', ['key', 'wrap', 'unwrap', 'onProgress'])
})

t.test("an adapter's hooks run in the context of their request", async (t) => {
  const { vault, spy, assertContexts } = createRecorder(t)
  let fileCount = 0
  const commonHooks = { onAccess: spy('onAccess'), onError: spy('onError') }
  const authorize = spy('authorize', () => true)
  const writeHooks = {
    ...commonHooks,
    id: spy('id', () => String(++fileCount)),
    limit: spy('limit', () => 2 * MiB),
    metadata: spy('metadata'),
    beforePublish: spy('beforePublish'),
  }
  const readHooks = { ...commonHooks, authorize, id: spy('id', () => '1'), setHeaders: spy('setHeaders') }
  const writeNames = ['id', 'limit', 'metadata', 'beforePublish', 'onAccess', 'key', 'wrap']
  const readNames = ['id', 'authorize', 'setHeaders', 'onAccess', 'key', 'unwrap']
  const respond = spy('next', (req, res) => res.sendStatus(201))
  // multer calls its storage engine in the context of the socket. docs/handlers.md shows this handler.
  const streamHandler = (req, parser) => req.pipe(Object.assign(parser, { emit: AsyncResource.bind(parser.emit) }))
  const app = express()
    .use((req, res, next) => storage.run(req.path.split('/')[1], next))
    .put('/upload', upload(vault, { ...writeHooks, authorize }), respond)
    .post(
      '/form',
      multer({ storage: multerStorage(vault, { ...writeHooks, authorize }), streamHandler }).any(),
      respond,
    )
    .use('/tus', tusMiddleware(new Server({ path: '/tus', datastore: tusStore(vault, writeHooks) })))
    .get('/download', serve(vault, readHooks))
    .get('/failure', serve(vault, { ...readHooks, key: generateKey() }))
    // eslint-disable-next-line no-unused-vars
    .use((error, req, res, next) => res.sendStatus(error.status))
  const server = app.listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  async function sendRequest(name, init, expectedStatus, expectedNames) {
    const response = await fetch(`http://127.0.0.1:${server.address().port}/${name}`, init)
    await response.arrayBuffer()
    t.equal(response.status, expectedStatus)
    await assertContexts(name, expectedNames)
  }

  await sendRequest('upload', { method: 'PUT', body: DATA }, 201, [...writeNames, 'authorize', 'next'])
  const form = new FormData()
  for (const name of ['a', 'b']) form.append(name, new Blob([DATA]))
  await sendRequest('form', { method: 'POST', body: form }, 201, [...writeNames, 'authorize', 'next'])
  const headers = { 'Tus-Resumable': '1.0.0', 'Upload-Length': MiB, 'Content-Type': 'application/offset+octet-stream' }
  await sendRequest('tus', { method: 'POST', body: DATA, headers }, 201, [...writeNames, 'unwrap'])
  await sendRequest('download', {}, 200, readNames)
  await sendRequest('failure', {}, 500, ['id', 'authorize', 'onAccess', 'onError'])

  const response = await storage.run('fetch', fetchAdapter.serve(vault, readHooks), new Request('http://127.0.0.1/1'))
  await response.arrayBuffer()
  await assertContexts('fetch', readNames)
})
