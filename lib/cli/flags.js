import { InvalidArgumentError, Option } from 'commander'
import { MAX_CHUNK_SIZE, MIN_CHUNK_SIZE } from '../format/frames.js'
import { CIPHERS } from '../format/header.js'
import { parseSize } from '../sizes.js'
import { UsageError } from './failures.js'

/** @import { Command } from 'commander' */
/** @import { WriteOptions } from '../index.js' */

/**
 * @typedef {{ key?: string[], recipient?: string[], password?: boolean, passwordFile?: string[],
 *   keyPasswordFile?: string, sign?: string, signer?: string[] }} KeyFlags
 */
/** @typedef {{ singleWriter?: boolean, dropUnreadableAttributes?: boolean }} S3Flags */
/** @typedef {S3Flags & { threads?: number, force?: boolean, quiet?: boolean, json?: boolean }} CommonFlags */
/** @typedef {KeyFlags & CommonFlags & { context?: string }} ReadFlags */
/** @typedef {{ recursive?: boolean, bindIds?: boolean }} TreeFlags */
/** @typedef {ReadFlags & Pick<WriteOptions, 'cipher' | 'chunkSize'>} WriteFlags */

/**
 * Accumulates the values of a repeatable flag.
 * @param {string} value
 * @param {string[]} [previous]
 * @returns {string[]}
 */
export const collectValues = (value, previous = []) => [...previous, value]

/**
 * @param {number} min
 * @param {number} max
 * @returns {(text: string) => number}
 */
export const createIntegerParser = (min, max) => (text) => {
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text)
  throw new InvalidArgumentError(`Expected an integer from ${min} to ${max}.`)
}

/** @param {string} text */
function parseChunkSizeFlag(text) {
  const size = parseSize(text)
  if (size !== undefined && size >= MIN_CHUNK_SIZE && size <= MAX_CHUNK_SIZE) return size
  throw new InvalidArgumentError('Expected a size from 512 to 16m, such as 64k.')
}

/**
 * @param {string} text
 * @returns {{ start: number, end: number }}
 */
export function parseRangeFlag(text) {
  const [, startText = '', endText = ''] = /^([^-]+)-([^-]*)$/.exec(text) ?? []
  const start = parseSize(startText)
  const end = endText === '' ? Infinity : parseSize(endText)
  if (start !== undefined && end !== undefined && start <= end) return { start, end }
  throw new InvalidArgumentError('Expected START-END (inclusive) or START-, such as 0-1023 or 1g-.')
}

/**
 * Rejects an empty value, which is nearly always an unset shell variable.
 * @param {string} text
 * @returns {string}
 */
export function parseTextFlag(text) {
  if (text === '') throw new InvalidArgumentError('Expected a non-empty value.')
  return text
}

/**
 * Rejects a second, different value of any flag that does not accumulate, which commander would let replace the first.
 * A flag and its negation count as one flag. The message omits the values, because --context may be confidential.
 * @param {Command} command With all its flags declared.
 */
export function rejectRepeatedFlags(command) {
  /** @type {Map<string, { flag?: string, json: string }>} */
  const firstUses = new Map()
  for (const option of command.options) {
    const name = option.attributeName()
    // Commander's own listener runs first, and stores the parsed value.
    command.on(`option:${option.name()}`, () => {
      const value = command.getOptionValue(name)
      if (Array.isArray(value)) return
      const json = JSON.stringify(value)
      const firstUse = firstUses.getOrInsert(name, { flag: option.long, json })
      if (firstUse.json === json) return
      throw new UsageError(
        firstUse.flag === option.long
          ? `${formatFlag(option)} takes one value, but got two different ones. Run the command once for each.`
          : `${option.long} cannot be used with ${firstUse.flag}.`,
      )
    })
  }
}

/** @type {(option: Option) => string} */
const formatFlag = ({ short, long }) => (short ? `${short} (${long})` : `${long}`)

/**
 * Rejects `flag` unless one of `requiredFlags` is passed too, because it would have no effect. Commander's `conflicts`
 * covers the opposite case.
 * @param {Command} command
 * @param {string} flag
 * @param {string[]} requiredFlags
 * @param {string} [advice]
 * @returns {Command}
 */
