import { sha256 } from '#ed25519'
import { concatBytes, encodeUtf8 } from '../bytes.js'

const BLOB_PREFIX = encodeUtf8('\0\0\0\x0bssh-ed25519\0\0\0\x20')

/**
 * @param {Uint8Array} publicKey The 32 bytes of an Ed25519 public key.
 * @returns {Uint8Array} The key in SSH's wire format.
 */
export const encodeSshPublicKey = (publicKey) => concatBytes([BLOB_PREFIX, publicKey])

/**
 * @param {Uint8Array} publicKey The 32 bytes of an Ed25519 public key.
 * @returns {Promise<string>} `SHA256:...`, as `ssh-keygen -l` prints it.
 */
export const computeSshFingerprint = async (publicKey) =>
  `SHA256:${(await sha256(encodeSshPublicKey(publicKey))).toBase64({ omitPadding: true })}`
