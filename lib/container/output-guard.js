// Prevents an output of a run from replacing an input or another output of that run. Files are compared by device and
// inode, so a symbolic link or a linked directory cannot hide a collision, and by `PathAliases` for letter case.

import { fstatSync, realpathSync, statSync } from 'node:fs'
import { ChunkcryptError, quote } from '../errors.js'
import { getFileIdentity, resolveRealPath } from '../fs/real-path.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { PathAliases } from '../fs/path-aliases.js' */

/** @typedef {string | URL | { fd: number, name?: string }} FileReference */

/**
 * @param {FileReference} file
 * @returns {BigIntStats | undefined} Undefined on any error, which the read or write of `file` then reports.
 */
function statFile(file) {
  try {
    if (typeof file === 'object' && 'fd' in file) return fstatSync(file.fd, { bigint: true })
    return statSync(file, { bigint: true, throwIfNoEntry: false })
  } catch {
    return undefined
  }
}

/** @param {string} realPath */
const foldCase = (realPath) => realPath.normalize('NFD').toUpperCase()

/**
 * @param {FileReference} file
 * @returns {string[]} Empty for a descriptor, and on any error, which the read of `file` then reports.
 */
function tryResolvePath(file) {
  try {
    return typeof file === 'object' && 'fd' in file ? [] : [realpathSync.native(file)]
  } catch {
    return []
  }
}

export class OutputGuard {
  #inputs
  /** @type {Map<string, string[]> | undefined} Real paths by `foldCase`. Resolved for the first output that exists. */
  #inputPaths
  /** @type {Map<string, string[]>} Real paths by `foldCase`. */
  #outputPaths = new Map()
  /** @type {PathAliases | undefined} */
  #aliases
  #inputIdentities
  #isInput
  /** @type {Set<string>} */
  #outputIdentities = new Set()
  /** @type {Map<string, Promise<unknown>>} The last pending write to each case-folded real path. */
  #pendingWrites = new Map()

  /**
   * @param {FileReference[]} inputs The files that the run reads, including key files. Missing ones are ignored.
   * @param {(realPath: string) => boolean | Promise<boolean>} [isInput] Identifies further inputs, such as the files
   *   of a directory. It is called only for an existing file.
   */
  constructor(inputs, isInput) {
    this.#inputIdentities = new Set(inputs.flatMap((input) => statFile(input) ?? []).map(getFileIdentity))
    this.#inputs = inputs
    this.#isInput = isInput
  }

  /**
   * Calls `writeOutput`, or rejects with SAME_FILE. Calls may overlap: those whose paths can name one file run one at a time.
   * @template Result
   * @param {string | { fd: number, name: string }} output
   * @param {() => Promise<Result>} writeOutput
   * @returns {Promise<Result>}
   */
  async write(output, writeOutput) {
    if (typeof output !== 'string') return this.#checkAndWrite(output, undefined, writeOutput)
    // If the path cannot be resolved, `writeOutput` reports why.
    const realPath = await resolveRealPath(output).catch(() => output)
    const foldedPath = foldCase(realPath)
    const start = () => this.#checkAndWrite(output, realPath, writeOutput)
    const pendingWrite = this.#pendingWrites.get(foldedPath)?.then(start, start) ?? start()
    this.#pendingWrites.set(foldedPath, pendingWrite)
    return pendingWrite.finally(() => {
      if (this.#pendingWrites.get(foldedPath) === pendingWrite) this.#pendingWrites.delete(foldedPath)
    })
  }

  /**
   * Protects the file behind a descriptor that the run writes to, such as redirected standard output.
   * @param {number} fd
   */
  reserveDescriptor(fd) {
    const stats = statFile({ fd })
    if (stats?.isFile()) this.#outputIdentities.add(getFileIdentity(stats))
  }

  /**
   * @template Result
   * @param {string | { fd: number, name: string }} output
   * @param {string | undefined} realPath Undefined for a descriptor.
   * @param {() => Promise<Result>} writeOutput
   */
  async #checkAndWrite(output, realPath, writeOutput) {
    const name = quote(typeof output === 'string' ? output : output.name)
    const existing = statFile(output)
    // A terminal or a socket can be both an input and an output.
    if (existing?.isFile() || existing?.isBlockDevice()) {
      const identity = getFileIdentity(existing)
      if (realPath && (this.#outputIdentities.has(identity) || (await this.#hasAlias(this.#outputPaths, realPath))))
        throw createDuplicateOutputError(name)
      if (this.#inputIdentities.has(identity) || (realPath && (await this.#isInputPath(realPath)))) {
        throw new ChunkcryptError('SAME_FILE', `The output ${name} is also an input. Choose another name.`)
      }
    }
    let isWritten = false
    try {
      const result = await writeOutput()
      isWritten = true
      return result
    } finally {
      // A write can fail after it has published its output.
      const current = statFile(output)
      if (current && (isWritten || current.ino !== existing?.ino)) {
        this.#outputIdentities.add(getFileIdentity(current))
        if (realPath) this.#outputPaths.getOrInsert(foldCase(realPath), []).push(realPath)
      }
    }
  }

  /** @param {string} realPath */
  async #isInputPath(realPath) {
    this.#inputPaths ??= Map.groupBy(this.#inputs.flatMap(tryResolvePath), foldCase)
    return (await this.#hasAlias(this.#inputPaths, realPath)) || this.#isInput?.(realPath)
  }

  /**
   * Returns whether one of `paths` is another spelling of the existing file `realPath`.
   * @param {Map<string, string[]>} paths
   * @param {string} realPath
   */
  async #hasAlias(paths, realPath) {
    const candidates = paths.get(foldCase(realPath))?.filter((path) => path !== realPath)
    if (!candidates?.length) return false
    const { PathAliases, toRawPath } = await import('../fs/path-aliases.js')
    const aliases = (this.#aliases ??= new PathAliases())
    return candidates.some((path) => aliases.isAlias(toRawPath(realPath), toRawPath(path)))
  }
}

/** @param {string} quotedName */
export const createDuplicateOutputError = (quotedName) =>
  new ChunkcryptError('SAME_FILE', `${quotedName} is already the output of another input. Choose another name.`)
