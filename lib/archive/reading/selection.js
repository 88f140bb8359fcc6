// Selects archive entries for `list`, `extract` and `compare`, by path and by pattern.

import { sep } from 'node:path'
import { checkText, createTypeError } from '../../arguments.js'
import { ChunkcryptError, escapeControls, quote } from '../../errors.js'
import { formatEscapedPath, toRawName, formatPath, normalizePath } from '../../fs/names.js'
import { findExceededNameLimit } from '../entry-names.js'
import { Patterns } from '../patterns.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Problem } from '../problems.js' */
/** @import { Row } from '../tar/index-format.js' */
/** @import { EncryptedArchive, Listener } from './encrypted-archive.js' */

/**
 * @typedef {object} SelectionOptions
 * @property {string[]} [paths] Selects only these files, and these directories with their contents.
 * @property {string[]} [include] Selects only entries that match one of these patterns.
 * @property {string[]} [exclude] Omits entries that match one of these patterns.
 */

/** A path in which every backslash starts an escape sequence that `list` prints. */
const WELL_ESCAPED = /^(?:[^\\]|\\\\|\\x[89a-f][0-9a-f]|\\u[0-9a-f]{4})*$/
/** A pattern that matches a directory also matches its descendants. */
const WITH_CONTENTS = { matchAncestors: true }

/**
 * @param {string} name The option's name, for the error.
 * @param {unknown} list
 * @returns {string[]}
 */
export function checkStringArray(name, list = []) {
  if (!Array.isArray(list)) throw createTypeError(name, 'an array of strings', list)
  return list.map((text, index) => checkText(`${name}[${index}]`, text))
}

/**
 * An empty array is ambiguous: a computed list means no entry, and a default value means every entry.
 * @param {'paths' | 'include'} name
 * @param {unknown} list
 */
function checkSelector(name, list) {
  const texts = checkStringArray(name, list)
  if (list && texts.length === 0) throw new RangeError(`"${name}" must not be empty. To select every entry, omit it.`)
  return texts
}

/**
 * @param {string} path Escaped as `list` prints it. If it has an invalid escape sequence, it is treated as literal.
 * @returns {string} The path as `list` prints it.
 */
function toDisplayPath(path) {
  const normalized = normalizePath(path.replaceAll(sep, '/'))
  return (
    WELL_ESCAPED.test(normalized) ? escapeControls(normalized) : formatEscapedPath(toRawName(normalized))
  ).normalize()
}

/** Filters entries, and tracks which paths and patterns are still unmatched. */
export class Selection {
  /** The original `paths` values, keyed by display path. */
  #paths
  #maxPathLength
  #include
  #includePatterns
  #excludePatterns
  #isUnfiltered
  /** @type {Set<string>} */
  #matchedPaths = new Set()
  /** @type {Set<string>} */
  #matchedPatterns = new Set()
  /** @type {Set<string>} The members of `#matchedPaths` with an entry that also passed the patterns. */
  #selectedPaths = new Set()
  /** @type {Set<string>} The members of `#matchedPatterns` with an entry that is not excluded. */
  #selectedPatterns = new Set()
  #hasExcludedEntry = false
  #hasSelectedEntry = false

  /** @param {SelectionOptions} options */
  constructor({ paths, include, exclude }) {
    this.#paths = new Map(checkSelector('paths', paths).map((path) => [toDisplayPath(path), path]))
    this.#maxPathLength = this.#paths.keys().reduce((max, path) => Math.max(max, path.length), 0)
    this.#include = checkSelector('include', include)
    this.#includePatterns = new Patterns(this.#include)
    this.#excludePatterns = new Patterns(checkStringArray('exclude', exclude))
    this.#isUnfiltered = this.#paths.size === 0 && this.#includePatterns.isEmpty && this.#excludePatterns.isEmpty
  }

  /**
   * @param {RawName} name
   * @returns {string[]} The keys of `#paths` that are `name` or one of its ancestors.
   */
  #matchPaths(name) {
    /** @type {string[]} */
    const paths = []
    if (this.#paths.size === 0) return paths
    const text = formatEscapedPath(name).normalize()
    // A lookup costs the length of its prefix, so prefixes that are longer than every selected path are skipped.
    const firstEnd = text.length <= this.#maxPathLength ? text.length : text.lastIndexOf('/', this.#maxPathLength)
    for (let end = firstEnd; ; end = text.lastIndexOf('/', end - 1)) {
      const path = end > 0 ? text.slice(0, end) : '.'
      if (this.#paths.has(path)) {
        this.#matchedPaths.add(path)
        paths.push(path)
      }
      if (end <= 0) return paths
    }
  }

  /**
   * @param {RawName} name
   * @returns {string[]} The `include` patterns that match `name` or one of its ancestors.
   */
  #matchPatterns(name) {
    if (this.#includePatterns.isEmpty) return []
    const patterns = this.#includePatterns.findMatches(formatPath(name).normalize(), WITH_CONTENTS)
    for (const pattern of patterns) this.#matchedPatterns.add(pattern)
    return patterns
  }

