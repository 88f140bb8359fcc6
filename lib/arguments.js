import { encodeUtf8 } from './bytes.js'
import { ChunkcryptError, quote } from './errors.js'

/**
 * Names a value's type. The value itself is never shown, because it may be a secret that was passed as the wrong argument.
 * @param {unknown} value
 * @returns {string}
 */
function describeType(value) {
  if (value === null || value === undefined) return String(value)
  if (value === '') return 'an empty string'
  const name = typeof value === 'object' ? (value.constructor?.name ?? 'object') : typeof value
  return `${/^[aeio]/i.test(name) ? 'an' : 'a'} ${name}`
}

/**
 * @param {string} name
 * @param {string} expected
 * @param {unknown} value
 * @returns {TypeError}
 */
export function createTypeError(name, expected, value) {
  const advice = value instanceof Promise ? '. Await it first.' : ''
  return new TypeError(`"${name}" must be ${expected}, but got ${describeType(value)}${advice}`)
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {number} min
 * @param {number} [max]
 * @returns {number}
 */
export function checkInteger(name, value, min, max = Number.MAX_SAFE_INTEGER) {
  if (typeof value !== 'number') throw createTypeError(name, 'a number', value)
  if (!Number.isInteger(value) || value < min || value > max) {
    const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`
    throw new RangeError(`"${name}" must be an integer ${range}, but got ${value}`)
  }
  return value
}

/**
 * Accepts well-formed text only: a lone surrogate encodes as U+FFFD, so two different strings would become one.
 * @param {string} name
 * @param {unknown} value
 * @returns {string}
 */
export function checkText(name, value) {
  if (typeof value !== 'string' || value === '') throw createTypeError(name, 'a non-empty string', value)
  if (!value.isWellFormed()) throw new TypeError(`"${name}" must be well-formed text, but has a lone surrogate`)
  return value
}

/**
 * Views any binary value as bytes, without a copy.
 * @param {string} name
 * @param {unknown} value
 * @returns {Uint8Array}
 */
export function checkBytes(name, value) {
  if (value instanceof Uint8Array) return value
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
  if (value instanceof ArrayBuffer) return new Uint8Array(value)
  throw createTypeError(name, 'a Uint8Array, Buffer or ArrayBuffer', value)
}

/**
 * @param {string} name
 * @param {unknown} data Bytes, or a string, which is encoded as UTF-8.
 * @returns {Uint8Array}
 */
export const toInputBytes = (name, data) => (typeof data === 'string' ? encodeUtf8(data) : checkBytes(name, data))

/** The error for an input whose ArrayBuffer its owner transferred or resized during a job. */
export const createDetachedBufferError = () =>
  new ChunkcryptError(
    'CHANGED',
    'The input buffer was detached or shrunk. Do not transfer or resize it during the call.',
  )

/**
 * Rejects a view of a transferred buffer, which would read as empty.
 * @param {string} name
 * @param {Uint8Array} bytes
 * @returns {Uint8Array}
 */
export function checkNotDetached(name, bytes) {
  if (bytes.length > 0 || !(/** @type {ArrayBuffer} */ (bytes.buffer).detached)) return bytes
  throw new TypeError(`"${name}" is detached: its ArrayBuffer has been transferred`)
}

/**
 * @template T
 * @param {string} name
 * @param {T} value
 * @returns {T & object}
 */
export function checkObject(name, value) {
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw createTypeError(name, 'an object', value)
  return value
}

/**
 * @template T
 * @param {string} name
 * @param {T} value
 * @returns {T}
 */
export function checkOptionalFunction(name, value) {
  if (value !== undefined && typeof value !== 'function') throw createTypeError(name, 'a function', value)
  return value
}

/**
 * Whether `a` and `b` differ by at most one insertion, deletion, substitution or transposition.
 * @param {string} a
 * @param {string} b
 */
function isWithinOneEdit(a, b) {
  let index = 0
  while (index < a.length && a[index] === b[index]) index++
  /** @type {(skipInA: number, skipInB: number) => boolean} */
  const isSuffixEqual = (skipInA, skipInB) => a.slice(index + skipInA) === b.slice(index + skipInB)
  const isTransposed = a[index] === b[index + 1] && a[index + 1] === b[index] && isSuffixEqual(2, 2)
  return isSuffixEqual(1, 0) || isSuffixEqual(0, 1) || isSuffixEqual(1, 1) || isTransposed
}

/**
 * Returns the known option that `name` probably misspells, ignoring letter case, dashes, underscores, a plural and one
 * edit.
 * @param {string} name
 * @param {readonly string[]} known
 * @returns {string | undefined}
 */
function suggestOption(name, known) {
  const normalized = name.toLowerCase().replace(/[-_ ]/g, '')
  return known.find(
    (option) => normalized === `${option.toLowerCase()}es` || isWithinOneEdit(normalized, option.toLowerCase()),
  )
}

/**
 * @param {string} name
 * @param {readonly string[]} known
 */
function formatUnknownOption(name, known) {
  const suggestion = suggestOption(name, known)
  const advice = suggestion ? `Did you mean "${suggestion}"?` : `The options are ${known.join(', ')}.`
  return `There is no option ${quote(name)}. ${advice}`
}

/**
 * Throws a TypeError for any name that is not in `known`, because a misspelt option would silently turn a protection off.
 * @template T
 * @param {T} options
 * @param {readonly string[]} known
 * @returns {T & object}
 */
export function checkOptions(options, known) {
  const checked = checkObject('options', options)
  const unknown = Object.keys(checked).find((name) => !known.includes(name))
  if (unknown !== undefined) throw new TypeError(formatUnknownOption(unknown, known))
  return checked
}

/**
 * For an object that may have other properties beside the options, such as a key service or the options that a store
 * wrapper forwards. Throws a TypeError only for a name that looks like a misspelling of an absent option.
 * @param {unknown} options
 * @param {readonly string[]} known
 */
export function rejectMisspelledOptions(options, known) {
  if (typeof options !== 'object' || options === null) return
  for (const name of Object.keys(options).filter((name) => !known.includes(name))) {
    const suggestion = suggestOption(name, known)
    if (suggestion && !(suggestion in options)) throw new TypeError(formatUnknownOption(name, known))
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {boolean}
 */
export function checkBoolean(name, value) {
  if (typeof value !== 'boolean') throw createTypeError(name, 'true or false', value)
  return value
}

/**
 * @template Path
 * @param {string} name
 * @param {Path[]} [paths]
 * @returns {Path[]}
 */
export function checkPathList(name, paths = []) {
  if (!Array.isArray(paths)) throw createTypeError(name, 'an array of paths', paths)
  return paths
}

/**
 * For a function that reads `options` after it has returned, by which time the caller may have modified them for another
 * call. It copies their arrays, `context` and `compress` too. Any value but a plain object is returned unchanged.
 * @template Options
 * @param {Options} options
 * @returns {Options}
 */
export function copyOptions(options) {
  if (typeof options !== 'object' || options === null || (options.constructor ?? Object) !== Object) return options
  /** @type {any} */
  const copy = { ...options }
  for (const [name, value] of Object.entries(copy)) if (Array.isArray(value)) copy[name] = [...value]
  if (copy.context instanceof Uint8Array) copy.context = Uint8Array.from(copy.context)
  if (copy.compress) copy.compress = copyOptions(copy.compress)
  return copy
}

/**
 * `path.join` and `path.normalize` reduce "//" to one slash. The result is a malformed address, and never a local path.
 * @param {unknown} text
 * @returns {boolean} Whether it starts with `s3:/`, `http:/` or `https:/`.
 */
export const isAddress = (text) => typeof text === 'string' && /^(s3|https?):\//i.test(text)
