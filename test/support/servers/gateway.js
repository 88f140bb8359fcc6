// Reverse and forward proxies between a client and a test server. Each listens on loopback, and connects only to the
// server at its `url` argument.
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import http from 'node:http'
import https from 'node:https'
import { connect } from 'node:net'
import { join } from 'node:path'
import { createTempDirectory } from '../common.js'
import { LOOPBACK } from './daemon.js'

const ignore = () => {}

async function listen(t, server) {
  await once(server.listen(0, LOOPBACK), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  return server.address().port
}

function forwardRequest(request, port, path, onResponse) {
  const { method, headers } = request
  const upstream = http.request({ host: LOOPBACK, port, method, path, headers, agent: false }, onResponse)
  upstream.on('error', () => request.socket.destroy())
  request.on('error', () => upstream.destroy()).pipe(upstream)
}

function relayResponse(upstreamResponse, response) {
  response.on('close', () => upstreamResponse.destroy())
  upstreamResponse
    .on('error', () => response.destroy())
    .pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers))
}

/** Modifies the buffers of `stream` in place, so it must be called before `stream` is piped. */
function flipBit(stream, offset) {
  stream.on('data', (buffer) => {
    if (offset >= 0 && offset < buffer.length) buffer[offset] ^= 1
    offset -= buffer.length
  })
}

/** Creates a self-signed certificate for loopback, which clients do not trust by default. */
export function createSelfSignedCertificate(t) {
  const [keyPath, path] = ['key.pem', 'certificate.pem'].map((name) => join(createTempDirectory(t), name))
  const subject = ['-subj', '/CN=chunkcrypt tests', '-addext', `subjectAltName=IP:${LOOPBACK}`]
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', keyPath]
  execFileSync('openssl', ['req', '-x509', '-days', '2', ...key, ...subject, '-out', path], { stdio: 'pipe' })
  return { path, key: readFileSync(keyPath), cert: readFileSync(path) }
}

/**
 * Starts a reverse proxy that injects faults. Set its `fault` to a function of the request that returns one of:
 *
 * - undefined, to forward the request;
 * - 'request', to close the connection before the server receives the request;
 * - 'stall', to neither read the request nor respond;
 * - 'reply', to forward the request, and close the connection instead of sending the response;
 * - 'body', to close the connection after the first bytes of the response body;
 * - `{ flipOffset }`, to flip a bit of the byte at that offset of the response body, if it has one;
 * - `{ flipRequestOffset }`, to do the same to the request body;
 * - `{ status, code, headers }`, to respond with an S3 error;
 * - `{ status, body }`, to respond with that body.
 *
 * @param {string} url Of the server.
 * @param {{ key: Buffer, cert: Buffer }} [certificate] Enables HTTPS.
 */
export async function startGateway(t, url, certificate) {
  function onRequest(request, response) {
    gateway.requests.push(`${request.method} ${request.url}`)
    const fault = gateway.fault(request)
    const destroySocket = () => request.socket.destroy()
    if (fault === 'request') return destroySocket()
    if (fault === 'stall') return void request.on('error', ignore)
    if (fault?.status) {
      const sendError = () =>
        response.writeHead(fault.status, fault.headers).end(fault.body ?? `<Error><Code>${fault.code}</Code></Error>`)
      return void request.on('error', ignore).on('end', sendError).resume()
    }
    if (fault?.flipRequestOffset !== undefined) flipBit(request, fault.flipRequestOffset)
    forwardRequest(request, new URL(url).port, request.url, (upstreamResponse) => {
      if (fault?.flipOffset !== undefined) flipBit(upstreamResponse, fault.flipOffset)
      if (!fault || typeof fault === 'object') return relayResponse(upstreamResponse, response)
      upstreamResponse.on('error', ignore).on('end', destroySocket)
      if (fault === 'reply') return void upstreamResponse.resume()
      upstreamResponse.once('data', (buffer) => {
        response
          .writeHead(upstreamResponse.statusCode, upstreamResponse.headers)
          .write(buffer.subarray(0, buffer.length >> 1), destroySocket)
      })
    })
  }
  const port = await listen(t, certificate ? https.createServer(certificate, onRequest) : http.createServer(onRequest))
  const gateway = { url: `${certificate ? 'https' : 'http'}://${LOOPBACK}:${port}`, requests: [], fault: ignore }
  return gateway
}

/**
 * Starts a forward proxy that requires Basic authentication. `passed` counts forwarded tunnels and plain requests.
 * @param {string} url Of the only server that it will connect to.
 */
export async function startForwardProxy(t, url) {
  const { host, port: serverPort } = new URL(url)
  const hasPassword = ({ headers }) => headers['proxy-authorization'] === `Basic ${btoa('me:hunter@2')}`
  const server = http.createServer((request, response) => {
    if (!hasPassword(request)) return void response.writeHead(407).end()
    if (!request.url.startsWith(`http://${host}/`)) return void response.writeHead(400).end()
    proxy.passed++
    forwardRequest(request, serverPort, request.url.slice(`http://${host}`.length), (upstreamResponse) =>
      relayResponse(upstreamResponse, response),
    )
  })
  server.on('connect', (request, clientSocket) => {
    clientSocket.on('error', ignore)
    if (!hasPassword(request)) return void clientSocket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n')
    if (request.url !== host) return void clientSocket.end('HTTP/1.1 400 Bad Request\r\n\r\n')
    proxy.passed++
    const serverSocket = connect(serverPort, LOOPBACK, () => clientSocket.write('HTTP/1.1 200 OK\r\n\r\n'))
    serverSocket.on('error', () => clientSocket.destroy()).pipe(clientSocket)
    clientSocket.on('close', () => serverSocket.destroy()).pipe(serverSocket)
  })
  const port = await listen(t, server)
  const proxy = { url: `http://me:hunter%402@${LOOPBACK}:${port}`, host: `${LOOPBACK}:${port}`, passed: 0 }
  return proxy
}
