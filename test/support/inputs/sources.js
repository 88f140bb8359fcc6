// Every kind of source. `provide(t, bytes, use)` creates one and calls `use(source)` in the same event loop turn as an
// application would. `fails` matches the expected rejection. A source without `fails` must be read completely.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import http2 from 'node:http2'
import { join } from 'node:path'
import { PassThrough, Readable, Writable } from 'node:stream'
import { createTempDirectory, splitBytes, waitUntil } from '../common.js'

const CONSUMED_ERROR = { code: 'BODY_CONSUMED' }
const SOURCE_ERROR = { message: 'The source failed.' }
const createSourceError = () => new Error(SOURCE_ERROR.message)

const splitIntoSegments = (bytes) => splitBytes(bytes, 7000)
const getFirstHalf = (bytes) => bytes.subarray(0, bytes.length >> 1)
const createNodeStream = (bytes) => Readable.from(splitIntoSegments(bytes), { objectMode: false })
const createWebStream = (bytes) => ReadableStream.from(splitIntoSegments(bytes))

async function* createFailingSource(bytes) {
  yield* splitIntoSegments(getFirstHalf(bytes))
  throw createSourceError()
}

function writeTempFile(t, bytes) {
  const path = join(createTempDirectory(t), 'source')
  fs.writeFileSync(path, bytes)
  return path
}

/** Each opens a PUT request on a real connection, and returns the server's `req`, the `client` stream and `abort`. */
const PROTOCOLS = {
  async 'HTTP/1'(t) {
    const server = http.createServer().listen(0, '127.0.0.1')
    await once(server, 'listening')
    const client = http.request({ host: '127.0.0.1', port: server.address().port, method: 'PUT', agent: false })
    t.teardown(() => server.close().closeAllConnections())
    client.on('error', () => {}).flushHeaders()
    return { req: (await once(server, 'request'))[0], client, abort: () => client.destroy() }
  },
  async 'HTTP/2'(t) {
    const server = http2.createServer().listen(0, '127.0.0.1')
    await once(server, 'listening')
    const session = http2.connect(`http://127.0.0.1:${server.address().port}`)
    t.teardown(() => server.close(session.destroy()))
    const reset = new AbortController()
    const client = session.request({ ':method': 'PUT' }, { signal: reset.signal }).on('error', () => {})
    return { req: (await once(server, 'request'))[0], client, abort: () => reset.abort() }
  },
}

function createRequestSources([protocol, open]) {
  const fails = { code: /^(TRUNCATED|ECONNRESET|ERR_STREAM_PREMATURE_CLOSE)$/ }
  return {
    [`an ${protocol} request`]: {
      async provide(t, bytes, use) {
        const { req, client } = await open(t)
        client.end(bytes)
        return use(req)
      },
    },
    [`an ${protocol} request that is aborted while it is read`]: {
      fails,
      async provide(t, bytes, use) {
        const { req, client, abort } = await open(t)
        client.write(getFirstHalf(bytes))
        waitUntil(() => req.readableDidRead).then(abort)
        return use(req)
      },
    },
    [`a transform that is composed with an aborted ${protocol} request`]: {
      fails: { code: /^(ABORT_ERR|ECONNRESET|ERR_STREAM_PREMATURE_CLOSE)$/ },
      async provide(t, bytes, use) {
        const { req, client, abort } = await open(t)
        client.write(getFirstHalf(bytes))
        waitUntil(() => req.readableDidRead).then(abort)
        return use(req.compose(new PassThrough()))
      },
    },
    [`an ${protocol} request that was aborted before the call`]: {
      fails,
      async provide(t, bytes, use) {
        const { req, abort } = await open(t)
        abort()
        await waitUntil(() => req.aborted)
        return use(req)
      },
    },
  }
}

