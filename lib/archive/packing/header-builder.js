// Builds the tar header of a file: owner, mode, mtime, extended attributes, ACLs and sparse map.

import fs from 'node:fs'
import { escapeControls, hasCode, quote } from '../../errors.js'
import { withNativePath, formatPath } from '../../fs/names.js'
import { splitNanoseconds } from '../../fs/timestamps.js'
import { splitDeviceNumber, loadNativeFiles, getNativeFilesUnavailableReason } from '../../native/files.js'
import { ACCESS_ACL, formatAcl, DEFAULT_ACL, computeModeWithoutAcl, restrictForOtherGroup } from '../acl.js'
import { areAclsOpaque } from '../acl-detection.js'
import { TAR_BLOCK_BYTES, MAX_EXTENSION_BYTES, MAX_SPARSE_RUNS } from '../tar/blocks.js'
import { readOwners } from '../owners.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { File } from '../../native/files.js' */
/** @import { Header } from '../tar/blocks.js' */

/**
 * @typedef {object} SourceFile
 * @property {RawName} name The name in the archive.
 * @property {RawName} path
 * @property {BigIntStats} stats
 * @property {number} [fd] Set if the file is open.
 * @property {boolean} [isFollowedLink]
 * @property {boolean} [hasAcl] Without native calls, whether it has an ACL. Undefined if that is unknown.
 */

const { S_IFMT, S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFCHR, S_IFBLK } = fs.constants

/** @type {Record<number, Header['type'] | undefined>} */
const TYPES = {
  [S_IFREG]: 'file',
  [S_IFDIR]: 'folder',
  [S_IFLNK]: 'symlink',
  [S_IFIFO]: 'fifo',
  [S_IFCHR]: 'device',
  [S_IFBLK]: 'device',
}

/** One entry's extended attributes must share an extended header with its names and its ACLs. */
const MAX_XATTR_BYTES = MAX_EXTENSION_BYTES / 2
/** What a pax record adds to an attribute's name and value, at most. */
const RECORD_OVERHEAD = 24

/**
 * @param {BigIntStats} stats
 * @returns {Header['type'] | undefined} Undefined for a socket, which a tar cannot hold.
 */
export const getEntryType = (stats) => TYPES[Number(stats.mode) & S_IFMT]

export class HeaderBuilder {
  #owners = readOwners()
  #native = loadNativeFiles()
  #areAclsOpaque = areAclsOpaque()
  #storesXattrs
  #onWarning
  #hasWarned = false

  /** @param {{ xattrs?: boolean, onWarning?: (message: string) => void }} options */
  constructor({ xattrs = true, onWarning }) {
    this.#storesXattrs = xattrs
    this.#onWarning = onWarning
    // Only on Linux can dropping an ACL widen access, so other platforms do not warn.
    if (this.#areAclsOpaque) {
      this.#warnOnce(`Extended attributes and ACLs are not stored, because ${getNativeFilesUnavailableReason()}.`)
    }
  }

  /** @param {string} message */
  #warnOnce(message) {
    if (this.#hasWarned || !this.#storesXattrs) return
    this.#hasWarned = true
    this.#onWarning?.(`${message} To archive without them, and without this warning, use --no-xattrs.`)
  }

