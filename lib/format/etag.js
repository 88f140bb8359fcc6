import { NONCE_BYTES } from '../crypto/contract.js'

/** @import { Header } from './header.js' */

/**
 * Returns a container's strong HTTP entity tag, with its quotes. It requires no key.
 *
 * The salt makes it unique per encryption, and a rekey does not change it. Metadata that was replaced after the
 * encryption is marked by an odd length, and adds its random nonce, so each update also changes the tag.
 * @param {Pick<Header, 'preamble' | 'sealedMetadata'>} header
 * @returns {string}
 */
export function computeEtag({ preamble, sealedMetadata }) {
  const revision = sealedMetadata.length % 2 === 1 ? `-${sealedMetadata.subarray(0, NONCE_BYTES).toHex()}` : ''
  return `"${preamble.subarray(-16).toHex()}${revision}"`
}
