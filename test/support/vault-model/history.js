// One history: several clients, each with its own vault on the same store, run their operations in an order that a
// scheduler chooses. The model maps each id to its content. It is read back from the real store after every change,
// and each change is checked against the operation's `allows`.

import assert from 'node:assert/strict'
import { createVault, generateKey } from '../../../lib/index.js'
import { STAGING } from '../../../lib/stores/id.js'
import { createFaultyStore } from './faulty-store.js'
import { runScheduledClients, createScheduledStore } from './scheduled-store.js'

export const IDS = ['acme/a', 'acme/b', 'acme/c', 'zeta/a']

const KEYS = {
  acme: { current: generateKey(), old: generateKey() },
  zeta: { current: generateKey(), old: generateKey() },
}

/** Error codes that an operation may reject with when it loses a race. */
const RACE_ERROR_CODES = ['NOT_FOUND', 'EXISTS', 'CHANGED']

export const getTenant = (id) => id.split('/')[0]

export class History {
  /** What each id holds now: `{ text, etag }`. */
  objects = new Map()
  /** The ETags that the ids had at the start, for `ifMatch`. */
  initialEtags = new Map()
  /** The texts that were stored, and that no operation has been asked to remove or replace. */
  mustSurvive = new Set()
  /** Each settled operation, with its `error` if it failed. */
  outcomes = []
  /** Checks that run after all operations have settled. */
  finalChecks = []
  /** The tenants whose keys the clients can no longer get. */
  revokedTenants = new Set()
  /** Each change, as `{ id, text }`. */
  #changes = []

  constructor(store, { keysById, bindIds, plainDirectory }) {
    this.plainDirectory = plainDirectory
    this.store = store
    this.keysById = keysById
    this.bindIds = bindIds
    this.observer = this.createRotatingVault(store)
  }

  getKeys = (id) => KEYS[this.keysById ? getTenant(id) : 'acme']

  isRevoked = (id) => this.revokedTenants.has(getTenant(id))

  /** Returns a function that lists the texts that `id` has had since this call. */
  watchTexts(id) {
    const [initialText, start] = [this.objects.get(id)?.text, this.#changes.length]
    return () => [initialText, ...this.#changes.slice(start).flatMap((change) => (change.id === id ? change.text : []))]
  }

  #getUnrevokedKeys = (id) => {
    if (this.isRevoked(id)) throw new Error('The key is revoked')
    return this.getKeys(id)
  }

  /** Creates a vault that has both the current and the old keys. */
  createRotatingVault(store, getKeys = this.getKeys) {
    const keys = this.keysById
      ? { key: async (id) => getKeys(id).current, oldKeys: async (id) => [getKeys(id).old] }
      : { key: KEYS.acme.current, oldKeys: KEYS.acme.old }
    return createVault({ store, bindIds: this.bindIds, cacheSize: 0, ...keys })
  }

  /** Throws unless `id` is absent, or is an intact object that opens with its tenant's keys. */
  async read(id, options) {
    const getFullRange = ({ size }) => ({ start: 0, end: size - 1 })
    const opened = await this.observer.openRange(id, getFullRange, options).catch((error) => {
      if (error.code !== 'NOT_FOUND') throw error
    })
    if (!opened) return undefined
    let text = ''
    for await (const buffer of opened.body) text += Buffer.from(buffer)
    return { text, etag: opened.file.etag }
  }

  /** Writes an object with the old key at each of `ids`, and removes the other ids. */
  async start(ids) {
    for (const id of IDS) {
      if (!ids.includes(id)) {
        await this.store.remove(id)
        continue
      }
      const text = `first at ${id}`
      const { etag } = await this.observer.put(id, text, { key: this.getKeys(id).old })
      this.objects.set(id, { text, etag })
      this.initialEtags.set(id, etag)
      this.mustSurvive.add(text)
    }
  }

  async #checkChange(operation, id) {
    const before = this.objects.get(id)
    const after = await this.read(id)
    this.objects.set(id, after)
    this.#changes.push({ id, text: after?.text })
    const message = `${operation.name} changed ${id} from ${JSON.stringify(before)} to ${JSON.stringify(after)}`
    assert(operation.allows(id, before, after, this), message)
    if (after && operation.writesNewText) this.mustSurvive.add(after.text)
    if (before && before.text !== after?.text && operation.mayDestroy?.(id)) this.mustSurvive.delete(before.text)
  }

  async #runClient(operations, waitForTurn) {
    for (const operation of operations) {
      const violations = []
      let changeCount = 0
      const onChange = async (id) => {
        if (id.startsWith(STAGING)) return
        changeCount++
        // The vault would treat an error thrown here as a store error, and might retry or report it.
        await this.#checkChange(operation, id).catch((error) => violations.push(error))
      }
      const scheduledStore = createScheduledStore(this.store, { waitForTurn, onChange })
      const store = operation.fault ? createFaultyStore(scheduledStore, operation.fault) : scheduledStore
      const vault = this.createRotatingVault(store, this.#getUnrevokedKeys)
      const error = await operation.run(vault, this, store).then(
        () => undefined,
        (error) => error,
      )
      if (violations.length > 0) throw violations[0]
      const isRevocation = error?.code === 'KEY_SERVICE_FAILED' && this.revokedTenants.size > 0
      const isFault = error?.code === 'STORE_FAILED' && operation.fault !== undefined
      if (error && !RACE_ERROR_CODES.includes(error.code) && !isRevocation && !isFault) throw error
      // A write whose key is revoked as it publishes withdraws its object.
      if (operation.isAllOrNothing && !isRevocation)
        assert.equal(changeCount > 0, !error, `${operation.name} must change the store if and only if it succeeds`)
      this.outcomes.push({ operation, error })
    }
  }

  /** `clients` has the operations of each client. For `stall`, see `runScheduledClients`. */
  async run(scheduler, { clients, stall }) {
    await runScheduledClients(
      scheduler,
      clients.map((operations) => (waitForTurn) => this.#runClient(operations, waitForTurn)),
      stall,
    )
    const texts = [...this.objects.values()].map((object) => object?.text)
    for (const text of this.mustSurvive) assert(texts.includes(text), `the only copy of "${text}" was lost`)
    assert.deepEqual(await Array.fromAsync(this.store.list({ prefix: STAGING })), [], 'a staged object was left')
    for (const check of this.finalChecks) await check()
  }
}
