// The S3 store. Each object is one S3 object, and its version is the server-assigned ETag. In this directory, "ETag"
// always means that one, and "key" means an object's name in the bucket.
//
// - bucket.js sends every request, responses.js checks the responses, and failures.js translates the errors.
// - read.js, list.js and list-level.js read the bucket.
// - write.js changes it. multipart.js describes how an upload works, and which files take part.

import { checkText } from '../../arguments.js'
import { checkTimeout } from '../../durations.js'
import { quote } from '../../errors.js'
import { declareAllCapabilities } from '../capabilities.js'
import { checkList, checkRead, checkRemove, checkWrite } from '../contract.js'
import { EXTENSION, checkId, isId } from '../id.js'
import { createUnsupportedMethods } from '../shared/unsupported-methods.js'
import { MemoryBudget } from '../shared/budget.js'
import { Bucket } from './bucket.js'
import { isKeyOfId, listEveryKey, listObjects } from './list.js'
import { checkPrefixIsListable } from './prefix-alias.js'
import { PrefetchLimit } from './read-ahead.js'
import { listLevel } from './list-level.js'
import { readObject } from './read.js'
import { sweepUploads } from './sweep.js'
import { listNoncurrentVersions } from './versions.js'
import { Writer } from './write.js'

/** @import { Store } from '../contract.js' */
/** @import { Connection } from './bucket.js' */

/** @typedef {Required<Omit<Store, 'removeEmptyFolders'>>} S3Store */

/**
 * @typedef {object} S3Settings
 * @property {number | string} [timeout] The idle timeout: milliseconds, or text. Default `'30s'`.
 * @property {number | string} [retryFor] How long to retry during an outage, in milliseconds or as a duration such as
 *   "2m". By default a request gets at most 3 attempts.
 * @property {number} [maxBytesInFlight] The memory that all the store's uploads and downloads share. Default 128 MiB.
 * @property {number} [partSize] A fixed size for every part, from 5 MiB to 4 GiB. An object has at most 10,000 parts.
 *   By default parts have 8 MiB, and grow after 31 GiB.
 * @property {boolean} [singleWriter] Declares that this store is the only writer of these objects. If the server cannot
 *   enforce a condition, the store then checks it with a HEAD before the request.
 * @property {boolean} [dropUnreadableAttributes] Allows an edit or a copy to drop the lock, tags or grants that the
 *   credentials may not read. By default it fails.
 */

export const S3_SETTINGS = [
  'timeout',
  'retryFor',
  'maxBytesInFlight',
  'partSize',
  'singleWriter',
  'dropUnreadableAttributes',
]

const DEFAULT_BYTES_IN_FLIGHT = 128 * 2 ** 20

/** With the longest id and the extension, this fills the 1,024 bytes that S3 allows for a key. */
export const MAX_PREFIX_BYTES = 220

/**
 * The objects below one prefix of a bucket. They can be reached by id or by exact key, and the stores for both share
 * one memory budget and all that is known about the server.
 */
export class S3Directory {
  #bucket
  #prefix
  #writer
  #prefetchLimit

  /**
   * @param {Connection} connection
   * @param {{ bucket: string, prefix: string }} location
   * @param {S3Settings} settings `retryFor` is not read here, because `connection.networkPolicy` already has it.
   */
  constructor(connection, { bucket, prefix }, settings) {
    const { timeout = connection.networkPolicy.defaultTimeout, maxBytesInFlight = DEFAULT_BYTES_IN_FLIGHT } = settings
    const budget = new MemoryBudget(maxBytesInFlight)
    this.#bucket = new Bucket(connection, checkText('bucket', bucket), checkTimeout('timeout', timeout))
    this.#prefix = prefix
    this.#writer = new Writer(this.#bucket, prefix, { ...settings, maxBytesInFlight, budget })
    this.#prefetchLimit = new PrefetchLimit(budget.buffering)
  }

