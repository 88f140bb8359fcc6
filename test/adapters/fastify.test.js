/** Behaviour specific to `chunkcrypt/fastify`. `test/http/` has the shared suites. */

import { once } from 'node:events'
import { connect } from 'node:net'
import { PassThrough } from 'node:stream'
import { gzipSync } from 'node:zlib'
import compress from '@fastify/compress'
import Fastify from 'fastify'
import t from 'tap'
import chunkcrypt from 'chunkcrypt/fastify'
import { generateKey } from '../../lib/index.js'
import { startFastify } from '../http/support/adapters.js'
import { MiB, assertSameBytes, createSeededBytes, waitUntil } from '../support/common.js'
import { createDiskVault, createFormRequest } from './express/support.js'

t.test("the app's hooks, headers, parsers and routes apply", async (t) => {
  const { vault } = createDiskVault(t)
  const id = ({ params, user }, file) => `${params.tenant}/${user}/${file?.originalname ?? params['*']}`
  const app = Fastify()
    .addHook('preHandler', async (request, reply) => {
      request.user = 'ada'
      reply.header('Content-Security-Policy', "default-src 'self'")
    })
    .addHook('onSend', async (request, reply) => void reply.header('Set-Cookie', 'a=1'))
    .register(chunkcrypt, { vault, prefix: '/:tenant/media', id })
    .delete('/:tenant/media/*', async ({ body }) => body)
  const json = { url: '/acme/media/a', payload: { a: 1 } }
  for (const [request, expectedText] of [
    [{ ...json, method: 'PUT' }, '"id":"acme/ada/a"'],
    [{ ...createFormRequest(['f', 'b', 'x']), url: '/acme/media' }, '"id":"acme/ada/b"'],
    [{ ...json, method: 'DELETE' }, '{"a":1}'],
    [{ url: json.url }, '{"a":1}'],
  ]) {
    t.match(await app.inject(request), { body: expectedText, headers: { 'set-cookie': 'a=1' } })
  }
  t.equal((await app.inject(json.url)).headers['content-security-policy'], "default-src 'self', sandbox")
})

t.test('@fastify/compress does not encode a download', async (t) => {
  const { vault } = createDiskVault(t)
  const app = Fastify()
  await app.register(compress)
  app.register(chunkcrypt, { vault })
  const text = Buffer.from(createSeededBytes(5000).toHex())
  for (const [id, bytes] of Object.entries({ 'a.txt': text, 'a.tgz': gzipSync(text) })) {
    await vault.put(id, bytes)
    const { headers, rawPayload } = await app.inject({ url: `/${id}`, headers: { 'accept-encoding': 'gzip' } })
    t.same([headers['content-encoding'], headers['content-length']], [undefined, bytes.length], id)
    assertSameBytes(t, rawPayload, bytes)
  }
})

t.test('the default error handler reveals nothing about a server error', async (t) => {
  const { vault } = createDiskVault(t)
  await vault.put('a', 'x', { key: generateKey() })
  const errorCodes = []
  const app = Fastify().register(chunkcrypt, { vault, methods: ['GET'], onError: ({ code }) => errorCodes.push(code) })
  const message = 'Internal Server Error'
  t.strictSame(
    [(await app.inject('/a')).json(), errorCodes],
    [{ statusCode: 500, error: message, message }, ['WRONG_KEY']],
  )
  t.has((await app.inject('/none')).json(), { statusCode: 404, code: 'NOT_FOUND' })
  t.equal((await app.inject({ method: 'PUT', url: '/b', body: 'x' })).statusCode, 404, 'PUT has no route')
})

t.test('a body that a hook has read is refused', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  const errorCodes = []
  const app = Fastify()
    .addHook('preHandler', async ({ raw }) => void (await raw.toArray()))
    .register(chunkcrypt, { vault, onError: ({ code }) => errorCodes.push(code) })
  const { send } = await startFastify(t, app)
  for (const { body, headers } of [{ body: 'x' }, createFormRequest(['f', 'a', 'x'])]) {
    const response = await send('/a', { method: 'POST', body, headers: { ...headers, 'transfer-encoding': 'chunked' } })
    t.equal(response.status, 500)
  }
  t.same([listFiles(), errorCodes], [[], ['BODY_CONSUMED', 'BODY_CONSUMED']])
})

t.test('a body that a preParsing hook has piped is refused and drained, so its connection is reusable', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  const app = Fastify()
    .addHook('preParsing', async (request, reply, payload) => payload.pipe(new PassThrough()))
    .addHook('preHandler', async ({ method, raw }) => method === 'PUT' && waitUntil(() => raw.readableDidRead))
    .register(chunkcrypt, { vault, onError() {} })
  const socket = connect((await startFastify(t, app)).port, '127.0.0.1')
  t.teardown(() => socket.destroy())
  let responses = ''
  socket.on('data', (buffer) => (responses += buffer))
  socket.write('PUT /a HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n')
  socket.write(`${MiB.toString(16)}\r\n${'x'.repeat(MiB)}\r\n0\r\n\r\nGET /a HTTP/1.1\r\nHost: localhost\r\n\r\n`)
  await waitUntil(() => responses.includes('HTTP/1.1 404'))
  t.same([responses.match(/HTTP\/1.1 \d+/g), listFiles()], [['HTTP/1.1 500', 'HTTP/1.1 404'], []])
})

t.test('pipelined downloads free their reads when the client disconnects', async (t) => {
  const { vault, openReads } = createDiskVault(t)
  await vault.put('a', Buffer.alloc(16 * MiB))
  const { port } = await startFastify(t, Fastify().register(chunkcrypt, { vault }))
  const socket = connect(port, '127.0.0.1')
  socket.write('GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(3))
  await once(socket, 'data')
  socket.destroy()
  await vault.idle()
  await t.resolves(waitUntil(() => openReads.size === 0))
})

t.test('invalid options throw an error that names them', async (t) => {
  const { vault } = createDiskVault(t)
  for (const [options, expected] of [
    [{}, /"vault" must be/],
    [{ vault, limt: 1 }, /no option "limt"/],
    [{ vault, methods: ['DELETE'] }, /"methods" must be/],
    [{ vault, maxFiles: 0 }, /"maxFiles" must be/],
    [{ vault, prefix: '/:tenant' }, /"id" must be given/],
  ]) {
    await t.rejects(Fastify().register(chunkcrypt, options).ready(), expected)
  }
})
