// Detects that a tree's directory was renamed, replaced or unmounted during an operation. Its path then lists nothing or
// other files, which must not be mistaken for deletions or for a finished operation.

import { statSync } from 'node:fs'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { createIoErrorHandler } from './io-errors.js'
import { locateDirectory } from './locate-path.js'
import { getFileIdentity } from './real-path.js'

/** @import { Store } from '../stores/contract.js' */

/**
 * @param {string | Store} tree
 * @returns {Promise<{ directory: string, identity: string } | undefined>} Undefined unless it is an existing directory.
 */
async function readRoot(tree) {
  const directory = typeof tree === 'string' ? tree : await locateDirectory(tree)
  if (directory === undefined) return undefined
  try {
    return { directory, identity: getFileIdentity(statSync(directory, { bigint: true })) }
  } catch (error) {
    return hasCode(error, 'ENOENT') ? undefined : createIoErrorHandler('read', directory)(error)
  }
}

/**
 * @param {string | Store} tree
 * @returns {Promise<() => Promise<void>>} A check that rejects with CHANGED if the directory that `tree` has now is no
 *   longer at its path.
 */
export async function createRootGuard(tree) {
  const root = await readRoot(tree)
  return async () => {
    if (!root || (await readRoot(tree))?.identity === root.identity) return
    const message = `The directory ${quote(root.directory)} was moved, replaced or unmounted during the operation.`
    throw new ChunkcryptError('CHANGED', `${message} Restore it, then retry.`)
  }
}

/**
 * For a destination whose directory may not exist until its first file is written.
 * @param {string | Store} tree
 */
export async function createOutputRootGuard(tree) {
  const checkInitialRoot = await createRootGuard(tree)
  /** @type {ReturnType<typeof createRootGuard> | undefined} */
  let pendingCheck
  return {
    /** Call after each file is complete. The first call records the directory. */
    recordRoot: async () => void (await (pendingCheck ??= createRootGuard(tree))),
    async checkRoot() {
      await checkInitialRoot()
      const checkRecordedRoot = await pendingCheck
      await checkRecordedRoot?.()
    },
  }
}
