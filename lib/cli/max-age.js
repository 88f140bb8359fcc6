// `verify --max-age`: fails unless the newest intact backup is recent.

import { warn, quote } from './terminal.js'

/** How far the writer's clock may be ahead. A later time would pass every check until that date, so it does not count. */
const MAX_CLOCK_SKEW_MS = 5 * 60_000

export class AgeCheck {
  #maxAge
  /** @type {{ name: string, time: number } | undefined} */
  #newest

  /** @param {number} maxAge In milliseconds. */
  constructor(maxAge) {
    this.#maxAge = maxAge
  }

  /**
   * @param {string} name A container that has passed verification.
   * @param {string} [modified] From its authenticated metadata.
   */
  add(name, modified = '') {
    const time = Date.parse(modified)
    if (time > Date.now() + MAX_CLOCK_SKEW_MS)
      warn(`${quote(name)} is dated ${new Date(time).toISOString()}, in the future, and does not count for --max-age.`)
    else if (time > (this.#newest?.time ?? -Infinity)) this.#newest = { name, time }
  }

  /** Throws unless a container that was added is at most `maxAge` old. */
  assertRecent() {
    const newest = this.#newest
    const cutoff = Date.now() - this.#maxAge
    if (newest && newest.time >= cutoff) return
    const message = newest
      ? `The newest intact backup, ${quote(newest.name)}, is dated ${new Date(newest.time).toISOString()}, but --max-age ` +
        `requires ${new Date(cutoff).toISOString()} or later. Check the job that writes it.`
      : 'No intact backup has a usable time, so --max-age is not met. "inspect" shows the time of each.'
    throw Object.assign(new Error(message), { code: 'TOO_OLD' })
  }
}
