// Serves one file over UDP, and exits when the receiver confirms it.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readSync } from 'node:fs'
import { mkdtemp, open, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { ChunkcryptError, encryptFile, inspect } from 'chunkcrypt'
import {
  formatSocketAddress,
  CHUNK_SIZE,
  getFileAccess,
  HEADER,
  INDEX_BYTES,
  parseNumberFlag,
  openRequest,
} from './protocol.js'
import { parseAddress, runProgram, readSharedKey, createUdpSocket } from './protocol.js'

const USAGE = 'Usage: node send.js FILE [--listen 127.0.0.1:0] [--timeout 30]'
const TAG_BYTES = 16
/** How far a reordered request's serial may be below the highest serial seen. */
const REPLAY_WINDOW = 64

/** Accepts each serial once, so that a replayed request cannot direct frames to another address. */
function createReplayFilter() {
  /** @type {Set<number>} */
  const seen = new Set()
  let minSerial = 0
  return (/** @type {number} */ serial) => {
    if (serial < minSerial || seen.has(serial)) return false
    seen.add(serial)
    minSerial = Math.max(minSerial, serial - REPLAY_WINDOW)
    for (const old of seen) if (old < minSerial) seen.delete(old)
    return true
  }
}

/**
 * Every copy of a frame is the same sealed bytes, read from the container. Nothing is ever sealed twice.
 * @param {number} fd
 * @param {number} headerSize
 * @param {number} index
 */
function readDatagram(fd, headerSize, index) {
  const frameSize = CHUNK_SIZE + TAG_BYTES
  const [position, length] = index === HEADER ? [0, headerSize] : [headerSize + index * frameSize, frameSize]
  const datagram = Buffer.alloc(INDEX_BYTES + length)
  datagram.writeIntBE(index, 0, INDEX_BYTES)
  return datagram.subarray(0, INDEX_BYTES + readSync(fd, datagram, INDEX_BYTES, length, position))
}

/**
 * @param {import('node:dgram').Socket} socket
 * @param {import('./protocol.js').Transfer} transfer
 * @param {(index: number) => Buffer} read
 * @param {{ timeout: number, signal: AbortSignal }} limits `timeout` is an idle timeout that starts with the first
 *   authentic request.
 * @returns {Promise<void>}
 */
function serveRequests(socket, transfer, read, { timeout, signal }) {
  const isFresh = createReplayFilter()
  /** @type {NodeJS.Timeout | undefined} */
  let idleTimer
  return new Promise((resolve, reject) => {
    const onTimeout = () =>
      reject(new Error(`The receiver sent no request for ${timeout} ms, and has not confirmed the file.`))
    /** @type {(request: Buffer, from: import('node:dgram').RemoteInfo) => Promise<void>} */
    async function handleRequest(request, from) {
      const { serial, indexes, done } = await openRequest(request, transfer)
      if (!isFresh(serial)) return
      if (done) return resolve(undefined)
      idleTimer = idleTimer?.refresh() ?? setTimeout(onTimeout, timeout).unref()
      for (const datagram of indexes.map(read)) {
        // The receiver learns the file's length only from the last frame, so it requests some indexes past the end.
        if (datagram.length > INDEX_BYTES) socket.send(datagram, from.port, from.address, () => {})
      }
    }
    signal.throwIfAborted()
    signal.onabort = () => reject(signal.reason)
    socket.on('error', () => {})
    socket.on('message', (datagram, from) =>
      handleRequest(datagram, from).catch((error) => error instanceof ChunkcryptError || reject(error)),
    )
  })
}

runProgram(async (signal) => {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { listen: { type: 'string', default: '127.0.0.1:0' }, timeout: { type: 'string', default: '30' } },
  })
  if (positionals.length !== 1) throw new Error(USAGE)
  const { host, port } = parseAddress(values.listen)
  const timeout = parseNumberFlag('timeout', values.timeout, 86400) * 1000
  const transfer = { key: readSharedKey(), code: randomBytes(8).toString('hex') }
  const directory = await mkdtemp(join(tmpdir(), 'chunkcrypt-udp-'))
  const socket = createUdpSocket(host)
  let file
  try {
    const container = join(directory, 'file.ccr')
    await encryptFile(positionals[0], container, { ...getFileAccess(transfer), chunkSize: CHUNK_SIZE, signal })
    const { headerSize } = await inspect(container)
    const { fd } = (file = await open(container))
    await once(socket.bind(port, host), 'listening')
    console.log(`${formatSocketAddress(socket)} ${transfer.code}`)
    await serveRequests(socket, transfer, (index) => readDatagram(fd, headerSize, index), { timeout, signal })
  } finally {
    socket.close()
    await file?.close()
    await rm(directory, { recursive: true })
  }
})
