import { loaders } from './libraries.js'

/** @import { Argon2Input } from './libraries.js' */

let hasWorker = true

/**
 * Each run gets a new thread, because WebAssembly memory goes back to the system only when its thread ends.
 * @param {Argon2Input} input
 * @returns {Promise<{ secret?: Uint8Array, failure?: string }>} Rejects if the worker cannot start.
 */
async function runInWorker(input) {
  // Vite and webpack look for this very expression, and bundle the file that it names.
  const worker = new Worker(new URL('./argon2-worker.js', import.meta.url), { type: 'module' })
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data)
    worker.onerror = (event) => {
      event.preventDefault()
      reject(event)
    }
    worker.postMessage(input)
  }).finally(() => worker.terminate())
}

function disableWorker() {
  hasWorker = false
  if (!globalThis.document) return
  console.warn('chunkcrypt cannot start argon2-worker.js, so passwords block the page. Serve it beside the bundle.')
}

/**
 * @param {Argon2Input} input
 * @returns {Promise<Uint8Array>}
 */
async function argon2id(input) {
  const result = hasWorker && (await runInWorker(input).catch(disableWorker))
  if (!result) return (await import('./argon2-inline.js')).argon2id(input)
  if (!result.secret) throw new Error(result.failure)
  return result.secret
}

/** Sets up `loaders`, so that libsodium and Argon2 are fetched when a file first needs them. */
export function loadOnDemand() {
  loaders.argon2id ??= async () => argon2id
  loaders.sodium ??= async () => {
    const { default: sodium } = await import('libsodium-wrappers')
    await sodium.ready
    return sodium
  }
}
