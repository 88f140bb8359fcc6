import { LRUCache } from '../lru-cache.js'
import { computeBinding } from '../keys/envelope.js'
import { getRemainingCacheTime, getKeyFingerprint, forgetFileKeys } from '../keys/key.js'

/** @import { Credentials } from '../keys/envelope.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { BorrowedContainer } from '../container/range-reader.js' */
/** @import { UnlockedContainer } from '../container/open.js' */

/**
 * `services` are the key services that may have cached the same file key. `referenceCount` counts the cache itself and the
 * readers that have borrowed the entry's cipher. `flatMetadata` is set if every field is a primitive, so that a hit needs
 * only a shallow copy.
 * @typedef {Omit<UnlockedContainer, 'metadata'> & { metadataJson: string, flatMetadata?: object,
 *   services: Key[], referenceCount: number }} Entry
 */

const MAX_BYTES = 8 * 2 ** 20
const ENTRY_OVERHEAD = 1024
/** An entry is zeroed at this age, regardless of use, so that a revoked key stops working. */
const MAX_AGE_MS = 300_000

/**
 * Decrements the reference count of `entry`, and zeroes its keys when it reaches 0.
 * @param {Entry} entry
 */
function releaseEntry(entry) {
  if (--entry.referenceCount === 0) entry.frames.destroy()
}

/** @type {WeakMap<Key, string>} */
const fingerprints = new WeakMap()

/** @param {Key} key */
async function cacheFingerprint(key) {
  fingerprints.set(key, await getKeyFingerprint(key))
}

/**
 * A cache of opened headers. A lookup hits only with the keys and context that opened the entry. Each entry records
 * the object's version, and every store read is conditional on that version, so a stale entry is never served.
 */
export class HeaderCache {
  /** @type {LRUCache<string, Entry> | undefined} */
  #entries
  /** Incremented by `forget`, so that a header that was being opened concurrently is not cached. */
  #epoch = 0

  /** @param {number} maxEntries The maximum entry count. 0 disables the cache. */
  constructor(maxEntries) {
    if (maxEntries === 0) return
    this.#entries = new LRUCache({
      max: maxEntries,
      ttl: MAX_AGE_MS,
      ttlAutopurge: true,
      maxSize: Math.max(MAX_BYTES, maxEntries * 2 * ENTRY_OVERHEAD),
      sizeCalculation: ({ metadataJson }, cacheKey) => ENTRY_OVERHEAD + metadataJson.length + cacheKey.length,
      dispose: releaseEntry,
    })
  }

  /**
   * Returns the cache key for `id` opened with `credentials`.
   * @param {string} id
   * @param {Credentials} credentials
   * @returns {string | Promise<string>} A promise only if a key's fingerprint is not cached yet.
   */
  static getCacheKey(id, credentials) {
    const { keys, context } = credentials
    let cacheKey = ''
    for (const key of keys) {
      const fingerprint = fingerprints.get(key)
      if (fingerprint === undefined) return cacheFingerprint(key).then(() => HeaderCache.getCacheKey(id, credentials))
      cacheKey += `${fingerprint},`
    }
    return `${cacheKey}/${context ? context.toHex() : ''}/${id}`
  }

  /**
   * @param {string} cacheKey
   * @returns {BorrowedContainer | undefined} The caller must release it exactly once, and may mutate its metadata.
   */
  get(cacheKey) {
    const entry = this.#entries?.get(cacheKey)
    if (!entry) return undefined
    entry.referenceCount++
    // The fields are listed explicitly, because an object spread is measurably slower on this hot path.
    const { frames, size, etag, preamble, headerLength, version } = entry
    const metadata = entry.flatMetadata ? { ...entry.flatMetadata } : JSON.parse(entry.metadataJson)
    const modified = new Date(entry.modified.getTime())
    return {
      frames,
      metadata,
      size,
      etag,
      preamble,
      headerLength,
      version,
      modified,
      release: () => releaseEntry(entry),
    }
  }

  /**
   * @param {string} cacheKey
   * @param {UnlockedContainer} unlocked The cache keeps a copy of it.
   * @param {{ maxAge?: number, services?: Key[] }} [origin]
   */
  set(cacheKey, { metadata, frames, modified, ...otherFields }, { maxAge = MAX_AGE_MS, services = [] } = {}) {
    const ttl = Math.floor(Math.min(maxAge, MAX_AGE_MS))
    if (!this.#entries || ttl < 1) return
    const metadataJson = JSON.stringify(metadata)
    const flatMetadata = Object.values(metadata).some((value) => typeof value === 'object')
      ? undefined
      : { ...metadata }
    const copies = { frames: frames.clone(), metadataJson, flatMetadata, modified: new Date(modified) }
    this.#entries.set(cacheKey, { ...otherFields, ...copies, services, referenceCount: 1 }, { ttl })
  }

  /**
   * Opens a header and caches a copy. If the file key came from a key service's cache, its age in that cache is deducted
   * from the entry's TTL.
   * @param {string} cacheKey
   * @param {Key[]} keys
   * @param {() => Promise<{ unlocked: UnlockedContainer, context?: Uint8Array }>} open
   * @returns {Promise<UnlockedContainer>}
   */
  async fill(cacheKey, keys, open) {
    const epoch = this.#epoch
    const { unlocked, context } = await open()
    const services = keys.filter(({ type }) => type === 'service')
    const maxAge = services.length
      ? getRemainingCacheTime(services, await computeBinding(unlocked.preamble, context))
      : undefined
    if (epoch === this.#epoch) this.set(cacheKey, unlocked, { maxAge, services })
    else forgetFileKeys(services)
    return unlocked
  }

  /** @param {string} [id] If omitted, every entry is evicted. */
  forget(id) {
    this.#epoch++
    for (const cacheKey of [...(this.#entries?.keys() ?? [])]) {
      if (id !== undefined && cacheKey.split('/').slice(2).join('/') !== id) continue
      forgetFileKeys(this.#entries?.get(cacheKey)?.services ?? [])
      this.delete(cacheKey)
    }
  }

  /** @param {string} cacheKey */
  delete(cacheKey) {
    this.#entries?.delete(cacheKey)
  }
}
