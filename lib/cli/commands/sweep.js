import { stat } from 'node:fs/promises'
import { createIoErrorHandler } from '../../fs/io-errors.js'
import { fileStore } from '../../stores/file.js'
import { sweepStore } from '../../vault/removal.js'
import { redactAddress } from '../addresses.js'
import { forEachInput } from '../failures.js'
import { parseDurationFlag } from '../network-flags.js'
import { print } from '../terminal.js'
import { openTree, validateTreeNames } from '../trees.js'

/** @import { Command } from 'commander' */
/** @import { Store } from '../../stores/contract.js' */
/** @import { CommonFlags } from '../flags.js' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('remove what killed commands left in a directory or a bucket')
    .description('Removes the temporary files and unfinished uploads of killed processes. It needs no key.')
    .argument('<input...>', 'a directory, or s3://BUCKET/PREFIX')
    .option('--older-than <duration>', 'keep what was active more recently (default: 0)', parseDurationFlag)
    .option('-q, --quiet', 'show only warnings and errors')
    .option('--json', 'print each result as a line of JSON')
}

/**
 * @param {string} input
 * @param {CommonFlags} flags
 * @returns {Promise<Store>}
 */
async function openStore(input, flags) {
  const tree = await openTree(input, flags)
  if (typeof tree !== 'string') return /** @type {Store} */ (tree)
  // A file store treats a missing directory as empty.
  await stat(tree).catch(createIoErrorHandler('read', tree))
  return fileStore(tree)
}

/**
 * @param {string[]} inputs
 * @param {CommonFlags & { olderThan?: number }} flags
 * @returns {Promise<number>}
 */
export function runCommand(inputs, flags) {
  return forEachInput(validateTreeNames(inputs), flags, async (input) => {
    const { removed } = await sweepStore(await openStore(input, flags), flags.olderThan ?? 0)
    if (!flags.quiet && !flags.json) print(`${redactAddress(input)}: ${removed} removed`)
    return { removed }
  })
}
