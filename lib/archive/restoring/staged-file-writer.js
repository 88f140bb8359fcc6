// The fast path for small files. A partially written file in a staged directory (see directories.js) is not visible at
// its final path, so it is created directly under its own name, often by a worker.

import fs from 'node:fs'
import { hasCode } from '../../errors.js'
import { toNativePath } from '../../fs/names.js'
import { dependsOnGroup } from '../acl.js'
import { checkEntryName } from '../entry-names.js'
import { hasXattrs } from './xattr-setter.js'

/** @import { Header } from '../tar/blocks.js' */
/** @import { AttributeSetter } from './attribute-setter.js' */
/** @import { DestinationOptions } from './destination.js' */
/** @import { Directories } from './directories.js' */
/** @import { XattrSetter } from './xattr-setter.js' */

/** @type {(fd: number, bytes: Uint8Array) => void} */
export function writeAll(fd, bytes) {
  for (let offset = 0; offset < bytes.length;) offset += fs.writeSync(fd, bytes, offset, bytes.length - offset, offset)
}

export class StagedFileWriter {
  #directories
  #attributes
  #xattrs
  #options

  /**
   * @param {Directories} directories
   * @param {AttributeSetter} attributes
   * @param {XattrSetter} xattrs
   * @param {Pick<DestinationOptions, 'sameOwner' | 'smallFiles'>} options
   */
  constructor(directories, attributes, xattrs, options) {
    this.#directories = directories
    this.#attributes = attributes
    this.#xattrs = xattrs
    this.#options = options
  }

  /**
   * @param {Header} entry
   * @param {Uint8Array} bytes
   * @returns {boolean} False if the file is not in the staged directory, or its name already exists.
   */
  add(entry, bytes) {
    if (!this.#directories.hasStagedParent(entry.name)) return false
    checkEntryName(entry)
    const path = this.#directories.resolvePath(entry.name)
    const { exactAccessKeys } = this.#directories
    const isPlain = !this.#options.sameOwner && !this.#xattrs.mayInherit && !hasXattrs(entry)
    const mode = isPlain ? entry.mode & 0o777 : 0o600
    const accessKey = dependsOnGroup(entry) ? `${mode}:${entry.gid}:${entry.group}` : mode
    const needsOnlyTime = isPlain && exactAccessKeys.has(accessKey)
    if (needsOnlyTime) this.#attributes.warnIfOwnerDropped(entry)
    const canUseWorker = needsOnlyTime && !('permission' in process)
    if (canUseWorker && this.#options.smallFiles.tryEnqueue(entry, path, bytes)) return true
    let fd
    try {
      fd = fs.openSync(toNativePath(path), 'wx', mode)
    } catch (error) {
      if (hasCode(error, 'EEXIST')) return false
      throw error
    }
    try {
      try {
        writeAll(fd, bytes)
        if (needsOnlyTime) this.#attributes.setTime(fd, entry.name, entry)
        else {
          const before = fs.fstatSync(fd)
          this.#attributes.setOnFile(fd, entry.name, entry)
          const after = fs.fstatSync(fd)
          // A chmod per file would take a sixth of the time, so it is skipped once it has had no effect.
          const isExact = before.mode === after.mode && before.gid === after.gid && (after.mode & 0o777) === mode
          if (isPlain && isExact) exactAccessKeys.add(accessKey)
        }
      } finally {
        fs.closeSync(fd)
      }
    } catch (error) {
      fs.unlinkSync(toNativePath(path))
      throw error
    }
    return true
  }
}
