// Atomic output files.

import { constants, rmSync } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname } from 'node:path'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { restoreMode } from './access.js'
import { isTerminalDescriptor, readLinkTarget, writeFully } from './descriptors.js'
import { ignoreUnsupportedOrForbidden } from './error-codes.js'
import { CREATE_DURABLE, DURABLE_WRITES, flushDirectory, flushFile } from './flush.js'
import { openHandle, releaseWhenCollected } from './handles.js'
import { createIoErrorHandler, createIsDirectoryError } from './io-errors.js'
import { setMode, setOwner } from './ownership.js'
import { resolveRealPath } from './real-path.js'
import { renameNoReplace, renameWithOverwrite } from './rename.js'
import { reserveTemporaryFile } from './temporary.js'
import { parseIsoTime } from './timestamps.js'

/** @import { Stats } from 'node:fs' */
/** @import { Handle } from './handles.js' */

/**
 * The destination of a job.
 * @typedef {object} Output
 * @property {string} name For messages.
 * @property {(bytes: Uint8Array) => Promise<void>} write Appends `bytes`, which may be reused once the promise settles.
 * @property {boolean} [isTerminal]
 * @property {OutputFile} [file] Present for a temporary file, which also supports positional writes.
 */

/**
 * @typedef {object} OutputFile
 * @property {number} fd
 * @property {string} path
 * @property {number} position The offset of the next `write`.
 * @property {(count: number) => void} advance Records that `count` bytes were written at `position` by positional writes.
 */

/**
 * @typedef {object} FileAttributes
 * @property {number} [mode] Default 0600.
 * @property {string} [modified] ISO 8601. It is ignored if it is malformed.
 * @property {boolean} [isRestored] `mode` was stored in a container, so it is applied with `restoreMode`.
 */

/**
 * @typedef {object} OutputOptions
 * @property {boolean} [overwrite] Default true.
 * @property {Pick<Stats, 'dev' | 'ino'>[]} [inputs] Files that must never be replaced.
 * @property {AbortSignal} [signal]
 */

/**
 * @typedef {object} PublishOptions
 * @property {string} [directory] For the temporary file, if the output's own directory does not exist yet.
 * @property {import('./ownership.js').Owner} [owner] Applied to the file, if this process is permitted to.
 * @property {(rename: () => Promise<void>, stopHeartbeat: () => Promise<void>) => Promise<void>} [publish] Wraps the
 *   rename. It may reject instead of calling it, or move the file itself after `stopHeartbeat`.
 */

/** Incremental flushes overlap disk I/O with encryption. At most one flush is in flight. */
const FLUSH_INTERVAL_BYTES = 8 * 2 ** 20

/** The mode bits of a directory like /tmp: sticky, and writable by all. */
const STICKY_WORLD_WRITABLE = 0o1002

/**
 * The temporary files and directories of this process.
 * @type {Set<string | Buffer>}
 */
export const activeTemporaryPaths = new Set()

/** Synchronously removes every temporary file of this process, for use in a signal handler. */
export function removeUnfinishedFiles() {
  for (const path of activeTemporaryPaths) rmSync(path, { force: true, recursive: true })
}

/**
 * @param {string} path
 * @returns {ChunkcryptError}
 */
const createExistsError = (path) =>
  new ChunkcryptError('EXISTS', `${quote(path)} already exists. Choose another name, or remove it.`)

/** @param {import('./temporary.js').TemporaryReservation} reservation */
function releaseReservation(reservation) {
  activeTemporaryPaths.delete(reservation.path)
  reservation.release()
}

/** @param {import('./temporary.js').TemporaryReservation} reservation */
async function discardTemporaryFile(reservation) {
  await fs.rm(reservation.path, { force: true }).catch(() => {})
  releaseReservation(reservation)
}

/**
 * Writes a file atomically: writes a private temporary file in the same directory, flushes it, then renames it. A
 * symbolic link at `path` is replaced, not followed.
 * @template {FileAttributes | void} Result
 * @param {string} path
 * @param {Omit<OutputOptions, 'inputs'> & PublishOptions} options
 * @param {(output: Output & Required<Pick<Output, 'file'>>) => Promise<Result>} writeContent
 * @returns {Promise<Result>}
 */
