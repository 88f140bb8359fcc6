// Identifies a file regardless of the path that names it.

import fs from 'node:fs/promises'
import { basename, dirname, isAbsolute, join, sep } from 'node:path'
import { hasCode } from '../errors.js'
import { readLinkTarget } from './descriptors.js'

/**
 * Returns a key that is equal for every path to one file. Requires bigint stats, because inode numbers can exceed 2^53.
 * @param {import('node:fs').BigIntStats} stats
 * @returns {string}
 */
export const getFileIdentity = ({ dev, ino }) => `${dev}:${ino}`

/**
 * Like `fs.realpath`, for a path that need not exist. A dangling symbolic link resolves to the path of its target.
 * @param {string} path
 * @returns {Promise<string>}
 */
export async function resolveRealPath(path) {
  try {
    return await fs.realpath(path)
  } catch (error) {
    if (!hasCode(error, 'ENOENT', 'ENOTDIR') || dirname(path) === path) throw error
  }
  const directory = await resolveRealPath(dirname(path))
  const target = readLinkTarget(path)
  if (target === undefined) return join(directory, basename(path))
  // `join` would cancel a ".." in `target` against a preceding symbolic link.
  return resolveRealPath(isAbsolute(target) ? target : directory + sep + target)
}
