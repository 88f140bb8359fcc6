// The store interface, and the argument and condition checks that all stores share.

import { checkInteger, rejectMisspelledOptions, createTypeError } from '../arguments.js'
import { createObjectExistsError, createObjectChangedError } from './errors.js'
import { checkId } from './id.js'

/**
 * What a vault needs from a back end. A store sees ciphertext only.
 *
 * A method fails with a ChunkcryptError: `NOT_FOUND`, `EXISTS`, `CHANGED`, `UNSUPPORTED`, or `STORE_FAILED` with the
 * driver's error as its cause. Two errors pass through as they are: an abort's reason, and the error of a write's
 * source.
 *
 * A vault checks ids and arguments before its store sees them. The built-in stores can also be called directly, so they
 * check again, with the functions below, and fail with `INVALID_ID` or a TypeError.
 *
 * A function ignores options that it does not know, and a condition must never be ignored. So `write`, `remove` and
 * `list` each name the options that they honour, in a `supports` property of the function itself. A method that wraps
 * another has no such property until its author adds one. `capabilities.js` is the only reader of these properties.
 *
 * @typedef {object} Store
 * @property {(id: string, options?: StoreReadOptions) => Promise<StoreRead>} read
 *   Reads a range, clamped to the end of the object. It fetches no more than it needs for that range.
 * @property {StoreWrite & { supports?: readonly string[], getConditionalSizeLimit?: (id: string) => Promise<number> }} write
 *   Publishes atomically. The length is not known beforehand, and the store takes ownership of the buffers. It can
 *   support `overwrite` and `version`. If it has `supports`, it resolves to the version that it published. If that
 *   support depends on the server, `getConditionalSizeLimit` rejects with `UNSUPPORTED`, or resolves to the size from
 *   which `overwrite` is unsupported.
 * @property {StoreRemove & { supports?: readonly string[] }} remove
 *   Removing a missing object is not an error, unless `version` is set. It can support `version`.
 * @property {StoreList & { supports?: readonly string[], everyKey?: (prefix?: string) => AsyncIterable<KeyEntry> }} list
 *   It can support `after` and `limit`. With either, it lists in the order of the ids' UTF-8 bytes. With neither, the
 *   order is unspecified. A back end such as a bucket can also hold objects whose keys map to no valid id. `everyKey`
 *   lists those too. Its `prefix` is a hint.
 * @property {(id: string, version: string, bytes: Uint8Array) => Promise<WriteResult>} [replaceHeader]
 *   Atomically overwrites the first `bytes.length` bytes, and updates the version and modification time. A stale
 *   version is `CHANGED`.
 * @property {StoreCopy & { shortcutFor?: readonly Function[], supports?: readonly string[] }} [copy]
 *   Does what a `read` into a `write` does, with all their conditions, without fetching the bytes. `shortcutFor` holds
 *   those two functions. `copy` is not called on a store that has replaced either, so no override is bypassed.
 *   A copy must not have the version of its source, so the vault writes such a copy a second time with a fresh header. A
 *   store whose versions depend only on content can avoid that second write by supporting `header`.
 * @property {(options: { olderThan: number }, scope?: SweepScope) => Promise<{ removed: number }>} [sweep]
 *   Removes data that killed writers abandoned more than `olderThan` milliseconds ago, and never a live upload. Only a
 *   built-in store is passed `scope`.
 * @property {(options: { prefix: string }) => Promise<void>} [removeEmptyFolders]
 *   For a back end that has directories: removes the empty ones that held, or could hold, ids with this prefix.
 * @property {(scope?: VersionScope) => Promise<boolean>} [keepsOldVersions]
 *   Whether the back end keeps replaced objects, as a versioned bucket does. An old key still opens those after a rekey.
 * @property {() => AsyncIterable<OldVersion>} [listOldVersions]
 *   Lists those replaced objects, so that a check for a key can read their headers.
 * @property {() => Promise<StoreLocation>} [locate]
 *   Where the objects are, so that two stores that overlap are detected. See location.js.
 */

/**
 * Two stores overlap if they have the same `namespace` on the same server, and one's `path` starts with the other's.
 * @typedef {object} StoreLocation
 * @property {string} namespace The kind of back end, and the bucket or table. It is 'file' for the file system.
 * @property {string} path What precedes each id in the namespace: a real path with its final slash, or a key prefix.
 * @property {string} [server] The server's name as the client was configured with it. Equal names are one server.
 *   Different names may be aliases.
 */