export function addFlagDependency(command, flag, requiredFlags, advice = '') {
  /** @param {string} name */
  const isPassed = (name) =>
    command.options.some(
      (option) =>
        [option.short, option.long].includes(name) &&
        command.getOptionValueSource(option.attributeName()) === 'cli' &&
        option.negate === (command.getOptionValue(option.attributeName()) === false),
    )
  return command.hook('preAction', () => {
    if (isPassed(flag) && !requiredFlags.some(isPassed))
      throw new UsageError(`${flag} needs ${requiredFlags.join(' or ')}. ${advice}`.trim())
  })
}

const RECIPIENT_HELP = 'a ccpub, ssh-ed25519 or age1 key, or a file of them (repeatable)'

/** The commands that use a public key. The others accept -r, so that scripts can share flags, but omit it from the help. */
const RECIPIENT_HELP_BY_COMMAND = new Map([
  ['encrypt', RECIPIENT_HELP],
  ['import', RECIPIENT_HELP],
  ['rekey', 'with --reencrypt: the public keys of the slots that stay (repeatable)'],
  ['inspect', 'name the slots of these public keys, by SSH fingerprint and comment (repeatable)'],
])

const SIGNING_COMMANDS = ['encrypt', 'import', 'rekey']
const SINGLE_THREADED_COMMANDS = ['keygen', 'inspect']

/**
 * @param {Command} command
 * @returns {Command}
 */
function addKeyFlags(command) {
  const recipientHelp = RECIPIENT_HELP_BY_COMMAND.get(command.name())
  return command
    .option(
      '-k, --key <file>',
      'a key file of ours, OpenSSH or age (repeatable; default: CHUNKCRYPT_KEY)',
      collectValues,
    )
    .option(
      '--key-password-file <file>',
      'read the password of a key file from this file (default: ask)',
      parseTextFlag,
    )
    .addOption(
      new Option('-r, --recipient <key-or-file>', recipientHelp).argParser(collectValues).hideHelp(!recipientHelp),
    )
    .option('-p, --password', 'ask for a password (default: CHUNKCRYPT_PASSWORD)')
    .option('--password-file <file>', 'read a password from a file', collectValues)
}

/**
 * @param {Command} command
 * @param {{ force?: string }} [help] `force` is the help text for -f. Without it, the flag is accepted but hidden from
 *   the help.
 * @returns {Command}
 */
export function addCommonFlags(command, { force } = {}) {
  return command
    .addOption(
      new Option('--threads <n>', 'threads in all (default: the cores, at most 4)')
        .argParser(createIntegerParser(1, 64))
        .hideHelp(SINGLE_THREADED_COMMANDS.includes(command.name())),
    )
    .addOption(new Option('-f, --force', force).hideHelp(!force))
    .option('-q, --quiet', 'show only warnings and errors')
    .option('--json', 'print each result as a line of JSON')
}

/**
 * Adds the flags for keys, signatures and the context, and the common flags.
 * @param {Command} command
 * @param {Parameters<typeof addCommonFlags>[1]} [help]
 * @returns {Command}
 */
export function addReadFlags(command, help) {
  addKeyFlags(command).option(
    '--context <text>',
    'text that is not stored, and must be given again to read',
    parseTextFlag,
  )
  if (SIGNING_COMMANDS.includes(command.name()))
    command.option('--sign <key-file>', 'sign with this Ed25519 SSH private key', parseTextFlag)
  if (command.name() !== 'encrypt') {
    const signerHelp = 'refuse what this ssh-ed25519 key, or one in this file, did not sign (repeatable)'
    command.option('--signer <key-or-file>', signerHelp, collectValues)
  }
  return addCommonFlags(command, help)
}

/**
 * @param {Command} command
 * @returns {Command}
 */
export function addCipherFlags(command) {
  return command
    .addOption(new Option('--cipher <name>', 'default: aes-gcm').choices(CIPHERS))
    .option('--chunk-size <size>', 'from 512 to 16m (default: 64k)', parseChunkSizeFlag)
}

export const createAllowChangedOption = () =>
  new Option('--allow-changed', 'a file that only changed while it was archived is a warning, and no failure')

export const createBindIdsOption = () =>
  new Option('--bind-ids', 'for a vault with bindIds: each id is its context').conflicts('context')

/**
 * @param {Command} command
 * @returns {Command}
 */
export function addTreeFlags(command) {
  command
    .option('-R, --recursive', 'every container below each directory or s3://BUCKET/PREFIX')
    .addOption(createBindIdsOption())
  return addFlagDependency(command, '--bind-ids', ['-R'], 'For one file, pass its id as --context.')
}