export async function writeAtomically(path, options, writeContent) {
  const { overwrite = true, signal, owner, directory = dirname(path), publish = (rename) => rename() } = options
  const throwWriteError = createIoErrorHandler('write', path)
  const reservation = await reserveTemporaryFile(directory)
  const temporaryPath = reservation.path
  activeTemporaryPaths.add(temporaryPath)
  /** @type {Handle | undefined} */
  let handle
  let cancelRelease = () => {}
  try {
    handle = await openHandle(temporaryPath, CREATE_DURABLE, 0o600).catch(throwWriteError)
    // If `writeContent` can never settle, this call is garbage collected without running its `catch`.
    cancelRelease = releaseWhenCollected(handle, discardTemporaryFile, reservation)
    const { output, waitForFlush } = createFileOutput(handle, path, temporaryPath)
    const result = await writeContent(output)
    const { mode, modified, isRestored } = /** @type {FileAttributes} */ (result ?? {})
    signal?.throwIfAborted()
    try {
      // The group is set first, so that the group bits never apply to another one.
      if (owner) await setOwner(handle.fd, owner, temporaryPath)
      if (mode !== undefined) await (isRestored ? restoreMode : setMode)(handle.fd, mode & 0o777, temporaryPath)
      const time = modified && parseIsoTime(modified)
      if (time) await reservation.setModified(time).catch(ignoreUnsupportedOrForbidden)
      await waitForFlush()
      await flushFile(handle)
      await handle.close()
      signal?.throwIfAborted()
      await publish(async () => {
        await reservation.stopHeartbeat()
        await (overwrite ? renameWithOverwrite : renameNoReplace)(temporaryPath, path).catch((error) => {
          throw hasCode(error, 'EEXIST') && !overwrite ? createExistsError(path) : error
        })
      }, reservation.stopHeartbeat)
      await flushDirectory(dirname(path))
    } catch (error) {
      throwWriteError(error)
    }
    releaseReservation(reservation)
    return result
  } catch (error) {
    await handle?.close().catch(() => {})
    await discardTemporaryFile(reservation)
    throw error
  } finally {
    cancelRelease()
  }
}

/**
 * @param {Handle} handle
 * @param {string} name
 * @param {string} path
 */
function createFileOutput(handle, name, path) {
  let position = 0
  let unflushedBytes = 0
  let isFlushing = false
  // The system reports a failed flush only once. So its promise is kept, and awaited before the file is published.
  let pendingFlush = Promise.resolve()
  /** @param {number} count */
  function advance(count) {
    position += count
    unflushedBytes += count
    if (unflushedBytes < FLUSH_INTERVAL_BYTES || isFlushing) return
    unflushedBytes = 0
    isFlushing = true
    pendingFlush = flushFile(handle, 'datasync').then(() => void (isFlushing = false))
    pendingFlush.catch(() => {})
  }
  /** @param {Uint8Array} bytes */
  async function write(bytes) {
    await writeFully(handle.fd, bytes, position, createHandleWriter(handle)).catch(createIoErrorHandler('write', name))
    advance(bytes.length)
  }
  const file = {
    fd: handle.fd,
    path,
    get position() {
      return position
    },
    advance,
  }
  return { output: { name, write, file }, waitForFlush: () => pendingFlush }
}

/**
 * Writes through the FileHandle, whose `close` waits for pending writes. After an abort, a pending write on a raw
 * descriptor could reach the next file that reuses the descriptor number.
 * @param {Handle} handle
 * @returns {import('./descriptors.js').Transfer}
 */
const createHandleWriter = (handle) => async (_, bytes, position) =>
  (await handle.write(bytes, 0, bytes.length, position)).bytesWritten

/** @type {(stats: Stats) => boolean} */
const isFileOrBlockDevice = (stats) => stats.isFile() || stats.isBlockDevice()

/**
 * @param {string} name
 * @param {Stats} stats Of the output.
 * @param {NonNullable<OutputOptions['inputs']>} inputs
 */
