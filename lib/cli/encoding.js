// Node decodes arguments, the environment and terminal input as UTF-8, and replaces invalid bytes with U+FFFD. Decoding
// another encoding is therefore lossy: all seven-letter CP1251 words decode to the same string.

import { isUtf8 } from 'node:buffer'
import { existsSync, readFileSync } from 'node:fs'
import { UsageError } from './failures.js'
import { quote, warn } from './terminal.js'

/** @type {(text: string | undefined) => boolean} */
export const hasReplacementCharacter = (text) => Boolean(text?.includes('\ufffd'))

const REMEDIES = {
  password: 'Set a new password with "chunkcrypt rekey --to-password".',
  context: 'Decrypt the container, and encrypt it again with another context.',
}

/**
 * Throws if `text` contains U+FFFD and is used to encrypt. Existing containers must still open, so reading only warns.
 * A literal U+FFFD counts too, because a launcher such as npx forwards arguments that it has already decoded lossily.
 * @param {keyof typeof REMEDIES} kind
 * @param {string | undefined} text
 * @param {{ writing: boolean }} use
 */
export function checkSecretText(kind, text, { writing }) {
  if (!hasReplacementCharacter(text)) return
  const problem = `The ${kind} is not valid UTF-8, so many other ${kind}s`
  if (!writing) return warn(`${problem} open what it opens. ${REMEDIES[kind]}`)
  throw new UsageError(
    `${problem} would open the container too. Set the terminal or the script to UTF-8, or use ASCII.`,
  )
}

/**
 * @param {number} count
 * @returns {Buffer[] | undefined} The raw bytes of the last `count` arguments. Available only on Linux.
 */
function readRawArguments(count) {
  if (!existsSync('/proc/self/cmdline')) return undefined
  const args = readFileSync('/proc/self/cmdline', 'latin1').split('\0').slice(0, -1)
  return args.slice(-count).map((argument) => Buffer.from(argument, 'latin1'))
}

/**
 * Throws for a non-UTF-8 argument, which would name a different file or reach a child process as different bytes. The
 * message omits the value, which may be a password for that process.
 * @param {string[]} args
 * @param {{ context?: string, output?: string, removeSource?: boolean }} flags `context` is checked by `checkSecretText` instead.
 */
export function checkArguments(args, { context, output, removeSource }) {
  if (!args.some(hasReplacementCharacter)) return
  const rawArgs = readRawArguments(args.length)
  args.forEach((argument, index) => {
    const isContext = argument === `--context=${context}` || (argument === context && args[index - 1] === '--context')
    if (!hasReplacementCharacter(argument) || isContext || (rawArgs && isUtf8(rawArgs[index]))) return
    // An existing file may have the lossily decoded name. It may be read, with a warning, but never written or removed.
    if (!removeSource && argument !== output && existsSync(argument) && !(rawArgs && existsSync(rawArgs[index]))) {
      return warn(
        `Argument ${index + 1} is not valid UTF-8, and is taken to mean ${quote(argument)}. Rename that file.`,
      )
    }
    throw new UsageError(
      `Argument ${index + 1} is not valid UTF-8, so it cannot be used as it was typed. Set the terminal or the script ` +
        'to UTF-8. For a file of such a name, rename it, or use "<" or ">".',
    )
  })
}