/**
 * Limits the sweep of an erasure or a rotation to the data that may belong to an id with one of `prefixes`.
 * @typedef {{ prefixes: string[], signal?: AbortSignal }} SweepScope
 */

/** @typedef {{ id?: string, prefix?: string }} VersionScope The objects in question, by default all. A store may ignore it. */
/** @typedef {{ name: string, versionId: string, object: { store: Store, id: string } }} OldVersion `object` reads it. */

/** @typedef {Required<Omit<Store, 'keepsOldVersions' | 'listOldVersions' | 'removeEmptyFolders' | 'locate'>> & Pick<Store, 'removeEmptyFolders' | 'locate'>} FullStore */

/**
 * @typedef {(id: string, source: AsyncIterable<Uint8Array>, options?: StoreWriteOptions)
 *   => Promise<WriteResult>} StoreWrite
 */
/** @typedef {(id: string, options?: StoreRemoveOptions) => Promise<void>} StoreRemove */
/** @typedef {(options?: StoreListOptions) => AsyncIterable<StoreEntry>} StoreList */
/** @typedef {(from: string, to: string, options?: StoreCopyOptions) => Promise<StoreWritten>} StoreCopy */

/**
 * @typedef {object} StoreReadOptions
 * @property {number} [offset] Default 0.
 * @property {number} [length] Default: to the end. A length of 0 only checks the version, and its body need not be
 *   read or ended.
 * @property {string} [version] Fails with `CHANGED` unless the object is there and has this version.
 * @property {AbortSignal} [signal] Also aborts the body immediately, and releases its resources.
 * @property {boolean} [settle] An interrupted `replaceHeader` can leave a copy of the old header in the store. With this
 *   option, a read from offset 0 first removes that copy, and fails if it cannot.
 */

/**
 * @typedef {object} StoreRead
 * @property {number} size The size of the whole object, not of the range.
 * @property {string} version An opaque identifier of the object's content, which changes whenever a byte does.
 * @property {Date} modified
 * @property {string} [type] The media type that the back end has for the object, if it keeps one.
 * @property {string} [encoding] Likewise, its Content-Encoding. `body` is never decoded.
 * @property {boolean} [isLocal] The bytes cross no network, so `verifyDownload` does not read them again.
 * @property {() => Promise<import('./verify-download.js').ObjectChecksum | undefined>} [findChecksum] Of this version.
 * @property {AsyncIterable<Uint8Array>} body Yields exactly the bytes of the range, all of one version, or throws. It
 *   never ends early. The caller consumes it or calls its iterator's `return`, which releases its resources even if
 *   `next` was never called. A stalled connection is `STORE_FAILED`; a paused consumer is never timed out. The caller
 *   owns the yielded buffers (see buffers.js).
 */

/**
 * The condition check and the publish are one atomic step, across processes. At most one condition may be set.
 * @typedef {object} StoreWriteOptions
 * @property {AbortSignal} [signal]
 * @property {boolean} [overwrite] If false, publishes only if the id is unused, else fails with `EXISTS`.
 * @property {string} [version] Publishes only over this version, else fails with `CHANGED`.
 * @property {number} [size] A hint: the approximate size of the source in bytes.
 * @property {Date} [modified] A hint: the object's modification time. Only the file store uses it.
 * @property {{ id: string, version: string }} [copyOf] A hint: the object in this store of which the source is a copy.
 *   The S3 store gives the new object the attributes that `copy` would.
 */

/**
 * @typedef {object} StoreWritten
 * @property {string} version The version that `read` reports until the object changes again.
 * @property {number} [otherLinks] From the file store: how many other hard links still hold the replaced bytes.
 */

/**
 * A `StoreWritten`, or nothing. The type is `any` so that a store may resolve to either, and so that a wrapper which is
 * declared to return `Promise<void>` can return what the inner store does.
 * @typedef {any} WriteResult
 */

/**
 * `overwrite` and `version` are conditions on the destination. With `sourceVersion`, the copy fails with `CHANGED` unless
 * the source has that version. A copy never mixes two versions, so even without that option it may fail with `CHANGED` if
 * the source is replaced meanwhile.
 * `header` replaces the copy's first `header.length` bytes, in the same step that publishes it.
 * @typedef {StoreWriteOptions & { sourceVersion?: string, header?: Uint8Array }} StoreCopyOptions
 */

/**
 * @typedef {object} StoreRemoveOptions
 * @property {string} [version] Removes only this version. Fails with `CHANGED` if the object has another, or is gone.
 */

