// The name of each input in the archive.

import fs from 'node:fs'
import { basename, dirname, join, parse, sep } from 'node:path'
import { ChunkcryptError, quote } from '../../errors.js'
import { toAbsolutePath } from '../../fs/directory-path.js'
import { toIoError } from '../../fs/io-errors.js'
import { toRawName } from '../../fs/names.js'

/** @import { BigIntStats } from 'node:fs' */
/** @import { RawName } from '../../fs/names.js' */

/**
 * @typedef {object} Root
 * @property {string} path An input path as passed by the caller.
 * @property {RawName} top Its name in the archive.
 * @property {string} base The directory that `top` is relative to.
 */

/**
 * @param {string} path
 * @returns {{ base: string, name: string }} As in tar, `name` lacks the root, and all up to the last `..`. It is empty for `.`.
 */
function splitPath(path) {
  const { root } = parse(path)
  const components = path.slice(root.length).replaceAll(sep, '/').split('/')
  const base = root + components.splice(0, components.lastIndexOf('..') + 1).join('/') || '.'
  return { base, name: components.filter((component) => component !== '' && component !== '.').join('/') }
}

/**
 * Throws for a missing input before any other input is processed. Also throws for a pipe or a block device, such as
 * `<(pg_dump)`, because a tar would store only its inode and none of its data.
 * @param {Root} root
 * @returns {BigIntStats}
 */
export function statRoot({ path }) {
  let stats
  try {
    stats = fs.statSync(path, { bigint: true })
  } catch (error) {
    throw toIoError(error, 'read', path)
  }
  if (!stats.isFIFO() && !stats.isBlockDevice()) return stats
  const description = `${quote(path)} is a ${stats.isFIFO() ? 'pipe' : 'block device'}`
  throw new ChunkcryptError('IO_FAILED', `${description}, whose data an archive cannot store. Encrypt it separately.`)
}

/**
 * @param {Root} outer
 * @param {Root} inner Its name is `outer`'s, or is below it.
 * @returns {boolean} Whether `inner` is the directory that its name denotes in `outer`, and is on another file system.
 *   With `oneFileSystem`, the walk of `outer` then stores nothing below that name.
 */
function isMountedBelow(outer, inner) {
  const [outerStats, innerStats] = [outer, inner].map(statRoot)
  if (!innerStats.isDirectory() || innerStats.dev === outerStats.dev) return false
  const [outerPath, innerPath] = [outer, inner].map(({ path }) => fs.realpathSync.native(path, 'latin1'))
  return innerPath === join(outerPath, inner.top.slice(outer.top.length))
}

/**
 * Names each input by its basename, or by its full path if basenames collide.
 * @param {string[]} directories
 * @param {{ keepPaths?: boolean, oneFileSystem?: boolean }} options
 * @returns {Root[]}
 */
export function nameRoots(directories, { keepPaths, oneFileSystem }) {
  const paths = directories.map(toAbsolutePath)
  const roots = paths.map((path, index) => {
    const isShared = paths.some((other, otherIndex) => otherIndex !== index && basename(other) === basename(path))
    const { base, name } =
      keepPaths || isShared
        ? splitPath(keepPaths ? directories[index] : path)
        : { base: dirname(path), name: basename(path) }
    return { path: directories[index], top: toRawName(name), base }
  })
  for (const current of roots) {
    const other = roots.find(
      (root) =>
        root !== current &&
        (!current.top || `${root.top}/`.startsWith(`${current.top}/`)) &&
        !(oneFileSystem && isMountedBelow(current, root)),
    )
    if (!other) continue
    const quotedPaths = `${quote(current.path)} and ${quote(other.path)}`
    throw new ChunkcryptError(
      'SAME_FILE',
      `${quotedPaths} would share names in one archive. Leave one out, or make an archive of each.`,
    )
  }
  return roots
}
