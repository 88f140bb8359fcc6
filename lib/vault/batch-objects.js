// The temporary objects of put-batch.js. removal.js sweeps those of a killed process.

import { randomBytes } from '#primitives'
import { startHeartbeat } from '../heartbeat.js'
import { removeFromStore } from '../stores/capabilities.js'
import { STAGING } from '../stores/id.js'
import { ignoreError } from '../stores/errors.js'
import { BATCH_PREFIX, encodeBatchLabel, writePublicText } from './staged-uploads.js'

/** @import { Store } from '../stores/contract.js' */

/** A batch that lasts this long writes a heartbeat object, and rewrites it at this interval. */
const BATCH_HEARTBEAT_MS = 600_000

/** The staged objects of one batch. A heartbeat protects them from a sweep until `removeAll` is called. */
export class BatchObjects {
  #store
  #idPrefix = `${BATCH_PREFIX}${randomBytes(16).toHex()}-`
  /** @type {Set<string>} */
  #ids = new Set()
  #lastHeartbeatAt = Date.now()
  /** @type {(() => Promise<void>) | undefined} */
  #stopHeartbeat

  /** @param {Store} store */
  constructor(store) {
    this.#store = store
  }

  /**
   * @param {string} fileId The stored id of the file that the object is to hold.
   * @returns {string}
   */
  createId(fileId) {
    this.#stopHeartbeat ??= startHeartbeat(() => this.#sendHeartbeat())
    const id = `${this.#idPrefix}${this.#ids.size}.${encodeBatchLabel(fileId)}`
    this.#ids.add(id)
    return id
  }

  async #sendHeartbeat() {
    if (Date.now() - this.#lastHeartbeatAt < BATCH_HEARTBEAT_MS) return
    const id = `${this.#idPrefix}heartbeat`
    this.#ids.add(id)
    await writePublicText(this.#store, id, '')
    this.#lastHeartbeatAt = Date.now()
  }

  /** Never rejects: a failure changes no visible object, and leaves the rest to a sweep. */
  async removeAll() {
    if (!this.#stopHeartbeat) return
    await this.#stopHeartbeat()
    for (const id of this.#ids) await removeFromStore(this.#store, id).catch(ignoreError)
    await this.#store.removeEmptyFolders?.({ prefix: STAGING }).catch(ignoreError)
  }
}
