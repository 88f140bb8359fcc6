import { ChunkcryptError, hasCode, getErrorMessage } from '../errors.js'
import { redactAddress } from './addresses.js'
import { exitWithSignal } from './signals.js'
import { printJson, quote, printStatus, warn } from './terminal.js'

export const EXIT_CODES = /** @type {const} */ ({ done: 0, other: 1, usage: 2, wrongKey: 3, damaged: 4, incomplete: 5 })

/** An invalid argument or combination of flags. */
export class UsageError extends Error {
  code = 'USAGE'
}

export { hasCode, getErrorMessage }

const DAMAGE_CODES = ['NOT_A_CONTAINER', 'TRUNCATED', 'UNSUPPORTED', 'HEADER_DAMAGED', 'CHUNK_DAMAGED', 'END_DAMAGED']

/**
 * @param {unknown} error
 * @returns {number}
 */
function getExitCode(error) {
  if (hasCode(error, 'USAGE', 'INVALID_KEY', 'SAME_FILE', 'NOT_REMOVABLE')) return EXIT_CODES.usage
  if (hasCode(error, 'WRONG_KEY', 'WRONG_CONTEXT', 'BAD_SIGNATURE')) return EXIT_CODES.wrongKey
  // A condition that the server lacks is not evidence of damaged data.
  if (Object(error).isStoreLimit) return EXIT_CODES.other
  if (hasCode(error, 'INCOMPLETE')) return EXIT_CODES.incomplete
  return hasCode(error, ...DAMAGE_CODES, 'LIMIT', 'BAD_ARCHIVE') ? EXIT_CODES.damaged : EXIT_CODES.other
}

/**
 * Returns the worse of two exit codes. `incomplete` means that nothing else failed, so every other failure takes precedence.
 * Among those, `earlier` wins.
 * @param {number} earlier
 * @param {number} later
 * @returns {number}
 */
export const combineExitCodes = (earlier, later) =>
  earlier === EXIT_CODES.done || earlier === EXIT_CODES.incomplete ? later || earlier : earlier

/**
 * Hints appended to the library's messages, which do not mention CLI flags.
 * @type {Record<string, string | undefined>}
 */
const HINTS = {
  EXISTS: ' Add -f to replace it.',
  WRONG_CONTEXT: ' See --context.',
  HEADER_DAMAGED: ' If only its padding is damaged, --salvage loses nothing.',
  CHUNK_DAMAGED: ' See "decrypt --salvage".',
  END_DAMAGED: ' See "decrypt --salvage".',
}

/**
 * Replaces the options that a message of the library names with their flags.
 * @param {string} message
 */
const formatOptionsAsFlags = (message) =>
  message
    .replaceAll('the option "signingKey"', '--sign')
    .replaceAll('the option "signers"', '--signer')
    .replace(/the store option "(\w+)"/g, (_, name) => `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`)

/** @typedef {Partial<ChunkcryptError> & { badSectors?: boolean, salvagedTo?: string, descriptions?: string[], briefMessage?: string, isOnlyChanged?: boolean }} Failure */

/**
 * Prints every damaged range that a verify or salvage found.
 * @param {string} name
 * @param {Failure} failure
 * @returns {string} The summary message.
 */
function reportDamage(name, { code, damaged = [], missingFrom, badSectors, salvagedTo }) {
  if (code === 'BAD_SIGNATURE') printStatus(`${name}: forged: a chunk does not match its signature`)
  if (badSectors) warn(`The disk cannot read parts of ${quote(name)}. They count as damaged. Check the disk.`)
  for (const { start, end } of damaged) printStatus(`${name}: damaged: plaintext bytes ${start}-${end}`)
  if (missingFrom !== undefined) {
    printStatus(`${name}: truncated or damaged at its end: anything from plaintext byte ${missingFrom} on is lost`)
  }
  const lostBytes = damaged.reduce((sum, { start, end }) => sum + end - start + 1, 0)
  const problems = [
    lostBytes > 0 && `${lostBytes} bytes are damaged`,
    missingFrom !== undefined && 'the end is missing',
  ]
  if (!problems.some(Boolean)) {
    const advice = salvagedTo ? `All of it is in ${salvagedTo}.` : '"decrypt --salvage" recovers all of it.'
    return `The header is damaged, but no data is lost. ${advice}`
  }
  const advice = salvagedTo
    ? `The rest is in ${salvagedTo}, with zeros in the gaps.`
    : 'Use another copy, or save the rest with "decrypt --salvage".'
  return `The container is not intact: ${problems.filter(Boolean).join(', and ')}. ${advice}`
}

/**
 * Prints an error, and with --json also its JSON line. On EPIPE, exits by SIGPIPE without a message.
 * @param {unknown} error
 * @param {{ input?: string, json?: boolean }} [about]
 * @returns {number} The exit code.
 */
export function reportFailure(error, { input: rawInput, json } = {}) {
  const failure = /** @type {Failure} */ (error ?? {})
  if (hasCode(failure.cause, 'EPIPE') && hasCode(error, 'IO_FAILED')) exitWithSignal('SIGPIPE')
  const { code = 'FAILED', range, damaged, missingFrom } = failure
  const input = rawInput && redactAddress(rawInput)
  const name = input === '-' ? 'standard input' : input
  const message = damaged && name ? reportDamage(name, failure) : formatOptionsAsFlags(getErrorMessage(error))
  const subject = name === undefined || message.includes(quote(name)) ? '' : `${name}: `
  for (const description of failure.descriptions ?? []) printStatus(`${subject}${description}`)
  const hint = failure.isOnlyChanged ? ' To accept such changes, add --allow-changed.' : HINTS[code]
  printStatus(
    `chunkcrypt: ${subject}${failure.briefMessage ?? message}${(error instanceof ChunkcryptError && !damaged && hint) || ''}`,
  )
  if (json) printJson({ input, ok: false, code, message, range, damaged, missingFrom })
  return getExitCode(error)
}

/** Collects the failures of a command that continues with its remaining files. The worst failure sets the exit code. */
export class FailureReporter {
  count = 0
  /** @type {number} */
  exitCode = EXIT_CODES.done
  #json

  /** @param {{ json?: boolean }} flags */
  constructor({ json }) {
    this.#json = json
  }

  /**
   * @param {string} input
   * @param {unknown} error
   */
  add(input, error) {
    const code = reportFailure(error, { input, json: this.#json })
    this.count++
    // A forgery takes precedence over the damage that it causes, such as the lost entries of an archive.
    this.exitCode = hasCode(error, 'BAD_SIGNATURE') ? code : combineExitCodes(this.exitCode, code)
  }
}

/**
 * Calls `handle` for every input, and continues after failures.
 * @param {string[]} inputs
 * @param {{ json?: boolean }} flags
 * @param {(input: string) => Promise<object | void>} handle Returns the fields of the input's JSON line.
 * @returns {Promise<number>} The exit code.
 */
export async function forEachInput(inputs, flags, handle) {
  const failures = new FailureReporter(flags)
  for (const input of inputs) {
    try {
      const result = await handle(input)
      if (flags.json) printJson({ input: redactAddress(input), ok: true, ...result })
    } catch (error) {
      failures.add(input, error)
    }
  }
  return failures.exitCode
}
