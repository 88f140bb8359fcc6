// Records and restores permission bits without widening access.
//
// A container stores a mode, but no group and no ACL. So a stored mode has one meaning: it is the file's complete access
// rule, and its group bits are for the primary group of the user. Recording and restoring each clear the bits that would
// grant more under that meaning than the file did.

import fs from 'node:fs'
import { readAcl, removeAcl, writeAcl } from './acl.js'
import { copyOwnership, setMode } from './ownership.js'

/** @import { BigIntStats } from 'node:fs' */

/** The search permission bits for group and others. */
export const SEARCH_BITS = 0o011

/**
 * Grants the group and others only what both had, so that group membership makes no difference.
 * @param {number} mode
 */
function intersectGroupAndOthers(mode) {
  const commonBits = (mode >> 3) & mode & 0o7
  return (mode & 0o700) | (commonBits << 3) | commonBits
}

/** @param {number | bigint | undefined} gid */
const isForeignGroup = (gid) => gid !== undefined && process.getegid !== undefined && Number(gid) !== process.getegid()

/**
 * Returns the widest permission bits that, with no ACL, grant nobody more than the file at `path` does.
 * @param {string | Buffer} path
 * @param {number} mode The file's. With an ACL, its group bits are the ACL's mask, and not the group's permissions.
 */
async function foldAclIntoMode(path, mode) {
  if ((mode & 0o077) === 0) return mode
  const acl = await readAcl(path)
  if (acl === 'absent') return mode
  if (acl === 'unknown') return intersectGroupAndOthers(mode)
  if (acl === 'present') return mode & 0o700
  const mask = (mode >> 3) & 0o7
  // Without its entry, a named user falls under the group or others, and a member of a named group under others.
  /** @type {(bits: number, entries: number[]) => number} */
  const intersect = (bits, entries) => entries.reduce((result, entry) => result & entry & mask, bits)
  const groupBits = intersect(acl.owningGroup & mask, acl.namedUsers)
  return (mode & 0o700) | (groupBits << 3) | intersect(mode & 0o7, [...acl.namedUsers, ...acl.namedGroups])
}

/**
 * Returns the permission bits to store for a file or directory.
 * @param {string | Buffer} path A symbolic link is followed.
 * @param {{ mode: number | bigint, gid?: number | bigint }} stats
 * @returns {Promise<number>}
 */
export async function getRecordableMode(path, stats) {
  const mode = await foldAclIntoMode(path, Number(stats.mode) & 0o777)
  return isForeignGroup(stats.gid) ? intersectGroupAndOthers(mode) : mode
}

/**
 * Applies stored permission bits to a file or directory that this process has created. Call it after setting the owner.
 * @param {number} fd
 * @param {number} mode
 * @param {string} path The same file's path.
 */
export async function restoreMode(fd, mode, path) {
  const narrowedMode = intersectGroupAndOthers(mode)
  // The group bits also become the mask of an ACL inherited from the directory, and so enable its entries.
  const keepsGroupBits =
    narrowedMode !== (mode & 0o777) && !isForeignGroup(fs.fstatSync(fd).gid) && (await removeAcl(fd, path))
  await setMode(fd, keepsGroupBits ? mode & 0o777 : narrowedMode, path)
}

/**
 * Copies the owner, group, mode and ACL of a file to its replacement. If the group or the ACL cannot be copied, the mode is
 * narrowed.
 * @param {{ path: string, stats: BigIntStats }} original
 * @param {{ fd: number, path: string }} replacement Has mode 0600.
 */
export async function copyAccess(original, { fd, path }) {
  const { gid } = original.stats
  const mode = Number(original.stats.mode) & 0o777
  await copyOwnership(fd, original.stats, 0o700, path)
  if ((mode & 0o077) === 0) return
  const hasSameGroup = fs.fstatSync(fd, { bigint: true }).gid === gid
  const acl = await readAcl(original.path)
  if (hasSameGroup && typeof acl === 'object') return writeAcl(fd, acl)
  // Without native calls an ACL cannot be copied. If the replacement has inherited one from the same directory, or if ACLs
  // cannot even be detected, the mode is kept: narrowing it would lock the application out of its containers.
  if (hasSameGroup && (acl === 'unknown' || acl === (await readAcl(path)))) return setMode(fd, mode, path)
  const foldedMode = await foldAclIntoMode(original.path, mode)
  const keepsGroupBits = hasSameGroup && (await removeAcl(fd, path))
  await setMode(fd, keepsGroupBits ? foldedMode : intersectGroupAndOthers(foldedMode), path)
}
