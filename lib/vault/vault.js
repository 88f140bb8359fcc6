// A vault: named, encrypted objects in a store.
//
// The class is only a facade. Its state is in state.js. A single-object method validates its arguments into an
// ObjectCall, and delegates to put.js, reading.js, update.js, copy.js, move.js or removal.js. listing.js and rekey.js
// implement the bulk operations. Every write is committed through commit.js.
//
// Invariants:
// - A vault takes no lock, since other processes may share its store. A read-modify-write is conditional on the version
//   that was read, and the store rejects it with CHANGED on a version mismatch.
// - The header cache saves reads and is never authoritative: each read of a cached object is conditional on its version.
// - Unfinished uploads are in the same store, under ids that start with STAGING. A user cannot address or list those.

import { checkOptions, copyOptions } from '../arguments.js'
import { checkDuration } from '../durations.js'
import { isTraced, traceOperation } from './activity.js'
import { updateObject } from './update.js'
import { copyObject } from './copy.js'
import { listVault } from './listing.js'
import { moveObject } from './move.js'
import { OBJECT_OPTIONS, ObjectCall } from './object-call.js'
import { putObject } from './put.js'
import {
  createObjectStream,
  hasObject,
  inspectObject,
  openObject,
  openObjectRange,
  readObjectBytes,
  statObject,
  verifyObject,
  withRangeTracing,
} from './reading.js'
import { removeAll, removeObject, sweepStore } from './removal.js'
import { rekeyVault } from './rekey.js'
import { createVaultState, setVaultState, getVaultState } from './state.js'

/** @import { EncryptedFile } from '../container/encrypted-file.js' */
/** @import { ContainerInfo } from '../container/open.js' */
/** @import { CipherOptions, Pool } from '../container/options.js' */
/** @import { DataSource } from '../container/pump.js' */
/** @import { FileInfo } from '../container/range-reader.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata, MetadataInput } from '../format/metadata.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { Store, StoreListOptions } from '../stores/contract.js' */
/** @import { UpdateOptions } from './update.js' */
/** @import { CopyOptions } from './copy.js' */
/** @import { KeyFunction } from './keyring.js' */
/** @import { DetailOptions, DirectoryEntry, VaultEntry } from './listing.js' */
/** @import { PutConditions } from './put.js' */
/** @import { VerifyOptions } from './reading.js' */
/** @import { RemovalOptions, RemovalReport } from './removal.js' */
/** @import { RotationOptions, RotationReport } from './rekey.js' */

/**
 * @typedef {object} VaultSettings
 * @property {Store} store
 * @property {KeyOption | KeyFunction} [key] Encrypts and decrypts. A function is called with each object's id. Omit it
 *   only if every call passes its own `key`.
 * @property {KeyOption | KeyFunction} [oldKeys] These only decrypt.
 * @property {boolean} [bindIds] By default each object's metadata records its id, so that swapped or renamed objects fail
 *   with `WRONG_CONTEXT`. If true, the id is the object's context instead. If false, nothing is recorded or checked.
 * @property {boolean} [rebinding] For migrating `bindIds`: reads both bound and unbound objects, and makes `rekey`
 *   convert them.
 * @property {number} [cacheSize] The maximum number of cached headers. Default 1,000.
 * @property {Pool} [pool]
 */

/** @typedef {VaultSettings & CipherOptions & import('../keys/envelope.js').SigningOptions} VaultOptions */

/**
 * @typedef {object} ObjectOptions
 * @property {KeyOption} [key] Overrides all the vault's keys for this call.
 * @property {KeyOption} [signingKey] Overrides the vault's for this call.
 * @property {KeyOption} [signers] Overrides the vault's for this call.
 * @property {string | Uint8Array} [context] Incompatible with `bindIds`.
 * @property {AbortSignal} [signal]
 */

/** @typedef {{ id: string, size: number, metadata: Metadata, etag: string }} StoredFile */

/** @typedef {StoredFile & { modified: Date }} FileStats */

/** @typedef {Pick<Vault, 'put' | 'open' | 'openRange' | 'inspect' | 'list' | 'remove'>} StagingVault */

/** Named, encrypted objects in a store. */
export class Vault {
  /** @param {VaultOptions} options */
  constructor(options) {
    setVaultState(this, createVaultState(options))
  }

