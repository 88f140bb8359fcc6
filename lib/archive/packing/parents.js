// The directories above an input that is stored under a path, such as `var` for `var/www`.
//
// `extract` sets mode 0700 on a directory that has no entry, because the original may have been private. Each parent is
// therefore stored with its own attributes, unless they would grant more access than the input's real path does.

import fs from 'node:fs'
import { dirname } from 'node:path'
import { SEARCH_BITS } from '../../fs/access.js'
import { toIoError } from '../../fs/io-errors.js'
import { formatPath, toRawName, withNativePath } from '../../fs/names.js'
import { joinChildPath } from '../../fs/walk.js'
import { areAclsOpaque, detectAcls } from '../acl-detection.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Root } from './roots.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { DiskEntry, EntryReader } from './entry-reader.js' */

/** @type {(path: RawName) => RawName} */
function getRealPath(path) {
  try {
    return withNativePath(path, (nativePath) => fs.realpathSync.native(nativePath, 'latin1'))
  } catch (error) {
    throw toIoError(error, 'read', formatPath(path))
  }
}

/** @type {(path: RawName) => RawName[]} */
const listAncestors = (path) => (dirname(path) === path ? [] : [dirname(path), ...listAncestors(dirname(path))])

/**
 * @param {Root[]} roots
 * @param {EntryReader} reader
 * @returns {Header[]} The headers to store, each after its parent.
 */
export function readParentHeaders(roots, reader) {
  /** @type {(path: RawName, name: RawName) => Header} */
  function readHeader(path, name) {
    const stats = withNativePath(path, (nativePath) => fs.statSync(nativePath, { bigint: true }))
    const walkEntry = { name: '', path, stats, hasAclByInode: areAclsOpaque() ? detectAcls([path]) : undefined }
    return { .../** @type {DiskEntry} */ (reader.read(walkEntry, name)).header, isParent: true }
  }
  /** @type {Map<RawName, RawName>} */
  const pathsByName = new Map()
  /** @type {Set<RawName>} */
  const privateNames = new Set()
  for (const { path, base, top } of roots) {
    const names = Array.from(top.matchAll(/\//g), ({ index }) => top.slice(0, index))
    if (names.length === 0) continue
    const basePath = getRealPath(toRawName(base))
    const knownPaths = new Set([basePath, ...listAncestors(basePath)])
    for (const name of names) {
      const parentPath = getRealPath(joinChildPath(basePath, name))
      knownPaths.add(parentPath)
      // One name can denote two directories, as with the inputs `var/www` and `/var/lib`.
      if (pathsByName.getOrInsert(name, parentPath) !== parentPath) privateNames.add(name)
    }
    // A symbolic link can lead through directories that have no name in the archive.
    const unnamedPaths = listAncestors(getRealPath(toRawName(path))).filter((ancestor) => !knownPaths.has(ancestor))
    if (unnamedPaths.some((ancestor) => ~readHeader(ancestor, top).mode & SEARCH_BITS))
      privateNames.add(names[names.length - 1])
  }
  return [...pathsByName].filter(([name]) => !privateNames.has(name)).map(([name, path]) => readHeader(path, name))
}
