// Records the files that could not be stored intact in the archive's index, and reports them to the caller.

import { ChunkcryptError, quote } from '../../errors.js'
import { formatPath } from '../../fs/names.js'
import { createUnreadableEntryError } from '../../fs/walk.js'
import { describeProblem, isOnlyChanged } from '../problems.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { PackOptions } from '../pack-directories.js' */
/** @import { Problem } from '../problems.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { TarWriter } from '../tar/writer.js' */
/** @import { Difference } from './recorded-walk.js' */

/** @type {(path: RawName, event: string) => ChunkcryptError} */
const createInUseError = (path, event) =>
  new ChunkcryptError(
    'CHANGED',
    `${quote(formatPath(path))} ${event}, and may hold data that left another file. Stop its writer, or use a snapshot.`,
  )

export class ProblemReporter {
  #tar
  #options
  /** @type {Map<RawName, Problem>} Problems of hard-linked files, keyed by first name. They apply to every link. */
  #linkedProblems = new Map()
  /** @type {Set<RawName>} */
  #reportedNames = new Set()

  /**
   * @param {TarWriter} tar Receives each problem.
   * @param {PackOptions} options
   */
  constructor(tar, options) {
    this.#tar = tar
    this.#options = options
  }

  get hasProblems() {
    return this.#reportedNames.size > 0
  }

  /** @param {RawName} name */
  hasProblem(name) {
    return this.#reportedNames.has(name)
  }

  /**
   * Records a file that is not stored intact. Throws unless `onError` is set, or `allowChanged` covers it.
   * @param {{ name: RawName, path: RawName, stats?: BigIntStats }} file `name` is the one in the archive.
   * @param {Problem['kind']} kind
   * @param {unknown} cause
   * @param {number} [missingBytes] How many bytes of a `padded` file are replaced by zeros.
   */
  reportProblem({ name, path, stats }, kind, cause, missingBytes) {
    const error = createUnreadableEntryError(cause, path)
    if (!(error instanceof ChunkcryptError)) throw error
    const { allowChanged, onError, onWarning } = this.#options
    const problem = { name, kind, reason: String(Object(error.cause).code ?? error.code) }
    if (isOnlyChanged(problem) && this.hasProblem(name)) return
    const isAllowed = allowChanged && isOnlyChanged(problem)
    if (!onError && !isAllowed) throw Object.assign(error, { isOnlyChanged: isOnlyChanged(problem) })
    this.#tar.addProblem(problem)
    this.#reportedNames.add(name)
    if (stats && stats.nlink > 1n) this.#linkedProblems.set(name, problem)
    if (isAllowed) return onWarning?.(describeProblem(problem))
    const outcome = {
      changed: 'What is stored may be out of date or mixed.',
      padded: `Zeros replace its last ${missingBytes} bytes.`,
      missing: 'It is omitted.',
      unlisted: 'It is omitted.',
    }[kind]
    onError?.(new ChunkcryptError(error.code, `${error.message} ${outcome}`, { cause: error.cause }), formatPath(path))
  }

  /**
   * The problem of a stored file can follow the page of its entry. That is safe, because the stored version is intact.
   * @param {Difference} difference It cannot be appended.
   */
  reportLateChange({ archiveName, path, stats, isStoredName }) {
    const event = isStoredName ? 'changed after it was read' : 'appeared after its directory was read'
    const fileKind = isStoredName ? 'changed' : 'missing'
    const kind = stats.isDirectory() ? 'unlisted' : fileKind
    this.reportProblem({ name: archiveName, path }, kind, createInUseError(path, event))
  }

  /** @param {{ name: RawName, path: RawName }} entry It changed during the last comparison with the archive. */
  reportUnstableEntry(entry) {
    this.reportProblem(entry, 'changed', createInUseError(entry.path, 'was still changing at the end'))
  }

  /** @param {Header} header Of a hard link, which has the problem of its target, if any. */
  propagateToLink({ name, target }) {
    const targetProblem = this.#linkedProblems.get(target)
    if (targetProblem) this.#tar.addProblem({ ...targetProblem, name })
  }
}
