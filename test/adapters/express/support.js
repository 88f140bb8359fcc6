import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import http from 'node:http'
import express5 from 'express'
import express4 from 'express4'
import { createVault, generateKey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { createTempDirectory } from '../../support/common.js'

export const EXPRESS_VERSIONS = [
  ['Express 4', express4],
  ['Express 5', express5],
]

/** Creates a vault on disk. `reads` records the options of each store read, and `openReads` the bodies in progress. */
export function createDiskVault(t, options) {
  const directory = createTempDirectory(t)
  const key = generateKey()
  const disk = fileStore(directory)
  const [reads, openReads] = [[], new Set()]
  async function* trackBody(body) {
    openReads.add(body)
    try {
      yield* body
    } finally {
      openReads.delete(body)
    }
  }
  async function read(id, options) {
    reads.push(options)
    const result = await disk.read(id, options)
    return { ...result, body: trackBody(result.body) }
  }
  const store = { ...disk, read }
  const vault = createVault({ store, key, ...options })
  return {
    directory,
    key,
    store,
    vault,
    reads,
    openReads,
    listFiles: () => readdirSync(directory, { recursive: true }).sort(),
  }
}

/** Reads a response until it ends or is aborted. */
export async function collectResponse(response) {
  const buffers = []
  response.on('data', (buffer) => buffers.push(buffer)).on('error', () => {})
  if (!response.closed) await new Promise((resolve) => response.on('close', resolve).resume())
  const { statusCode: status, headers, complete } = response
  return { status, headers, complete, body: Buffer.concat(buffers) }
}

/** A client for a loopback port. Unlike fetch, it sends paths and headers unmodified. */
export function createHttpClient(t, port) {
  const agent = new http.Agent({ keepAlive: true })
  t.teardown(() => agent.destroy())
  const begin = (path, options) =>
    http.request({ host: '127.0.0.1', port, agent, path, ...options }).on('error', () => {})
  const respond = async (path, { body, ...options } = {}) => (await once(begin(path, options).end(body), 'response'))[0]
  const send = async (path, options) => collectResponse(await respond(path, options))
  return { port, begin, respond, send, get: (path, headers) => send(path, { headers }) }
}

/** Serves an app until the test ends. Express's own error page stays as in development, but is not logged. */
export async function listen(t, app) {
  const server = app.set('env', 'test').listen(0, '127.0.0.1')
  await once(server, 'listening')
  // An idle connection that the server closes just as it is reused would fail a test.
  server.keepAliveTimeout = 0
  t.teardown(() => server.close().closeAllConnections())
  return createHttpClient(t, server.address().port)
}

/** A form's request options. Each part is `[field, file name, bytes, type]`, where a type of null is omitted. */
export function createFormRequest(...parts) {
  const buffers = parts.flatMap(([field, name, bytes, type = 'video/mp4']) => [
    `--edge\r\nContent-Disposition: form-data; name="${field}"; filename="${name}"\r\n`,
    type === null ? '\r\n' : `Content-Type: ${type}\r\n\r\n`,
    bytes,
    '\r\n',
  ])
  const body = Buffer.concat([...buffers, '--edge--\r\n'].map((buffer) => Buffer.from(buffer)))
  return { method: 'POST', headers: { 'content-type': 'multipart/form-data; boundary=edge' }, body }
}
