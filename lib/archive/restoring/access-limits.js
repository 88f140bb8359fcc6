// The limits that the destination's existing directories put on the mode of a restored entry.

import fs from 'node:fs'
import { withNativePath } from '../../fs/names.js'
import { areAclsOpaque, detectAcls } from '../acl-detection.js'
import { getOriginalMode } from '../acl.js'
import { getParentName } from './directories.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { Directories } from './directories.js' */

export class AccessLimits {
  #directories
  /** @type {Map<RawName, number>} By directory. */
  #forbiddenBits = new Map()
  /** @type {Map<RawName, boolean>} By directory. */
  #mayHaveAcl = new Map()

  /** @param {Directories} directories */
  constructor(directories) {
    this.#directories = directories
  }

  /**
   * An existing directory that keeps its mode may admit users whom the archived directory excluded. The entries in it must
   * then exclude them.
   * @param {RawName} name
   * @returns {number} The permission bits that the entry must not have.
   */
  getForbiddenBits(name) {
    const parent = getParentName(name)
    if (name === '.' || this.#directories.states.get(parent) !== 'kept' || process.platform === 'win32') return 0
    return this.#forbiddenBits.getOrInsertComputed(parent, () => {
      const header = this.#directories.headers.get(parent)
      const inheritedBits = this.getForbiddenBits(parent)
      if (!header) return inheritedBits
      const { mode } = withNativePath(this.#directories.resolvePath(parent), (path) => fs.statSync(path))
      const originalMode = getOriginalMode(header)
      if ((mode & ~originalMode & 0o011) === 0) return inheritedBits
      return inheritedBits | (originalMode & 0o010 ? 0o007 : 0o077)
    })
  }

  /**
   * Without native calls, an inherited ACL or that of an existing directory cannot be removed. The entry's group bits
   * become its mask.
   * @param {RawName} name
   * @returns {boolean} Whether the entry may have such an ACL.
   */
  mayHaveOpaqueAcl(name) {
    if (!areAclsOpaque()) return false
    let directory = name
    while (directory !== '.' && (this.#directories.states.get(directory) ?? 'new') === 'new')
      directory = getParentName(directory)
    return this.#mayHaveAcl.getOrInsertComputed(directory, () => {
      const [hasAcl = true] = detectAcls([this.#directories.resolvePath(directory)]).values()
      return hasAcl
    })
  }
}
