// The journal that makes an in-place rekey crash-safe.
//
// A rekey overwrites a container's header, and a crash could leave a torn header. So the rekey acquires the file's lock,
// writes a journal in the same directory, flushes it, overwrites the header, flushes that, and removes the journal.
// A journal is the old header followed by the new one. Each has its own checksum, so a truncated journal is detected
// and ignored.
//
// Invariants:
// - While a header may be torn, a complete journal for it is on disk.
// - A reader takes no lock. If a damaged header is a torn write of the journal's change, it uses the old header.
// - Recovery only rolls back, and only under the lock. An intact header, old or new, is not modified.
// - A journal contains the key slots that the rekey removed, so a rekey does not report success while it exists.

import { constants, fstatSync, lstatSync, realpathSync } from 'node:fs'
import fs from 'node:fs/promises'
import { basename, dirname } from 'node:path'
import { concatBytes, areBytesEqual } from '../bytes.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { FIRST_READ_BYTES, getHeaderLength, MAX_HEADER_BYTES, parseHeader } from '../format/header.js'
import { copyAccess } from './access.js'
import { readFully, writeFully } from './descriptors.js'
import { ignoreMissingFile } from './error-codes.js'
import { CREATE_DURABLE, DURABLE_WRITES, flushDirectory, flushFile, IS_FSYNC_DISABLED } from './flush.js'
import { openHandle } from './handles.js'
import { getSidecarPath, withLock } from './lock.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { Header } from '../format/header.js' */

/** @typedef {{ before: Uint8Array, after: Uint8Array }} HeaderChange */

/**
 * @typedef {object} ContainerStart
 * @property {Uint8Array} start The first bytes of the file, including the complete header if there is one.
 * @property {Header} [header] Missing if `start` does not parse.
 * @property {boolean} [damaged] Whether parsing failed with HEADER_DAMAGED, as it does for a torn header.
 * @property {boolean} [torn] Whether the header on disk was torn, so that `header` is the journal's old header.
 */

export const JOURNAL_NAME_PATTERN = /^\.chunkcrypt-[0-9a-f]{16}\.journal$/

/** Maximum number of times that a damaged header is reread while it keeps changing. */
const MAX_REREADS = 5
/** Without this flag, opening a named pipe blocks until it has a writer. */
const NONBLOCKING = constants.O_NONBLOCK ?? 0

/**
 * @param {string} path The container's real path.
 * @returns {Promise<string>}
 */
export const getJournalPath = (path) => getSidecarPath(path, basename(path), 'journal')

/** @param {string} path The container's real path, which has just been looked up. */
const statJournal = async (path) => lstatSync(await getJournalPath(path), { throwIfNoEntry: false })

/**
 * Whether `before` and `after` are valid headers of the same container, with equal lengths.
 * @param {HeaderChange} change
 * @returns {Promise<boolean>}
 */
export async function isValidHeaderChange({ before, after }) {
  const [oldHeader, newHeader] = await Promise.all(
    [before, after].map((bytes) => parseHeader(bytes).catch(() => undefined)),
  )
  if (!oldHeader || !newHeader || !areBytesEqual(oldHeader.preamble, newHeader.preamble)) return false
  return [after, oldHeader.bytes, newHeader.bytes].every(({ length }) => length === before.length)
}

/**
 * Whether every header byte in `start` equals the byte of `before` or `after`, so that the rekey caused the damage.
 * @param {HeaderChange} change
 * @param {Uint8Array} start
 * @returns {boolean}
 */
const isTornWrite = ({ before, after }, start) =>
  before.every((byte, index) => start[index] === byte || start[index] === after[index])

/**
 * @param {string} journalPath
 * @returns {Promise<{ change?: HeaderChange, uid?: number } | undefined>} No `change` if the entry is not a valid journal.
 */
async function readJournal(journalPath) {
  try {
    await using handle = await openHandle(journalPath, NONBLOCKING | (constants.O_NOFOLLOW ?? 0))
    const stats = await handle.stat()
    if (!stats.isFile() || stats.size > 2 * MAX_HEADER_BYTES) return {}
    const bytes = new Uint8Array(stats.size)
    const headerSize = (await readFully(handle.fd, bytes, 0)) >> 1
    const change = { before: bytes.subarray(0, headerSize), after: bytes.subarray(headerSize) }
    return (await isValidHeaderChange(change)) ? { change, uid: stats.uid } : {}
  } catch (error) {
    return hasCode(error, 'ELOOP') ? {} : ignoreMissingFile(error)
  }
}

