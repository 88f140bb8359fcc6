// Fetches one file over UDP. An unauthenticated datagram changes no state except a counter.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { closeSync, existsSync, fsyncSync, openSync, renameSync, rmSync, writeSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { ChunkcryptError, createFrameOpener } from 'chunkcrypt'
import { getFileAccess, INDEX_BYTES, parseNumberFlag, parseAddress, runProgram } from './protocol.js'
import { sealRequest, readSharedKey, createUdpSocket } from './protocol.js'
import { Window } from './window.js'

const USAGE = 'Usage: node receive.js HOST:PORT CODE OUTPUT [--timeout 30]'
const TICK_MS = 5
/** Confirmations are not acknowledged, so they are repeated. */
const CONFIRMATION_COUNT = 10

class Receiver {
  counts = { bytes: 0, frames: 0, repeatedRequests: 0, unexpected: 0, forgeries: 0 }
  #socket
  #transfer
  #window = new Window()
  /** @type {Awaited<ReturnType<typeof createFrameOpener>> | undefined} */
  #opener
  /** Initialized from the clock, so that a restarted receiver's requests are not rejected as replays. */
  #serial = Date.now() * 1000
  #lastProgressTime = performance.now()

  /**
   * @param {import('node:dgram').Socket} socket Connected to the sender.
   * @param {import('./protocol.js').Transfer} transfer
   */
  constructor(socket, transfer) {
    this.#socket = socket
    this.#transfer = transfer
  }

  /** @param {Omit<import('./protocol.js').Request, 'serial'>} request */
  async send(request) {
    const datagram = await sealRequest({ serial: this.#serial++, ...request }, this.#transfer)
    // A failed send is treated as a lost datagram.
    await new Promise((resolve) => this.#socket.send(datagram, resolve))
  }

  /** @param {number[]} indexes */
  async #requestFrames(indexes) {
    if (indexes.length > 0) await this.send({ indexes })
  }

  /**
   * @param {Buffer} datagram
   * @param {number} fd
   */
  async #handleDatagram(datagram, fd) {
    if (datagram.length < INDEX_BYTES) return void this.counts.forgeries++
    const index = datagram.readIntBE(0, INDEX_BYTES)
    const payload = datagram.subarray(INDEX_BYTES)
    // A duplicate, or an index that was never requested.
    if (!this.#window.isPending(index)) return void this.counts.unexpected++
    let frame
    try {
      if (this.#opener) frame = await this.#opener.open(index, payload)
      else this.#opener = await createFrameOpener(payload, getFileAccess(this.#transfer))
    } catch (error) {
      if (error instanceof ChunkcryptError) return void this.counts.forgeries++
      throw error
    }
    if (frame) {
      const { data, offset } = frame
      for (let written = 0; written < data.length;)
        written += writeSync(fd, data, written, data.length - written, offset + written)
      this.counts.bytes += data.length
      this.counts.frames++
    }
    this.#lastProgressTime = performance.now()
    this.#window.markReceived(index, frame?.last ?? false)
    await this.#requestFrames(this.#window.takeNewIndexes())
  }

  /**
   * Settles only when the file holds every chunk, the last included.
   * @param {number} fd
   * @param {{ timeout: number, signal: AbortSignal }} limits
   */
  async receiveFile(fd, { timeout, signal }) {
    /** @type {unknown} */
    let failure
    /** @param {Buffer} datagram */
    const onMessage = (datagram) => this.#handleDatagram(datagram, fd).catch((error) => (failure ??= error))
    this.#socket.on('message', onMessage)
    try {
      while (!this.#window.isComplete) {
        signal.throwIfAborted()
        if (failure) throw failure
        if (performance.now() - this.#lastProgressTime > timeout) {
          throw new Error(`No new authentic datagram within ${timeout} ms. Check the address, the code and the key.`)
        }
        const lost = this.#window.takeTimedOutIndexes()
        this.counts.repeatedRequests += lost.length
        await this.#requestFrames(lost)
        await this.#requestFrames(this.#window.takeNewIndexes())
        await sleep(TICK_MS)
      }
    } finally {
      this.#socket.off('message', onMessage)
      this.#opener?.close()
    }
  }
}

/**
 * Writes a temporary file with `writeContent`, fsyncs it, and renames it to `path`.
 * @param {string} path
 * @param {(fd: number) => Promise<void>} writeContent
 */
async function publishFile(path, writeContent) {
  const assertNotExists = () => {
    if (existsSync(path)) throw new Error(`${JSON.stringify(path)} already exists. Choose another name.`)
  }
  assertNotExists()
  const temporaryPath = join(dirname(path), `.${randomBytes(8).toString('hex')}.part`)
  const fd = openSync(temporaryPath, 'wx', 0o600)
  try {
    await writeContent(fd)
      .then(() => fsyncSync(fd))
      .finally(() => closeSync(fd))
    assertNotExists()
    renameSync(temporaryPath, path)
  } finally {
    rmSync(temporaryPath, { force: true })
  }
}

runProgram(async (signal) => {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { timeout: { type: 'string', default: '30' } },
  })
  if (positionals.length !== 3) throw new Error(USAGE)
  const [address, code, output] = positionals
  const { host, port } = parseAddress(address)
  const timeout = parseNumberFlag('timeout', values.timeout, 86400) * 1000
  const transfer = { key: readSharedKey(), code }
  const socket = createUdpSocket(host)
  try {
    socket.connect(port, host)
    await once(socket, 'connect')
    // From here on an error is an ICMP message, which anyone can forge.
    socket.on('error', () => {})
    const receiver = new Receiver(socket, transfer)
    await publishFile(output, (fd) => receiver.receiveFile(fd, { timeout, signal }))
    for (let count = 0; count < CONFIRMATION_COUNT; count++) {
      await receiver.send({ indexes: [], done: true })
      await sleep(4 * TICK_MS)
    }
    console.log(JSON.stringify(receiver.counts))
  } finally {
    socket.close()
  }
})
