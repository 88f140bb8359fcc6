/** Behaviour specific to `chunkcrypt/fetch`, with Node's Request and Response. `test/http/` has the shared suites. */

import { getEventListeners, once } from 'node:events'
import { createServer } from 'node:http'
import http2 from 'node:http2'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { getRequestListener, serve as listen } from '@hono/node-server'
import t from 'tap'
import { serve, upload, uploadForm } from 'chunkcrypt/fetch'
import { createVault } from '../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'
import { createHttpClient, createDiskVault } from './express/support.js'

const DATA = createSeededBytes(4 * MiB)
const createRequest = (path, init) => new Request(`http://localhost${path}`, init)
const createPutRequest = (path, body, headers) => createRequest(path, { method: 'PUT', body, headers, duplex: 'half' })
const getStatusAndCode = async (response) => [response.status, (await response.json()).code]

t.test('prefix', async (t) => {
  const { vault, directory, key } = createDiskVault(t)
  for (const prefix of ['/média/', '/m%C3%A9dia']) {
    const [GET, PUT] = [serve(vault, { prefix }), upload(vault, { prefix })]
    t.has(await (await PUT(createPutRequest('/média/a/b?x=1', prefix))).json(), { id: 'a/b' })
    t.equal(await (await GET(createRequest('/média/a/b?x=1#y'))).text(), prefix)
    for (const path of ['/médiax/a/b', '/a/b', '/média/../a/b']) {
      t.same(await getStatusAndCode(await GET(createRequest(path))), [404, 'NOT_FOUND'], path)
      t.same(await getStatusAndCode(await PUT(createPutRequest(path, 'x'))), [404, 'NOT_FOUND'], path)
    }
    t.same(await getStatusAndCode(await PUT(createPutRequest('/média/%ff', 'x'))), [400, 'INVALID_ID'])
    t.equal((await PUT(createRequest('/média/a/b'))).headers.get('allow'), 'PUT, POST')
  }
  t.equal((await serve(directory, { key })(createRequest('/a/b'))).status, 200, 'the default is the root')
  const { id } = await (await upload(vault)(createPutRequest('/api/upload', 'x'))).json()
  t.match(id, /^[0-9a-f]{32}$/, 'with no prefix, a URL names no file to replace')
})

t.test('a response that is cancelled, or whose request aborts, frees its read', async (t) => {
  const { vault, openReads } = createDiskVault(t)
  await vault.put('a', DATA)
  const events = []
  const GET = serve(vault, { onAccess: ({ outcome }) => events.push(outcome) })
  for (const stop of [
    (response) => response.body.cancel(),
    (response, controller) => controller.abort(),
    async (response) => {
      const reader = response.body.getReader()
      await reader.read()
      await Promise.all([reader.read(), reader.cancel()])
    },
  ]) {
    const controller = new AbortController()
    const request = createRequest('/a', { signal: controller.signal })
    const response = await GET(request)
    t.equal(openReads.size, 1)
    await stop(response, controller)
    await waitUntil(() => openReads.size === 0)
    t.same([events.splice(0), getEventListeners(request.signal, 'abort')], [['cancelled'], []])
  }
  assertSameBytes(t, Buffer.from(await (await GET(createRequest('/a'))).arrayBuffer()), DATA)
  t.equal((await GET(createRequest('/a', { signal: AbortSignal.abort() }))).status, 499)
  t.same(events, ['complete', 'cancelled'])
})

t.test('cancellation aborts a stalled store read', async (t) => {
  const { vault, store, key } = createDiskVault(t)
  await vault.put('a', DATA)
  let stalled
  async function* stallBody(body, signal) {
    for await (const buffer of body) {
      yield buffer
      await once((stalled = signal), 'abort')
      signal.throwIfAborted()
    }
  }
  async function read(id, options) {
    const result = await store.read(id, options)
    return options.length > 2 * MiB ? { ...result, body: stallBody(result.body, options.signal) } : result
  }
  const reader = (await serve(createVault({ store: { ...store, read }, key }))(createRequest('/a'))).body.getReader()
  const reading = (async () => {
    while (!(await reader.read()).done);
  })()
  await waitUntil(() => stalled)
  await Promise.all([reader.cancel(), reading])
  t.ok(stalled.aborted)
})

