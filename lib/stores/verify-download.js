// Evidence for downloaded bytes that are stored again without being authenticated. Without it, corruption in transit
// would become permanent. It needs no key, and accepts an object that is damaged at rest, which must stay rekeyable.

import { sha256 } from '#primitives'
import { areBytesEqual } from '../bytes.js'
import { ChunkcryptError } from '../errors.js'

/** @import { Hasher } from '../crypto/node/object-hashers.js' */
/** @import { StoreRead } from './contract.js' */

/**
 * A checksum of a whole object. Unless `isCertain`, a mismatch proves nothing: an ETag may only resemble an MD5.
 * @typedef {{ digest: Uint8Array, isCertain?: boolean, createHasher: () => Promise<Hasher> }} ObjectChecksum
 */

const BLOCK_BYTES = 256 * 1024
const DIGEST_BYTES = 32
const ADVICE = 'Check the network, the server and any proxy, and try again.'

/** @returns {Hasher} Hashes each block with the digest of the previous one, because WebCrypto has no incremental hash. */
function createBlockHasher() {
  const block = new Uint8Array(DIGEST_BYTES + BLOCK_BYTES)
  let filledBytes = DIGEST_BYTES
  return {
    async update(bytes) {
      while (bytes.length > 0) {
        const slice = bytes.subarray(0, block.length - filledBytes)
        block.set(slice, filledBytes)
        bytes = bytes.subarray(slice.length)
        if ((filledBytes += slice.length) < block.length) return
        block.set(await sha256(block))
        filledBytes = DIGEST_BYTES
      }
    },
    getDigest: () => sha256(block.subarray(0, filledBytes)),
  }
}

/**
 * Yields `download.body`, and then throws STORE_FAILED unless it matches the object's checksum or a second download.
 * @param {Pick<StoreRead, 'body' | 'isLocal' | 'findChecksum'>} download The object from offset `prefix.length`. Omit
 *   `findChecksum` unless `body` extends to the object's end.
 * @param {(range: { offset: number, length: number }) => Promise<Pick<StoreRead, 'body'>>} read Reads the same version.
 * @param {object} [options]
 * @param {Uint8Array} [options.prefix] The bytes that precede `body`.
 * @param {boolean} [options.isPlaintext] No tag would reveal damage at rest later, so a certain checksum must match.
 * @returns {AsyncGenerator<Uint8Array>}
 */
export async function* verifyDownload({ body, isLocal, findChecksum }, read, options = {}) {
  const { prefix = new Uint8Array(0), isPlaintext } = options
  if (isLocal) return yield* body
  /** @type {ObjectChecksum | undefined} */
  let checksum
  async function createHasher() {
    const hasher = (await checksum?.createHasher()) ?? createBlockHasher()
    await hasher.update(prefix)
    return hasher
  }

  /** @type {Hasher | undefined} */
  let hasher
  let length = 0
  for await (const buffer of body) {
    // A throw inside the loop releases `body`.
    if (!hasher) checksum = await findChecksum?.()
    await (hasher ??= await createHasher()).update(buffer)
    length += buffer.length
    yield buffer
  }
  if (!hasher) return
  const digest = await hasher.getDigest()
  if (checksum && areBytesEqual(digest, checksum.digest)) return
  if (isPlaintext && checksum?.isCertain) {
    const message = "The download does not match the object's checksum, so it was not stored."
    throw new ChunkcryptError('STORE_FAILED', `${message} ${ADVICE}`)
  }

  // The ranges differ from that of the first download, so that a cached response, or a fault at a fixed offset of each
  // response, does not yield the same wrong bytes.
  const secondHasher = await createHasher()
  const firstRangeLength = Math.ceil(length / 3)
  for (const range of [
    { offset: prefix.length, length: firstRangeLength },
    { offset: prefix.length + firstRangeLength, length: length - firstRangeLength },
  ]) {
    for await (const buffer of (await read(range)).body) await secondHasher.update(buffer)
  }
  if (areBytesEqual(digest, await secondHasher.getDigest())) return
  const message = 'Two downloads of one version of an object differ, so neither was stored.'
  throw new ChunkcryptError('STORE_FAILED', `${message} ${ADVICE}`)
}
