// The two ways to modify a container file. Both prepare without the lock, and acquire it only to check that the file's
// version is unchanged, and to publish. So a long copy neither blocks nor overwrites a concurrent upload.
//
// Both end with `ensureJournalRemoved`, so neither succeeds while a journal still contains an older header.

import { constants, fstatSync, statSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { withRecycler } from '../buffers.js'
import { freeBuffer } from '../crypto/node/memory.js'
import { copyAccess } from './access.js'
import { readFully, writeFully } from './descriptors.js'
import { isForbidden } from './error-codes.js'
import { statIfVersionMatches, computeFileVersion } from './file-version.js'
import { DURABLE_WRITES, flushFile } from './flush.js'
import { openHandle } from './handles.js'
import { withLock } from './lock.js'
import { writeAtomically } from './output-file.js'
import { isValidHeaderChange, removeJournal, rollBackJournal, ensureJournalRemoved, writeJournal } from './journal.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { Handle } from './handles.js' */

/**
 * The file to be changed, as it was when it was read.
 * @typedef {object} RewriteTarget
 * @property {string} path A real path.
 * @property {number} fd Open for reading.
 * @property {BigIntStats} stats
 * @property {() => Error} createChangedError Creates the error for a file whose version has changed.
 * @property {() => Promise<void>} [close] Closes `fd`, because Windows cannot rename over a file that is open.
 * @property {AbortSignal} [signal]
 */

const COPY_BUFFER_BYTES = 512 * 1024

/** Timeout for a file's timestamps to change. FAT has the coarsest resolution, two seconds. */
const TIMESTAMP_CHANGE_TIMEOUT_MS = 2500

/** @param {RewriteTarget} target */
async function checkUnchanged({ path, stats, createChangedError }) {
  if (!(await statIfVersionMatches(path, computeFileVersion(stats)))) throw createChangedError()
}

/** @param {Handle} handle */
const getVersion = ({ fd }) => computeFileVersion(fstatSync(fd, { bigint: true }))

/**
 * A file's version derives from its timestamps, which the system updates coarsely and before it writes the bytes. So a
 * reader may have cached the old header under the current version. This rewrites one unchanged byte until the timestamps
 * change.
 * @param {Handle} handle
 * @param {Uint8Array} header
 */
async function advanceVersion(handle, header) {
  const initialVersion = getVersion(handle)
  for (const deadline = performance.now() + TIMESTAMP_CHANGE_TIMEOUT_MS; performance.now() < deadline; await sleep(1)) {
    await writeFully(handle.fd, header.subarray(0, 1), 0)
    if (getVersion(handle) !== initialVersion) return
  }
}

/**
 * @param {RewriteTarget} target
 * @param {Handle} handle Open for writing.
 * @param {Uint8Array} after
 * @param {() => Promise<void>} checkHeld
 * @returns {Promise<string | undefined>} The new version. Undefined, with nothing written, if a journal cannot protect
 *   this change.
 */
async function writeUnderJournal(target, handle, after, checkHeld) {
  const { path, stats } = target
  const hasNoJournal = await rollBackJournal(path).catch(() => false)
  await checkUnchanged(target)
  if (getVersion(handle) !== computeFileVersion(stats)) throw target.createChangedError()
  const before = new Uint8Array(after.length)
  await readFully(handle.fd, before, 0)
  if (!hasNoJournal || !(await isValidHeaderChange({ before, after }))) return undefined

  await writeJournal(path, stats, { before, after })
  await checkHeld()
  try {
    await writeFully(handle.fd, after, 0)
    await flushFile(handle)
  } catch (error) {
    // If the rollback fails too, the journal remains for the next open.
    await writeFully(handle.fd, before, 0)
      .then(() => flushFile(handle))
      .then(() => removeJournal(path))
      .catch(() => {})
    throw error
  }
  await advanceVersion(handle, after).catch(() => {})
  await removeJournal(path)
  return getVersion(handle)
}

/**
 * Overwrites the header in place with one of the same length. After a crash at any point, the file opens with either the
 * old header or the new one.
 * @param {RewriteTarget} target
 * @param {Uint8Array} header
 * @returns {Promise<string | undefined>} The new version. Undefined, with nothing changed, where only a copy is safe or
 *   allowed.
 */
export async function overwriteHeader(target, header) {
  // Readers of another hard link would find neither the lock nor the journal, and that link may be a snapshot.
  if (target.stats.nlink > 1n) return undefined
  const handle = await openHandle(target.path, constants.O_RDWR | DURABLE_WRITES).catch(async (error) => {
    await checkUnchanged(target)
    if (!isForbidden(error)) throw error
  })
  if (!handle) return undefined
  try {
    const { path, signal } = target
    const version = await withLock(path, { signal }, (checkHeld) =>
      writeUnderJournal(target, handle, header, checkHeld),
    )
    if (version) await ensureJournalRemoved(path)
    return version
  } finally {
    await handle.close().catch(() => {})
  }
}

/**
 * Writes a new file with the target's owner, mode and ACL in the same directory, and renames it over the target.
 * @param {RewriteTarget} target
 * @param {(write: (bytes: Uint8Array) => Promise<void>) => Promise<void>} writeContent
 * @returns {Promise<string>} The new version.
 */
export async function replaceFile(target, writeContent) {
  const { path, signal } = target
  let version = ''
  /** @param {() => Promise<void>} rename */
  const publish = (rename) =>
    withLock(path, { signal }, async (checkHeld) => {
      await checkUnchanged(target)
      await checkHeld()
      await rename()
      version = computeFileVersion(statSync(path, { bigint: true }))
      await removeJournal(path)
    })
  await writeAtomically(path, { signal, publish }, async ({ write, file }) => {
    await writeContent(write)
    await target.close?.()
    await copyAccess(target, file)
  })
  await ensureJournalRemoved(path)
  return version
}

/**
 * Yields the target's bytes from `offset`. A consumer that releases each buffer keeps the copy in the CPU cache.
 * @param {RewriteTarget} target
 * @param {number} offset
 * @param {(progress: { done: number, total: number }) => unknown} [onProgress] Awaited.
 * @returns {AsyncGenerator<Uint8Array>}
 */
export function readFromOffset({ fd, stats, signal, createChangedError }, offset, onProgress) {
  const total = Number(stats.size)
  async function* readBuffers() {
    for (let done = offset; done < total;) {
      signal?.throwIfAborted()
      const length = Math.min(COPY_BUFFER_BYTES, total - done)
      const buffer = Buffer.allocUnsafeSlow(length)
      if ((await readFully(fd, buffer, done)) < length) throw createChangedError()
      yield buffer
      done += length
      await onProgress?.({ done, total })
    }
  }
  return withRecycler(readBuffers(), freeBuffer)
}