/**
 * Writes a journal with the container's owner, mode and ACL, so that both have the same readers.
 * @param {string} path The container's real path.
 * @param {BigIntStats} stats The container's.
 * @param {HeaderChange} change
 */
export async function writeJournal(path, stats, { before, after }) {
  const journalPath = await getJournalPath(path)
  const handle = await openHandle(journalPath, CREATE_DURABLE, 0o600)
  try {
    await copyAccess({ path, stats }, { fd: handle.fd, path: journalPath })
    await writeFully(handle.fd, concatBytes([before, after]), 0)
    await flushFile(handle)
    await handle.close()
    await flushDirectory(dirname(path))
  } catch (error) {
    await handle.close().catch(() => {})
    await removeJournal(path)
    throw error
  }
}

/**
 * Call with the lock held, once the container is intact on disk, replaced or removed. Never rejects, because the
 * container no longer needs the journal.
 * @param {string} path The container's real path.
 * @returns {Promise<boolean>} Whether it removed one.
 */
export async function removeJournal(path) {
  try {
    if (!(await statJournal(path))) return false
    // A rename that made the journal obsolete must be durable before the journal is removed.
    await flushDirectory(dirname(path))
    await fs.unlink(await getJournalPath(path))
  } catch {
    return false
  }
  // The removal is flushed too, because the journal contains the key slots that the rekey removed.
  await flushDirectory(dirname(path)).catch(() => {})
  return true
}

/**
 * @param {number} fd
 * @returns {Promise<ContainerStart>}
 */
async function readFromDisk(fd) {
  /** @type {(bytes: Uint8Array) => Promise<Uint8Array>} */
  const readPrefix = async (bytes) => bytes.subarray(0, await readFully(fd, bytes, 0))
  // A buffer that is longer than the file would need a second read to find its end.
  let start = await readPrefix(new Uint8Array(Math.min(FIRST_READ_BYTES, fstatSync(fd).size || Infinity)))
  let length
  try {
    length = getHeaderLength(start)
  } catch {
    return { start }
  }
  if (length > start.length) start = await readPrefix(new Uint8Array(length))
  return parseHeader(start).then(
    (header) => ({ start, header }),
    (error) => ({ start, damaged: hasCode(error, 'HEADER_DAMAGED') }),
  )
}

/**
 * Finds the container of a journal by its contents, for when it may have been renamed.
 * @param {string} journalPath
 * @param {Iterable<string> | AsyncIterable<string>} paths The files to examine.
 * @returns {Promise<{ isNeeded: boolean, tornPath?: string }>} A valid journal is needed unless its container is found
 *   with an intact header. `tornPath` is the first file whose header is a torn write of the journal's change.
 */
export async function findJournalContainer(journalPath, paths) {
  const change = (await readJournal(journalPath))?.change
  if (!change) return { isNeeded: false }
  const { preamble } = await parseHeader(change.before)
  let isNeeded = true
  for await (const path of paths) {
    await using handle = await openHandle(path, NONBLOCKING).catch(ignoreMissingFile)
    if (!handle) continue
    const { start, header, damaged } = await readFromDisk(handle.fd)
    if (damaged && isTornWrite(change, start)) return { isNeeded: true, tornPath: path }
    if (header && areBytesEqual(header.preamble, preamble)) isNeeded = false
  }
  return { isNeeded }
}

/**
 * Restores the old header if the header is torn, and removes the journal. Call with the lock held.
 * @param {string} path A real path.
 * @returns {Promise<boolean>} True if no journal remains.
 */
