// Sets the owner, extended attributes, mode and mtime of extracted entries. The order matters: a change of owner clears
// set-id bits and capabilities, and an ordinary user can set an extended attribute only while the file is writable.

import fs from 'node:fs'
import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { ignoreUnsupportedOrForbidden } from '../../fs/error-codes.js'
import { toNativePath } from '../../fs/names.js'
import { setModifiedTime } from '../../fs/set-time.js'
import { dependsOnGroup, restrictForOtherGroup } from '../acl.js'
import { NO_ID, readOwners, resolveLocalId, resolveOwner } from '../owners.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { AccessLimits } from './access-limits.js' */
/** @import { DestinationOptions } from './destination.js' */
/** @import { Directories } from './directories.js' */
/** @import { Header } from '../tar/blocks.js' */
/** @import { XattrSetter } from './xattr-setter.js' */

/**
 * Runs `operation`, ignoring errors that mean it is unavailable. Some file systems lack owners, modes, times or fsync, and
 * Node's permission model may forbid them. The file is still restored.
 * @param {() => void} operation
 */
export function applyIfSupported(operation) {
  try {
    operation()
  } catch (error) {
    ignoreUnsupportedOrForbidden(error)
  }
}

/**
 * A restored entry.
 * @typedef {object} Target
 * @property {number | string | Buffer} file Its descriptor or path.
 * @property {(uid: number, gid: number) => void} chown
 * @property {BigIntStats | false} [replaced] The stats of the file that it replaces, or of the directory that it updates.
 */

export class AttributeSetter {
  #directories
  #xattrs
  #accessLimits
  #sameOwner
  #owners = readOwners()
  #onError
  #onWarning
  #processOwner = { uid: process.geteuid?.(), gid: process.getegid?.() }
  /** Root can restore owners, so it is warned once if `sameOwner` is not set. */
  #shouldWarnRoot

  /**
   * @param {Directories} directories
   * @param {XattrSetter} xattrs
   * @param {AccessLimits} accessLimits
   * @param {Pick<DestinationOptions, 'sameOwner' | 'onError' | 'onWarning'>} options
   */
  constructor(directories, xattrs, accessLimits, { sameOwner, onError, onWarning }) {
    this.#directories = directories
    this.#xattrs = xattrs
    this.#accessLimits = accessLimits
    this.#sameOwner = sameOwner
    this.#onError = onError
    this.#onWarning = onWarning
    this.#shouldWarnRoot = !sameOwner && this.#processOwner.uid === 0
  }

