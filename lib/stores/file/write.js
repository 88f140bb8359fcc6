// The file store's changes to an object: writing, copying, replacing its header and removing it.

import { constants, lstatSync } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname } from 'node:path'
import { raceAbort } from '../../abort.js'
import { releaseBuffer } from '../../buffers.js'
import { writeFully } from '../../fs/descriptors.js'
import { isMissingFileError, isDiskFull, isUnsupported, ignoreMissingFile } from '../../fs/error-codes.js'
import { statIfVersionMatches, computeFileVersion } from '../../fs/file-version.js'
import { flushDirectory, IS_FSYNC_DISABLED } from '../../fs/flush.js'
import { openHandle } from '../../fs/handles.js'
import { removeJournal } from '../../fs/journal.js'
import { withLock } from '../../fs/lock.js'
import { readFromOffset, overwriteHeader, replaceFile } from '../../fs/rewrite.js'
import { checkConditions, checkHeaderFits, checkRemove } from '../contract.js'
import { createObjectChangedError, ignoreError } from '../errors.js'
import { getDescriptorStats, READ_FLAGS } from './open-file.js'
import { publishFile } from './publish.js'
import { readObject } from './read.js'
import { createLinkedIdError, toStoreError } from './root.js'

/** @import { StoreCopyOptions, StoreRemoveOptions, StoreWritten } from '../contract.js' */
/** @import { PublishOptions, TemporaryFile } from './publish.js' */
/** @import { Root } from './root.js' */

/**
 * @param {Root} root
 * @param {string} id
 * @param {AsyncIterable<Uint8Array>} source
 * @param {PublishOptions} options
 * @returns {Promise<StoreWritten>}
 */
export async function writeObject(root, id, source, options) {
  const { signal } = options
  /** @type {{ error: unknown } | undefined} */
  let sourceFailure

  /** @param {TemporaryFile} file */
  async function fill({ write }) {
    const iterator = source[Symbol.asyncIterator]()
    // Each buffer is handled in its own call, because a loop variable would retain the last buffer for as long as the
    // source is idle.
    async function writeNext() {
      signal?.throwIfAborted()
      const { done, value } = await raceAbort(iterator.next(), signal).catch((error) => {
        sourceFailure = { error }
        throw error
      })
      if (done) return false
      await write(value)
      releaseBuffer(source, value)
      return true
    }
    try {
      while (await writeNext());
    } catch (error) {
      // Not awaited: `return()` on a generator that is blocked on its own source settles only when that source does.
      iterator.return?.().catch(ignoreError)
      throw error
    }
  }

  return publishFile(root, id, options, fill).catch((error) => {
    throw sourceFailure ? sourceFailure.error : error
  })
}

/**
 * Copies as a reflink where the file system supports it. `fs.copyFile` must not copy the bytes itself: if another program
 * truncates the source, libuv's loop never ends, and occupies its thread even after an abort.
 * @param {Root} root
 * @param {string} from
 * @param {string} to
 * @param {StoreCopyOptions & { mode: number }} options
 * @returns {Promise<StoreWritten>}
 */
export async function copyObject(root, from, to, { sourceVersion, header, ...options }) {
  const { signal } = options
  // Reading the start of a file also repairs a header that a killed rekey left half written.
  const { version, size, body } = await readObject(root, from, { version: sourceVersion, length: 1, signal })
  await body[Symbol.asyncIterator]().return?.()
  if (header) checkHeaderFits(header, size)
  // Windows cannot copy onto a file that is open, as the temporary file is. And only fsync makes `copyFile` durable.
  if (process.platform === 'win32' || IS_FSYNC_DISABLED)
    return writeObject(root, to, readObjectBytes(root, from, { version, signal }, header), options)

  /** @param {(output: TemporaryFile, sourcePath: string) => Promise<void>} fill */
  const publishCopy = (fill) =>
    publishFile(root, to, options, async (output) => {
      const path = await root.resolveContainedPath(root.getObjectPath(from)).catch(ignoreMissingFile)
      if (!path) throw createObjectChangedError(from)
      await fill(output, path)
      // A rekey holds the lock until the file's version has changed, so this check notices one that overlapped the copy.
      if (!(await withLock(path, { signal }, () => statIfVersionMatches(path, version))))
        throw createObjectChangedError(from)
      if (header) await writeFully(output.file.fd, header, 0)
    })

  // A failed `copyFile` unlinks its destination, so the copy of the bytes needs a new temporary file.
  let hasCloneFailed = false
  try {
    if (root.maySupportReflinks)
      return await publishCopy(({ file }, path) =>
        fs.copyFile(path, file.path, constants.COPYFILE_FICLONE_FORCE).catch((error) => {
          hasCloneFailed = true
          if (isUnsupported(error)) root.maySupportReflinks = false
          throw error
        }),
      )
  } catch (error) {
    if (!hasCloneFailed) throw error
  }
  return publishCopy(async ({ write }) => {
    const { body } = await readObject(root, from, { version, signal })
    for await (const buffer of body) {
      await write(buffer)
      releaseBuffer(body, buffer)
    }
  })
}

