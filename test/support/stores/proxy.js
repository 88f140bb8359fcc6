import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { Transform } from 'node:stream'

/**
 * Starts a TCP proxy to a test server on loopback, which counts bytes and injects faults.
 * @param {string} url
 * @param {{ uploadRate?: number, downloadRate?: number }} [options] Bytes per second. All connections share `uploadRate`,
 *   and each has its own `downloadRate`.
 */
export async function startProxy(url, { uploadRate, downloadRate } = {}) {
  const { hostname, port } = new URL(url)
  const sockets = new Set()
  const stalled = new Set()
  /** @type {{ offset: number, kind: 'disconnect' | 'stall', persistent: boolean } | undefined} */
  let fault
  /** @type {RegExp | undefined} */
  let dropPattern
  const uploadSchedule = { nextSendTime: 0 }

  // Buffers are scheduled sequentially at `rate`. Up to 50 ms of lag is recovered, because timers are imprecise.
  const createThrottle = (/** @type {number} */ rate, schedule = { nextSendTime: 0 }) =>
    new Transform({
      transform(bytes, _encoding, callback) {
        schedule.nextSendTime = Math.max(schedule.nextSendTime, performance.now() - 50) + (1000 * bytes.length) / rate
        setTimeout(callback, Math.max(1, schedule.nextSendTime - performance.now()), null, bytes)
      },
    })

  const server = createServer({ noDelay: true }, (clientSocket) => {
    const serverSocket = connect({ host: hostname, port: Number(port), noDelay: true })
    for (const socket of [clientSocket, serverSocket])
      sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)))
    let dropsResponse = false
    clientSocket.on('close', () => serverSocket.destroy())
    ;(uploadRate ? clientSocket.pipe(createThrottle(uploadRate, uploadSchedule)) : clientSocket).pipe(serverSocket)
    clientSocket.on('data', (bytes) => {
      proxy.sent += bytes.length
      if (dropPattern?.test(bytes.toString('latin1', 0, 2048))) [dropsResponse, dropPattern] = [true, undefined]
    })
    const throttle = downloadRate ? createThrottle(downloadRate) : undefined
    throttle?.pipe(clientSocket)
    const downstream = throttle ?? clientSocket
    downstream.on('drain', () => serverSocket.resume())
    serverSocket.on('close', () => stalled.has(clientSocket) || downstream.end())
    serverSocket.on('data', (bytes) => {
      if (dropsResponse) return void (proxy.faults++, clientSocket.destroy(), serverSocket.destroy())
      if (fault && proxy.received + bytes.length > fault.offset) {
        stalled.add(clientSocket)
        proxy.faults++
        if (fault.kind === 'disconnect') clientSocket.destroy()
        fault = fault.persistent ? { ...fault, offset: 0 } : undefined
      }
      if (stalled.has(clientSocket)) return
      proxy.received += bytes.length
      if (!downstream.write(bytes)) serverSocket.pause()
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  const proxy = {
    url: url.replace(`:${port}`, `:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`),
    sent: 0,
    received: 0,
    faults: 0,
    /**
     * After `bytes` more bytes from the server, the connection that carries the next byte is closed or stalls.
     * With `persistent`, so does every later connection.
     * @param {number} bytes
     * @param {'disconnect' | 'stall'} kind
     */
    failAfter: (bytes, kind, { persistent = false } = {}) =>
      void (fault = { offset: proxy.received + bytes, kind, persistent }),
    /** Forwards the next request that matches, and closes its connection instead of relaying the response. */
    dropResponseTo: (/** @type {RegExp} */ request) => void (dropPattern = request),
    /** Removes the fault, and destroys the stalled connections. */
    clearFault() {
      fault = undefined
      for (const socket of stalled) socket.destroy()
    },
    close() {
      for (const socket of sockets) socket.destroy()
      server.close()
    },
  }
  return proxy
}
