import fs from 'node:fs'
import { hasCode } from '../errors.js'
import { ignoreUnsupportedOrForbidden } from './error-codes.js'

const { promisify } = process.getBuiltinModule('node:util')

/** @typedef {{ uid: number | bigint, gid: number | bigint }} Owner */

/**
 * A descriptor is safer than a path, which can be replaced by a symbolic link. But Node's permission model denies fchmod
 * and fchown, even where it allows the equivalent call by path.
 * @param {Promise<void>} byDescriptor
 * @param {string | undefined} path
 * @param {(path: string) => Promise<void>} byPath
 */
const fallBackToPath = (byDescriptor, path, byPath) =>
  byDescriptor.catch((error) => (path && hasCode(error, 'ERR_ACCESS_DENIED') ? byPath(path) : Promise.reject(error)))

/**
 * Sets the mode of an open file, if the file system has modes.
 * @param {number} fd
 * @param {number} mode
 * @param {string} [path] The same file's path, used if the call by descriptor is denied.
 */
export const setMode = (fd, mode, path) =>
  fallBackToPath(promisify(fs.fchmod)(fd, mode), path, (path) => fs.promises.chmod(path, mode)).catch(
    ignoreUnsupportedOrForbidden,
  )

/**
 * Sets an open file's owner and group, or else only its group, if this process is permitted to.
 * @param {number} fd
 * @param {Owner} owner
 * @param {string} [path] The same file's path, used if the call by descriptor is denied.
 */
export async function setOwner(fd, { uid, gid }, path) {
  /** @param {number} user */
  const chown = (user) =>
    fallBackToPath(promisify(fs.fchown)(fd, user, Number(gid)), path, (path) =>
      fs.promises.lchown(path, user, Number(gid)),
    )
  await chown(Number(uid)).catch((error) => {
    ignoreUnsupportedOrForbidden(error)
    return chown(-1).catch(ignoreUnsupportedOrForbidden)
  })
}

/**
 * Copies the owner, group and mode of `reference` to an open file, where permissions and the file system allow.
 * @param {number} fd
 * @param {Owner & { mode: number | bigint }} reference
 * @param {number} modeMask
 * @param {string} [path] The open file's path.
 */
export async function copyOwnership(fd, reference, modeMask, path) {
  await setOwner(fd, reference, path)
  await setMode(fd, Number(reference.mode) & modeMask, path)
}
