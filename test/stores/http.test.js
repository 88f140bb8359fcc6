import compression from 'compression'
import { build } from 'esbuild'
import express from 'express'
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { httpStore } from '../../lib/stores/http.js'
import { createSeededBytes, assertSameBytes, createTempDirectory, waitUntil } from '../support/common.js'
import { startGateway } from '../support/servers/gateway.js'
import {
  drainBody,
  listIds,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { startHttpServer, createStaticHandler } from '../support/stores/static-host.js'

const bytes = createSeededBytes(300_000)

/** Serves `a` and `empty` through the middleware `quirk`, which emulates a server's behaviour. */
async function startQuirkServer(t, quirk, options) {
  const directory = createTempDirectory(t)
  writeFileSync(join(directory, 'a.ccr'), bytes)
  writeFileSync(join(directory, 'empty.ccr'), '')
  return {
    directory,
    url: await startHttpServer(t, express().set('env', 'test').use(quirk, createStaticHandler(directory, options))),
  }
}

const rewriteHeaders = (change) => (request, response, next) => {
  const setHeader = response.setHeader.bind(response)
  response.setHeader = (name, value) => {
    const changed = change(name.toLowerCase(), value, request)
    return changed === undefined ? response : setHeader(name, changed)
  }
  next()
}
const omitHeaders = (...names) => rewriteHeaders((name, value) => (names.includes(name) ? undefined : value))

const QUIRKS = {
  'a weak ETag': omitHeaders(),
  'an ETag that is strong only on GET': rewriteHeaders((name, value, { method }) =>
    name === 'etag' && method === 'GET' ? value.slice(2) : value,
  ),
  'only Last-Modified': omitHeaders('etag'),
  'the headers that CORS exposes by default': omitHeaders('etag', 'content-range'),
  'no Range on HEAD': (request, response, next) => {
    if (request.method === 'HEAD') delete request.headers.range
    omitHeaders('content-range')(request, response, next)
  },
  'compression when Accept-Encoding allows it': compression({ filter: () => true, threshold: 0 }),
  'a cap on the length of a range': (request, response, next) => {
    const [, start, end] = /(\d+)-(\d*)/.exec(request.headers.range)
    request.headers.range = `bytes=${start}-${Math.min(end || Infinity, +start + 69_999)}`
    next()
  },
}

for (const [name, quirk] of Object.entries(QUIRKS)) {
  t.test(`a server with ${name}`, async (t) => {
    const { url, directory } = await startQuirkServer(t, quirk)
    const store = httpStore(url)
    const { size, version } = await store.read('a', { length: 0 })
    t.equal(size, bytes.length)
    for (const [offset, length] of [[0], [5, 10], [1000, 200_000], [size - 1, 5], [size], [size + 1, 1]]) {
      const expected = bytes.subarray(offset, offset + (length ?? size))
      assertSameBytes(t, await readBytes(store, 'a', { offset, length, version }), expected, `${length} from ${offset}`)
    }
    t.equal((await readBytes(store, 'empty', { version: await readObjectVersion(store, 'empty') })).length, 0)

    writeFileSync(join(directory, 'a.ccr'), createSeededBytes(size, 1))
    utimesSync(join(directory, 'a.ccr'), 1000, 1000)
    await t.rejects(store.read('a', { version, length: 10 }), { code: 'CHANGED' })
  })
}

t.test('a server that ignores Range causes an error, and its connections are closed', async (t) => {
  let closedCount = 0
  const url = await startHttpServer(t, (request, response) => {
    response.on('close', () => closedCount++)
    response.writeHead(200, request.url === '/sized.ccr' ? { 'content-length': 2 ** 30 } : {}).write(bytes)
  })
  for (const id of ['sized', 'chunked']) {
    for (const offset of [0, 100]) {
      await t.rejects(httpStore(url).read(id, { offset, length: 10 }), {
        code: 'STORE_FAILED',
        message: /honour Range/,
      })
    }
  }
  await waitUntil(() => closedCount === 4)
})

t.test('an invalid range response is rejected', async (t) => {
  const createStoreWithResponse = async (headers, body) =>
    httpStore(await startHttpServer(t, (request, response) => response.writeHead(206, headers).end(body)))
  const range = { offset: 10, length: 10 }
  const wrongRange = await createStoreWithResponse({ 'content-range': 'bytes 0-9/100' }, createSeededBytes(10))
  await t.rejects(wrongRange.read('a', range), { code: 'STORE_FAILED', message: /honour Range/ })
  const compressed = await createStoreWithResponse(
    { 'content-range': 'bytes 10-19/100', 'content-encoding': 'gzip' },
    createSeededBytes(10),
  )
  await t.rejects(compressed.read('a', range), { code: 'STORE_FAILED', message: /compressed/ })
  for (const length of [9, 11]) {
    const store = await createStoreWithResponse({ 'content-range': 'bytes 10-19/100' }, createSeededBytes(length))
    t.match((await drainBody((await store.read('a', range)).body)).error, { code: 'STORE_FAILED' })
  }
})

t.test('a Content-Encoding is refused only if it changes the body', async (t) => {
  let encoding
  const { url } = await startQuirkServer(t, (request, response, next) => {
    response.setHeader('content-encoding', encoding)
    next()
  })
  for (encoding of ['aws-chunked', '', 'Identity', 'identity, aws-chunked'])
    assertSameBytes(t, await readBytes(httpStore(url), 'a'), bytes)
  for (encoding of ['aws-chunked,gzip', 'br, aws-chunked'])
    await t.rejects(httpStore(url).read('a', { length: 0 }), { code: 'STORE_FAILED', message: /compressed/ })
})

t.test('headers and the query string are sent with each request, and appear in no error', async (t) => {
  const checkCredentials = ({ query, headers }, response, next) =>
    query.signature === 'hush' && headers.authorization === 'Bearer hush' ? next() : response.sendStatus(403)
  const { url, directory } = await startQuirkServer(t, checkCredentials)
  mkdirSync(join(directory, 'media'))
  writeFileSync(join(directory, 'media', 'b.ccr'), 'b')
  const headers = { authorization: 'Bearer hush' }
  t.equal(String(await readBytes(httpStore(`${url}media?signature=hush`, { headers }), 'b')), 'b')

  const resettingUrl = await startHttpServer(t, (request) => request.socket.destroy())
  const unresponsiveUrl = await startHttpServer(t, () => {})
  const failures = [
    [() => httpStore(`${url}?signature=hush`).read('a'), { code: 'STORE_FAILED', message: /403/ }],
    [() => httpStore(`${resettingUrl}?signature=hush`, { headers }).read('a'), { code: 'STORE_FAILED' }],
    [() => httpStore(`${unresponsiveUrl}?signature=hush`, { timeout: 50 }).read('a'), { message: /No response/ }],
    [() => httpStore(url.replace('//', '//user:hush@')), { name: 'TypeError', message: /baseUrl/ }],
    [() => httpStore('no url?signature=hush'), { name: 'TypeError', message: /baseUrl/ }],
    [() => httpStore(url, { headers: { authorization: 'hush\nhush' } }), { name: 'TypeError', message: /headers/ }],
  ]
  for (const [attempt, expected] of failures) {
    const error = await Promise.resolve()
      .then(attempt)
      .catch((error) => error)
    t.match(error, expected)
    t.notMatch(inspect(error, { depth: 6 }), /hush/)
  }
})

/** Returns a store behind a gateway that injects `fault` into the first request, and drops the next three. */
async function openStoreWithOutage(t, fault, options, duringOutage = () => {}) {
  const { url, directory } = await startQuirkServer(t, omitHeaders())
  const gateway = await startGateway(t, url)
  gateway.fault = () => {
    const count = gateway.requests.length
    if (count === 2) duringOutage(directory)
    return [fault, 'request', 'request', 'request'][count - 1]
  }
  return httpStore(gateway.url, options)
}

t.test('retryFor recovers from an outage before or during the response, within one version', async (t) => {
  const retryOptions = { retryFor: '2m' }
  const read = async (...outage) => readBytes(await openStoreWithOutage(t, ...outage), 'a')
  const replace = (directory) => writeFileSync(join(directory, 'a.ccr'), createSeededBytes(bytes.length + 1, 1))
  await Promise.all([
    ...['request', 'body', { status: 503 }].map(async (fault) =>
      assertSameBytes(t, await read(fault, retryOptions), bytes),
    ),
    t.rejects(read('body', retryOptions, replace), { code: 'CHANGED' }),
    t.rejects(read('request', {}), { code: 'STORE_FAILED', message: /A request to http:\/\/127.* failed/ }),
  ])
})

t.test('write, remove and list are rejected', async (t) => {
  const store = httpStore((await startQuirkServer(t, omitHeaders())).url)
  const readOnlyError = { code: 'STORE_FAILED', message: /only read/ }
  await t.rejects(store.write('a', createSegmentedSource(bytes)), readOnlyError)
  await t.rejects(store.remove('a'), readOnlyError)
  await t.rejects(listIds(store), readOnlyError)
})

t.test('its bundle is small, and reads with only the globals of a browser', async (t) => {
  const entryPoints = [fileURLToPath(new URL('../../lib/stores/http.js', import.meta.url))]
  const { outputFiles } = await build({ entryPoints, bundle: true, minify: true, globalName: 'bundle', write: false })
  const globals = {
    AbortController,
    AbortSignal,
    clearTimeout,
    fetch,
    Headers,
    performance,
    setTimeout,
    TextDecoder,
    TextEncoder,
    URL,
  }
  const bundle = runInNewContext(`${outputFiles[0].text}; bundle`, { ...globals, Uint8Array })
  const { url } = await startQuirkServer(t, omitHeaders())
  assertSameBytes(t, await readBytes(bundle.httpStore(url), 'a'), bytes)
  t.notMatch(outputFiles[0].text, /\bBuffer\b|\bprocess\./, 'the bundle references no Node.js globals')
  t.ok(outputFiles[0].contents.length < 19_000)
})

t.test("the location is the base URL's origin and path, without its query", async (t) => {
  const location = await httpStore('http://127.0.0.1:80/files?signature=secret').locate()
  t.same(location, { namespace: 'http:http://127.0.0.1', path: '/files/' })
})
