// Copies one object's ciphertext to another store, unless the copy there has the same bytes.

import { areBytesEqual } from '../bytes.js'
import { createStoreSource, readBytes, readHeader, readSourceBuffers } from '../container/source.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { replaceStoredHeader, writeToStore } from '../stores/capabilities.js'
import { STAGING } from '../stores/id.js'
import { haveEqualBytes } from './compare.js'
import { verifyDownload } from '../stores/verify-download.js'

/** @import { SourceState } from '../container/source.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { OnBytes } from './job.js' */

/**
 * One version of an object. A staged object need not be a container, so it has no `preamble` and an empty `header`.
 * @typedef {SourceState & { store: Store, id: string, header: Uint8Array, preamble?: Uint8Array }} Snapshot
 */

/** @typedef {{ signal?: AbortSignal, onProgress?: OnBytes }} CopyHooks */

export const INVALID_HEADER_CODES = ['NOT_A_CONTAINER', 'TRUNCATED', 'HEADER_DAMAGED']

/**
 * @param {Store} store
 * @param {string} id
 * @param {AbortSignal} [signal]
 * @returns {Promise<Snapshot | undefined>} Undefined if the object does not exist.
 */
export async function readSnapshot(store, id, signal) {
  const source = createStoreSource(store, id)
  try {
    if (id.startsWith(STAGING)) {
      const { bytes, ...state } = await readBytes(source, { length: 0, signal })
      return { ...state, store, id, header: bytes }
    }
    const { header, size, version, modified } = await readHeader(source, signal)
    return { size, version, modified, store, id, header: header.bytes, preamble: header.preamble }
  } catch (error) {
    if (!hasCode(error, 'NOT_FOUND')) throw error
  }
}

/**
 * Yields `length` bytes of `snapshot` from `start`.
 * @param {Snapshot} snapshot
 * @param {{ start: number, length: number, verify?: typeof verifyDownload }} range `verify` needs the whole object.
 * @param {CopyHooks} hooks
 * @returns {AsyncGenerator<Uint8Array>}
 */
async function* readRange({ store, id, version }, { start, length, verify }, { signal, onProgress }) {
  /** @type {import('../container/source.js').Source['read']} */
  const read = async (range) => ({
    ...(await store.read(id, { ...range, offset: start + (range.offset ?? 0), version })),
    size: length,
  })
  const { buffers } = await readSourceBuffers({ read, verify }, { signal })
  let done = 0
  for await (const buffer of /** @type {AsyncIterable<Uint8Array>} */ (buffers)) {
    done += buffer.length
    yield buffer
    onProgress?.({ done })
  }
}

/** @param {Snapshot} snapshot */
const getFramesLength = ({ size, header }) => size - header.length

/**
 * Returns whether the frames of `copy` are those of `original`, or a prefix of them.
 * @type {(original: Snapshot, copy: Snapshot, hooks: CopyHooks) => Promise<boolean>}
 */
async function hasMatchingFrames(original, copy, hooks) {
  const length = getFramesLength(copy)
  if (length > getFramesLength(original)) return false
  return haveEqualBytes(
    readRange(original, { start: original.header.length, length }, hooks),
    readRange(copy, { start: copy.header.length, length }, { signal: hooks.signal }),
  )
}

/** @param {string} id */
const createDivergenceError = (id) =>
  new ChunkcryptError(
    'CHUNK_DAMAGED',
    `${quote(id)} and its copy come from one encryption, but their frames differ, so one of them is damaged. ` +
      'Neither was changed. Verify both, and remove the damaged one.',
  )

/**
 * Rejects if the original may be damaged, so that a possibly intact copy is never overwritten.
 * @param {Snapshot} original
 * @param {Store} destination
 * @param {CopyHooks} hooks
 * @returns {Promise<{ outcome: 'copied' | 'upToDate', version: string }>} `version` is that of the copy.
 */
export async function copyObject(original, destination, hooks) {
  const { id, size, modified, preamble, header } = original
  const { signal } = hooks
  const copy = await readSnapshot(destination, id, signal).catch((error) => {
    if (!hasCode(error, ...INVALID_HEADER_CODES)) throw error
  })
  // The preamble holds the salt, so it identifies one encryption, whose frames never change.
  if (copy && (!preamble || areBytesEqual(preamble, /** @type {Uint8Array} */ (copy.preamble)))) {
    const hasSameFrames = await hasMatchingFrames(original, copy, hooks)
    if (!hasSameFrames && preamble) throw createDivergenceError(id)
    if (hasSameFrames && copy.size === size && copy.header.length === header.length) {
      if (areBytesEqual(copy.header, header)) return { outcome: 'upToDate', version: copy.version }
      try {
        if (destination.replaceHeader)
          return { outcome: 'copied', ...(await replaceStoredHeader(destination, id, copy.version, header)) }
      } catch (error) {
        // A server without conditional writes falls back to a full write.
        if (!hasCode(error, 'UNSUPPORTED')) throw error
      }
    }
  }
  const buffers = readRange(original, { start: 0, length: size, verify: verifyDownload }, hooks)
  return { outcome: 'copied', ...(await writeToStore(destination, id, buffers, { size, modified, signal })) }
}
