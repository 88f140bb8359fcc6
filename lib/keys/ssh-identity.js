/** The Ed25519 form of a key that was parsed from an SSH key, for signatures and for display. */

import { copyBytes } from '../bytes.js'
import { computeSshFingerprint } from '../format/ssh-public-key.js'
import { getKeyParts, unlockKey } from './key.js'

/** @import { Key } from './key.js' */

/**
 * Returns the public part of an SSH key, public or private. It requests no passphrase.
 * @param {Key} key
 * @returns {Promise<{ publicKey: Uint8Array, fingerprint: string, comment: string } | undefined>} Undefined for any other
 *   key, and for a locked key whose file does not show its public key. `comment` may be empty.
 */
export async function getSshIdentity(key) {
  const { ssh } = getKeyParts(key)
  if (!ssh) return undefined
  const publicKey = copyBytes(await ssh.getPublicKey())
  return { publicKey, fingerprint: await computeSshFingerprint(publicKey), comment: ssh.comment }
}

/**
 * Returns the key pair of an SSH private key, and unlocks the key if it is locked.
 * @param {Key} key
 * @returns {Promise<{ seed: Uint8Array, publicKey: Uint8Array } | undefined>} Copies, of 32 bytes each. The caller zeroes
 *   `seed`. Undefined for any other key.
 */
export async function getSshKeyPair(key) {
  const [unlockedKey] = await unlockKey(key)
  const { ssh, material } = getKeyParts(unlockedKey)
  if (!ssh || unlockedKey.type !== 'private') return undefined
  const seed = copyBytes(material)
  return { seed, publicKey: copyBytes(await ssh.getPublicKey()) }
}
