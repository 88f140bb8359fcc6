import { Option } from 'commander'
import { rekey } from '../../container/rekey.js'
import { getFileIdentities } from '../../fs/walk.js'
import { getSlotName } from '../../tree/slot-names.js'
import { redactAddress } from '../addresses.js'
import { forEachInput, UsageError } from '../failures.js'
import { addFlagDependency, addReadFlags, addTreeFlags, collectValues } from '../flags.js'
import { loadLibraryOptions, readPasswordKey, promptForPassword, readKeyArgument, readKeyOrName } from '../keys.js'
import { resolveContainerSource, resolveInputs, isStdin, isWebAddress } from '../paths.js'
import { KeyMatchTracker } from '../rekey-matches.js'
import { runWithGracefulAbort } from '../signals.js'
import { print, quote, warn, withProgress } from '../terminal.js'
import { forEachTree, createFileReporter, validateTreeNames } from '../trees.js'

/** @import { Command } from 'commander' */
/** @import { Key, RekeyOptions } from '../../index.js' */
/** @import { ReadFlags, TreeFlags } from '../flags.js' */

/** @typedef {'add' | 'remove' | 'to'} Change */
/**
 * @typedef {ReadFlags & TreeFlags & { reencrypt?: boolean } & Partial<Record<Change | `${Change}PasswordFile`, string[]>>
 *   & Partial<Record<`${Change}Password`, boolean>>} RekeyFlags
 */

const EXAMPLES = `
Examples:
  chunkcrypt rekey *.ccr -k old.key --to new.key
  chunkcrypt rekey a.ccr -k secret.key --add ccpub1...
  chunkcrypt rekey -R s3://backups/db -k secret.key --remove revoked.pub   (skips what is done)
  chunkcrypt rekey a.ccr -p --remove password --add-password    (changes the password, and keeps other keys)

Whoever kept a copy of the old header can still use a removed key. --reencrypt prevents that. It needs every key that
stays, given with -k, -r or --add, and changes nothing if one is missing.`

/** @param {Command} command */
export function defineCommand(command) {
  const conflictingFlags = ['add', 'remove'].flatMap((change) => [change, `${change}Password`, `${change}PasswordFile`])
  command
    .summary('change which keys open a container')
    .description('Adds, removes or replaces keys, without rewriting the data. A crash leaves the old keys or the new.')
    .argument('<input...>')
    .option('--add <key>', 'a key file or a public key to add (repeatable)', collectValues)
    .option('--add-password', 'ask for a password to add')
    .option('--add-password-file <file>', 'read a password to add from a file', collectValues)
    .option('--remove <id>', 'a key id, a key file, "password" for all, or "service:NAME" (repeatable)', collectValues)
    .option('--remove-password', 'ask for one password to remove')
    .option('--remove-password-file <file>', 'read one password to remove from a file', collectValues)
  for (const option of [
    new Option('--to <key>', 'a key file or a public key, in place of all keys (repeatable)').argParser(collectValues),
    new Option('--to-password', 'ask for a password, in place of all keys'),
    new Option('--to-password-file <file>', 'read a password from a file, in place of all keys').argParser(
      collectValues,
    ),
  ]) {
    command.addOption(option.conflicts(conflictingFlags))
  }
  command.option('--reencrypt', 'also encrypt the data again, under a new file key').addHelpText('after', EXAMPLES)
  addReadFlags(addTreeFlags(command))
  addFlagDependency(command, '--sign', ['--reencrypt'], 'Any other rekey keeps the signature.')
  addFlagDependency(command, '-r', ['--reencrypt'], 'To give a public key a slot, pass it with --add or --to.')
}

/**
 * @param {RekeyFlags} flags
 * @param {Change} change
 * @returns {Promise<(Key | string)[][]>} The keys of each flag value for `change`, excluding prompted passwords.
 */
async function readKeys(flags, change) {
  const keys = []
  for (const value of flags[change] ?? []) {
    if (value === '') throw new UsageError(`--${change} is empty. Check for an unset shell variable.`)
    keys.push(await (change === 'remove' ? readKeyOrName('--remove', value, flags) : readKeyArgument(value, flags)))
  }
  for (const path of flags[`${change}PasswordFile`] ?? []) keys.push([await readPasswordKey(path)])
  return keys
}

/**
 * A protected key file is a container. With a slot only for the key that it holds, nothing could open it.
 * @param {string[]} inputs
 * @param {RekeyFlags} flags
 */
function checkInputsAreNotNewKeys(inputs, { add = [], to = [] }) {
  const keyIdentities = getFileIdentities([...add, ...to])
  const keyInput = inputs.find((input) => !getFileIdentities([input]).isDisjointFrom(keyIdentities))
  if (keyInput === undefined) return
  throw new UsageError(
    `${quote(keyInput)} is both an input and a new key, and a key file cannot be encrypted to itself.`,
  )
}

/**
 * --add takes precedence, so that a new list of keys can replace an old one. A --remove value whose keys are all added
 * again would therefore revoke nothing.
 * @param {(Key | string)[]} addedKeys
 * @param {(Key | string)[][]} removedKeysByValue
 */
