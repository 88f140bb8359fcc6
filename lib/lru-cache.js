/**
 * @template V
 * @typedef {object} Entry
 * @property {V} value
 * @property {number} size
 * @property {{ wall: number, monotonic: number }} [expires] An entry expires when either clock reaches its deadline. The
 *   monotonic clock stops while a machine sleeps, and the wall clock can be set back.
 * @property {any} [timer]
 */

/**
 * The library's one bounded cache. Its options have the names of those of the lru-cache package, which itself would
 * take a third of the browser's size budget, and slow every start of the command line.
 * @template K, V
 */
export class LRUCache {
  /**
   * The least recently used entry comes first.
   * @type {Map<K, Entry<V>>}
   */
  #entries = new Map()
  /** @type {Entry<V> | undefined} */
  #newest
  #size = 0
  #limits

  /**
   * @param {object} limits
   * @param {number} limits.max How many entries it holds.
   * @param {number} [limits.ttl] How many milliseconds an entry lives, however much it is used.
   * @param {boolean} [limits.ttlAutopurge] Removes an entry when it expires, and not only when it is next looked up.
   * @param {number} [limits.maxSize] The maximum total size of the entries.
   * @param {(value: V, key: K) => number} [limits.sizeCalculation]
   * @param {(value: V) => void} [limits.dispose] Called for each removed entry, whatever the reason.
   */
  constructor(limits) {
    this.#limits = limits
  }

  /** @param {K} key */
  get(key) {
    const entry = this.#entries.get(key)
    if (!entry) return undefined
    const { expires } = entry
    if (expires && (Date.now() >= expires.wall || performance.now() > expires.monotonic)) return void this.delete(key)
    if (entry !== this.#newest) {
      this.#entries.delete(key)
      this.#entries.set(key, (this.#newest = entry))
    }
    return entry.value
  }

  /**
   * @param {K} key
   * @param {V} value
   * @param {{ ttl?: number }} [options]
   */
  set(key, value, { ttl = this.#limits.ttl } = {}) {
    const { max, ttlAutopurge, maxSize = Infinity, sizeCalculation } = this.#limits
    /** @type {Entry<V>} */
    const entry = { value, size: sizeCalculation?.(value, key) ?? 0, expires: undefined, timer: undefined }
    this.delete(key)
    if (ttl !== undefined) {
      entry.expires = { wall: Date.now() + ttl, monotonic: performance.now() + ttl }
      if (ttlAutopurge) entry.timer = setTimeout(() => this.delete(key), ttl)
      // In Node, the timer must not keep the process alive.
      entry.timer?.unref?.()
    }
    this.#entries.set(key, (this.#newest = entry))
    this.#size += entry.size
    for (const oldest of this.#entries.keys()) {
      if (this.#entries.size <= max && this.#size <= maxSize) break
      this.delete(oldest)
    }
  }

  /** @param {K} key */
  delete(key) {
    const entry = this.#entries.get(key)
    if (!entry) return
    this.#entries.delete(key)
    if (entry === this.#newest) this.#newest = undefined
    this.#size -= entry.size
    clearTimeout(entry.timer)
    this.#limits.dispose?.(entry.value)
  }

  keys() {
    return this.#entries.keys()
  }

  values() {
    return Array.from(this.#entries.values(), ({ value }) => value)
  }

  clear() {
    for (const key of this.#entries.keys()) this.delete(key)
  }
}