  get #state() {
    return getVaultState(this)
  }

  /**
   * Runs `operation` and traces it, and tracks it so that `idle` can wait for it.
   * @template T
   * @param {import('./activity.js').VaultEvent} event
   * @param {(state: import('./state.js').VaultState) => Promise<T>} operation Called synchronously.
   * @returns {Promise<T>}
   */
  async #runOperation(event, operation) {
    const state = this.#state
    const endOperation = state.activity.begin()
    try {
      return await traceOperation(state, event, operation)
    } finally {
      endOperation()
    }
  }

  /**
   * Encrypts `source` and stores it atomically. On failure, it closes `source`.
   * @param {string} id
   * @param {DataSource} source
   * @param {ObjectOptions & PutConditions & { metadata?: MetadataInput }} [options]
   * @returns {Promise<StoredFile>}
   */
  put(id, source, options = {}) {
    const writing = traceOperation(this.#state, { operation: 'put', id }, (state) =>
      putObject(state, id, source, options),
    )
    return this.#state.activity.track(writing)
  }

  /**
   * Reads an object, or a range of it, into memory. A size that does not fit in one buffer is `TOO_LARGE`.
   * @param {string} id
   * @param {ObjectOptions & Partial<ByteRange>} [options]
   * @returns {Promise<import('../engine/platform.js').Bytes>}
   */
  get(id, options = {}) {
    return this.#runOperation({ operation: 'get', id }, (state) =>
      readObjectBytes(new ObjectCall(state, id, options, ['start', 'end']), options),
    )
  }

  /**
   * Streams an object, or a range of it. The stream opens the object at its first read, and closes it when it ends or is
   * destroyed.
   * @param {string} id
   * @param {ObjectOptions & Partial<ByteRange>} [options]
   */
  createReadStream(id, options = {}) {
    return createObjectStream(new ObjectCall(this.#state, id, copyOptions(options), ['start', 'end']), options)
  }

  /**
   * Returns an object's authenticated plaintext size and metadata.
   * @param {string} id
   * @param {ObjectOptions} [options]
   * @returns {Promise<FileStats>}
   */
  stat(id, options = {}) {
    return this.#runOperation({ operation: 'stat', id }, (state) => statObject(new ObjectCall(state, id, options)))
  }

  /**
   * Whether the store has an object with this id. It needs no key, and authenticates nothing.
   * @param {string} id
   * @param {ObjectOptions} [options]
   * @returns {Promise<boolean>}
   */
  exists(id, options = {}) {
    return this.#runOperation({ operation: 'exists', id }, (state) => hasObject(new ObjectCall(state, id, options)))
  }

  /**
   * Opens an object for reading any of its ranges. Close the file when you are done.
   * @param {string} id
   * @param {ObjectOptions} [options]
   * @returns {Promise<EncryptedFile>}
   */
  open(id, options = {}) {
    return this.#runOperation({ operation: 'open', id }, (state) => openObject(new ObjectCall(state, id, options)))
  }

  /**
   * Opens an object and starts reading one range. On a header cache hit, that takes one store read. Resolves only after
   * the first buffer has been authenticated.
   * @param {string} id
   * @param {import('./reading.js').RangeSelector} choose Returns the range, or undefined. It is called again if the
   *   object was replaced, so its `file` may be stale: send clients the one in the result.
   * @param {ObjectOptions} [options]
   * @returns {Promise<{ file: FileInfo, body?: AsyncIterableIterator<Uint8Array> }>} An empty range has no `body`. Read
   *   a body to its end, or call its `return`.
   */
  openRange(id, choose, options = {}) {
    const event = { operation: 'openRange', id, bytes: 0 }
    return this.#runOperation(event, (state) =>
      openObjectRange(new ObjectCall(state, id, options), isTraced(state) ? withRangeTracing(choose, event) : choose),
    )
  }

  /**
   * Describes an object's header, including its key ids. With `options.key`, it also authenticates the header and
   * returns the metadata.
   * @param {string} id
   * @param {ObjectOptions} [options]
   * @returns {Promise<ContainerInfo & { etag: string }>}
   */
  inspect(id, options = {}) {
    return this.#runOperation({ operation: 'inspect', id }, (state) => {
      const { key, ...otherOptions } = checkOptions(options, OBJECT_OPTIONS)
      const keylessOptions = 'signers' in options ? otherOptions : { signal: options.signal }
      return inspectObject(new ObjectCall(state, id, key === undefined ? keylessOptions : options))
    })
  }

  /**
   * Authenticates every frame of an object. It continues past damaged frames, and the error lists every lost range.
   * @param {string} id
   * @param {ObjectOptions & VerifyOptions} [options]
   * @returns {Promise<{ size: number, metadata: Metadata }>}
   */
  verify(id, options = {}) {
    return this.#runOperation({ operation: 'verify', id }, (state) =>
      verifyObject(new ObjectCall(state, id, options, ['onProgress']), options),
    )
  }

  /**
   * Updates metadata fields, which changes the ETag. Only the header is written, if it still fits.
   * @param {string} id
   * @param {ObjectOptions & UpdateOptions} options
   * @returns {Promise<StoredFile>}
   */
  update(id, options) {
    return this.#runOperation({ operation: 'update', id }, (state) =>
      updateObject(new ObjectCall(state, id, options, ['ifMatch']), options),
    )
  }

  /**
   * Copies an object, server-side if the store supports it. It re-encrypts if the destination has a different context or
   * another tenant's key.
   * @param {string} from
   * @param {string} to
   * @param {ObjectOptions & CopyOptions} [options]
   * @returns {Promise<StoredFile>}
   */
  copy(from, to, options = {}) {
    return this.#runOperation({ operation: 'copy', id: from, to }, (state) => copyObject(state, { from, to }, options))
  }

  /**
   * Copies, then removes the source unless it was modified concurrently. A crash between the steps leaves both objects.
   * @param {string} from
   * @param {string} to
   * @param {ObjectOptions & CopyOptions} [options]
   * @returns {Promise<StoredFile>}
   */
  move(from, to, options = {}) {
    return this.#runOperation({ operation: 'move', id: from, to }, (state) => moveObject(state, { from, to }, options))
  }

  /**
   * Removes an object. A missing object is not an error, unless `ifMatch` is set.
   * @param {string} id
   * @param {ObjectOptions & { ifMatch?: import('./object-call.js').EtagCondition }} [options]
   * @returns {Promise<void>}
   */
  remove(id, options = {}) {
    return this.#runOperation({ operation: 'remove', id }, (state) =>
      removeObject(new ObjectCall(state, id, options, ['ifMatch']), options.ifMatch),
    )
  }

  /**
   * Removes every object below a prefix that ends in a slash, the unfinished uploads and upload records for such ids, and
   * the directories that this leaves empty. Check `failed`, and run it again if that is not empty.
   * @param {RemovalOptions} options
   * @returns {Promise<RemovalReport>}
   */
  removeAll(options) {
    return this.#runOperation({ operation: 'removeAll', prefix: options?.prefix }, (state) => removeAll(state, options))
  }

  /**
   * Lists objects in the order of their ids. Without `details`, it opens none.
   * @overload
   * @param {StoreListOptions & DetailOptions & { delimiter?: undefined }} [options]
   * @returns {AsyncIterable<VaultEntry>}
   */
  /**
   * With `delimiter`, it yields `{ prefix }` for each subdirectory, instead of the objects in it.
   * @overload
   * @param {StoreListOptions & DetailOptions} options
   * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
   */
  /**
   * @param {StoreListOptions & DetailOptions} [options]
   * @returns {AsyncIterable<VaultEntry | DirectoryEntry>}
   */
  list(options = {}) {
    return listVault(this.#state, options)
  }

  /**
   * Adds a slot for every `key` to each object, and removes the slots of `oldKeys`. Other slots are preserved. It can run
   * while the store is served, and can be rerun after an interruption. Check `failed` before you discard a key.
   * @param {RotationOptions} [options]
   * @returns {Promise<RotationReport>}
   */
  rekey(options = {}) {
    return this.#runOperation({ operation: 'rekey', prefix: options?.prefix }, (state) => rekeyVault(state, options))
  }

  /**
   * Zeroes the cached keys of one object, or of all, so that the next read must open the header again. Open files
   * keep their keys.
   * @param {string} [id]
   */
  forget(id) {
    const { cache, keyring } = this.#state
    cache.forget(id === undefined ? undefined : new ObjectCall(this.#state, id, {}).storedId)
    keyring.forget()
  }

  /**
   * Resolves when no operation, cleanup or hook is pending, so that the process can exit without data loss. It does not
   * reject new operations, so close the server first. It does not wait for a file from `open` or a body from `openRange`.
   * @returns {Promise<void>}
   */
  idle() {
    return this.#state.activity.idle()
  }

  /**
   * Removes the orphaned data of killed processes from the store. It never removes an active upload.
   * @param {{ olderThan?: import('../durations.js').Duration }} [options] Default `'1d'`.
   * @returns {Promise<{ removed: number }>}
   */
  sweep(options = {}) {
    return this.#runOperation({ operation: 'sweep' }, async ({ store }) => {
      const { olderThan = '1d' } = checkOptions(options, ['olderThan'])
      return sweepStore(store, checkDuration('olderThan', olderThan))
    })
  }
}

/**
 * @param {VaultOptions} options
 * @returns {Vault}
 */
export const createVault = (options) => new Vault(options)

/**
 * Creates a vault for the unfinished uploads in the store of `vault`. Its ids never collide with those of `vault`, and
 * each of its objects is bound to its id.
 * @param {Vault} vault
 * @returns {StagingVault}
 */
export function createStagingVault(vault) {
  const state = getVaultState(vault)
  const staging = new Vault({ store: state.store, cacheSize: 0, ...state.writeOptions })
  // Staged bytes are signed again in the finished file, so without `signers`, only those of `signingKey` are trusted.
  const { signingKey } = state.signing
  const signing = { ...(signingKey && { signers: signingKey }), ...state.signing }
  setVaultState(staging, { ...state, signing, bindIds: true, rebinding: false, isStaging: true })
  return staging
}
