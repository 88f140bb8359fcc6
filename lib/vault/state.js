// A vault's internal state. It is stored outside the class, so that other modules can access it and users cannot.

import { getPoolWorkers } from '#platform'
import { checkBoolean, checkInteger, checkOptions, createTypeError } from '../arguments.js'
import { pickSigningOptions, resolveCipherSettings, SIGNING_OPTIONS } from '../container/options.js'
import { ActivityTracker } from './activity.js'
import { HeaderCache } from './header-cache.js'
import { Keyring } from './keyring.js'

/** @import { CipherOptions, Pool } from '../container/options.js' */
/** @import { Workers } from '../engine/batch.js' */
/** @import { SigningOptions } from '../keys/envelope.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { Vault, VaultOptions } from './vault.js' */

/**
 * @typedef {object} VaultState
 * @property {Store} store
 * @property {Keyring} keyring
 * @property {SigningOptions} signing
 * @property {boolean} hasKeyFunction Whether `key` or `oldKeys` is a function.
 * @property {boolean | undefined} bindIds Undefined, the default, records each id in its object's metadata.
 * @property {string[]} [idPrefixes] For a store that is a subdirectory of the one that recorded the ids: see `Credentials`.
 *   It is not a public option.
 * @property {boolean} rebinding
 * @property {boolean} isStaging Whether this is the view of the store that holds unfinished uploads.
 * @property {HeaderCache} cache
 * @property {Workers} workers
 * @property {Required<CipherOptions> & { pool?: Pool }} writeOptions The options of every container that the vault writes.
 * @property {ActivityTracker} activity
 */

const OPTIONS = [
  'store',
  'key',
  'oldKeys',
  'bindIds',
  'rebinding',
  'cacheSize',
  'cipher',
  'chunkSize',
  'pool',
  ...SIGNING_OPTIONS,
]

/**
 * @param {VaultOptions} options
 * @returns {VaultState}
 */
export function createVaultState(options) {
  const { store, bindIds, rebinding = false, cacheSize = 1000, pool } = checkOptions(options, OPTIONS)
  if (typeof store?.read !== 'function') throw createTypeError('store', 'a store, such as fileStore(dir)', store)
  if (bindIds !== undefined) checkBoolean('bindIds', bindIds)
  checkBoolean('rebinding', rebinding)
  const keyring = new Keyring(options)
  return {
    store,
    keyring,
    signing: pickSigningOptions(options),
    hasKeyFunction: keyring.fixed === undefined,
    bindIds,
    rebinding,
    isStaging: false,
    cache: new HeaderCache(checkInteger('cacheSize', cacheSize, 0, 1_000_000)),
    workers: getPoolWorkers(pool),
    writeOptions: { ...resolveCipherSettings(options), pool },
    activity: new ActivityTracker(),
  }
}

/** @type {WeakMap<object, VaultState>} */
const states = new WeakMap()

/**
 * @param {Vault} vault
 * @param {VaultState} state
 */
export function setVaultState(vault, state) {
  states.set(vault, state)
}

/**
 * @overload
 * @param {Vault} vault
 * @returns {VaultState}
 */
/**
 * @overload
 * @param {unknown} vault
 * @returns {VaultState | undefined} Undefined for a value that is not a vault.
 */
/** @param {any} vault */
export function getVaultState(vault) {
  return states.get(vault)
}

/**
 * Makes `vault.idle()` wait for `promise`, an operation outside the vault's methods such as a request or a hook.
 * @template T
 * @param {Vault} vault
 * @param {Promise<T>} promise
 * @returns {Promise<T>} Settles as `promise` does.
 */
export const trackVaultActivity = (vault, promise) => getVaultState(vault).activity.track(promise)
