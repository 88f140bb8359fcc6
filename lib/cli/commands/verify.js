import { verifyContents } from '../../archive/verify-contents.js'
import { combineExitCodes, forEachInput, reportFailure } from '../failures.js'
import { addReadFlags, addTreeFlags, createAllowChangedOption } from '../flags.js'
import { loadLibraryOptions } from '../keys.js'
import { parseDurationFlag } from '../network-flags.js'
import { resolveContainerSource, describeInput, resolveInputs } from '../paths.js'
import { formatSize, print, warn, withProgress } from '../terminal.js'
import { forEachTree, createFileReporter, validateTreeNames } from '../trees.js'

/** @import { Command } from 'commander' */
/** @import { AgeCheck } from '../max-age.js' */
/** @import { ReadFlags, TreeFlags } from '../flags.js' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('check every byte, and list any damage')
    .description(
      'Checks every chunk of each input, writes nothing, and lists every damaged range, and every file that an archive lacks.',
    )
    .argument('[input...]', 'a file, s3://BUCKET/KEY or http(s)://...')
    .option('--max-age <duration>', 'exit with 1 if the newest intact backup is older, such as 26h', parseDurationFlag)
    .addOption(createAllowChangedOption())
  addReadFlags(addTreeFlags(command))
}

/**
 * @param {string[]} args
 * @param {ReadFlags & TreeFlags & { maxAge?: number, allowChanged?: boolean }} flags
 * @returns {Promise<number>}
 */
export async function runCommand(args, flags) {
  const inputs = flags.recursive ? validateTreeNames(args) : resolveInputs(args, { containers: true })
  const options = { ...(await loadLibraryOptions(flags)), allowChanged: flags.allowChanged, onWarning: warn }
  const { maxAge } = flags
  const createAgeCheck = async () =>
    maxAge === undefined ? undefined : new (await import('../max-age.js')).AgeCheck(maxAge)
  if (flags.recursive) {
    const { verifyTree } = await import('../../tree/verify.js')
    const reportFile = createFileReporter(flags)
    /** @type {AgeCheck | undefined} Each tree needs a recent backup of its own. */
    let treeAgeCheck
    return forEachTree(inputs, flags, {
      async run(tree, treeOptions) {
        treeAgeCheck = await createAgeCheck()
        const report = await verifyTree(tree, { ...options, ...treeOptions })
        treeAgeCheck?.assertRecent()
        return report
      },
      onDone(name, file) {
        treeAgeCheck?.add(name, file.result.modified)
        reportFile(name, file)
      },
      isCheck: true,
      formatTotals: ({ verified, size }) => `${verified} verified (${formatSize(size)})`,
    })
  }
  const ageCheck = await createAgeCheck()
  const exitCode = await forEachInput(inputs, flags, async (input) => {
    const [name, source] = [describeInput(input), await resolveContainerSource(input)]
    const { size, metadata } = await withProgress({ name, summary: `Checked ${name}`, flags }, (onProgress) =>
      verifyContents(source, { ...options, onProgress }),
    )
    if (!flags.quiet && !flags.json) print(`${name}: OK`)
    ageCheck?.add(name, metadata.modified)
    return { size, damaged: [] }
  })
  try {
    ageCheck?.assertRecent()
    return exitCode
  } catch (error) {
    return combineExitCodes(exitCode, reportFailure(error, flags))
  }
}
