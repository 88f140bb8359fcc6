// `verify` for a container that may hold an archive.

import { verifyThrough } from '../container/examine.js'
import { ChunkcryptError, getErrorMessage, hasCode } from '../errors.js'

/** @import { verify } from '../container/examine.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { Problem } from './problems.js' */

/**
 * @typedef {object} ChangeOptions
 * @property {boolean} [allowChanged] A file that only changed while it was archived is a warning, and not `INCOMPLETE`.
 * @property {(message: string) => void} [onWarning]
 */

/** @type {(start: Buffer) => boolean} */
const hasTarMagic = (start) => start.toString('latin1', 257, 262) === 'ustar'

/** @type {(start: Buffer) => boolean} Whether the plaintext starts with the magic number of gzip or zstd. */
const hasCodecMagic = (start) => /^(1f8b08|28b52ffd|5.2a4d18)/.test(start.toString('hex', 0, 4))

/** @type {(start: Buffer) => boolean} A v7 header and a GNU volume label have an octal checksum, but no magic number. */
const hasTarChecksumField = (start) => /^ *[0-7]{3,}[\0 ]*$/.test(start.toString('latin1', 148, 156))

/** @type {(start: Buffer) => boolean} */
const mayBeArchive = (start) => hasTarMagic(start) || hasCodecMagic(start) || hasTarChecksumField(start)

/**
 * `encrypt` gives the output of a pipe or command no name, the current time and, if it compresses it, the codec's type.
 * @param {Metadata} metadata
 */
function isPipeOutput({ name, type, modified }) {
  return !name && (!type || (modified !== undefined && ['application/gzip', 'application/zstd'].includes(type)))
}

/**
 * @typedef {object} Scanner
 * @property {(bytes: Buffer) => Promise<void> | void} write
 * @property {() => Promise<Problem[]> | Problem[]} end
 * @property {() => void} [abort]
 */

/**
 * Imports lazily, to shorten the startup of `verify` for other containers.
 * @param {Buffer} start The first buffer of the plaintext.
 * @returns {Promise<Scanner | undefined>} Undefined if the plaintext is neither a tar nor compressed.
 */
async function createScanner(start) {
  const { ProblemScanner, isOwnCompressedTar } = await import('./reading/problem-scanner.js')
  const { isTarHeader, TAR_BLOCK_BYTES } = await import('./tar/blocks.js')
  const hasTarHeader = isTarHeader(start.subarray(0, TAR_BLOCK_BYTES))
  if (hasTarMagic(start) || hasTarHeader || isOwnCompressedTar(start)) return new ProblemScanner()
  if (!hasCodecMagic(start)) return undefined
  return new (await import('./reading/decompressing-scanner.js')).DecompressingScanner()
}

/**
 * As `verify`. If the container is intact, but holds an archive that records missing or incomplete files, it rejects
 * with `INCOMPLETE`, and the message names each file.
 * @param {Parameters<typeof verify>[0]} source
 * @param {Parameters<typeof verify>[1] & ChangeOptions & { allowMalformedFiles?: boolean }} options With
 *   `allowMalformedFiles`, a malformed tar is a warning if the metadata shows that it is a stored file, and not the output
 *   of a pipe. A tree of uploads or imports may hold any bytes, such as the first part of a split tar.
 * @returns {ReturnType<typeof verify>}
 */
export async function verifyContents(source, { allowChanged, allowMalformedFiles, onWarning, ...options }) {
  /** @type {Scanner | undefined} */
  let scanner
  let isFirstBuffer = true
  const result = await verifyThrough(source, options, ({ buffer, byteOffset, length }) => {
    const bytes = Buffer.from(buffer, byteOffset, length)
    if (!isFirstBuffer) return scanner?.write(bytes)
    isFirstBuffer = false
    if (!mayBeArchive(bytes)) return undefined
    return createScanner(bytes).then((createdScanner) => (scanner = createdScanner)?.write(bytes))
  }).catch((error) => {
    scanner?.abort?.()
    throw error
  })
  const problems = await Promise.try(() => scanner?.end()).catch((error) => {
    if (!allowMalformedFiles || isPipeOutput(result.metadata) || !hasCode(error, 'BAD_ARCHIVE')) throw error
    onWarning?.(getErrorMessage(error).replace(/^The /, 'the '))
  })
  await reportProblems(problems ?? [], { allowChanged, onWarning })
  return result
}

/**
 * Rejects with `INCOMPLETE` if an intact archive records `problems`.
 * @param {Problem[]} problems
 * @param {ChangeOptions} options
 */
export async function reportProblems(problems, { allowChanged, onWarning }) {
  const descriptions = []
  for (const problem of problems) {
    const { describeProblem, isOnlyChanged } = await import('./problems.js')
    if (allowChanged && isOnlyChanged(problem)) onWarning?.(describeProblem(problem))
    else descriptions.push(describeProblem(problem))
  }
  if (descriptions.length === 0) return
  const [summary, advice] = [
    'The container is intact, but its archive is incomplete.',
    'Look for them in another backup.',
  ]
  // The command line prints each description on its own line, and then `briefMessage`.
  throw Object.assign(new ChunkcryptError('INCOMPLETE', [summary, ...descriptions, advice].join(' ')), {
    descriptions,
    briefMessage: `${summary} Look for these files in another backup.`,
  })
}