export function checkNotAnInput(name, stats, inputs) {
  if (isFileOrBlockDevice(stats) && inputs.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) {
    throw new ChunkcryptError('SAME_FILE', `The output ${quote(name)} is also an input. Choose another name.`)
  }
}

/**
 * Rejects if `path` must not be written.
 * @param {string} path
 * @param {OutputOptions} options
 * @returns {Promise<Stats | undefined>} The stats of the existing file, if any.
 */
async function checkOutput(path, { overwrite = true, inputs = [] }) {
  const existing = await fs
    .stat(path)
    .catch((error) => (hasCode(error, 'ENOENT') ? undefined : createIoErrorHandler('write', path)(error)))
  if (!existing) return undefined
  if (existing.isDirectory()) throw createIsDirectoryError('write', path)
  checkNotAnInput(path, existing, inputs)
  if (isFileOrBlockDevice(existing) && !overwrite) throw createExistsError(path)
  return existing
}

/**
 * A replaced file keeps its owner, so that it remains usable after a restore by root. The exception is a sticky,
 * world-writable directory such as /tmp, where any user could create the file in advance to own its replacement.
 * @param {string} path A real path.
 * @param {Stats} replaced
 * @returns {Promise<Stats | undefined>}
 */
async function getOwnerToPreserve(path, replaced) {
  const directory = await fs.stat(dirname(path)).catch(() => undefined)
  const isStickyWorldWritable =
    directory !== undefined && (directory.mode & STICKY_WORLD_WRITABLE) === STICKY_WORLD_WRITABLE
  return isStickyWorldWritable && replaced.uid !== directory.uid ? undefined : replaced
}

/**
 * Returns the path to replace for the symbolic link `path`. A link's text need not name its target: in /proc, it is
 * "name (deleted)" for an unlinked file or a memfd, and Node decodes invalid UTF-8 as U+FFFD.
 * @param {string} path
 * @param {Stats | undefined} target
 * @returns {Promise<string>}
 */
async function resolveOutputLink(path, target) {
  const realPath = await resolveRealPath(path).catch(createIoErrorHandler('write', path))
  /** @param {string} candidate */
  async function isTarget(candidate) {
    const stats = await fs.stat(candidate).catch(() => undefined)
    return stats?.dev === target?.dev && stats?.ino === target?.ino && stats?.ctimeMs === target?.ctimeMs
  }
  // If `path` does not lead to `target` either, a concurrent writer has replaced that file.
  const isMisresolved = target ? !(await isTarget(realPath)) && (await isTarget(path)) : realPath.includes('\ufffd')
  if (!isMisresolved) return realPath
  throw new ChunkcryptError(
    'IO_FAILED',
    `Cannot write ${quote(path)}: it links to a file that is deleted, or has no UTF-8 path. Write to a descriptor of that file.`,
  )
}

/**
 * Writes to a user-specified path. A regular file is written atomically, following symbolic links. A pipe or device is
 * written directly, and never replaced.
 * @template {FileAttributes | void} Result
 * @param {string} path
 * @param {OutputOptions} options
 * @param {(output: Output) => Promise<Result>} writeContent
 * @returns {Promise<Result>}
 */
export async function writeOutput(path, options, writeContent) {
  options.signal?.throwIfAborted()
  const existing = await checkOutput(path, options)
  if (!existing || existing.isFile()) {
    const isLink = readLinkTarget(path) !== undefined
    const realPath = isLink ? await resolveOutputLink(path, existing) : path
    return writeAtomically(
      realPath,
      { ...options, owner: existing && (await getOwnerToPreserve(realPath, existing)) },
      writeContent,
    )
  }
  const throwWriteError = createIoErrorHandler('write', path)
  const device = await openHandle(path, constants.O_WRONLY | DURABLE_WRITES).catch(throwWriteError)
  /** @type {Output['write']} */
  const write = (bytes) => writeFully(device.fd, bytes, null, createHandleWriter(device)).catch(throwWriteError)
  try {
    const result = await writeContent({ name: path, write, isTerminal: isTerminalDescriptor(device.fd) })
    if (isFileOrBlockDevice(existing)) await flushFile(device).catch(throwWriteError)
    return result
  } finally {
    await device.close().catch(throwWriteError)
  }
}