  /** @param {RawName} name */
  #isExcluded(name) {
    return !this.#excludePatterns.isEmpty && this.#excludePatterns.matches(formatPath(name).normalize(), WITH_CONTENTS)
  }

  /**
   * A name that exceeds a limit is not matched, which could take minutes. It counts as selected, so the caller rejects it.
   * @param {RawName} name
   * @returns {boolean}
   */
  isSelected(name) {
    if (!findExceededNameLimit(name)) {
      const paths = this.#matchPaths(name)
      if (this.#paths.size > 0 && paths.length === 0) return false
      const patterns = this.#matchPatterns(name)
      if (this.#include.length > 0 && patterns.length === 0) return false
      if (this.#isExcluded(name)) {
        this.#hasExcludedEntry = true
        return false
      }
      for (const path of paths) this.#selectedPaths.add(path)
      for (const pattern of patterns) this.#selectedPatterns.add(pattern)
    }
    this.#hasSelectedEntry = true
    return true
  }

  /**
   * Whether `name` is itself one of `paths` or a match of `include`, and not only a descendant of one.
   * @param {RawName} name
   * @returns {boolean}
   */
  isSelectedDirectly(name) {
    return (
      this.#paths.has(formatEscapedPath(name).normalize()) ||
      this.#includePatterns.matches(formatPath(name).normalize())
    )
  }

  /**
   * Whether a recorded problem affects the selection. The contents of an `unlisted` directory are unknown, so it may have
   * contained any path below it and a match for any pattern.
   * @param {Problem} problem
   * @returns {boolean}
   */
  isAffectedBy({ name, kind }) {
    if (kind !== 'unlisted' || findExceededNameLimit(name)) return this.isSelected(name)
    const prefix = `${formatEscapedPath(name).normalize()}/`
    const descendantPaths = [...this.#paths.keys()].filter((path) => path.startsWith(prefix))
    for (const path of descendantPaths) this.#matchedPaths.add(path)
    const paths = [...this.#matchPaths(name), ...descendantPaths]
    if ((this.#paths.size > 0 && paths.length === 0) || this.#isExcluded(name)) return false
    for (const path of paths) this.#selectedPaths.add(path)
    return true
  }

  /**
   * Yields the selected entries of `archive`.
   * @param {Pick<EncryptedArchive, 'scan' | 'select'>} archive
   * @param {Listener} listener
   * @param {(row: Row) => void} [onSkipped] Called for each row that is not selected.
   */
  readEntries(archive, listener, onSkipped) {
    if (this.#isUnfiltered) return archive.scan(listener)
    /** @param {Row} row */
    const isSelected = (row) => {
      if (this.isSelected(row.name)) return true
      onSkipped?.(row)
      return false
    }
    return archive.select({ isSelected, restart: () => this.#reset() }, listener)
  }

  /** Clears the recorded matches. Called when the names seen so far came from an invalid index. */
  #reset() {
    for (const set of [this.#matchedPaths, this.#matchedPatterns, this.#selectedPaths, this.#selectedPatterns])
      set.clear()
    this.#hasExcludedEntry = this.#hasSelectedEntry = false
  }

  /**
   * @returns {{ text: string, error: ChunkcryptError }[]} The paths and `include` patterns that have selected no entry.
   *   If there are no such options, "." stands for them when `exclude` has removed every entry.
   */
  getUnmatched() {
    const listHint = '"chunkcrypt list" shows what is there.'
    /** @type {(text: string, description: string, advice: string) => { text: string, error: ChunkcryptError }} */
    const createNotFoundResult = (text, description, advice) => ({
      text,
      error: new ChunkcryptError('NOT_FOUND', `${quote(text)} ${description} in the archive. ${advice}`),
    })
    const patternFlags = this.#include.length > 0 ? '--include and --exclude' : '--exclude'
    /** @param {string} text */
    const createExcludedResult = (text) =>
      createNotFoundResult(text, 'selects only excluded entries', `Check the ${patternFlags} patterns.`)
    if (this.#paths.size + this.#include.length === 0)
      return this.#hasExcludedEntry && !this.#hasSelectedEntry ? [createExcludedResult('.')] : []
    const paths = [...this.#paths].filter(([displayPath]) => !this.#selectedPaths.has(displayPath))
    const patterns = this.#include.filter((pattern) => !this.#selectedPatterns.has(pattern))
    return [
      ...paths.map(([displayPath, path]) =>
        this.#matchedPaths.has(displayPath)
          ? createExcludedResult(path)
          : createNotFoundResult(path, 'is not', /[*?]/.test(path) ? 'For a pattern, use --include.' : listHint),
      ),
      ...patterns.map((pattern) =>
        this.#matchedPatterns.has(pattern)
          ? createExcludedResult(pattern)
          : createNotFoundResult(pattern, 'matches nothing', listHint),
      ),
    ]
  }
}