export const NODE_STREAMS = {
  'a paused stream': { provide: (t, bytes, use) => use(createNodeStream(bytes).pause()) },
  'a file stream with a data listener': {
    async provide(t, bytes, use) {
      let receivedBytes = 0
      const result = await use(
        fs.createReadStream(writeTempFile(t, bytes)).on('data', (buffer) => (receivedBytes += buffer.length)),
      )
      t.equal(receivedBytes, bytes.length, 'the listener also receives every byte')
      return result
    },
  },
  'a stream that has just been piped elsewhere': {
    provide(t, bytes, use) {
      const stream = createNodeStream(bytes)
      stream.pipe(new Writable({ write: (buffer, _, done) => done() }))
      return use(stream)
    },
  },
  'a stream that was peeked at': {
    isPeeked: true,
    async provide(t, bytes, use) {
      const stream = createNodeStream(bytes)
      await once(stream, 'readable')
      stream.unshift(stream.read(4))
      return use(stream)
    },
  },
  'a stream that was peeked at by a data listener': {
    isPeeked: true,
    provide(t, bytes, use) {
      const stream = createNodeStream(bytes)
      return new Promise((resolve) =>
        stream.once('data', (buffer) => (stream.pause().unshift(buffer), resolve(use(stream)))),
      )
    },
  },
  'a stream whose own header has been read': {
    isPeeked: true,
    async provide(t, bytes, use) {
      const stream = createNodeStream(Buffer.concat([Buffer.from('head'), bytes]))
      await once(stream, 'readable')
      stream.read(4)
      return use(stream)
    },
  },
  "a child's output": { provide: (t, bytes, use) => use(spawn('cat', [writeTempFile(t, bytes)]).stdout) },
  "a child's output that was dropped when it exited": {
    fails: CONSUMED_ERROR,
    async provide(t, bytes, use) {
      const child = spawn('echo', ['hello'])
      await once(child, 'close')
      return use(child.stdout)
    },
  },
  'a stream that has been flowing': {
    fails: CONSUMED_ERROR,
    async provide(t, bytes, use) {
      const stream = fs.createReadStream(writeTempFile(t, bytes), { highWaterMark: 1000 })
      await once(stream, 'data')
      return use(stream)
    },
  },
  'a piped stream that its destination holds paused': {
    fails: CONSUMED_ERROR,
    async provide(t, bytes, use) {
      const stream = createNodeStream(bytes)
      stream.pipe(new Writable({ highWaterMark: 1, write() {} }))
      await once(stream, 'pause')
      return use(stream)
    },
  },
  'a stream that another reader consumes': {
    fails: CONSUMED_ERROR,
    provide(t, bytes, use) {
      const stream = new PassThrough()
      const result = use(stream)
      stream.end(bytes).read(1)
      return result
    },
  },
  'a stream that has ended': {
    fails: CONSUMED_ERROR,
    async provide(t, bytes, use) {
      const stream = createNodeStream(bytes)
      await stream.toArray()
      return use(stream)
    },
  },
  'a stream that has failed': {
    fails: SOURCE_ERROR,
    async provide(t, bytes, use) {
      const stream = createNodeStream(bytes)
      await once(stream.destroy(createSourceError()), 'error')
      return use(stream)
    },
  },
  'a stream that fails just after the call': {
    fails: SOURCE_ERROR,
    provide: (t, bytes, use) => use(createNodeStream(bytes).destroy(createSourceError())),
  },
  'a stream that fails half way': {
    fails: SOURCE_ERROR,
    provide: (t, bytes, use) => use(Readable.from(createFailingSource(bytes), { objectMode: false })),
  },
  'a stream that was destroyed': {
    fails: { code: 'ERR_STREAM_PREMATURE_CLOSE' },
    provide: (t, bytes, use) => use(createNodeStream(bytes).destroy()),
  },
  ...Object.assign({}, ...Object.entries(PROTOCOLS).map(createRequestSources)),
}

export const WEB_SOURCES = {
  bytes: { provide: (t, bytes, use) => use(bytes) },
  'a Blob': { provide: (t, bytes, use) => use(new Blob([bytes])) },
  'a web stream': { provide: (t, bytes, use) => use(createWebStream(bytes)) },
  'a web stream that fails half way': {
    fails: SOURCE_ERROR,
    provide: (t, bytes, use) => use(ReadableStream.from(createFailingSource(bytes))),
  },
  'an async iterable': { provide: (t, bytes, use) => use(createNodeStream(bytes).iterator()) },
  'an async iterable that fails half way': {
    fails: SOURCE_ERROR,
    provide: (t, bytes, use) => use(createFailingSource(bytes)),
  },
}

/** Sources that cannot be the body of a Request. */
export const OTHER_SOURCES = {
  'an iterable': { provide: (t, bytes, use) => use([...splitIntoSegments(bytes)]) },
  'a locked web stream': {
    fails: CONSUMED_ERROR,
    provide(t, bytes, use) {
      const stream = createWebStream(bytes)
      stream.getReader()
      return use(stream)
    },
  },
  'a web stream that has been read to its end': {
    fails: CONSUMED_ERROR,
    async provide(t, bytes, use) {
      const stream = createWebStream(bytes)
      await stream.pipeTo(new WritableStream())
      return use(stream)
    },
  },
}
