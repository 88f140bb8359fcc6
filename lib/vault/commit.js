// The commit of every write of a vault: put, copy, move, update, a batch, tus and import.
//
// A write resolves its keys when it starts, and may publish much later. By then a rotation may have finished and the old
// key be disabled, or the tenant may have been erased. So the keys are checked after the last byte and before the store
// publishes. If they are stale, the write fails and the previous object stays.
//
// The check and the publish are not atomic, since the app holds the keys and the store holds the object. So a key
// function is called once more after the publish. If it still returns the same keys, any later rotation or erasure lists
// the object. Otherwise the change fell into that window, and the write rekeys or withdraws its own object.

import { areBytesEqual, copyBytes } from '../bytes.js'
import { createKeepFramesPlan, rewriteObject } from '../container/rewrite.js'
import { readHeader } from '../container/source.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { isAuthentic, parseHeader } from '../format/header.js'
import { withHeaderKey } from '../keys/envelope.js'
import { rekeyHeader } from '../keys/slot-changes.js'
import { findCandidateSlots, findKeySlots, wrapFileKey } from '../keys/wrapping.js'
import { removeFromStore, supportsOption } from '../stores/capabilities.js'
import { areSameKeys, isMissingKeyError } from './keyring.js'

/** @import { Header } from '../format/header.js' */
/** @import { Slot } from '../format/slots.js' */
/** @import { FileSecret, Key } from '../keys/key.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { ObjectCall } from './object-call.js' */

/** A write that lasts longer than this also looks for signs of a rotation by another process. */
const SLOW_WRITE_MS = 1000

const MAX_RECORDED_ERASURES = 100

/** @type {WeakMap<Store, { prefix: string, sequence: number }[]>} The latest `removeAll` passes of this process. */
const recentErasures = new WeakMap()
let erasureSequence = 0

/** @type {WeakSet<object>} */
const staleKeyErrors = new WeakSet()

/** @param {string} id */
function createStaleKeyError(id) {
  const message = `The key for ${quote(id)} was replaced during the write, so nothing was stored. Write it again.`
  const error = new ChunkcryptError('CHANGED', message)
  staleKeyErrors.add(error)
  // `retryOnChange` would repeat the write with the same keys.
  return Object.assign(error, { isTemporary: false })
}

/** @type {(error: any) => boolean} Whether a commit refused to publish, and would accept a write with fresh keys. */
export const isStaleKeyError = (error) => staleKeyErrors.has(error)

/**
 * Tells this process's pending writes that `removeAll` is erasing their ids.
 * @param {Store} store
 * @param {string} prefix
 */
export function recordErasure(store, prefix) {
  const erasures = [...(recentErasures.get(store) ?? []), { prefix, sequence: ++erasureSequence }]
  recentErasures.set(store, erasures.slice(-MAX_RECORDED_ERASURES))
}

/** @type {(keys: Key[], slots: Slot[]) => Promise<Slot[]>} */
const findSlotsOfKeys = async (keys, slots) =>
  (await Promise.all(keys.map((key) => findCandidateSlots(key, slots)))).flat()

/** The commit of one write. Call `release` when the write has ended. */
export class Commit {
  #call
  #keys
  #startTime = Date.now()
  #startSequence = erasureSequence
  /** @type {FileSecret | undefined} */
  #secret
  /** @type {Header | undefined} */
  #header
  #isIdUnused = false
  /** Whether `check` found no object. Another write may still have published before this one. */
  #wasIdUnusedAtCheck = false

  /**
   * @param {ObjectCall} call The destination.
   * @param {Key[]} [keys] The keys that the write wraps the file key for. Omit them if it keeps the object's slots.
   */
  constructor(call, keys) {
    this.#call = call
    this.#keys = keys
  }

