// The algorithms of S3's ETags and checksums, and of an upload's digest headers. They detect accidental changes only.

import { createHash, getFips } from 'node:crypto'

/** @import { IHasher } from 'hash-wasm' */

/** @typedef {{ update: (bytes: Uint8Array) => unknown, getDigest: () => Uint8Array | Promise<Uint8Array> }} Hasher */

/** @type {(algorithm: string) => () => Promise<Hasher>} */
const createHashFactory = (algorithm) => async () => {
  const hash = createHash(algorithm)
  return { update: (bytes) => hash.update(bytes), getDigest: () => hash.digest() }
}

/** @type {(create: (library: typeof import('hash-wasm')) => Promise<IHasher>) => () => Promise<Hasher>} */
const createCrcFactory = (create) => async () => {
  const crc = await create(await import('hash-wasm'))
  return { update: (bytes) => crc.update(bytes), getDigest: () => crc.digest('binary') }
}

/** Undefined in FIPS mode, which has no MD5. */
export const createMd5Hasher = getFips() ? undefined : createHashFactory('md5')

export const createSha512Hasher = createHashFactory('sha512')

/** By S3's name for the algorithm. A CRC's argument is its reversed polynomial. */
export const HASHER_FACTORIES = {
  CRC32: createCrcFactory(({ createCRC32 }) => createCRC32()),
  CRC32C: createCrcFactory(({ createCRC32 }) => createCRC32(0x82f63b78)),
  CRC64NVME: createCrcFactory(({ createCRC64 }) => createCRC64('9a6c9329ac4bc9b5')),
  SHA1: createHashFactory('sha1'),
  SHA256: createHashFactory('sha256'),
}
