// Sets the extended attributes and ACLs of extracted entries.
//
// Invariant: no account gets more access than the original granted. If an ACL is not restored, for any reason, the mode is
// restricted instead. An ACL that the archive lacks is removed, whether it is inherited or an existing directory has it.

import { hasCode, getErrorMessage, quote } from '../../errors.js'
import { ignoreUnsupportedOrForbidden } from '../../fs/error-codes.js'
import { toRawBytes } from '../../fs/names.js'
import { loadNativeFiles, getNativeFilesUnavailableReason } from '../../native/files.js'
import { ACCESS_ACL, encodeAcl, DEFAULT_ACL, computeModeWithAcl, computeModeWithoutAcl } from '../acl.js'
import { readOwners } from '../owners.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { File, NativeFiles } from '../../native/files.js' */
/** @import { Header } from '../tar/blocks.js' */

/**
 * @typedef {object} XattrOptions
 * @property {boolean} xattrs If false, none of the archive's attributes or ACLs is restored.
 * @property {boolean} sameOwner
 * @property {(name: RawName) => string} formatPath
 * @property {(message: string) => void} [onWarning] Called once per distinct cause of failure.
 */

/** Attributes in these namespaces grant privileges, as `security.capability` does, or control system behaviour. */
const PRIVILEGED = /^(security|trusted|system)\./

/** @type {(entry: Header) => boolean} */
export const hasXattrs = ({ xattrs, acl, defaultAcl }) => Boolean(xattrs || acl || defaultAcl)

/** @param {unknown} error */
function describeXattrError(error) {
  if (hasCode(error, 'ENOTSUP')) return 'the file system does not support them'
  if (hasCode(error, 'EPERM', 'EACCES')) return 'permission to set them is denied'
  if (hasCode(error, 'ENOSPC', 'E2BIG', 'ERANGE')) return 'the file system has no space for them'
  return hasCode(error, 'EINVAL') ? 'the system refuses them as invalid' : getErrorMessage(error)
}

export class XattrSetter {
  #options
  /** @type {ReturnType<typeof readOwners> | undefined} */
  #owners
  /** @type {Set<string>} */
  #reportedReasons = new Set()
  #hasWarnedOpaqueAcl = false
  /** Whether a directory of the destination has a default ACL, so that anything new may have inherited an ACL. */
  mayInherit = false

  /** @param {XattrOptions} options */
  constructor(options) {
    this.#options = options
  }

  /**
   * @param {File} file
   * @param {RawName} name
   */
  #hasXattr(file, name) {
    try {
      return loadNativeFiles()?.listXattrs(file).includes(name) ?? false
    } catch (error) {
      return ignoreUnsupportedOrForbidden(error) ?? false
    }
  }

  /** @param {string | Buffer} path A directory in which something is about to be created. */
  detectDefaultAcl(path) {
    this.mayInherit ||= this.#hasXattr(path, DEFAULT_ACL)
  }

  /**
   * @param {Header} entry
   * @param {string} reason
   * @returns {false}
   */
  #warn({ name }, reason, { mayAffectAcls = true } = {}) {
    if (this.#reportedReasons.has(reason)) return false
    this.#reportedReasons.add(reason)
    const path = quote(this.#options.formatPath(name))
    const loss = `Some extended attributes or ACLs of ${path}, and perhaps of other files, are not restored`
    const modeNotice = mayAffectAcls
      ? ' A file that loses its ACL gets a mode that grants no more than the ACL did.'
      : ''
    this.#options.onWarning?.(`${loss}, because ${reason}.${modeNotice}`)
    return false
  }

  /**
   * @param {Header} entry
   * @param {(native: NativeFiles) => void} operation
   * @returns {boolean} Whether the change was made.
   */
  #tryNativeCall(entry, operation) {
    const native = loadNativeFiles()
    if (!native) return this.#warn(entry, String(getNativeFilesUnavailableReason()))
    try {
      operation(native)
      return true
    } catch (error) {
      return this.#warn(entry, describeXattrError(error))
    }
  }

  /**
   * Call it after the contents are written and the owner is set, because either of those clears a capability.
   * @param {File} file
   * @param {Header} entry
   * @param {boolean} isOwned Whether the file has the archive's owner.
   */
  setXattrs(file, entry, isOwned) {
    if (!this.#options.xattrs) return
    for (const [name, value] of entry.xattrs ?? []) {
      const isAllowed = isOwned || !PRIVILEGED.test(name)
      // Without native calls, report that as the only cause, because --same-owner would not help.
      if (isAllowed || !loadNativeFiles())
        this.#tryNativeCall(entry, (native) => native.setXattr(file, name, toRawBytes(value)))
      else {
        const requirement = this.#options.sameOwner ? 'the owner to be restored' : '--same-owner'
        this.#warn(entry, `security.* and trusted.* need ${requirement}`, { mayAffectAcls: false })
      }
    }
  }

  /**
   * @param {File} file
   * @param {Header} entry
   * @param {RawName} name Which of the two ACLs.
   * @param {RawName | undefined} text
   * @returns {boolean} Whether the file now has that ACL of the archive's.
   */
  #setAcl(file, entry, name, text) {
    if (!text || !this.#options.xattrs) return false
    const owners = (this.#owners ??= readOwners())
    return this.#tryNativeCall(entry, (native) => native.setXattr(file, name, encodeAcl(text, owners)))
  }

  /**
   * @param {File} file Not a symbolic link.
   * @param {Header} entry
   * @param {boolean} isExisting Whether it is a pre-existing directory, which may have ACLs of its own.
   * @returns {number} The mode that the caller must now set.
   */
  setAcls(file, entry, isExisting) {
    const { acl, defaultAcl, type } = entry
    /** @param {RawName} name */
    const removeAcl = (name) =>
      (isExisting || this.mayInherit) && this.#hasXattr(file, name) && loadNativeFiles()?.removeXattr(file, name)
    if (type === 'folder' && !this.#setAcl(file, entry, DEFAULT_ACL, defaultAcl)) removeAcl(DEFAULT_ACL)
    if (acl && this.#setAcl(file, entry, ACCESS_ACL, acl)) return computeModeWithAcl(entry.mode, acl)
    removeAcl(ACCESS_ACL)
    return acl ? computeModeWithoutAcl(entry.mode, acl) : entry.mode
  }

  /** @param {Header} entry Its group bits were cleared, because it may have an ACL that cannot be removed. */
  warnOpaqueAcl({ name }) {
    if (this.#hasWarnedOpaqueAcl) return
    this.#hasWarnedOpaqueAcl = true
    const subject = `The group of ${quote(this.#options.formatPath(name))}, and perhaps of other files, gets no more access than others`
    const cause = `an ACL of the destination may apply, and cannot be removed, because ${getNativeFilesUnavailableReason()}`
    this.#options.onWarning?.(`${subject}: ${cause}.`)
  }
}
