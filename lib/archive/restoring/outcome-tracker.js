// The successes and failures of one run of `extract`.

import { isDiskFull } from '../../fs/error-codes.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Row } from '../tar/index-format.js' */

/**
 * @typedef {object} TrackerOptions
 * @property {(error: unknown, name: RawName) => unknown} wrapError Adds the output's path to a system error.
 * @property {(name: RawName, error: unknown) => void} onError Extraction continues unless this throws.
 * @property {AbortSignal} [signal]
 */

export class OutcomeTracker {
  totals = { entries: 0, size: 0 }
  /** @type {Map<RawName, boolean>} The names that this run has written, and whether a hard link may be made to each. */
  written = new Map()
  /** @type {{ error: unknown } | undefined} The failure that ends the run. */
  fatalFailure
  #options

  /** @param {TrackerOptions} options */
  constructor(options) {
    this.#options = options
  }

  /**
   * @param {Row} entry
   * @param {{ isLinkable: boolean, size?: number }} outcome
   */
  recordEntry({ name }, { isLinkable, size = 0 }) {
    this.written.set(name, isLinkable)
    this.totals.entries++
    this.totals.size += size
  }

  /** @param {Row} entry */
  recordFile(entry) {
    this.recordEntry(entry, { isLinkable: true, size: entry.size })
  }

  /**
   * Call when an entry is not written. An earlier entry may still exist under `name`, and a later hard link must not
   * target it.
   * @param {RawName} name
   */
  forbidLinksTo(name) {
    if (this.written.has(name)) this.written.set(name, false)
  }

  /**
   * Reports an entry that failed. It never throws: a failure that must end the run is kept in `fatalFailure`.
   * @param {RawName} name
   * @param {unknown} error
   */
  fail(name, error) {
    const { wrapError, onError, signal } = this.#options
    this.forbidLinksTo(name)
    if (this.fatalFailure) return
    try {
      signal?.throwIfAborted()
      const wrappedError = wrapError(error, name)
      if (isDiskFull(wrappedError)) throw wrappedError
      onError(name, wrappedError)
    } catch (fatal) {
      this.fatalFailure = { error: fatal }
    }
  }

  /**
   * Reports a failure of a file that was counted as restored when it was queued for a worker.
   * @param {{ name: RawName, size: number }} entry
   * @param {unknown} error
   */
  reportDeferredFailure(entry, error) {
    this.subtractEntry(entry)
    this.fail(entry.name, error)
  }

  /** @param {{ size: number }} entry It was counted as restored, but is not. */
  subtractEntry({ size }) {
    this.totals.entries--
    this.totals.size -= size
  }
}