async function checkRemovalsTakeEffect(addedKeys, removedKeysByValue) {
  /** @param {(Key | string)[]} keys */
  const getIds = (keys) => Promise.all(keys.map((key) => (typeof key === 'string' ? key.toLowerCase() : key.id())))
  const addedIds = new Set(await getIds(addedKeys))
  for (const keys of removedKeysByValue) {
    const ids = await getIds(keys)
    if (!ids.every((id) => id && addedIds.has(id))) continue
    throw new UsageError(
      `--remove would have no effect, because --add also names ${ids.join(', ')}. Nothing was changed.`,
    )
  }
}

const OLD_VERSIONS_WARNING =
  'The bucket keeps older versions of its objects, and the old keys still open those. Delete them, or let them expire.'

/** @type {(name: string, result: { otherLinks: number }) => void} */
function warnAboutHardLinks(name, { otherLinks }) {
  if (otherLinks > 0) warn(`${name} had other hard links, which keep the old keys. Rekey those too.`)
}

/**
 * @param {string[]} inputs
 * @param {RekeyFlags} flags
 * @param {Omit<RekeyOptions, 'onProgress'>} options
 * @param {KeyMatchTracker} matches
 */
async function rekeyInputs(inputs, flags, options, matches) {
  return forEachInput(inputs, flags, async (input) => {
    const [name, source] = [redactAddress(input), await resolveContainerSource(input, flags)]
    const result = await withProgress({ name, flags }, (onProgress) =>
      runWithGracefulAbort(source, (signal) =>
        rekey(/** @type {string} */ (source), { ...options, onProgress, signal }),
      ),
    )
    matches.recordSlots(result.slots)
    warnAboutHardLinks(name, result)
    if (result.oldVersionsRemain) warn(`${name}: ${OLD_VERSIONS_WARNING}`)
    if (!flags.quiet && !flags.json) print(`${name}: opens with ${result.slots.map(getSlotName).join(', ')}`)
    return result
  })
}

/**
 * @param {string[]} inputs
 * @param {RekeyFlags} flags
 * @param {Omit<RekeyOptions, 'onProgress'>} options
 * @param {KeyMatchTracker} matches
 */
async function rekeyTrees(inputs, flags, options, matches) {
  const { rekeyTreeWithHooks } = await import('../../tree/rekey.js')
  let oldVersionsRemain = false
  const hooks = { onRemovalMatch: matches.recordRemoval }
  const exitCode = await forEachTree(inputs, flags, {
    run: (tree, treeOptions) => rekeyTreeWithHooks(tree, { ...options, ...treeOptions }, hooks),
    onDone(name, file) {
      warnAboutHardLinks(name, file.result)
      oldVersionsRemain ||= file.result.oldVersionsRemain
      matches.recordSlots(file.result.slots)
      createFileReporter(flags)(name, file)
    },
    formatTotals: ({ rekeyed, skipped }) => `${rekeyed} rekeyed, ${skipped} needed no change`,
  })
  if (oldVersionsRemain) warn(OLD_VERSIONS_WARNING)
  if (exitCode === 0) await matches.warnAboutUnmatchedRemovals()
  return exitCode
}

/**
 * @param {string[]} args
 * @param {RekeyFlags} flags
 * @returns {Promise<number>}
 */
export async function runCommand(args, flags) {
  if (args.some(isStdin)) throw new UsageError('"rekey" changes files, and cannot read standard input. Name a file.')
  if (args.some(isWebAddress)) throw new UsageError('A web address can only be read. Name a file or s3://.')
  const inputs = flags.recursive ? validateTreeNames(args) : resolveInputs(args, { containers: true })
  checkInputsAreNotNewKeys(inputs, flags)
  const { addPassword, removePassword, toPassword, reencrypt = false } = flags
  const add = (await readKeys(flags, 'add')).flat()
  const removedKeysByValue = await readKeys(flags, 'remove')
  const remove = removedKeysByValue.flat()
  const to = (await readKeys(flags, 'to')).flat()
  await checkRemovalsTakeEffect(add, removedKeysByValue)
  if (add.length + remove.length + to.length === 0 && !(addPassword || removePassword || toPassword || reencrypt)) {
    throw new UsageError('Nothing to change. Specify --add, --remove, --to or --reencrypt.')
  }
  if (flags.recipient && (to.length > 0 || toPassword))
    throw new UsageError('--to replaces all keys, so a key of -r would lose access. Pass it with --to, or omit it.')
  /** @type {Key[][]} */
  const recipientsByValue = []
  /** @param {Key[]} keys */
  const onRecipients = (keys) => void recipientsByValue.push(keys)
  // Re-encryption creates a new slot for each retained key.
  const dropsPassword = to.length > 0 || toPassword || removePassword || remove.includes('password')
  const options = await loadLibraryOptions(flags, {
    writing: reencrypt && !dropsPassword,
    needsIds: true,
    onRecipients,
  })
  if (removePassword) remove.push(await promptForPassword({ label: 'Password to remove' }))
  const addedKeys = toPassword ? to : add
  if (addPassword || toPassword) addedKeys.push(await promptForPassword({ label: 'New password', confirm: true }))
  const changes = to.length > 0 ? { to } : { add, remove }
  const matches = new KeyMatchTracker(remove)
  const rekeyAll = flags.recursive ? rekeyTrees : rekeyInputs
  const exitCode = await rekeyAll(inputs, flags, { ...options, ...changes, reencrypt }, matches)
  if (exitCode === 0) await matches.checkRecipients(recipientsByValue)
  return exitCode
}