t.test('a body that does not match its Content-Length stores nothing', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  const errors = []
  const PUT = upload(vault, { prefix: '/', onError: ({ code }) => errors.push(code) })
  const used = createPutRequest('/a', 'text')
  await used.text()
  const failing = new ReadableStream({ pull: (controller) => controller.error(new Error('The socket closed.')) })
  for (const [request, expected] of [
    [createPutRequest('/a', 'short', { 'content-length': 6 }), [400, 'TRUNCATED']],
    [createPutRequest('/a', undefined, { 'content-length': 6 }), [400, 'TRUNCATED']],
    [createPutRequest('/a', undefined, { 'transfer-encoding': 'chunked' }), [400, 'TRUNCATED']],
    [createPutRequest('/a', undefined, { 'content-type': 'video/mp4' }), [400, 'TRUNCATED']],
    [createPutRequest('/a', 'too long', { 'content-length': 6 }), [413, 'TOO_LARGE']],
    [createPutRequest('/a', 'text', { 'content-length': '4, 4' }), [400, 'UNSUPPORTED']],
    [createPutRequest('/a', failing), [400, 'TRUNCATED']],
    [used, [500, undefined]],
  ]) {
    t.same(await getStatusAndCode(await PUT(request)), expected)
  }
  const formWithoutBody = createPutRequest('/a', undefined, { 'content-type': 'multipart/form-data; boundary=a' })
  t.match(await (await uploadForm(vault)(formWithoutBody)).json(), {
    code: 'TRUNCATED',
    message: 'uploadForm() has none',
  })
  const strict = upload(vault, { requireLength: true })
  t.same(await getStatusAndCode(await strict(createPutRequest('/a', 'text'))), [411, 'UNSUPPORTED'])
  t.same([listFiles(), errors], [[], ['BODY_CONSUMED']])
  const empty = createPutRequest('/a', undefined, { 'content-length': 0, 'content-type': 'text/plain' })
  t.has(await (await PUT(empty)).json(), { id: 'a', size: 0 }, 'an empty file needs no body')
})

t.test('in Hono, a disconnect during a download logs no error', async (t) => {
  const { vault } = createDiskVault(t)
  await vault.put('a', createSeededBytes(32 * MiB))
  const events = []
  const fetch = serve(vault, { prefix: '/', onAccess: ({ outcome }) => events.push(outcome) })
  const server = listen({ fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false })
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const logged = t.capture(console, 'error')
  for (let disconnectCount = 1; disconnectCount <= 5; disconnectCount++) {
    const socket = connect(server.address().port, '127.0.0.1')
    socket.write('GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n')
    await once(socket, 'data')
    socket.destroy()
    await waitUntil(() => events.length === disconnectCount)
  }
  t.same([events, logged.args()], [Array(5).fill('cancelled'), []])
})

t.test('in Hono, a disconnect before the response is returned logs no error', async (t) => {
  const { vault, openReads } = createDiskVault(t)
  await vault.put('a', DATA)
  const GET = serve(vault)
  let isReturned = false
  async function fetch(request) {
    const response = await GET(request)
    socket.destroy()
    await once(request.signal, 'abort')
    isReturned = true
    return response
  }
  const server = listen({ fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false })
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const [logged, infoLogs] = [t.capture(console, 'error'), t.capture(console, 'info')]
  const socket = connect(server.address().port, '127.0.0.1')
  socket.write('GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n')
  await waitUntil(() => isReturned && openReads.size === 0 && logged.calls.length + infoLogs.calls.length > 0)
  t.same(logged.args(), [])
})

t.test('a request that aborts just as its file has been opened is reported, and leaves the vault idle', async (t) => {
  const { vault, openReads } = createDiskVault(t)
  await vault.put('a', DATA)
  const controller = new AbortController()
  const events = []
  const GET = serve(vault, { setHeaders: () => controller.abort(), onAccess: ({ outcome }) => events.push(outcome) })
  await GET(createRequest('/a', { signal: controller.signal }))
  await waitUntil(() => events.length === 1)
  await vault.idle()
  t.same([events, openReads.size], [['cancelled'], 0])
})

