// Resolves the tree argument of an operation to a store, and to its location in the file system.

import fs from 'node:fs/promises'
import { createTypeError } from '../arguments.js'
import { ChunkcryptError, quote } from '../errors.js'
import { toDirectoryPath } from '../fs/directory-path.js'
import { createIoErrorHandler } from '../fs/io-errors.js'
import { fileStore } from '../stores/file.js'
import { locatePath } from '../stores/location.js'

/** @import { Store } from '../stores/contract.js' */

/** @typedef {string | URL | Store} Tree A directory that holds each id as `<id>.ccr`, or any store. */

/**
 * @typedef {object} ResolvedTree
 * @property {Store} store
 * @property {string} [directory] Set if the argument was a path.
 */

/**
 * @param {string} name The name of the argument, for messages.
 * @param {Tree} tree
 * @returns {ResolvedTree}
 */
export function resolveTree(name, tree) {
  if (typeof tree === 'string' || tree instanceof URL) {
    const directory = toDirectoryPath(name, tree)
    return { store: fileStore(directory), directory }
  }
  const isStore = typeof tree?.list === 'function' && typeof tree.read === 'function'
  if (!isStore) throw createTypeError(name, "a directory's path or a store", tree)
  return { store: tree }
}

/**
 * @param {string | undefined} parent A real path with a final slash.
 * @param {string} directory It need not exist.
 * @returns {Promise<string | undefined>} The path of `directory` below `parent`, with a final slash. Undefined unless
 *   it is a descendant.
 */
export async function getSubdirectoryPrefix(parent, directory) {
  const { path } = await locatePath(directory)
  return parent && path !== parent && path.startsWith(parent) ? path.slice(parent.length) : undefined
}

/** @param {string} path */
export async function checkIsDirectory(path) {
  if ((await fs.stat(path).catch(createIoErrorHandler('read', path))).isDirectory()) return
  throw new ChunkcryptError('IO_FAILED', `${quote(path)} is not a directory. Specify a directory path.`)
}
