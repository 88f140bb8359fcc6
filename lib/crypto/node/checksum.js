import { createCipheriv } from 'node:crypto'

/**
 * Creates an incremental checksum that detects accidental changes. It is GMAC, which is twice as fast as zlib's CRC-32.
 * The nonce is fixed, so a digest must not leave the process.
 * @param {Uint8Array} key 16 random bytes. Only digests with the same key are comparable.
 */
export function createChecksum(key) {
  const gmac = createCipheriv('aes-128-gcm', key, Buffer.alloc(12))
  return {
    /** @param {Uint8Array} bytes */
    update: (bytes) => void gmac.setAAD(bytes),
    getDigest() {
      gmac.final()
      return gmac.getAuthTag()
    },
  }
}
