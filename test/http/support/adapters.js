/**
 * The adapters that the HTTP suites run against. `start(t, vault, { serve, upload, uploadForm })` serves and receives
 * under `/media/`, and receives forms under `/forms/`, on a real server with those options. It returns a client.
 * `wrapRequest(next)` runs as the first middleware. Paths below `loginPath` are a 401.
 * Errors are sent as `{ code, message }`.
 */

import { once } from 'node:events'
import { createAdaptorServer } from '@hono/node-server'
import Fastify from 'fastify'
import { Hono } from 'hono'
import * as node from '../../../lib/adapters/express/index.js'
import chunkcrypt from '../../../lib/adapters/fastify.js'
import * as web from '../../../lib/adapters/fetch.js'
import { createHttpClient, listen, EXPRESS_VERSIONS } from '../../adapters/express/support.js'

/** Reads a header in a hook, whatever the framework. */
export const getRequestHeader = ({ headers }, name) => (headers.get ? headers.get(name) : headers[name]) ?? undefined

const callNext = (next) => next()

/** Serves a function from Request to Response until the test ends. */
export async function startFetchServer(t, fetch, options) {
  const server = createAdaptorServer({ fetch, ...options }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  server.keepAliveTimeout = 0
  t.teardown(() => server.close().closeAllConnections())
  return createHttpClient(t, server.address().port)
}

export const [EXPRESS_4, EXPRESS_5] = EXPRESS_VERSIONS.map(([name, express]) => ({
  name,
  start(t, vault, { serve, upload, uploadForm, wrapRequest = callNext, loginPath = '/login' } = {}) {
    const app = express()
      .use((req, res, next) => wrapRequest(next))
      .use(loginPath, (req, res) => res.sendStatus(401))
      .put(name.endsWith('5') ? '/media/*id' : '/media/:id(*)', node.upload(vault, upload))
      .post('/media/', node.upload(vault, upload))
      .post(['/forms/', '/forms/:id'], node.uploadForm(vault, uploadForm), ({ files, body }, res) =>
        res.status(201).json({ files, fields: body }),
      )
      .use((req, res, next) => (req.file ? res.status(201).json(req.file) : next()))
      .use('/media', node.serve(vault, { fallthrough: false, ...serve }))
      .use((error, req, res, next) => {
        if (!error.status) return next(error)
        res.status(error.status).json({ code: error.expose ? error.code : undefined, message: error.message })
      })
    return listen(t, app)
  },
}))

export const HONO = {
  name: 'Hono',
  start(t, vault, { serve, upload, uploadForm, wrapRequest = callNext, loginPath = '/login' } = {}) {
    // Hono logs each response that fails after its status.
    t.capture(console, 'error')
    t.capture(console, 'info')
    const send = web.serve(vault, { prefix: '/media/', ...serve })
    const receive = web.upload(vault, { prefix: '/media/', ...upload })
    const receiveForm = web.uploadForm(vault, { prefix: '/forms/', ...uploadForm })
    const app = new Hono()
      .use((c, next) => wrapRequest(next))
      .use(`${loginPath}/*`, async (c) => c.body(null, 401))
      .post('/forms/*', (c) => receiveForm(c.req.raw, c))
      .put('/media/*', (c) => receive(c.req.raw, c))
      .post('/media/', (c) => receive(c.req.raw, c))
      .all('/media/*', (c) => send(c.req.raw, c))
    return startFetchServer(t, app.fetch)
  },
}

/** Serves a Fastify app until the test ends. */
export async function startFastify(t, app) {
  await app.listen({ port: 0, host: '127.0.0.1' })
  t.teardown(() => app.server.close().closeAllConnections())
  return createHttpClient(t, app.server.address().port)
}

export const FASTIFY = {
  name: 'Fastify',
  /** The plugin takes both raw bodies and forms, and leaves other methods to the app's routes. */
  isPlugin: true,
  start(t, vault, { serve, upload, uploadForm, wrapRequest = callNext, loginPath = '/login' } = {}) {
    const app = Fastify()
      .addHook('onRequest', (request, reply, next) =>
        request.url.startsWith(`${loginPath}/`) ? reply.code(401).send() : wrapRequest(next),
      )
      .setErrorHandler((error, request, reply) =>
        reply.code(error.statusCode ?? error.status).send({ code: error.code, message: error.message }),
      )
      .register(chunkcrypt, { vault, prefix: '/media', methods: ['GET', 'HEAD'], ...serve })
      .register(chunkcrypt, { vault, prefix: '/media', methods: ['PUT', 'POST'], ...upload })
      .register(chunkcrypt, { vault, prefix: '/forms', methods: ['POST'], ...uploadForm })
    return startFastify(t, app)
  },
}
