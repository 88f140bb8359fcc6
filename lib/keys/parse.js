/** Parses the text of a key file, or the `key` option, into Key objects. */

import { KEY_FILE_HINTS } from '#errors'
import { parseSshKey } from '#ssh-keys'
import { createTypeError } from '../arguments.js'
import { ChunkcryptError } from '../errors.js'
import { checkUsable, Key } from './key.js'
import { decodeKeyText } from './random-keys.js'

/** @import { KeyUnlocker } from './key.js' */
/** @import { Line, KeyLocation } from './ssh-keys.js' */

/** @typedef {Key | string | readonly (Key | string | readonly (Key | string)[])[]} KeyOption Key objects or key text. */

export const MAX_KEY_TEXT = 2 ** 20
/** How many characters follow the prefix: for 32 bytes, and for an X-Wing public key. */
const KEY_LENGTHS = [58, 1952]

/** As in OpenSSH, only LF ends a line. An editor may display CR, U+2028 and U+2029 as line breaks too. */
const OTHER_SEPARATOR = /[\r\u2028\u2029]/
const KEY_AFTER_OTHER_SEPARATOR = /[\r\u2028\u2029][^\r\u2028\u2029]*?\w{58}|[\r\u2028\u2029]ssh-/
const LINE_ENDING_ADVICE = 'Only LF or CRLF ends a line, so convert the line endings'

/**
 * Common invalid inputs and their diagnostics. A message must never include the text, which is probably a secret.
 * @type {[RegExp, string][]}
 */
const INVALID_KEY_PATTERNS = [
  [
    /^(c?c(key|pub|priv)|AGE-SECRET-KEY-|age1)/i,
    'is mistyped or truncated: its checksum does not match. Copy it again, whole and on one line',
  ],
  [/^[\w+/-]{43}=?$/, 'looks like base64. Pass those 32 bytes as 64 hex digits'],
  [/^/, 'is not a key of chunkcrypt, age or SSH. If it is a password, pass it as one'],
]

/**
 * Strips copy-and-paste artifacts around a key: email quoting, a label or variable name, a trailing comment or
 * separator, quotes and whitespace.
 * @param {string} line
 * @returns {string}
 */
function stripKeyDecoration(line) {
  return line
    .replace(/\s#.*/s, '')
    .replace(/[\s"'`‘’“”]/g, '')
    .replace(/^>*((export|set|\$env:)?CHUNKCRYPT_KEY[=:]|(public|private|secret)?key:)?/i, '')
    .replace(/[,;]$/, '')
}

/**
 * Parses a single-token key: chunkcrypt, age or hex. Email clients and terminals wrap long keys, so the token may
 * continue on the following lines. A key's body contains no "1", unlike the prefix of the next key, and the checksum
 * verifies that the correct lines were joined.
 * @param {string} line
 * @param {Line[]} remainingLines In reverse order. The consumed lines are removed.
 * @param {KeyLocation} location
 * @returns {Key}
 */
function parseKeyToken(line, remainingLines, { createError }) {
  if (KEY_AFTER_OTHER_SEPARATOR.test(line)) throw createError(`has several keys on one line. ${LINE_ENDING_ADVICE}`)
  let token = stripKeyDecoration(line)
  let key = decodeKeyText(token)
  if (!key && /^(cc|age)/i.test(token)) {
    const bodyStart = token.lastIndexOf('1') + 1
    while (!key) {
      const next = stripKeyDecoration(remainingLines.pop()?.line ?? '')
      if (!/^[02-9a-z]+$/i.test(next)) break
      token += next
      if (KEY_LENGTHS.includes(token.length - bodyStart)) key = decodeKeyText(token)
    }
  }
  if (key) return key
  const patterns = [...KEY_FILE_HINTS, ...INVALID_KEY_PATTERNS]
  throw createError(patterns.find(([pattern]) => pattern.test(line) || pattern.test(token))?.[1] ?? '')
}

/**
 * Reads the text of a key file. A line that is neither blank, a comment nor a usable key is an error.
 * @param {string} text
 * @param {string} origin Names the text in an error.
 * @param {KeyUnlocker} [unlocker] With it, an encrypted SSH key becomes a locked key. Without it, that is an error.
 * @returns {Key[]} At least one.
 */
export function parseKeyText(text, origin, unlocker) {
  /** @type {(name: string) => KeyLocation} */
  const createLocation = (name) => ({
    name,
    unlocker,
    createError: (problem) => new ChunkcryptError('INVALID_KEY', `${name} ${problem}.`),
  })
  const fileLocation = createLocation(origin)
  if (text.length > MAX_KEY_TEXT) throw fileLocation.createError('is longer than 1 MiB, so it is not a key')
  const lines = text
    .replace(/[\p{Cf}\x1a]/gu, '') // eslint-disable-line no-control-regex -- DOS ends a file with Ctrl-Z
    .split('\n')
    .map((line, index) => ({ line: line.trim(), number: index + 1 }))
    .filter(({ line }) => line !== '' && !line.startsWith('#'))
    .reverse()
  if (lines.length === 0) {
    if (text.split('\n').some((line) => OTHER_SEPARATOR.test(line.trim()))) {
      throw fileLocation.createError(`holds only comments. ${LINE_ENDING_ADVICE}`)
    }
    throw fileLocation.createError('holds no key. Restore it from a copy, or make a new one with "chunkcrypt keygen"')
  }

  const trimmedText = text.trim()
  const keys = []
  for (let next = lines.pop(); next; next = lines.pop()) {
    const { line, number } = next
    const location = trimmedText === line ? fileLocation : createLocation(`${origin}, line ${number},`)
    keys.push(parseSshKey(line, lines, location) ?? parseKeyToken(line, lines, location))
  }
  return keys
}

/**
 * Reads the text of a key file: one key a line, with blank lines and comments skipped.
 * @param {string} text
 * @param {string} origin Names the text in an error.
 * @returns {Key[]} At least one.
 */
export const parseKeys = (text, origin) => parseKeyText(text, origin)

/**
 * Reads one key from its text form.
 * @param {string} text
 * @returns {Key}
 */
export function parseKey(text) {
  if (typeof text !== 'string') throw createTypeError('text', 'a string', text)
  const keys = parseKeys(text, 'The key text')
  if (keys.length === 1) return keys[0]
  throw new ChunkcryptError('INVALID_KEY', `The key text holds ${keys.length} keys. Parse them one at a time.`)
}

/**
 * @param {unknown} option
 * @param {string} [name]
 * @returns {{ keys: Key[], release: () => void }} At least one key. `release` zeroes those that were parsed here.
 */
export function resolveKeys(option, name = 'key') {
  // Fast path for parsed keys: this runs for every request, and `flat` is measurably slow.
  if (Array.isArray(option) && option.length > 0 && option.every((item) => item instanceof Key)) {
    for (const key of option) checkUsable(key)
    return { keys: [...option], release() {} }
  }
  const items = [option].flat(2)
  if (items.length === 0) throw new TypeError(`"${name}" must hold at least one key, but is an empty array`)
  /** @type {Key[]} */
  const parsedKeys = []
  const keys = items.flatMap((item) => {
    if (item instanceof Key) {
      checkUsable(item)
      return [item]
    }
    if (typeof item !== 'string') {
      throw createTypeError(
        name,
        'a key or its text form (bytes go through secretKey(), passwords through password())',
        item,
      )
    }
    const itemKeys = parseKeys(item, `The text given as "${name}"`)
    parsedKeys.push(...itemKeys)
    return itemKeys
  })
  return { keys, release: () => parsedKeys.forEach((key) => key.destroy()) }
}
