// A tree keeps the containers of deleted files, so one name can be both a file and a directory in it. No container records
// which is current, so a restore reports the conflict.

import { ChunkcryptError, hasCode, quote } from '../errors.js'

/** @type {(id: string) => string[]} */
const listAncestors = (id) => Array.from(id.matchAll(/\//g), ({ index }) => id.slice(0, index))

export class NameConflicts {
  /** @type {Set<string>} */
  #fileIds = new Set()
  /** @type {Set<string>} */
  #directoryIds = new Set()

  /** @param {string} id */
  add(id) {
    this.#fileIds.add(id)
    for (const ancestor of listAncestors(id)) this.#directoryIds.add(ancestor)
  }

  /**
   * @param {string} id
   * @param {unknown} cause Why its output could not be written.
   * @returns {unknown} An error that names the conflict of `id`, or else `cause`.
   */
  explainError(id, cause) {
    const name = this.#directoryIds.has(id) ? id : listAncestors(id).find((ancestor) => this.#fileIds.has(ancestor))
    if (name === undefined || !hasCode(cause, 'IO_FAILED', 'EXISTS')) return cause
    const message =
      `The tree has both a file and a directory ${quote(name)}, as it does after one has replaced the other in the ` +
      `source. The ${name === id ? 'directory' : 'file'} in the output may be the outdated one. Move the outdated ` +
      'containers out of the tree, remove their output, and decrypt again.'
    return new ChunkcryptError('IO_FAILED', message, { cause })
  }
}
