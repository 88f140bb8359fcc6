// Detects ACLs on Linux when native calls are unavailable. It is synchronous and identifies files by inode number, because
// the packer is synchronous and its files can vanish. `readAcl` in fs/acl.js serves single files.

import { tryDecodeUtf8 } from '../fs/names.js'
import { loadNativeFiles } from '../native/files.js'

/** @import { RawName } from '../fs/names.js' */

/** Whether files may have ACLs that cannot be read or removed. */
export const areAclsOpaque = () => process.platform === 'linux' && !loadNativeFiles()

/**
 * GNU `ls` appends "+" to the mode of a file that has an access ACL or a default ACL.
 * @param {RawName[]} paths Symbolic links are followed. A path that cannot be examined is omitted from the result, as are
 *   all paths without GNU `ls`.
 * @returns {Map<bigint, boolean>} Whether the file has an ACL, by inode number.
 */
export function detectAcls(paths) {
  const hasAclByInode = new Map()
  const args = ['-dinLU', '--quoting-style=escape', '--', ...paths.flatMap((path) => tryDecodeUtf8(path) ?? [])]
  if (process.permission?.has('child') === false) return hasAclByInode
  const { spawnSync } = process.getBuiltinModule('node:child_process')
  const { stdout } = spawnSync('/bin/ls', args, { env: {}, encoding: 'latin1', maxBuffer: Infinity })
  for (const [, digits, marker] of (stdout ?? '').matchAll(/^ *(\d+) \S{10}([+. ])/gm)) {
    // Files on different file systems can share an inode number.
    hasAclByInode.set(BigInt(digits), marker === '+' || hasAclByInode.get(BigInt(digits)) === true)
  }
  return hasAclByInode
}

/** The total length of the paths for one `ls`, well below the limit on a command's arguments. */
const BATCH_PATH_BYTES = 100_000

/**
 * Reads `entries` ahead in batches, and adds the result of `detectAcls` to each.
 * @template {{ path: RawName }} Entry
 * @param {Iterable<Entry>} entries
 * @returns {Generator<Entry & { hasAclByInode: Map<bigint, boolean> }>}
 */
export function* addAclDetection(entries) {
  /** @type {Entry[]} */
  const batch = []
  let pathBytes = 0
  function* flushBatch() {
    const hasAclByInode = detectAcls(batch.map(({ path }) => path))
    for (const entry of batch.splice(0)) yield { ...entry, hasAclByInode }
    pathBytes = 0
  }
  for (const entry of entries) {
    batch.push(entry)
    if ((pathBytes += entry.path.length + 1) >= BATCH_PATH_BYTES) yield* flushBatch()
  }
  if (batch.length > 0) yield* flushBatch()
}