  /**
   * @param {RawName} path
   * @param {string} reason
   */
  #warnXattrsOmitted(path, reason) {
    const message = `Some extended attributes of ${quote(formatPath(path))} are not stored (${escapeControls(reason)}).`
    this.#warnOnce(`${message} Other files may lack some too.`)
  }

  /**
   * The header's mode must be safe without the ACL, because an extractor may drop the ACL. The ACL is therefore read, and
   * the mode restricted by it, even when attributes are not stored.
   * @param {Header} header
   * @param {File} file
   * @param {RawName} path
   */
  #addAttributes(header, file, path) {
    const native = this.#native
    if (!native) return
    let remainingBytes = MAX_XATTR_BYTES
    /** @type {(error: unknown, unsafeBits: number) => void} */
    const onFailure = (error, unsafeBits) => {
      if (hasCode(error, 'ENOENT')) throw error
      header.mode &= ~unsafeBits
      this.#warnXattrsOmitted(path, String(Object(error).code))
    }
    /** @type {RawName[]} */
    let names = []
    try {
      names = native.listXattrs(file)
    } catch (error) {
      // The file may have an ACL, and the group's bits would then be its mask.
      onFailure(error, this.#storesXattrs ? 0o070 : 0)
    }
    for (const name of names) {
      if (!this.#storesXattrs && name !== ACCESS_ACL) continue
      let value
      try {
        value = native.getXattr(file, name)
      } catch (error) {
        onFailure(error, name === ACCESS_ACL ? 0o077 : 0)
      }
      if (!value) continue
      if (name === ACCESS_ACL) {
        const acl = formatAcl(value, this.#owners)
        header.mode = computeModeWithoutAcl(header.mode, acl)
        if (this.#storesXattrs) header.acl = acl
      } else if (name === DEFAULT_ACL) {
        header.defaultAcl = formatAcl(value, this.#owners)
      } else if ((remainingBytes -= RECORD_OVERHEAD + 3 * name.length + value.length) >= 0) {
        header.xattrs ??= []
        header.xattrs.push([name, value.toString('latin1')])
      } else this.#warnXattrsOmitted(path, 'together they are over 512 KiB')
    }
  }

  /**
   * The header of an entry that has no target and no attributes.
   * @param {RawName} name
   * @param {Header['type']} type
   * @param {Record<'mode' | 'mtime' | 'nanoseconds' | 'size' | 'uid' | 'gid', number>} numbers
   * @returns {Header}
   */
  buildBasicHeader(name, type, { mode, mtime, nanoseconds, size, uid, gid }) {
    const user = this.#owners.users.names.get(uid) ?? ''
    const group = this.#owners.groups.names.get(gid) ?? ''
    return { name, type, mode: mode & 0o7777, mtime, nanoseconds, size, target: '', uid, gid, user, group }
  }

  /**
   * @param {SourceFile} sourceFile
   * @param {RawName} [firstName] Makes the entry a hard link to the file that is stored under this name.
   * @returns {Header}
   */
  buildHeader({ name, path, stats, fd, isFollowedLink, hasAcl }, firstName) {
    const type = firstName ? 'hardlink' : /** @type {Header['type']} */ (getEntryType(stats))
    const { mtime, nanoseconds } = splitNanoseconds(stats.mtimeNs)
    const header = this.buildBasicHeader(name, type, {
      mode: Number(stats.mode),
      mtime,
      nanoseconds,
      size: type === 'file' ? Number(stats.size) : 0,
      uid: Number(stats.uid),
      gid: Number(stats.gid),
    })
    if (firstName) header.target = firstName
    if (isFollowedLink) header.isFollowedLink = true
    // With an ACL, the group bits are its mask, and a named entry may deny what the other bits grant.
    if (this.#areAclsOpaque && type !== 'symlink' && hasAcl !== false)
      header.mode = hasAcl ? header.mode & ~0o077 : restrictForOtherGroup(header, 0).mode
    if (type === 'symlink')
      header.target = withNativePath(path, (resolvedPath) => fs.readlinkSync(resolvedPath, 'latin1'))
    if (type === 'device') {
      header.device = { kind: stats.isBlockDevice() ? 'block' : 'character', ...splitDeviceNumber(stats.rdev) }
    }
    if (fd !== undefined) this.#addAttributes(header, fd, path)
    // A directory that is an input may have been reached through a link, which a final slash follows.
    else
      withNativePath(type === 'folder' ? `${path}/` : path, (resolvedPath) =>
        this.#addAttributes(header, resolvedPath, path),
      )
    return header
  }

  /**
   * @param {number} fd Its position is moved.
   * @param {BigIntStats} stats
   * @returns {number[] | undefined} The offset and length of each data run, if the file is sparse.
   */
  findDataRuns(fd, stats) {
    if (!this.#native || stats.blocks * 512n >= stats.size) return undefined
    const size = Number(stats.size)
    const runs = this.#native.findDataExtents(fd, size)
    // GNU tar reads each run in whole blocks, so only one that ends the file may have another length.
    const isUsable = runs.every(
      (value, index) => value % TAR_BLOCK_BYTES === 0 || (index % 2 && runs[index - 1] + value === size),
    )
    if (runs[1] === size || !isUsable) return undefined
    // Reserve one map slot for the run after a trailing hole. Holes beyond the limit are stored as zeros.
    const [start] = runs.splice(2 * (MAX_SPARSE_RUNS - 2))
    if (start !== undefined) runs.push(start, size - start)
    return runs
  }
}
