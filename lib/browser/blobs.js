// The browser versions of the whole-container functions, which also accept a Blob or a File.

import { raceAbort } from '../abort.js'
import { checkBytes, checkOptions } from '../arguments.js'
import { JOB_OPTIONS, resolveReadSettings } from '../container/options.js'
import * as inMemory from '../container/in-memory.js'
import { ChunkcryptError, getErrorMessage } from '../errors.js'
import { clampRead } from '../stores/clamp.js'
import { inspectSource, openSource } from '../container/open.js'
import { createBytesSource } from '../container/source.js'

/** @import { Source } from '../container/source.js' */
/** @import { Binary, Bytes, EncryptedFile, ReadOptions, WriteOptions } from './types.js' */

const READ_BYTES = 2 ** 20

/**
 * Uses duck typing, because a File from another frame is not an instance of this frame's Blob.
 * @param {any} value
 * @returns {value is Blob}
 */
const isBlob = (value) => typeof value?.arrayBuffer === 'function' && typeof value.slice === 'function'

/** @param {Blob} blob */
async function readBlob(blob) {
  try {
    return new Uint8Array(await blob.arrayBuffer())
  } catch (cause) {
    const message =
      `The file cannot be read (${getErrorMessage(cause)}). ` +
      'If it has changed since it was chosen, choose it again. If it is too large for memory, use a stream.'
    throw new ChunkcryptError('IO_FAILED', message, { cause })
  }
}

/**
 * @param {Blob} blob
 * @param {AbortSignal} [signal]
 */
async function* iterateBlob(blob, signal) {
  for (let position = 0; position < blob.size; position += READ_BYTES) {
    yield await raceAbort(readBlob(blob.slice(position, position + READ_BYTES)), signal)
  }
}

/**
 * @param {Binary} input
 * @returns {Source}
 */
function createBinarySource(input) {
  if (!isBlob(input)) return createBytesSource(checkBytes('source', input))
  const { size, lastModified = 0 } = /** @type {Blob & Partial<File>} */ (input)
  return {
    async read(options) {
      const { start, end } = clampRead(options, size)
      return {
        size,
        version: '',
        modified: new Date(lastModified),
        body: iterateBlob(input.slice(start, end), options.signal),
      }
    },
  }
}

/**
 * Encrypts in memory. A string is UTF-8.
 * @param {Binary | string} data
 * @param {WriteOptions} options
 * @returns {Promise<Bytes>} A container.
 */
export const encrypt = async (data, options) =>
  /** @type {Bytes} */ (await inMemory.encrypt(isBlob(data) ? await readBlob(data) : data, options))

/**
 * Decrypts a whole container in memory.
 * @param {Binary} container
 * @param {ReadOptions} options
 * @returns {Promise<Bytes>}
 */
export const decrypt = async (container, options) =>
  /** @type {Bytes} */ (await inMemory.decrypt(isBlob(container) ? await readBlob(container) : container, options))

/**
 * Opens a container for random access. It checks the header and the last frame, and reads nothing else.
 * @param {Binary} source
 * @param {ReadOptions} options
 * @returns {Promise<EncryptedFile>}
 */
export async function open(source, options) {
  const opened = createBinarySource(source)
  const settings = resolveReadSettings(options)
  return /** @type {Promise<any>} */ (openSource(opened, settings).finally(settings.release))
}

/**
 * Describes a container. With a key, it also authenticates the description and returns the metadata.
 * @param {Binary} source
 * @param {Partial<ReadOptions>} [options]
 * @returns {Promise<import('../container/open.js').ContainerInfo>}
 */
export const inspect = async (source, options = {}) =>
  inspectSource(createBinarySource(source), checkOptions(options, JOB_OPTIONS))