export async function rollBackJournal(path) {
  const journal = await readJournal(await getJournalPath(path))
  if (!journal) return true
  if (!journal.change) return removeJournal(path)
  {
    const flags = constants.O_RDWR | NONBLOCKING | DURABLE_WRITES
    await using handle = await openHandle(path, flags).catch(() => openHandle(path, NONBLOCKING))
    const { start, header } = await readFromDisk(handle.fd)
    if (!header) {
      // There is no key here with which to authenticate the journal. So it is trusted only if its owner could have
      // written to the container anyway.
      const isTrusted = [0, process.geteuid?.(), (await handle.stat()).uid].includes(journal.uid)
      if (!isTrusted || !isTornWrite(journal.change, start)) return false
      await writeFully(handle.fd, journal.change.before, 0)
    }
    // Even a header that parses may not be durable yet. Without fsync, only writing it again makes it so.
    if (header && IS_FSYNC_DISABLED) await writeFully(handle.fd, header.bytes, 0)
    await flushFile(handle)
  }
  return removeJournal(path)
}

/**
 * Rolls back an interrupted rekey, unless another rekey holds the lock or the directory is read-only. Never rejects.
 * @param {string} path A real path.
 * @returns {Promise<boolean>} True if no journal remains.
 */
export const tryRollBackJournal = (path) =>
  withLock(path, { wait: false }, () => rollBackJournal(path)).catch(() => false)

/**
 * Removes the journal of an earlier file of the same name, if there is one. Call without the lock. Never rejects.
 * @param {string} path
 */
export async function removeStaleJournal(path) {
  if (await statJournal(path).catch(() => undefined)) await tryRollBackJournal(path)
}

/**
 * @param {string} path
 * @returns {Promise<string | undefined>} The container's real path, if it has a journal.
 */
async function findJournal(path) {
  const realPath = await Promise.try(() => realpathSync.native(path)).catch(ignoreMissingFile)
  return realPath && (await statJournal(realPath).catch(ignoreMissingFile))?.isFile() ? realPath : undefined
}

/**
 * Ensures that no journal remains, before the caller reports that the old keys no longer open the file. Unlike
 * `tryRollBackJournal`, it waits for the lock, and rejects if the journal cannot be removed.
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export async function ensureJournalRemoved(path, signal) {
  const realPath = await findJournal(path)
  if (!realPath || (await withLock(realPath, { signal }, () => rollBackJournal(realPath)))) return
  throw new ChunkcryptError(
    'IO_FAILED',
    `Cannot remove ${quote(await getJournalPath(realPath))}, which holds an older header of ${quote(path)}. Run this ` +
      'again as the owner of both.',
  )
}

/**
 * @param {number} fd
 * @param {string} path
 * @returns {Promise<ContainerStart>}
 */
async function readThroughJournal(fd, path) {
  let containerStart = await readFromDisk(fd)
  for (let rereadCount = 0; containerStart.damaged && rereadCount < MAX_REREADS; rereadCount++) {
    const realPath = await fs.realpath(path).catch(() => path)
    const change = (await readJournal(await getJournalPath(realPath)).catch(() => undefined))?.change
    if (change && isTornWrite(change, containerStart.start)) {
      await tryRollBackJournal(realPath)
      const start = concatBytes([change.before, containerStart.start.subarray(change.before.length)])
      return { start, header: await parseHeader(start), torn: true }
    }
    // The rekey may have completed since the read.
    const previous = containerStart
    containerStart = await readFromDisk(fd)
    if (areBytesEqual(previous.start, containerStart.start)) break
  }
  return containerStart
}

/**
 * Reads the start of a container. If a rekey tore the header, or is writing it now, returns the header from before that
 * rekey. An intact header costs one read.
 * @param {number} fd
 * @param {string} path
 * @param {{ settle?: boolean, signal?: AbortSignal }} [options] With `settle`, also calls `ensureJournalRemoved`.
 * @returns {Promise<ContainerStart>}
 */
export async function readContainerStart(fd, path, { settle, signal } = {}) {
  const containerStart = await readThroughJournal(fd, path)
  // A journal is written before its header, so the journal of the header just read cannot be missed.
  if (settle) await ensureJournalRemoved(path, signal)
  return containerStart
}

/**
 * Like `readContainerStart`. If possible, also removes the journal of an interrupted rekey whose header is intact.
 * @param {number} fd
 * @param {string} path
 * @returns {Promise<ContainerStart>}
 */
export async function readHeaderWithRecovery(fd, path) {
  const [containerStart, realPath] = await Promise.all([
    readThroughJournal(fd, path),
    findJournal(path).catch(() => undefined),
  ])
  if (realPath && !containerStart.torn) await tryRollBackJournal(realPath)
  return containerStart
}