t.test('in Hono, pipelined downloads free their reads when the client disconnects', async (t) => {
  const { vault, openReads } = createDiskVault(t)
  await vault.put('a', Buffer.alloc(16 * MiB))
  const events = []
  const fetch = serve(vault, { onAccess: ({ outcome }) => events.push(outcome) })
  const responses = []
  // The responses are kept, so that garbage collection cannot be what frees them.
  const fetchAndRetain = async (request) => responses[responses.push(await fetch(request)) - 1]
  const server = listen({ fetch: fetchAndRetain, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false })
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const logged = t.capture(console, 'error')
  t.capture(console, 'info')
  const socket = connect(server.address().port, '127.0.0.1')
  socket.write('GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(3))
  await waitUntil(() => responses.length === 3)
  socket.destroy()
  await waitUntil(() => openReads.size === 0 && events.length === 3)
  t.same([events, logged.args()], [Array(3).fill('cancelled'), []])
})

t.test('a response that is dropped unread frees its read', async (t) => {
  setFlagsFromString('--expose-gc')
  const collectGarbage = runInNewContext('gc')
  const { vault, openReads } = createDiskVault(t)
  await vault.put('a', DATA)
  const request = createRequest('/a')
  const retained = await serve(vault)(request)
  await serve(vault)(request).then(() => {})
  t.equal(openReads.size, 2)
  await waitUntil(() => (collectGarbage(), openReads.size === 1))
  assertSameBytes(
    t,
    Buffer.from(await retained.arrayBuffer()),
    DATA,
    'a response that is still referenced stays readable',
  )
})

t.test('detects a body that the server truncated as Next.js does', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  const errors = []
  let PUT = upload(vault, { prefix: '/', onError: ({ message }) => errors.push(message) })
  const waiting = []
  let concurrency = 1
  const server = createServer(async (req, res) => {
    const body = (await text(req)).slice(0, 10)
    req.headers['content-length'] = String(body.length)
    await new Promise(
      (resolve) => waiting.push(resolve) === concurrency && waiting.splice(0).forEach((resume) => resume()),
    )
    const response = await PUT(Object.assign(createPutRequest(req.url, body, req.headers), { nextUrl: {} }))
    res.writeHead(response.status).end(await response.text())
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const { send } = createHttpClient(t, server.address().port)
  const sendPut = (path, length, headers) => send(path, { method: 'PUT', body: 'x'.repeat(length), headers })
  const getPutStatus = async (...request) => (await sendPut(...request)).status

  concurrency = 2
  t.same(
    await Promise.all([getPutStatus('/truncated', 11), getPutStatus('/whole', 10)]),
    [400, 201],
    'only the truncated one fails',
  )
  t.same(await Promise.all([getPutStatus('/a', 11, { user: 'a' }), getPutStatus('/a', 10, { user: 'b' })]), [400, 201])
  t.same(
    await Promise.all([getPutStatus('/e', 11), getPutStatus('/d/e', 10)]),
    [400, 201],
    'one path is a suffix of the other',
  )
  for (const { status, body } of await Promise.all([sendPut('/same', 11), sendPut('/same', 10)])) {
    t.equal(status, 400, 'of two indistinguishable requests, neither is stored')
    t.match(JSON.parse(body).message, /one of several identical requests.*Send it again/)
  }
  t.same([listFiles(), errors], [['a.ccr', 'd', 'd/e.ccr', 'whole.ccr'], []])

  concurrency = 1
  t.match(JSON.parse((await sendPut('/truncated', 11)).body).message, /^Next.js truncated the upload at 10 bytes/)
  t.intercept(process, '_getActiveHandles', { value: undefined })
  t.equal(await getPutStatus('/b', 11), 500, 'if Node does not expose its sockets, the upload is refused')
  t.match(errors, [/cannot detect on this server.*set "requireLength" to false/])
  t.notOk(listFiles().includes('b.ccr'))
  PUT = upload(vault, { prefix: '/', requireLength: false })
  t.equal(await getPutStatus('/b', 10), 201)
})

t.test('in Hono, a chunked body that Node middleware has read from is refused', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  const errorCodes = []
  const PUT = upload(vault, { prefix: '/', onError: ({ code }) => errorCodes.push(code) })
  async function fetch(request) {
    if (request.url.endsWith('/cloned')) await request.clone().text()
    return PUT(request)
  }
  const listener = getRequestListener(fetch, { overrideGlobalObjects: false })
  const server = createServer(async (req, res) => {
    if (req.url === '/consumed') await text(req)
    if (req.url === '/partly-read') await once(req, 'readable').then(() => req.read(2))
    listener(req, res)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const { send } = createHttpClient(t, server.address().port)
  const request = { method: 'PUT', body: 'hello', headers: { 'transfer-encoding': 'chunked' } }
  for (const path of ['/consumed', '/partly-read']) t.equal((await send(path, request)).status, 500, path)
  for (const path of ['/cloned', '/unread']) t.has(JSON.parse((await send(path, request)).body), { size: 5 }, path)
  t.same([listFiles(), errorCodes], [['cloned.ccr', 'unread.ccr'], Array(2).fill('BODY_CONSUMED')])
})

/** Starts a server for `listener`, and returns an HTTP/2 session or a raw socket that is connected to it. */
async function connectToListener(t, listener, { isHttp2 }) {
  const server = (isHttp2 ? http2.createServer : createServer)(listener).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  const client = isHttp2 ? http2.connect(`http://127.0.0.1:${port}`) : connect(port, '127.0.0.1')
  t.teardown(() => (client.destroy(), server.close()))
  return client
}

t.test('in Hono, a body that is discarded after a response from timeout middleware stores nothing', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  for (const isHttp2 of [false, true]) {
    const [authorized, handled] = [Promise.withResolvers(), Promise.withResolvers()]
    const PUT = upload(vault, { prefix: '/', authorize: () => authorized.promise })
    let incoming
    const listener = getRequestListener(
      (request, env) => {
        incoming = env.incoming
        handled.resolve(PUT(request))
        return new Response('', { status: 504 })
      },
      { overrideGlobalObjects: false },
    )
    const client = await connectToListener(t, listener, { isHttp2 })
    if (isHttp2) client.request({ ':method': 'PUT', ':path': '/a' }).resume().end('hello')
    else client.write('PUT /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n')
    await waitUntil(() => (isHttp2 ? incoming?.stream.writableEnded : incoming?.readableEnded))
    authorized.resolve(true)
    t.same([(await handled.promise).status, listFiles()], [400, []], isHttp2 ? 'HTTP/2' : 'HTTP/1.1')
  }
})

t.test('in Hono, a complete upload is not published after a response from timeout middleware', async (t) => {
  const { vault } = createDiskVault(t)
  for (const [isHttp2, hasContext] of [
    [false, false],
    [false, true],
    [true, true],
  ]) {
    const [received, retried, closed, handled] = Array.from({ length: 4 }, () => Promise.withResolvers())
    const PUT = upload(vault, { prefix: '/', beforePublish: () => (received.resolve(), retried.promise) })
    const listener = getRequestListener(
      async (request, env) => {
        handled.resolve(PUT(request, hasContext ? { env } : undefined))
        env.outgoing.once('close', closed.resolve)
        await received.promise
        return new Response('', { status: 504 })
      },
      { overrideGlobalObjects: false },
    )
    const client = await connectToListener(t, listener, { isHttp2 })
    if (isHttp2) client.request({ ':method': 'PUT', ':path': '/a' }).resume().end('stale')
    else client.write('PUT /a HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nstale')
    await closed.promise
    await vault.put('a', 'newer')
    retried.resolve()
    const { status } = await handled.promise
    t.same([status, String(await vault.get('a'))], [400, 'newer'], JSON.stringify({ isHttp2, hasContext }))
  }
})

t.test('in Hono, the connection of a rejected upload is reusable', async (t) => {
  const { vault } = createDiskVault(t)
  const fetch = upload(vault, { prefix: '/', limit: 1000 })
  const server = listen({ fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false })
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const body = 'x'.repeat(300_000)
  const formatRequestHead = (framing) => `PUT /a HTTP/1.1\r\nHost: localhost\r\n${framing}\r\n\r\n`
  for (const rejectedRequest of [
    formatRequestHead(`Content-Length: ${body.length}`) + body,
    `${formatRequestHead('Transfer-Encoding: chunked')}${body.length.toString(16)}\r\n${body}\r\n0\r\n\r\n`,
  ]) {
    const socket = connect(server.address().port, '127.0.0.1')
    socket.write(`${rejectedRequest}${formatRequestHead('Connection: close\r\nContent-Length: 2')}ok`)
    t.same((await text(socket)).match(/(?<=HTTP\/1.1 )\d+/g), ['413', '201'])
  }
})

t.test("a hook's 4xx error keeps its status, and its message is sent only if exposed", async (t) => {
  const { vault } = createDiskVault(t)
  const rejectWith = (error) => serve(vault, { authorize: () => Promise.reject(error) })(createRequest('/a'))
  const headers = { 'WWW-Authenticate': 'Bearer' }
  const exposed = await rejectWith(Object.assign(new Error('Log in'), { status: 401, expose: true, headers }))
  t.same(
    [exposed.status, exposed.headers.get('www-authenticate'), await exposed.json()],
    [401, 'Bearer', { message: 'Log in' }],
  )
  t.equal(exposed.headers.get('cache-control'), 'no-store')
  const hidden = await rejectWith(Object.assign(new Error('No row in acl'), { status: 404 }))
  t.same([hidden.status, await hidden.json()], [404, { message: 'Not Found' }])
  const customResponse = new Response('Pay', { status: 402 })
  t.equal(await rejectWith(customResponse), customResponse)
})

t.test('invalid arguments throw an error that names them', async (t) => {
  const { vault } = createDiskVault(t)
  for (const create of [serve, upload]) {
    for (const prefix of ['media/', '', '//host/', 7]) t.throws(() => create(vault, { prefix }), /"prefix" must be/)
    t.throws(() => create(vault, { fallthrough: true }), /no option "fallthrough"/)
    await t.rejects(create(vault)({ req: {} }), /"request" must be a Request \(in Hono, c.req.raw\)/)
  }
  for (const name of ['overwrite', 'requireLength', 'dotfiles']) {
    t.throws(() => upload(vault, { [name]: 'no' }), new RegExp(`"${name}" must be`))
  }
})
