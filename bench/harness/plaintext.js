// The benchmark plaintext is a function of the offset, so an output is verified without rereading the input.

import { createCipheriv } from 'node:crypto'
import { open } from 'node:fs/promises'
import { checkOutput } from './rounds.js'

export const KiB = 2 ** 10
export const MiB = 2 ** 20
export const GiB = 2 ** 30

/** A prime, so that a chunk at the wrong offset does not match. */
const PERIOD = 1_048_573

const keystream = createCipheriv('aes-256-ctr', Buffer.alloc(32), Buffer.alloc(16)).update(Buffer.alloc(PERIOD))
const pattern = Buffer.alloc(PERIOD + MiB, keystream.toString('base64').slice(0, PERIOD))

/**
 * @param {number} offset
 * @param {number} length At most 1 MiB.
 */
const getPatternView = (offset, length) => pattern.subarray(offset % PERIOD, (offset % PERIOD) + length)

/** @param {number} size */
export const createPlaintext = (size) => Buffer.alloc(size, getPatternView(0, PERIOD))

/**
 * @param {number} size
 * @param {number} [bufferSize]
 */
function* iteratePlaintext(size, bufferSize = MiB) {
  for (let offset = 0; offset < size; offset += bufferSize)
    yield getPatternView(offset, Math.min(bufferSize, size - offset))
}

/**
 * @param {Uint8Array} bytes
 * @param {number} [offset] The plaintext offset of `bytes`.
 */
export function isPlaintext(bytes, offset = 0) {
  for (let position = 0; position < bytes.length; position += MiB) {
    const view = bytes.subarray(position, position + MiB)
    if (!getPatternView(offset + position, view.length).equals(view)) return false
  }
  return true
}

/**
 * Fsyncs the file, so that no write-back competes with the timed runs.
 * @param {string} path
 * @param {number} size
 */
export async function writePlaintext(path, size) {
  const file = await open(path, 'w')
  for (const view of iteratePlaintext(size)) await file.writeFile(view)
  await file.sync()
  await file.close()
}

/**
 * @param {AsyncIterable<Uint8Array>} buffers
 * @param {number} size
 * @param {string} label
 */
export async function checkBuffers(buffers, size, label) {
  let offset = 0
  for await (const view of buffers) {
    checkOutput(isPlaintext(view, offset), label)
    offset += view.length
  }
  checkOutput(offset === size, label)
}

/**
 * @param {string} path
 * @param {number} size
 * @param {string} label
 */
export async function checkFile(path, size, label) {
  const file = await open(path)
  async function* readBuffers() {
    const buffer = Buffer.alloc(MiB)
    for (let bytesRead; (bytesRead = (await file.read(buffer)).bytesRead) > 0;) yield buffer.subarray(0, bytesRead)
  }
  await checkBuffers(readBuffers(), size, label).finally(() => file.close())
}
