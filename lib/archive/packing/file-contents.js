// Copies an open file into a tar, and checks that the bytes that were read are the whole file.

import fs from 'node:fs'
import { ChunkcryptError, quote } from '../../errors.js'
import { wasModified } from '../../fs/changes.js'
import { readSome } from '../../fs/descriptors.js'
import { createInputChangedError } from '../../fs/io-errors.js'
import { formatPath } from '../../fs/names.js'
import { getStoredContentSize } from '../tar/blocks.js'

/** @import { Header } from '../tar/blocks.js' */
/** @import { TarWriter } from '../tar/writer.js' */
/** @import { SourceFile } from './header-builder.js' */
/** @import { ProblemReporter } from './problem-reporter.js' */

/** @typedef {SourceFile & { fd: number }} OpenFile */

const BIGINT = /** @type {const} */ ({ bigint: true })

/** @param {SourceFile} file */
const createExcessContentsError = ({ path, stats }) =>
  new ChunkcryptError(
    'CHANGED',
    `${quote(formatPath(path))} has more contents than its size of ${stats.size} bytes. Encrypt it separately, or exclude it.`,
  )

/**
 * @param {OpenFile} file
 * @param {boolean} hasUnreadContents
 * @returns {Error | undefined} Undefined if the bytes that were read are the whole file.
 */
export function findChangeError(file, hasUnreadContents) {
  if (wasModified(file.stats, fs.fstatSync(file.fd, BIGINT))) return createInputChangedError(formatPath(file.path))
  return hasUnreadContents ? createExcessContentsError(file) : undefined
}

/**
 * @param {OpenFile} file
 * @param {Header} header
 * @param {ProblemReporter} problems
 */
function checkAfterCopy(file, { size }, problems) {
  try {
    const changeError = findChangeError(file, fs.readSync(file.fd, Buffer.alloc(1), 0, 1, size) > 0)
    if (changeError) throw changeError
  } catch (error) {
    problems.reportProblem(file, 'changed', error)
  }
}

/**
 * Always writes the size declared in `header`, padding with zeros after a failure.
 * @param {OpenFile} file
 * @param {Header} header
 * @param {TarWriter} tar
 * @param {ProblemReporter} problems
 * @returns {AsyncGenerator<Uint8Array, void>} The tar output produced during the copy.
 */
export async function* copyFileContents(file, header, tar, problems) {
  const { body } = tar
  const { runs = [0, header.size] } = header
  let remainingBytes = getStoredContentSize(header)
  /** @type {{ cause: unknown, position: number } | undefined} */
  let failure
  for (let runIndex = 0; runIndex < runs.length && !failure; runIndex += 2) {
    const end = runs[runIndex] + runs[runIndex + 1]
    for (let position = runs[runIndex]; position < end && !failure;) {
      let bytesRead = 0
      try {
        bytesRead = await readSome(file.fd, body.getWritableView(end - position), position)
        if (bytesRead === 0) throw createInputChangedError(formatPath(file.path))
      } catch (cause) {
        failure = { cause, position }
      }
      body.commitBytes(bytesRead)
      position += bytesRead
      remainingBytes -= bytesRead
      yield* tar.drain()
    }
  }
  if (failure) problems.reportProblem(file, 'padded', failure.cause, header.size - failure.position)
  else checkAfterCopy(file, header, problems)
  while (remainingBytes > 0) {
    const { length } = body.getWritableView(remainingBytes).fill(0)
    body.commitBytes(length)
    remainingBytes -= length
    yield* tar.drain()
  }
}