  /**
   * @param {(key: string) => unknown} [onSkippedKey] Awaited for each key that a listing skips because it maps to no valid id.
   * @returns {S3Store} A store that keeps each object at `<prefix><id>.ccr`.
   */
  createStore(onSkippedKey) {
    const [bucket, prefix] = [this.#bucket, this.#prefix]
    /** @param {string} id */
    const toTarget = (id) => ({ name: id, key: prefix + id + EXTENSION })

    /** @type {S3Store} */
    const store = {
      ...this.#createObjectMethods(toTarget),
      list: (options) =>
        this.#checkListing(
          (options?.delimiter ? listLevel : listObjects)(bucket, prefix, checkList(options), onSkippedKey),
        ),
      copy: async (from, to, options = {}) => {
        const source = { ...toTarget(checkId(from)), version: options.sourceVersion, signal: options.signal }
        return this.#writer.copy(source, { ...checkWrite(to, options), ...toTarget(to) }, options.header)
      },
      locate: () => bucket.locate(prefix),
      listOldVersions: () => this.#listOldVersions(),
      async sweep({ olderThan }, scope) {
        await checkPrefixIsListable(bucket, prefix)
        return sweepUploads(bucket, prefix, olderThan, scope)
      },
    }
    store.list.everyKey = (namePrefix = '') => this.#checkListing(this.#listEveryKey(namePrefix, onSkippedKey))
    store.write.getConditionalSizeLimit = (id) => this.#writer.getConditionalSizeLimit(toTarget(id))
    store.copy.supports = ['header']
    return declareAllCapabilities(store)
  }

  /**
   * @param {string} key The exact key. No prefix or extension is added.
   * @param {string} name The name used in messages.
   * @returns {{ store: Store, id: string }} A store that holds only this object.
   */
  createSingleObjectStore(key, name) {
    const { list } = createUnsupportedMethods('UNSUPPORTED', `${quote(name)} is one object, so it cannot be listed.`)
    const locate = () => this.#bucket.locate(key)
    const listOldVersions = () => this.#listOldVersions(key)
    const methods = this.#createObjectMethods(() => ({ name, key }))
    const store = declareAllCapabilities({ ...methods, list, locate, listOldVersions })
    return { store, id: isId(key) ? key : 'object' }
  }

  /**
   * @template Entry
   * @param {AsyncIterable<Entry>} listing It has not started.
   */
  async *#checkListing(listing) {
    await checkPrefixIsListable(this.#bucket, this.#prefix)
    yield* listing
  }

  /** @param {string} [exactKey] By default, the versions of every key below the prefix are listed. */
  async *#listOldVersions(exactKey) {
    for await (const { key, versionId } of this.#checkListing(
      listNoncurrentVersions(this.#bucket, exactKey ?? this.#prefix),
    )) {
      if (exactKey !== undefined && key !== exactKey) continue
      const name = exactKey ?? key.slice(this.#prefix.length)
      const { read } = this.#createObjectMethods(() => ({ name, key, versionId }))
      const unsupportedMethods = createUnsupportedMethods(
        'UNSUPPORTED',
        `An older version of ${quote(name)} is read-only.`,
      )
      yield { name, versionId, object: { store: { ...unsupportedMethods, read }, id: 'object' } }
    }
  }

  /**
   * @param {string} namePrefix
   * @param {(key: string) => unknown} [onSkippedKey]
   */
  async *#listEveryKey(namePrefix, onSkippedKey) {
    // MinIO rejects a prefix whose last segment is "." or "..".
    for await (const { key, size } of listEveryKey(this.#bucket, this.#prefix + namePrefix.replace(/\.+$/, ''))) {
      if (!isKeyOfId(key, this.#prefix)) await onSkippedKey?.(key)
      const name = key.slice(this.#prefix.length)
      yield { name, size, object: this.createSingleObjectStore(key, name) }
    }
  }

  /**
   * @param {(id: string) => { name: string, key: string }} toTarget Returns an id's key, and its name in messages.
   * @returns {Pick<S3Store, 'read' | 'write' | 'remove' | 'replaceHeader' | 'keepsOldVersions'>}
   */
  #createObjectMethods(toTarget) {
    const [bucket, writer, prefetchLimit] = [this.#bucket, this.#writer, this.#prefetchLimit]
    return {
      async read(id, options) {
        const { offset, length, version, signal } = checkRead(id, options)
        return readObject(bucket, { ...toTarget(id), version, signal }, { offset, length }, prefetchLimit)
      },
      write: async (id, source, options = {}) => {
        const { size, signal, copyOf } = options
        const original = copyOf && { ...toTarget(checkId(copyOf.id)), version: copyOf.version, signal }
        return writer.write({ ...checkWrite(id, options), ...toTarget(id) }, source, { size, copyOf: original })
      },
      remove: async (id, options) => writer.remove({ ...checkRemove(id, options), ...toTarget(id) }),
      replaceHeader: async (id, version, bytes) => writer.replaceHeader({ ...toTarget(checkId(id)), version }, bytes),
      keepsOldVersions: () => bucket.keepsOldVersions(),
    }
  }
}
