// Compares the mode, owner, mtime, extended attributes and ACLs of an entry with those of a file.

import { toRawBytes } from '../../fs/names.js'
import { PORTABLE_TIME_ERROR_NS } from '../../fs/set-time.js'
import { splitNanoseconds } from '../../fs/timestamps.js'
import { loadNativeFiles } from '../../native/files.js'
import { loadTimeSetter } from '../../native/times.js'
import { ACCESS_ACL, computeModeWithoutAcl, DEFAULT_ACL, encodeAcl, formatAcl, getOriginalMode } from '../acl.js'
import { resolveOwner } from '../owners.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { File } from '../../native/files.js' */
/** @import { Owners } from '../acl.js' */
/** @import { Header } from '../tar/blocks.js' */

/**
 * @param {Header} entry
 * @param {BigIntStats} stats
 */
function hasEqualTime({ mtime, nanoseconds }, { mtimeNs }) {
  const actual = splitNanoseconds(mtimeNs)
  if (nanoseconds === undefined) return actual.mtime === mtime
  const errorNs = (mtime - actual.mtime) * 1e9 + nanoseconds - actual.nanoseconds
  // Without native calls, no restore on this machine can be closer.
  return errorNs === 0 || (errorNs > 0 && errorNs <= PORTABLE_TIME_ERROR_NS && !loadTimeSetter())
}

/**
 * When ACLs are not compared, either side may have been restricted to the mode that is safe without its ACL.
 * @param {Header} entry
 * @param {number} mode The file's.
 * @param {File} file
 * @param {Owners} owners
 */
function hasEqualModeWithoutAcl(entry, mode, file, owners) {
  const native = loadNativeFiles()
  const acl = native?.listXattrs(file).includes(ACCESS_ACL) && native.getXattr(file, ACCESS_ACL)
  const expected = entry.acl ? computeModeWithoutAcl(entry.mode, entry.acl) : entry.mode
  return expected === (acl ? computeModeWithoutAcl(mode, formatAcl(acl, owners)) : mode)
}

/**
 * @param {Header} entry
 * @param {[string, Buffer][]} actual The file's extended attributes, ACLs included.
 * @param {Owners} owners
 */
function hasEqualXattrs({ xattrs = [], acl, defaultAcl }, actual, owners) {
  /** @type {Map<string, Buffer>} */
  const expected = new Map(xattrs.map(([name, value]) => [name, toRawBytes(value)]))
  try {
    if (acl) expected.set(ACCESS_ACL, encodeAcl(acl, owners))
    if (defaultAcl) expected.set(DEFAULT_ACL, encodeAcl(defaultAcl, owners))
  } catch {
    // No file here can have an ACL that is malformed, or that names an unknown account.
    return false
  }
  return actual.length === expected.size && actual.every(([name, value]) => expected.get(name)?.equals(value))
}

/**
 * @param {Header} entry
 * @param {{ file: File, stats: BigIntStats }} target Of the same type as `entry`.
 * @param {{ owners: Owners, xattrs: boolean }} options `xattrs` needs native calls.
 * @returns {Record<'mode' | 'owner' | 'time' | 'attributes', boolean>} Whether each one is equal.
 */
export function compareAttributes(entry, { file, stats }, { owners, xattrs }) {
  const mode = Number(stats.mode) & 0o7777
  const [uid, gid] = resolveOwner(entry, owners)
  return {
    mode:
      entry.type === 'symlink' ||
      mode === getOriginalMode(entry) ||
      (!xattrs && hasEqualModeWithoutAcl(entry, mode, file, owners)),
    owner: uid === Number(stats.uid) && gid === Number(stats.gid),
    time: hasEqualTime(entry, stats),
    attributes: !xattrs || hasEqualXattrs(entry, loadNativeFiles()?.readXattrs(file) ?? [], owners),
  }
}