  get #usesKeyFunction() {
    return !this.#call.hasOwnKey && this.#call.vault.keyring.isKeyAFunction
  }

  /**
   * Keeps a copy of the new container's secret, so that its slots can be replaced without the stale keys.
   * @param {FileSecret} secret
   */
  retainSecret = ({ fileKey, binding }) => {
    this.#secret?.fileKey.fill(0)
    this.#secret = { fileKey: copyBytes(fileKey), binding }
  }

  /**
   * Whether the write replaces no object that should stay, so that withdrawing it loses nothing.
   * @param {unknown} lookupError Why the key function gave no key.
   */
  #canWithdraw(lookupError) {
    const { vault, storedId } = this.#call
    const erasures = recentErasures.get(vault.store) ?? []
    return (
      this.#isIdUnused ||
      (this.#wasIdUnusedAtCheck && isMissingKeyError(lookupError)) ||
      erasures.some(({ prefix, sequence }) => sequence > this.#startSequence && storedId.startsWith(prefix))
    )
  }

  /**
   * Rejects with CHANGED if the keys were replaced, and with KEY_SERVICE_FAILED if they were revoked or disabled. Await it
   * after the last byte, immediately before the store publishes.
   * @param {Header} header The new header.
   * @param {{ overwrite?: boolean, version?: string }} condition The write's precondition.
   */
  async check(header, condition) {
    const call = this.#call
    this.#header = header
    this.#isIdUnused = condition.overwrite === false
    this.#wasIdUnusedAtCheck = false
    // A rotation or an erasure changes the version, and so already fails a write that is conditional on it.
    if (!this.#isIdUnused && condition.version === undefined && !call.vault.isStaging) await this.#checkReplacedObject()
    if (!this.#usesKeyFunction) return
    const current = await call.waitForKeys(call.vault.keyring.getCurrentKeys(call.storedId))
    if (!(await this.#isWrappedFor(current.keys).finally(current.release))) throw createStaleKeyError(call.id)
  }

  /** Another process may rotate the store without changing this vault's keys. The object to be replaced shows that. */
  async #checkReplacedObject() {
    const { id, source, signal, hasOwnKey } = this.#call
    const keys = this.#keys ?? []
    const services = keys.filter(({ type }) => type === 'service')
    const isSlow = Date.now() - this.#startTime > SLOW_WRITE_MS
    if (!isSlow && services.length === 0 && !this.#usesKeyFunction) return
    const replaced = await readHeader(source, signal).catch((error) => {
      // Any other failure shows nothing: a writer may lack read access, and may replace a damaged object.
      if (hasCode(error, 'NOT_FOUND')) this.#wasIdUnusedAtCheck = true
    })
    if (!replaced || keys.length === 0) return
    const hasOtherKeys = (await findSlotsOfKeys(keys, replaced.header.slots)).length === 0
    if (hasOtherKeys && !hasOwnKey && (await this.#mayBeNewerThanWrite(replaced))) throw createStaleKeyError(id)
    if ((isSlow || hasOtherKeys) && this.#secret && services.length > 0)
      await wrapFileKey(services, this.#secret, signal)
  }

  /**
   * S3 truncates `modified` to seconds, so a change in the second in which the write started may be before or after it.
   * That counts as after if a fixed key is in use and the vault has no key for the object.
   * @param {{ header: Header, modified: Date }} replaced
   */
  async #mayBeNewerThanWrite({ header, modified }) {
    const modifiedTime = modified.getTime()
    if (modifiedTime > this.#startTime) return true
    const { fixed } = this.#call.vault.keyring
    const isInStartSecond = modifiedTime === this.#startTime - (this.#startTime % 1000)
    if (!fixed || !isInStartSecond) return false
    return (await findSlotsOfKeys(fixed.oldKeys, header.slots)).length === 0
  }

  /**
   * Whether `currentKeys` are the keys of the write. A key function may return a new object for the same key service each
   * time, which only unwrapping can recognize.
   * @param {Key[]} currentKeys
   */
  async #isWrappedFor(currentKeys) {
    const [keys, header, secret] = [this.#keys, this.#header, this.#secret]
    if (!keys || (await areSameKeys(keys, currentKeys))) return true
    if (!header || !secret) return false
    const currentSlots = new Set()
    for (const key of currentKeys) {
      const slots = await findKeySlots(key, { header, secret }).catch(() => [])
      if (slots.length === 0) return false
      for (const slot of slots) currentSlots.add(slot)
    }
    return (await findSlotsOfKeys(keys, header.slots)).every((slot) => currentSlots.has(slot))
  }

  /** Await it after the store has published. It handles a change of keys between `check` and the publish. */
  async confirm() {
    if (!this.#usesKeyFunction || !this.#keys || !this.#header) return
    const { vault, storedId, id } = this.#call
    const current = await vault.keyring.getCurrentKeys(storedId).catch(async (error) => {
      // The lookup may have failed only briefly, so an object that has replaced another must stay.
      if (this.#canWithdraw(error) && (await this.#withdrawObject())) throw error
      const message =
        `${quote(id)} was stored, but the vault's "key" function stopped returning its key at that moment. If the key ` +
        'was revoked, run removeAll() again.'
      throw new ChunkcryptError('KEY_SERVICE_FAILED', message, { cause: error.cause })
    })
    try {
      if (!(await this.#isWrappedFor(current.keys))) await this.#rekeyObject(current.keys)
    } catch (cause) {
      const message =
        `${quote(id)} was stored, but its key was replaced at that moment, and it could not be rekeyed to the new ` +
        'one. Run rekey() again before you drop the old key.'
      throw new ChunkcryptError('STORE_FAILED', message, { cause })
    } finally {
      current.release()
    }
  }

  /** @returns {Promise<boolean>} False if another call has changed the object, which then stays. */
  async #withdrawObject() {
    const { vault, storedId, source } = this.#call
    try {
      const { header, version } = await readHeader(source)
      if (!this.#header || !areBytesEqual(header.bytes, this.#header.bytes)) return false
      await removeFromStore(vault.store, storedId, supportsOption(vault.store, 'remove', 'version') ? { version } : {})
      return true
    } catch (error) {
      if (hasCode(error, 'NOT_FOUND', 'CHANGED')) return hasCode(error, 'NOT_FOUND')
      throw error
    }
  }

  /**
   * Replaces the slots of the write's keys. It uses the retained secret, and so makes no call to a stale key service.
   * @param {Key[]} currentKeys
   */
  async #rekeyObject(currentKeys) {
    const { vault, storedId } = this.#call
    const [{ preamble }, secret] = [/** @type {Header} */ (this.#header), /** @type {FileSecret} */ (this.#secret)]
    const replacedKeys = [...(this.#keys ?? []), ...currentKeys]
    /** @param {Header} header */
    async function createPlan(header) {
      const isOwnContainer =
        areBytesEqual(header.preamble, preamble) && (await withHeaderKey(secret, (key) => isAuthentic(header, key)))
      if (!isOwnContainer) return createKeepFramesPlan(header)
      const opened = { header, secret }
      const replacedSlots = new Set()
      for (const key of replacedKeys) {
        const slots = await (key.type === 'service' ? findCandidateSlots(key, header.slots) : findKeySlots(key, opened))
        for (const slot of slots) replacedSlots.add(slot)
      }
      const keptSlots = header.slots.filter((slot) => !replacedSlots.has(slot))
      return createKeepFramesPlan(await parseHeader(await rekeyHeader(opened, keptSlots, currentKeys)), 'header')
    }
    await rewriteObject(vault.store, storedId, createPlan, {})
  }

  /** Zeroes the retained secret. */
  release() {
    this.#secret?.fileKey.fill(0)
  }
}

/**
 * Runs one write under a Commit.
 * @template T
 * @param {ObjectCall} call
 * @param {Key[] | undefined} keys As for `Commit`.
 * @param {(commit: Commit) => Promise<T>} publish It must await `commit.check` before the store publishes.
 * @returns {Promise<T>}
 */
export async function commitWrite(call, keys, publish) {
  const commit = new Commit(call, keys)
  try {
    const result = await publish(commit)
    await commit.confirm()
    return result
  } finally {
    commit.release()
  }
}
