// The receiver requests frames by index, and the sender replies with one datagram per frame.
//
//   sender -> receiver   index (6 bytes, signed) || frame       index -1 is the container's header
//   receiver -> sender   a small container that holds a Request
//
// Both are bound to the transfer's random code, so nothing recorded from another transfer opens.

import { createSocket } from 'node:dgram'
import { isIPv6 } from 'node:net'
import { decrypt, encrypt, parseKey } from 'chunkcrypt'

/** @import { Key } from 'chunkcrypt' */

/** @typedef {{ key: Key, code: string }} Transfer */
/** @typedef {{ serial: number, indexes: number[], done?: boolean }} Request Each has a higher serial than the last. */

export const HEADER = -1
export const INDEX_BYTES = 6
/** With its tag and index, a frame fits the 1,232 bytes that every IPv6 path carries unfragmented. */
export const CHUNK_SIZE = 1200

/** @param {Transfer} transfer */
export const getFileAccess = ({ key, code }) => ({ key, context: `udp file ${code}` })
/** @param {Transfer} transfer */
const getRequestAccess = ({ key, code }) => ({ key, context: `udp request ${code}` })

/** @type {(request: Request, transfer: Transfer) => Promise<Buffer>} */
export const sealRequest = (request, transfer) => encrypt(JSON.stringify(request), getRequestAccess(transfer))

/** @type {(datagram: Buffer, transfer: Transfer) => Promise<Request>} */
export const openRequest = async (datagram, transfer) =>
  JSON.parse((await decrypt(datagram, getRequestAccess(transfer))).toString())

/** Requires a secret key: anyone can encrypt to a public key, and a forged header could make a password's KDF use 1 GiB. */
export function readSharedKey() {
  const key = process.env.CHUNKCRYPT_KEY ? parseKey(process.env.CHUNKCRYPT_KEY) : undefined
  if (key?.type !== 'secret') throw new Error('Set CHUNKCRYPT_KEY to a secret key from "chunkcrypt keygen".')
  return key
}

/** @param {string} text Such as 127.0.0.1:9000 or [::1]:9000. */
export function parseAddress(text) {
  const [, host, port] = /^\[?(.+?)\]?:(\d+)$/.exec(text) ?? []
  if (!host || Number(port) > 65535)
    throw new Error(`Expected an address of the form HOST:PORT, received ${JSON.stringify(text)}.`)
  return { host, port: Number(port) }
}

/** @param {import('node:dgram').Socket} socket */
export function formatSocketAddress(socket) {
  const { address, port } = socket.address()
  return `${isIPv6(address) ? `[${address}]` : address}:${port}`
}

/** @param {string} host */
export const createUdpSocket = (host) => createSocket({ type: isIPv6(host) ? 'udp6' : 'udp4', recvBufferSize: 2 ** 20 })

/**
 * @param {string} name
 * @param {string} text
 * @param {number} max
 */
export function parseNumberFlag(name, text, max) {
  if (text.trim() !== '' && Number(text) >= 0 && Number(text) <= max) return Number(text)
  throw new Error(`--${name} must be a number from 0 to ${max}, received ${JSON.stringify(text)}.`)
}

/**
 * Runs `main`. SIGINT and SIGTERM abort its signal, so that it can clean up.
 * @param {(signal: AbortSignal) => Promise<void>} main
 */
export function runProgram(main) {
  const controller = new AbortController()
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => controller.abort(new Error('Interrupted.')))
  main(controller.signal).catch((error) => {
    console.error(error.message)
    process.exitCode = 1
  })
}