/**
 * @param {Root} root
 * @param {string} id
 * @param {import('../contract.js').StoreReadOptions} options
 * @param {Uint8Array} [header] Replaces the object's first bytes.
 */
async function* readObjectBytes(root, id, options, header) {
  if (header) yield Buffer.from(header)
  yield* (await readObject(root, id, { ...options, offset: header?.length })).body
}

/**
 * Overwrites the header in place, under the protection of a journal. Where that would not be safe, as for a file with
 * hard links, it replaces the file with a copy. It also replaces a symbolic link, whose target is another id's object.
 * @param {Root} root
 * @param {string} id
 * @param {string} version
 * @param {Uint8Array} bytes
 * @returns {Promise<StoreWritten>}
 */
export async function replaceHeader(root, id, version, bytes) {
  const objectPath = root.getObjectPath(id)
  try {
    const path = await root.resolveContainedPath(objectPath)
    if (!path) throw createObjectChangedError(id)
    await using handle = await openHandle(path, READ_FLAGS)
    const stats = getDescriptorStats(handle.fd)
    if (computeFileVersion(stats) !== version) throw createObjectChangedError(id)
    checkHeaderFits(bytes, Number(stats.size))
    if (lstatSync(objectPath).isSymbolicLink()) {
      const mode = Number(stats.mode) & 0o777
      return await writeObject(root, id, readObjectBytes(root, id, { version }, bytes), { version, mode })
    }
    const target = {
      path,
      fd: handle.fd,
      stats,
      createChangedError: () => createObjectChangedError(id),
      close: () => handle.close(),
    }
    const newVersion =
      (await overwriteHeader(target, bytes)) ??
      (await replaceFile(target, async (write) => {
        await write(bytes)
        const frames = readFromOffset(target, bytes.length)
        for await (const buffer of frames) {
          await write(buffer)
          releaseBuffer(frames, buffer)
        }
      }))
    return { version: newVersion, ...(stats.nlink > 1n && { otherLinks: Number(stats.nlink) - 1 }) }
  } catch (error) {
    throw isMissingFileError(error) ? createObjectChangedError(id) : toStoreError(error, 'write', objectPath)
  }
}

/**
 * @param {Root} root
 * @param {string} id
 * @param {StoreRemoveOptions} options
 */
export async function removeObject(root, id, options) {
  const { version } = checkRemove(id, options)
  const path = root.getObjectPath(id)
  /** @param {() => Promise<void>} [checkHeld] */
  async function remove(checkHeld) {
    if (version !== undefined) {
      if (!(await statIfVersionMatches(path, version))) throw createObjectChangedError(id)
      await checkHeld?.()
    }
    await fs.unlink(path)
    await removeJournal(path)
  }
  try {
    const isInside = await root.resolveContainedPath(dirname(path)).catch(ignoreMissingFile)
    // The container may exist at the link's target, where a vault that has cached its header still reads it.
    if (!isInside && version === undefined && (await root.hasSymbolicLink(dirname(path)))) throw createLinkedIdError(id)
    const isObject = isInside && (await fs.lstat(path)) && !(await root.hasCaseMismatch(path))
    if (!isObject) return checkConditions(id, undefined, { version })
    // A lock cannot be created on a full disk, and removing files is what frees space. So an unconditional removal
    // proceeds without the lock.
    await withLock(path, {}, remove).catch((error) =>
      version === undefined && isDiskFull(error) ? remove() : Promise.reject(error),
    )
    await flushDirectory(dirname(path)).catch(ignoreMissingFile)
  } catch (error) {
    if (!isMissingFileError(error)) throw toStoreError(error, 'remove', path)
    checkConditions(id, undefined, { version })
  }
}
