import { ChunkcryptError, getErrorMessage } from '../../errors.js'

/** @import { Sodium } from '../wasm-secretbox.js' */

/**
 * In the terms of hash-wasm, which takes it as it is. `memorySize` is in KiB.
 * @typedef {{ password: Uint8Array, salt: Uint8Array, memorySize: number, iterations: number, parallelism: 1,
 *   hashLength: number, outputType: 'binary' }} Argon2Input
 */

/**
 * Loaders of the libraries that WebCrypto lacks. Each entry point sets them: a page's with dynamic imports, and a service
 * worker's, which may not use those, with what the application imported. So a worker's bundle holds no unused library.
 * @type {{ sodium?: () => Promise<Sodium>, argon2id?: () => Promise<(input: Argon2Input) => Promise<Uint8Array>> }}
 */
export const loaders = {}

/**
 * @template T
 * @param {string} name
 * @param {(() => Promise<T>) | undefined} loader
 * @param {string} remedy What a service worker must import and pass on.
 * @returns {Promise<T>}
 */
async function loadLibrary(name, loader, remedy) {
  const advice = `In a service worker, import ${remedy} and pass it to serve().`
  if (!loader) throw new ChunkcryptError('UNSUPPORTED', `This file or key needs ${name}. ${advice}`)
  return loader().catch((cause) => {
    const message = `${name} did not load (${getErrorMessage(cause)}). Check the connection and the Content-Security-Policy.`
    throw new ChunkcryptError('IO_FAILED', `${message} ${advice}`, { cause })
  })
}

/**
 * The WebAssembly build of libsodium, loaded on first use.
 * @returns {Promise<Sodium>}
 */
export const loadSodium = () => loadLibrary('libsodium', loaders.sodium, '"sodium" from libsodium-wrappers')

/**
 * A browser has no addon.
 * @returns {Promise<undefined>}
 */
export const loadNativeSodium = async () => undefined

/**
 * Argon2id v1.3.
 * @param {Argon2Input} input
 * @returns {Promise<Uint8Array>}
 */
export const argon2id = async (input) =>
  (await loadLibrary('Argon2', loaders.argon2id, '"argon2id" from hash-wasm'))(input)
