import { redactAddress } from '../addresses.js'
import { addCipherFlags, addReadFlags, createBindIdsOption } from '../flags.js'
import { getKeyPaths, loadLibraryOptions } from '../keys.js'
import { runWithGracefulAbort } from '../signals.js'
import { formatSize, warn } from '../terminal.js'
import { forEachTree, openTree, validateTreeNames } from '../trees.js'

/** @import { Command } from 'commander' */
/** @import { WriteFlags } from '../flags.js' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('encrypt a tree, file by file, into a directory or a bucket')
    .description('Encrypts SOURCE/a/b.mp4 to DESTINATION/a/b.mp4.ccr. Run again, it does only what is new or changed.')
    .argument('<source>', 'a directory, or s3://BUCKET/PREFIX')
    .argument('<destination>', 'a directory, or s3://BUCKET/PREFIX')
    .option('--prefix <prefix>', 'put this before each id, such as acme/ for a tenant of a vault')
    .addOption(createBindIdsOption())
  addReadFlags(addCipherFlags(command), {
    force: 'also replace containers that are damaged, have other keys or came from elsewhere',
  })
}

/**
 * @param {string} source
 * @param {string} destination
 * @param {WriteFlags & { bindIds?: boolean, prefix?: string }} flags
 * @returns {Promise<number>}
 */
export async function runCommand(source, destination, flags) {
  const { cipher, chunkSize, prefix, force: overwrite } = flags
  validateTreeNames([source, destination])
  const { importTree } = await import('../../tree/import.js')
  const tree = await openTree(destination, flags)
  const settings = {
    ...(await loadLibraryOptions(flags, { confirm: true, unlocksAll: true })),
    cipher,
    chunkSize,
    prefix,
    overwrite,
  }
  /** @type {Map<string, number>} For each key that was not specified, the number of containers that it opens. */
  const otherKeyCounts = new Map()
  const exitCode = await forEachTree([source], flags, {
    run: (_, options) =>
      runWithGracefulAbort(tree, (signal) =>
        importTree(source, tree, { ...settings, ...options, signal, leaveOut: getKeyPaths(flags) }),
      ),
    onDone(_, { result }) {
      for (const name of new Set(result.otherKeys)) otherKeyCounts.set(name, (otherKeyCounts.get(name) ?? 0) + 1)
    },
    formatTotals: ({ imported, size, upToDate }) =>
      `${imported} imported (${formatSize(size)}), ${upToDate} up to date`,
    isImport: true,
    fields: { output: redactAddress(destination) },
  })
  for (const [name, count] of otherKeyCounts) {
    warn(`A key that was not given (${name}) still opens ${count} of the containers. Add -f to remove it from them.`)
  }
  return exitCode
}
