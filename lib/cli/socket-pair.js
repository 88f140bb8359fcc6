// A connected pair of sockets on Linux. Node creates one for a child's standard input, but exposes it as write-only, which
// hides the ECONNRESET that reports unread data.

import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { randomBytes } from '#primitives'

/** @import { Socket } from 'node:net' */

/**
 * @returns {Promise<{ writer: Socket, reader: Socket }>} `writer.errored` is set if `reader` is closed with unread data.
 */
export async function createSocketPair() {
  const [address, token] = [`\0chunkcrypt-${randomBytes(16).toHex()}`, randomBytes(16).toHex()]
  /** @type {PromiseWithResolvers<Socket>} */
  const authenticated = Promise.withResolvers()
  /** @type {Set<Socket>} */
  const unauthenticatedSockets = new Set()
  // Any local process can connect to an abstract address, so the token identifies the connection of this call.
  const server = createServer((socket) => {
    unauthenticatedSockets.add(socket.on('error', () => {}))
    socket.once('data', (bytes) => {
      if (String(bytes) !== token) return
      unauthenticatedSockets.delete(socket)
      authenticated.resolve(socket)
    })
  })
  try {
    await once(server.listen(address), 'listening')
    server.on('error', authenticated.reject)
    const writer = connect({ path: address, allowHalfOpen: true }).on('error', authenticated.reject).resume()
    writer.write(token)
    return { writer, reader: await authenticated.promise }
  } finally {
    server.close()
    for (const socket of unauthenticatedSockets) socket.destroy()
  }
}
