// Lets `decrypt` report the files that an archive records as missing or incomplete, as `verify` does. The metadata is
// sealed before any file is read, so only the index pages in the plaintext hold that record.
//
// A regular file's pages are read after it is decrypted, which keeps the descriptor loop. Any other source may allow
// only one pass, so its plaintext is scanned.

import { hasCode } from '../errors.js'
import { createInputChangedError } from '../fs/io-errors.js'
import { statIfExists } from './paths.js'
import { warn } from './terminal.js'

/** @import { Problem } from '../archive/problems.js' */
/** @import { ProblemScanner } from '../archive/reading/problem-scanner.js' */
/** @import { ReadOptions } from '../container/options.js' */
/** @import { Metadata } from '../format/metadata.js' */

/** @type {(metadata: Metadata) => boolean} Whether `encrypt` archived directories. A stored tar file has a mode. */
const isDirectoryArchive = ({ name = '', mode }) => mode === undefined && /\.tar(\.gz|\.zst)?$/.test(name)

/**
 * @param {string} path
 * @param {ReadOptions} options
 * @param {Metadata} expectedMetadata
 * @returns {Promise<Problem[]>}
 */
async function readIndexedProblems(path, options, expectedMetadata) {
  const { open } = await import('../container/examine.js')
  const { InvalidIndexError, readIndexPages } = await import('../archive/reading/index-reader.js')
  await using file = await open(path, options)
  if (JSON.stringify(file.metadata) !== JSON.stringify(expectedMetadata)) throw createInputChangedError(path)
  const problems = []
  try {
    for await (const page of readIndexPages(file)) for (const problem of page.problems) problems.push(problem)
  } catch (error) {
    // Every chunk is authentic, so another program has edited the tar.
    if (!(error instanceof InvalidIndexError)) throw error
  }
  return problems
}

/** A `PlaintextObserver` for one container. */
export class ArchiveCheck {
  /** @type {ProblemScanner | undefined} */
  #scanner
  #filePath
  #readOptions
  #allowChanged

  /**
   * @param {unknown} source
   * @param {ReadOptions} readOptions
   * @param {{ allowChanged?: boolean }} flags
   */
  constructor(source, readOptions, { allowChanged }) {
    this.#filePath = typeof source === 'string' && source !== '-' && statIfExists(source)?.isFile() ? source : undefined
    this.#readOptions = readOptions
    this.#allowChanged = allowChanged
  }

  /** @type {(metadata: Metadata) => boolean} */
  accepts = (metadata) => this.#filePath === undefined && isDirectoryArchive(metadata)

  async start() {
    this.#scanner = new (await import('../archive/reading/problem-scanner.js')).ProblemScanner()
  }

  /** @param {Uint8Array} bytes */
  write({ buffer, byteOffset, length }) {
    this.#scanner?.write(Buffer.from(buffer, byteOffset, length))
  }

  /**
   * Call it after the output is complete. Rejects with `INCOMPLETE`.
   * @param {Metadata} metadata Of the container that was decrypted.
   */
  async finish(metadata) {
    if (!isDirectoryArchive(metadata)) return
    const { reportProblems } = await import('../archive/verify-contents.js')
    try {
      const problems = this.#filePath
        ? await readIndexedProblems(this.#filePath, this.#readOptions, metadata)
        : this.#scanner?.end()
      await reportProblems(problems ?? [], { allowChanged: this.#allowChanged, onWarning: warn })
    } catch (error) {
      // `decrypt` is the way to read a tar that the archive commands refuse.
      if (!hasCode(error, 'BAD_ARCHIVE')) throw error
    }
  }
}
