// Records which version of each file an archive holds, and which entries had changed since archiving began.
//
// Data can escape a walk only by leaving an entry before that entry is read, and that updates its ctime. So if no entry
// had changed when it was read, the archive holds the inputs as they were at the start, whatever happened afterwards.

import { splitNanoseconds } from '../../fs/timestamps.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */
/** @import { SmallFile } from '../../native/small-file.js' */

/** @typedef {Pick<SmallFile, 'dev' | 'ino' | 'size' | 'mtime' | 'nanoseconds' | 'ctimeMicroseconds'>} FileVersion */

/** File timestamps lag `Date.now()`, because they come from a coarse clock or from a file server. */
export const CLOCK_LAG_MS = 50
/** The same, for a file system that stores whole seconds. FAT rounds down to an even one. */
const WHOLE_SECOND_LAG_MS = 2000 + CLOCK_LAG_MS

/** @type {(stats: BigIntStats) => FileVersion} */
export const toFileVersion = ({ dev, ino, size, mtimeNs, ctimeNs }) => ({
  dev: Number(dev),
  ino: Number(ino),
  size: Number(size),
  ...splitNanoseconds(mtimeNs),
  ctimeMicroseconds: Number(ctimeNs / 1000n),
})

/** @type {(version: FileVersion) => string} Omits the inode number, which FAT and FUSE do not keep stable. */
const getChangeKey = ({ ctimeMicroseconds, size }) => `${ctimeMicroseconds}:${size}`

/** @type {(version: FileVersion) => number} */
const getMtimeSeconds = ({ mtime, nanoseconds }) => mtime + nanoseconds / 1e9

export class ChangeTracker {
  #startMs = Date.now()
  /** @type {Map<RawName, string>} The change key of each entry that had changed when it was read, by archive name. */
  #changedBeforeRead = new Map()
  /** @type {Map<number, Record<'inodes' | 'sizes' | 'mtimes', number[]>>} By device. A `Set` holds only 2^24 entries. */
  #storedVersions = new Map()

  /** Whether an entry had changed since the start when it was read. */
  get hasChangeBeforeRead() {
    return this.#changedBeforeRead.size > 0
  }

  /** @param {RawName} name Data can move into a file only from another entry, so one growing log loses nothing. */
  isOnlyChangeBeforeRead(name) {
    return this.#changedBeforeRead.size === 1 && this.#changedBeforeRead.has(name)
  }

  /** @param {FileVersion} version */
  hasChangedSinceStart({ ctimeMicroseconds }) {
    return ctimeMicroseconds / 1000 >= this.#startMs - (ctimeMicroseconds % 1e6 ? CLOCK_LAG_MS : WHOLE_SECOND_LAG_MS)
  }

  /**
   * @param {RawName} name It is stored.
   * @param {FileVersion} version Its current one.
   */
  hasChangedSinceRead(name, version) {
    return this.hasChangedSinceStart(version) && this.#changedBeforeRead.get(name) !== getChangeKey(version)
  }

  /**
   * @param {RawName} name
   * @param {FileVersion} version That of a file as it is read, or of a directory after it is listed.
   */
  recordRead(name, version) {
    if (this.hasChangedSinceStart(version)) this.#changedBeforeRead.set(name, getChangeKey(version))
    const stored = this.#storedVersions.getOrInsertComputed(version.dev, () => ({ inodes: [], sizes: [], mtimes: [] }))
    stored.inodes.push(version.ino)
    stored.sizes.push(version.size)
    stored.mtimes.push(getMtimeSeconds(version))
  }

  /**
   * A rename keeps the inode number, size and mtime. The number alone is no evidence, because it is reused.
   * @param {FileVersion[]} versions
   * @returns {Set<FileVersion>} Those that are stored, under any name.
   */
  selectStored(versions) {
    const storedVersions = new Set()
    for (const [device, deviceVersions] of Map.groupBy(versions, ({ dev }) => dev)) {
      const versionsByInode = Map.groupBy(deviceVersions, ({ ino }) => ino)
      const stored = this.#storedVersions.get(device)
      stored?.inodes.forEach((inode, index) => {
        for (const version of versionsByInode.get(inode) ?? [])
          if (version.size === stored.sizes[index] && getMtimeSeconds(version) === stored.mtimes[index])
            storedVersions.add(version)
      })
    }
    return storedVersions
  }
}
