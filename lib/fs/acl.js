// Linux's POSIX access ACLs. Node has no call for them, so they are read with native calls, or else detected with `ls`.

import fs from 'node:fs'
import { isMissingFileError, isUnsupported } from './error-codes.js'

/**
 * The permission bits (0 to 7) of an ACL's entries, before its mask is applied.
 * @typedef {{ bytes: Buffer, owningGroup: number, namedUsers: number[], namedGroups: number[] }} Acl
 */

/** @typedef {'absent' | 'present' | 'unknown'} AclStatus "present": there is an ACL, but its entries cannot be read. */

const ACCESS_ACL = 'system.posix_acl_access'

/** The attribute is a 4-byte version, followed by entries of a 16-bit tag, 16-bit permissions and a 32-bit id. */
const HEADER_BYTES = 4
const ENTRY_BYTES = 8
const TAG = { namedUser: 0x02, owningGroup: 0x04, namedGroup: 0x08 }

/**
 * Imported lazily to shorten CLI startup for private files, and only once, because each `import()` resolves its path.
 * @type {typeof import('../native/files.js') | undefined}
 */
let nativeFilesModule
const loadNativeCalls = async () => (nativeFilesModule ??= await import('../native/files.js')).loadNativeFiles()

/**
 * @param {Buffer} bytes
 * @returns {Acl}
 */
function parseAcl(bytes) {
  /** @param {number} tag */
  function getPermissions(tag) {
    const permissions = []
    for (let offset = HEADER_BYTES; offset < bytes.length; offset += ENTRY_BYTES)
      if (bytes.readUInt16LE(offset) === tag) permissions.push(bytes.readUInt16LE(offset + 2))
    return permissions
  }
  const [owningGroup = 0] = getPermissions(TAG.owningGroup)
  return { bytes, owningGroup, namedUsers: getPermissions(TAG.namedUser), namedGroups: getPermissions(TAG.namedGroup) }
}

/**
 * GNU `ls` appends "+" to the mode of a file that has an ACL. BusyBox's does not, and it rejects `--quoting-style`.
 * @param {string[]} paths
 * @returns {Promise<AclStatus[]>}
 */
async function runLs(paths) {
  const { execFile } = await import('node:child_process')
  const args = ['-dnLU', '--quoting-style=escape', '--', ...paths]
  /** @type {string} */
  const output = await new Promise((resolve) =>
    execFile('/bin/ls', args, { env: {} }, (_, stdout) => resolve(stdout)),
  ).catch(() => '')
  const lines = output.split('\n').slice(0, -1)
  if (lines.length !== paths.length) return paths.map(() => 'unknown')
  return lines.map((line) => (line[10] === '+' ? 'present' : line[10] === '?' ? 'unknown' : 'absent'))
}

const MAX_PATHS_PER_LS = 128

/** @type {{ paths: string[], statuses: Promise<AclStatus[]> } | undefined} The paths for the next `ls`. */
let pendingBatch
/** @type {Promise<unknown>} */
let lastLs = Promise.resolve()

/**
 * One `ls` runs at a time, for all the paths that were requested while the previous one ran.
 * @param {string} path
 * @returns {Promise<AclStatus>}
 */
async function detectAcl(path) {
  if (!pendingBatch || pendingBatch.paths.length === MAX_PATHS_PER_LS) {
    /** @type {string[]} */
    const paths = []
    const statuses = lastLs.then(() => {
      if (pendingBatch?.paths === paths) pendingBatch = undefined
      return runLs(paths)
    })
    pendingBatch = { paths, statuses }
    lastLs = statuses
  }
  const index = pendingBatch.paths.push(path) - 1
  return (await pendingBatch.statuses)[index]
}

/**
 * @param {string | Buffer} path A symbolic link is followed.
 * @returns {Promise<Acl | AclStatus>} "absent" also if there is no such file, and on systems other than Linux.
 */
export async function readAcl(path) {
  if (process.platform !== 'linux') return 'absent'
  const native = await loadNativeCalls()
  try {
    const realPath = fs.realpathSync.native(path, 'buffer')
    if (!native) return await detectAcl(String(realPath))
    const bytes = native.getXattr(realPath, ACCESS_ACL)
    return bytes ? parseAcl(bytes) : 'absent'
  } catch (error) {
    return isUnsupported(error) || isMissingFileError(error) ? 'absent' : 'unknown'
  }
}

/**
 * Sets an open file's ACL, and thereby its permission bits.
 * @param {number} fd
 * @param {Acl} acl From `readAcl`, so native calls are available.
 */
export const writeAcl = async (fd, acl) => (await loadNativeCalls())?.setXattr(fd, ACCESS_ACL, acl.bytes)

/**
 * @param {number} fd
 * @param {string} path The same file's path.
 * @returns {Promise<boolean>} Whether the file is now known to have no ACL.
 */
export async function removeAcl(fd, path) {
  const acl = await readAcl(path)
  if (typeof acl === 'string') return acl === 'absent'
  try {
    const native = await loadNativeCalls()
    native?.removeXattr(fd, ACCESS_ACL)
    return true
  } catch {
    return false
  }
}
