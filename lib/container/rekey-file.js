// Applies a rekey plan to a file. Its header is overwritten in place, under a journal, if the new one has the same length.
// Otherwise a new file replaces the old one. In both cases, a crash leaves a container that has either the old keys or the
// new ones.

import { constants, fstatSync, realpathSync } from 'node:fs'
import { raceAbort } from '../abort.js'
import { releaseBuffer } from '../buffers.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { parseHeader } from '../format/header.js'
import { SLOT } from '../format/slots.js'
import { openHandle } from '../fs/handles.js'
import { createIoErrorHandler, createInputChangedError, toIoError, createIsDirectoryError } from '../fs/io-errors.js'
import { readHeaderWithRecovery, ensureJournalRemoved } from '../fs/journal.js'
import { isProtectedKey } from '../fs/key-file.js'
import { readFromOffset, overwriteHeader, replaceFile } from '../fs/rewrite.js'
import { MAX_KEY_FILE_BYTES } from './key-file.js'
import { fitsInPlace } from './rewrite.js'

/** @import { Header } from '../format/header.js' */
/** @import { Planner, RewriteOutcome } from './rekey.js' */
/** @import { Plan, RewriteHooks } from './rewrite.js' */

/** @type {(header: Header) => boolean} */
const hasPasswordSlot = ({ slots }) => slots.some(({ type }) => type === SLOT.password)

/**
 * A file from `keygen --protect` is read as a key only through a password slot. Its other slots may be for the key that
 * it contains, so without a password that key would be lost.
 * @param {string} name
 * @param {Header} header
 * @param {Plan} plan
 */
async function checkKeyFileKeepsPassword(name, header, plan) {
  if (!hasPasswordSlot(header) || hasPasswordSlot(plan.header)) return
  if (!(await isProtectedKey(header.bytes))) return
  const message = `${quote(name)} is a protected key file, and must keep a password, so nothing was changed.`
  throw new ChunkcryptError('INVALID_KEY', `${message} To get its key without a password, decrypt it.`)
}

/**
 * @param {string} name
 * @param {Planner} createPlan
 * @param {RewriteHooks} hooks
 * @returns {Promise<RewriteOutcome | { missing: unknown }>}
 */
export async function rekeyFile(name, createPlan, { signal, onProgress }) {
  signal?.throwIfAborted()
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const [opening] = await Promise.allSettled([openHandle(name, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0))])
  if (opening.status === 'rejected') {
    const error = toIoError(opening.reason, 'read', name)
    if (hasCode(opening.reason, 'ENOENT')) return { missing: error }
    throw error
  }
  await using handle = opening.value
  const close = () => handle.close()
  let isReporting = false
  /** @param {{ done: number, total: number }} progress */
  async function reportProgress(progress) {
    isReporting = true
    await raceAbort(onProgress?.(progress), signal)
    isReporting = false
  }
  try {
    const stats = fstatSync(handle.fd, { bigint: true })
    if (stats.isDirectory()) throw createIsDirectoryError('read', name)
    if (!stats.isFile()) {
      throw new ChunkcryptError(
        'IO_FAILED',
        `Cannot rekey ${quote(name)}: it is not a regular file. Copy it to a regular file first.`,
      )
    }
    const { start } = await readHeaderWithRecovery(handle.fd, name)
    const path = await Promise.try(() => realpathSync.native(name)).catch(createIoErrorHandler('read', name))
    const target = {
      path,
      fd: handle.fd,
      stats,
      signal,
      close,
      createChangedError: () => createInputChangedError(name),
    }
    const header = await parseHeader(start)
    const plan = await createPlan(header)
    if (stats.size <= MAX_KEY_FILE_BYTES) await checkKeyFileKeepsPassword(name, header, plan)
    if (plan.writes === 'nothing') {
      await ensureJournalRemoved(path, signal)
      return { plan, inPlace: false, otherLinks: 0 }
    }
    const inPlace = fitsInPlace(plan, header) && (await overwriteHeader(target, plan.header.bytes)) !== undefined
    if (!inPlace) {
      await replaceFile(target, async (write) => {
        const buffers = plan.apply(readFromOffset(target, header.bytes.length, reportProgress))
        for await (const buffer of buffers) {
          await write(buffer)
          releaseBuffer(buffers, buffer)
        }
      })
    }
    return { plan, inPlace, otherLinks: Math.max(0, Number(stats.nlink) - 1) }
  } catch (error) {
    // A system error from the `onProgress` callback is not an I/O error on this file.
    if (isReporting) throw error
    throw toIoError(error, /** @type {NodeJS.ErrnoException} */ (error)?.syscall === 'read' ? 'read' : 'write', name)
  }
}
