import { Keyring } from '../vault/keyring.js'
import { getVaultState, setVaultState } from '../vault/state.js'
import { Vault } from '../vault/vault.js'

/** @import { KeyFunction } from '../vault/keyring.js' */

/**
 * Returns a view of `vault` that writes with the keys from `key`. A commit cannot tell that a per-call key has been
 * revoked or replaced, but it calls a key function again before it publishes.
 * @param {Pick<Vault, 'put'>} vault
 * @param {KeyFunction} key
 * @returns {Vault}
 */
export function createKeyView(vault, key) {
  const state = getVaultState(/** @type {Vault} */ (vault))
  const view = new Vault({ store: state.store, cacheSize: 0 })
  setVaultState(view, { ...state, keyring: new Keyring({ key }), hasKeyFunction: true })
  return view
}
