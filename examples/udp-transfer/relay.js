// Simulates a lossy network on loopback, between one receiver and a sender. On Ctrl-C it prints its fault counts.

import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { parseArgs } from 'node:util'
import {
  formatSocketAddress,
  HEADER,
  INDEX_BYTES,
  parseNumberFlag,
  parseAddress,
  runProgram,
  createUdpSocket,
} from './protocol.js'

const USAGE =
  'Usage: node relay.js HOST:PORT [--seed 1] [--drop 0.05] [--duplicate 0.05] [--reorder 0.05] [--forge 0.01]'
const MAX_DELAY_MS = 15

/** @typedef {Record<'drop' | 'duplicate' | 'reorder' | 'forge', number>} Faults */

/**
 * @param {string} seed
 * @returns {() => number} Returns values in [0, 1).
 */
function createSeededRandom(seed) {
  let block = createHash('sha256').update(seed).digest()
  let offset = 0
  return () => {
    if (offset === block.length) [block, offset] = [createHash('sha256').update(block).digest(), 0]
    return block.readUInt32BE((offset += 4) - 4) / 2 ** 32
  }
}

/**
 * Returns a copy of `datagram` that is truncated, extended or modified.
 * @param {Buffer} datagram
 * @param {(limit: number) => number} getRandomInt
 */
function forgeDatagram(datagram, getRandomInt) {
  const copy = Buffer.concat([datagram], Math.max(datagram.length, INDEX_BYTES))
  const kind = getRandomInt(5)
  if (kind === 0) return copy.subarray(0, getRandomInt(copy.length))
  if (kind === 1) return Buffer.concat([copy, Buffer.alloc(1 + getRandomInt(64))])
  if (kind === 2) copy[getRandomInt(copy.length)] ^= 1 << getRandomInt(8)
  if (kind === 3) copy[INDEX_BYTES - 1] ^= 1
  if (kind === 4) copy.writeIntBE(getRandomInt(2) ? HEADER : 2 ** 47 - 1, 0, INDEX_BYTES)
  return copy
}

/**
 * Simulates one direction. `seed` determines the faults applied to each datagram.
 * @param {string} seed
 * @param {Faults} rates
 * @param {Faults & { datagrams: number }} counts
 * @param {(datagram: Buffer) => void} deliver
 * @returns {(datagram: Buffer) => void}
 */
function createLossyLink(seed, rates, counts, deliver) {
  const random = createSeededRandom(seed)
  /** @param {number} limit */
  const getRandomInt = (limit) => Math.floor(random() * limit)
  /** @param {keyof Faults} fault */
  const shouldInject = (fault) => random() < rates[fault] && ++counts[fault]
  return (datagram) => {
    counts.datagrams++
    if (shouldInject('forge')) deliver(forgeDatagram(datagram, getRandomInt))
    if (shouldInject('drop')) return
    for (let copies = shouldInject('duplicate') ? 2 : 1; copies > 0; copies--) {
      if (shouldInject('reorder')) setTimeout(deliver, 1 + getRandomInt(MAX_DELAY_MS), datagram)
      else deliver(datagram)
    }
  }
}

runProgram(async (signal) => {
  /** @param {string} fallback */
  const defineFlag = (fallback) => /** @type {const} */ ({ type: 'string', default: fallback })
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      seed: defineFlag('1'),
      drop: defineFlag('0.05'),
      duplicate: defineFlag('0.05'),
      reorder: defineFlag('0.05'),
      forge: defineFlag('0.01'),
    },
  })
  if (positionals.length !== 1) throw new Error(USAGE)
  const { seed, ...flags } = values
  const entries = Object.entries(flags).map(([name, text]) => [name, parseNumberFlag(name, text, 1)])
  const rates = /** @type {Faults} */ (Object.fromEntries(entries))
  const counts = { datagrams: 0, drop: 0, duplicate: 0, reorder: 0, forge: 0 }
  const sender = parseAddress(positionals[0])
  const receiverSocket = createUdpSocket('127.0.0.1')
  const senderSocket = createUdpSocket(sender.host)
  /** @type {import('node:dgram').RemoteInfo | undefined} */
  let receiver
  const ignore = () => {}
  const forwardToSender = createLossyLink(
    `${seed} up`,
    rates,
    counts,
    (datagram) => signal.aborted || senderSocket.send(datagram, ignore),
  )
  const forwardToReceiver = createLossyLink(`${seed} down`, rates, counts, (datagram) => {
    if (receiver && !signal.aborted) receiverSocket.send(datagram, receiver.port, receiver.address, ignore)
  })
  try {
    senderSocket.connect(sender.port, sender.host)
    await once(senderSocket, 'connect')
    await once(receiverSocket.bind(0, '127.0.0.1'), 'listening')
    senderSocket.on('error', ignore).on('message', forwardToReceiver)
    receiverSocket.on('error', ignore).on('message', (datagram, from) => {
      receiver = from
      forwardToSender(datagram)
    })
    console.log(formatSocketAddress(receiverSocket))
    if (!signal.aborted) await once(signal, 'abort')
    console.log(JSON.stringify(counts))
  } finally {
    receiverSocket.close()
    senderSocket.close()
  }
})
