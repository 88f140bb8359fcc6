// The browser variant of signing-keys.js. It reads only the text that ssh-keygen writes. Importing the full parser would
// split a page's main bundle, because a bundler moves every module that an on-demand chunk shares into another chunk.

import { deriveEd25519PublicKey } from '../crypto/web/ed25519.js'
import { ChunkcryptError } from '../errors.js'

const PUBLIC_KEY_LINE = /^ssh-ed25519\s+(AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42})(\s.*)?$/
/** An unencrypted Ed25519 key has a fixed prefix, and its seed and public key at fixed offsets. */
const PRIVATE_KEY_BLOCK =
  /^-----BEGINOPENSSHPRIVATEKEY-----(b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZWQy(?:[A-Za-z0-9+/]{4}){58,}(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?)-----END/
const [SEED_OFFSET, PUBLIC_KEY_OFFSET] = [161, 193]

/** @type {(name: string, expected: string) => ChunkcryptError} */
const createInvalidKeyError = (name, expected) =>
  new ChunkcryptError('INVALID_KEY', `In a browser, "${name}" must be the text of ${expected}.`)

/** @type {typeof import('./signing-keys.js').readPublicKeys} */
export const readPublicKeys = async (signers) =>
  [signers]
    .flat(2)
    .flatMap((item) => String(item).split('\n'))
    .map((line) => line.trim())
    .filter((line) => line !== '' && !line.startsWith('#'))
    .map((line) => {
      const encoded = PUBLIC_KEY_LINE.exec(line)?.[1]
      if (!encoded) throw createInvalidKeyError('signers', 'public keys, one a line, as in "ssh-ed25519 AAAA..."')
      return Uint8Array.fromBase64(encoded).slice(-32)
    })

/** @type {typeof import('./signing-keys.js').readKeyPairs} */
export const readKeyPairs = (signingKey) =>
  Array.fromAsync([signingKey].flat(2), async (item) => {
    const bytes = Uint8Array.fromBase64(PRIVATE_KEY_BLOCK.exec(String(item).replace(/\s/g, ''))?.[1] ?? '')
    const seed = bytes.slice(SEED_OFFSET, PUBLIC_KEY_OFFSET)
    const publicKey = bytes.slice(PUBLIC_KEY_OFFSET, PUBLIC_KEY_OFFSET + 32)
    bytes.fill(0)
    if (seed.length > 0 && (await deriveEd25519PublicKey(seed)).toHex() === publicKey.toHex())
      return { seed, publicKey }
    throw createInvalidKeyError('signingKey', 'an intact OpenSSH Ed25519 private key without a passphrase')
  })
