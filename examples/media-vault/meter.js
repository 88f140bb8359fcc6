// Reports to the page which ranges of a file were decrypted for it. An app of your own needs none of this.

/** @import { NextFunction, Request, Response } from 'express' */

/**
 * One finished request for a file.
 * @typedef {object} Read
 * @property {unknown} view The URL's `view` parameter, which the page generates each time that it displays a file.
 * @property {number} start
 * @property {number} bytes The number of bytes sent.
 * @property {string} outcome
 * @property {string} [error] The message of a server failure.
 */

const MAX_READS = 2000
const PLAYER_RANGE_BYTES = 512 * 1024

/**
 * Limits a player's open-ended range to PLAYER_RANGE_BYTES. Otherwise the socket buffers accept megabytes more than the
 * player reads. After a short range, the player requests the next one on demand.
 * @param {Request} req
 * @param {Response} res
 * @param {NextFunction} next
 */
export function shortenPlayerRanges(req, res, next) {
  const start = /^bytes=(\d+)-$/.exec(req.get('Range') ?? '')?.[1]
  if (start && ['video', 'audio'].includes(req.get('Sec-Fetch-Dest') ?? '')) {
    req.headers.range = `bytes=${start}-${Number(start) + PLAYER_RANGE_BYTES - 1}`
  }
  next()
}

export class Meter {
  /** @type {Read[]} */
  #reads = []

  /** @type {(event: import('../../lib/http/types.js').AccessEvent, req: Request) => void} */
  record = ({ range, bytes, outcome, error }, req) => {
    const reason = outcome === 'failed' && error instanceof Error ? error.message : undefined
    const read = { view: req.query.view, start: range?.start ?? 0, bytes, outcome, error: reason }
    if (this.#reads.push(read) > MAX_READS) this.#reads.shift()
  }

  /**
   * @param {string} view
   * @returns {Read[]} The reads of `view` since the previous call.
   */
  take(view) {
    const taken = this.#reads.filter((read) => read.view === view)
    this.#reads = this.#reads.filter((read) => read.view !== view)
    return taken
  }
}
