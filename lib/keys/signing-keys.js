/** Reads the SSH keys of the options `signers` and `signingKey`. Keys of other kinds are skipped. */

import { resolveKeys } from './parse.js'
import { getSshIdentity, getSshKeyPair } from './ssh-identity.js'

/**
 * @template T
 * @param {string} name
 * @param {unknown} option
 * @param {(key: import('./key.js').Key) => Promise<T | undefined>} mapKey
 * @returns {Promise<T[]>}
 */
async function mapKeys(name, option, mapKey) {
  const { keys, release } = resolveKeys(option, name)
  return (await Array.fromAsync(keys, mapKey).finally(release)).filter((result) => result !== undefined)
}

/** @type {(signers: unknown) => Promise<Uint8Array[]>} */
export const readPublicKeys = (signers) =>
  mapKeys('signers', signers, async (key) => (await getSshIdentity(key))?.publicKey)

/** @type {(signingKey: unknown) => Promise<{ seed: Uint8Array, publicKey: Uint8Array }[]>} The caller zeroes each seed. */
export const readKeyPairs = (signingKey) => mapKeys('signingKey', signingKey, getSshKeyPair)
