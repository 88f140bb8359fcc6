import { sep } from 'node:path'
import { ChunkcryptError, quote } from '../errors.js'
import { resolveRealPath } from './real-path.js'

/**
 * Resolves every symbolic link in `path`, which need not exist.
 * @param {string} path
 * @returns {Promise<{ namespace: string, path: string }>} Its `path` is absolute, and ends in a slash.
 */
export async function locatePath(path) {
  const realPath = await resolveRealPath(path).catch((cause) => {
    const message = `The real path of ${quote(path)} cannot be resolved (${cause.code}). Check its links and permissions.`
    throw new ChunkcryptError('IO_FAILED', message, { cause })
  })
  return { namespace: 'file', path: realPath.replaceAll(sep, '/').replace(/\/?$/, '/') }
}

/**
 * @param {import('../stores/contract.js').Store} store
 * @returns {Promise<string | undefined>} The real path, with a final slash, if `store` is in the file system.
 */
export async function locateDirectory(store) {
  const location = await store.locate?.()
  return location?.namespace === 'file' ? location.path : undefined
}