/**
 * @typedef {object} StoreListOptions
 * @property {string} [prefix] Only the ids that start with it.
 * @property {string} [after] Only the ids that sort after it. It need not be an id that exists.
 * @property {number} [limit] At most this many, and fewer only if there are no more. At least 1.
 * @property {'/'} [delimiter] A hint: of each subdirectory below `prefix`, one object is enough, and the store may omit the
 *   others. It may omit the whole subdirectory that contains `after`.
 */

/** @typedef {{ prefix: string, after: string, limit: number, delimiter?: '/' }} ListPage With no limit, `limit` is Infinity. */

/** @typedef {{ id: string, size: number, modified: Date }} StoreEntry `size` counts stored bytes. */

/**
 * One object that `everyKey` found. `name` is its key without the store's prefix, and need not be a valid id, so the
 * object is read through `object`.
 * @typedef {{ name: string, size: number, object: { store: Store, id: string } }} KeyEntry
 */

const READ_OPTIONS = ['offset', 'length', 'version', 'signal', 'settle']
/** The options of `write` and `copy` that are unsafe to ignore when misspelled. */
const WRITE_OPTIONS = ['overwrite', 'version', 'sourceVersion', 'signal']

/**
 * @param {string} id
 * @param {StoreReadOptions} [options]
 * @returns {{ offset: number, length: number, version?: string, signal?: AbortSignal }}
 */
export function checkRead(id, options = {}) {
  rejectMisspelledOptions(options, READ_OPTIONS)
  const { offset = 0, length = Infinity, version, signal } = options
  checkId(id)
  checkInteger('offset', offset, 0)
  if (length !== Infinity) checkInteger('length', length, 0)
  signal?.throwIfAborted()
  return { offset, length, version, signal }
}

/**
 * @param {string} id
 * @param {StoreWriteOptions} [options]
 * @returns {StoreWriteOptions & { overwrite: boolean }}
 */
export function checkWrite(id, options = {}) {
  rejectMisspelledOptions(options, WRITE_OPTIONS)
  const { overwrite = true, version, signal } = options
  checkId(id)
  if (typeof overwrite !== 'boolean') throw createTypeError('overwrite', 'true or false', overwrite)
  if (!overwrite && version !== undefined) throw new TypeError('"version" cannot be given with "overwrite: false"')
  signal?.throwIfAborted()
  return { overwrite, version, signal }
}

/**
 * @param {string} id
 * @param {StoreRemoveOptions} [options]
 * @returns {StoreRemoveOptions}
 */
export function checkRemove(id, options = {}) {
  rejectMisspelledOptions(options, ['version'])
  checkId(id)
  return { version: options.version }
}

/**
 * Throws EXISTS or CHANGED unless `conditions` hold.
 * @param {string} id
 * @param {string | undefined} currentVersion The object's version, or undefined if it does not exist.
 * @param {StoreWriteOptions} conditions
 */
export function checkConditions(id, currentVersion, { overwrite, version }) {
  if (overwrite === false && currentVersion !== undefined) throw createObjectExistsError(id)
  if (version !== undefined && currentVersion !== version) throw createObjectChangedError(id)
}

/**
 * @param {StoreListOptions} [options]
 * @returns {ListPage}
 */
export function checkList(options = {}) {
  rejectMisspelledOptions(options, ['prefix', 'after', 'limit', 'delimiter'])
  const { prefix = '', after = '', limit = Infinity, delimiter } = options
  if (typeof prefix !== 'string') throw createTypeError('prefix', 'a string', prefix)
  if (typeof after !== 'string') throw createTypeError('after', 'a string', after)
  // Servers disagree on how a NUL or a lone surrogate sorts, and no id has either.
  if (!after.isWellFormed() || after.includes('\0')) {
    const error = new RangeError('"after" must be well-formed text without a NUL, such as the last id of a page')
    throw Object.assign(error, { status: 400 })
  }
  if (limit !== Infinity) checkInteger('limit', limit, 1)
  if (delimiter !== undefined && delimiter !== '/') throw new RangeError('"delimiter" must be "/"')
  return { prefix, after, limit, delimiter }
}

/**
 * @param {Uint8Array} bytes A new header.
 * @param {number} size The object's size.
 */
export function checkHeaderFits(bytes, size) {
  if (bytes.length <= size) return
  throw new RangeError(`"bytes" must fit in the object's ${size} bytes, but has ${bytes.length}`)
}