  /**
   * @param {Header} entry
   * @param {BigIntStats | false} [existing] The file or directory whose owner the entry gets.
   */
  warnIfOwnerDropped(entry, existing) {
    if (!this.#shouldWarnRoot) return
    const actual = existing || this.#processOwner
    const [uid = Number(actual.uid), gid = Number(actual.gid)] = resolveOwner(entry, this.#owners)
    const keepsGroup = gid === Number(actual.gid) || (!existing && dependsOnGroup(entry))
    if (uid === Number(actual.uid) && keepsGroup && (entry.mode & 0o6000) === 0) return
    this.#shouldWarnRoot = false
    const subject = `The owner or set-id bits of ${quote(this.#directories.formatPath(entry.name))}, and perhaps of other files`
    this.#onWarning?.(`${subject}, are not restored. To restore them, use --same-owner.`)
  }

  /**
   * @param {Header} entry
   * @param {BigIntStats | false | undefined} replaced The replaced file, whose owner is preserved unless `sameOwner` is
   *   set.
   * @param {(uid: number, gid: number) => void} chown
   * @returns {boolean} Whether the file now has the archive's owner, and so may have set-id bits and capabilities.
   */
  #setOwner(entry, replaced, chown) {
    const { name } = entry
    if (!this.#sameOwner) {
      if (!replaced) return false
      // A user who cannot change the owner may still be able to change the group, so try the group alone first.
      for (const owner of [-1, Number(replaced.uid)]) applyIfSupported(() => chown(owner, Number(replaced.gid)))
      return false
    }
    const ids = resolveOwner(entry, this.#owners)
    try {
      // `chown` would accept `NO_ID` and change nothing, so a set-id file would run as the user who restored it.
      if (!ids.every((id) => id !== undefined && id >= 0 && id < NO_ID))
        throw new Error(`Invalid owner: uid ${ids[0]}, gid ${ids[1]}`)
      chown(Number(ids[0]), Number(ids[1]))
      return true
    } catch (cause) {
      const reason = hasCode(cause, 'EPERM') ? 'That needs root' : 'The archive or the file system does not allow it'
      const message = `${quote(this.#directories.formatPath(name))} is restored, but not its owner. ${reason}.`
      this.#onError(name, new ChunkcryptError('IO_FAILED', message, { cause }))
      return false
    }
  }

  /**
   * The permissions of the archive's group must not apply to another group. Sets the group where that matters, unless the
   * entry has kept the group of the file that it replaces.
   * @param {Header} entry
   * @param {Target} target
   * @returns {Header} `entry`, with restricted permissions if its group differs from the archive's.
   */
  #setGroup(entry, { file, chown, replaced }) {
    if (!dependsOnGroup(entry) || (entry.gid === undefined && !entry.group) || process.platform === 'win32')
      return entry
    const expectedGid = resolveLocalId({ name: entry.group, id: entry.gid }, this.#owners.groups) ?? NO_ID
    const getGid = () => (typeof file === 'number' ? fs.fstatSync(file) : fs.lstatSync(file)).gid
    const gid = getGid()
    if (gid === expectedGid) return entry
    if (replaced && gid === Number(replaced.gid))
      return restrictForOtherGroup(entry, (Number(replaced.mode) >> 3) & 0o7)
    try {
      if (Number.isInteger(expectedGid) && expectedGid >= 0 && expectedGid < NO_ID) chown(-1, expectedGid)
    } catch {
      // The user is not a member of that group, or the file system has no groups.
    }
    return getGid() === expectedGid ? entry : restrictForOtherGroup(entry, 0)
  }

  /**
   * Sets the group and the ACLs.
   * @param {Header} entry Not a symbolic link.
   * @param {Target} target
   * @param {boolean} isOwned Whether it has the archive's owner and group.
   * @returns {number} The mode that the caller must now set.
   */
  #setAccess(entry, target, isOwned) {
    const { file, replaced } = target
    const isExisting = entry.type === 'folder' && Boolean(replaced)
    let mode = this.#xattrs.setAcls(file, isOwned ? entry : this.#setGroup(entry, target), isExisting)
    const groupOnlyBits = mode & 0o070 & ~(mode << 3)
    if (groupOnlyBits && this.#accessLimits.mayHaveOpaqueAcl(entry.name)) {
      mode &= ~groupOnlyBits
      this.#xattrs.warnOpaqueAcl(entry)
    }
    mode &= ~this.#accessLimits.getForbiddenBits(entry.name) | (replaced ? Number(replaced.mode) : 0)
    return mode & (isOwned ? 0o7777 : entry.type === 'folder' ? 0o1777 : 0o777)
  }

  /**
   * An open file is changed by its descriptor, unless Node's permission model is on, which allows changes only by path.
   * @param {RawName} name
   */
  #getPathIfRequired = (name) =>
    'permission' in process ? toNativePath(this.#directories.resolvePath(name)) : undefined

  /**
   * @param {number} fd
   * @param {RawName} name The file's current name.
   * @param {Header} entry
   */
  setTime(fd, name, entry) {
    applyIfSupported(() => setModifiedTime(this.#getPathIfRequired(name) ?? fd, entry))
  }

  /**
   * @param {number} fd
   * @param {RawName} name The file's current name.
   * @param {Header} entry
   * @param {BigIntStats} [existing] The stats of the file being replaced.
   */
  setOnFile(fd, name, entry, existing) {
    const path = this.#getPathIfRequired(name)
    /** @type {Target['chown']} */
    const chown = (uid, gid) => (path ? fs.lchownSync(path, uid, gid) : fs.fchownSync(fd, uid, gid))
    const replaced = existing?.isFile() && existing
    this.warnIfOwnerDropped(entry, replaced)
    const isOwned = this.#setOwner(entry, replaced, chown)
    this.#xattrs.setXattrs(fd, entry, isOwned)
    const mode = this.#setAccess(entry, { file: fd, chown, replaced }, isOwned)
    applyIfSupported(() => (path ? fs.chmodSync(path, mode) : fs.fchmodSync(fd, mode)))
    this.setTime(fd, name, entry)
  }

  /**
   * For a symbolic link, a named pipe or a device, none of which is ever opened.
   * @param {string | Buffer} path
   * @param {Header} entry
   * @param {BigIntStats} [existing] The stats of the file being replaced.
   */
  setOnSpecialFile(path, entry, existing) {
    const isLink = entry.type === 'symlink'
    const replaced = (isLink ? existing?.isSymbolicLink() : existing?.isFIFO()) && existing
    this.warnIfOwnerDropped(entry, replaced)
    /** @type {Target['chown']} */
    const chown = (uid, gid) => fs.lchownSync(path, uid, gid)
    const isOwned = this.#setOwner(entry, replaced, chown)
    this.#xattrs.setXattrs(path, entry, isOwned)
    if (!isLink) {
      const mode = this.#setAccess(entry, { file: path, chown, replaced }, isOwned)
      applyIfSupported(() => fs.chmodSync(path, mode))
    }
    applyIfSupported(() => setModifiedTime(path, entry))
  }

  /**
   * @param {string | Buffer} path
   * @param {Header} entry
   * @param {boolean} isNew Whether this extraction created the directory.
   */
  setOnDirectory(path, entry, isNew) {
    const replaced = !isNew && fs.statSync(path, { bigint: true })
    this.warnIfOwnerDropped(entry, replaced)
    /** @type {Target['chown']} */
    const chown = (uid, gid) => fs.chownSync(path, uid, gid)
    const isOwned = this.#setOwner(entry, undefined, chown)
    this.#xattrs.setXattrs(path, entry, isOwned)
    applyIfSupported(() => setModifiedTime(path, entry))
    const mode = this.#setAccess(entry, { file: path, chown, replaced }, isOwned)
    applyIfSupported(() => fs.chmodSync(path, mode))
  }
}
