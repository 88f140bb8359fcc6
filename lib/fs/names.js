import { isUtf8 } from 'node:buffer'
import fs from 'node:fs'
import { escapeControls } from '../errors.js'

/**
 * A file name as a latin1 string, one character per byte. Unix names need not be valid UTF-8, and a backup must
 * preserve them.
 * @typedef {string} RawName
 */

/** @type {(name: string) => boolean} */
export const isAscii = (name) => !/[^ -~]/.test(name)
/** @type {(name: RawName) => Buffer} */
export const toRawBytes = (name) => Buffer.from(name, 'latin1')
/** @type {(text: string) => RawName} */
export const toRawName = (text) => Buffer.from(text).toString('latin1')

/**
 * @param {RawName} name
 * @returns {string | undefined} Undefined unless it is valid UTF-8.
 */
export function tryDecodeUtf8(name) {
  if (isAscii(name)) return name
  const bytes = toRawBytes(name)
  return isUtf8(bytes) ? bytes.toString() : undefined
}

/**
 * Formats a name for display. In a segment that is not valid UTF-8, non-ASCII bytes are escaped as `\xe9`.
 * @param {RawName} name
 * @returns {string}
 */
export function formatPath(name) {
  /** @type {(segment: RawName) => string} */
  const escapeBytes = (segment) => segment.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`)
  return tryDecodeUtf8(name) ?? name.replace(/[^/]+/g, (segment) => tryDecodeUtf8(segment) ?? escapeBytes(segment))
}

/**
 * Like `formatPath`, with control characters escaped and backslashes doubled, so that the result is unambiguous.
 * @param {RawName} name
 * @returns {string}
 */
export const formatEscapedPath = (name) => escapeControls(formatPath(name.replaceAll('\\', '\\\\')))

/**
 * Removes empty and `.` segments, and therefore leading and trailing slashes. Returns `.` if no segment remains.
 * @param {string} name
 * @returns {string}
 */
export function normalizePath(name) {
  if (!/(^|\/)\.?(\/|$)/.test(name)) return name
  const segments = name.split('/').filter((segment) => segment !== '' && segment !== '.')
  return segments.join('/') || '.'
}

/** The longest path that a Linux system call accepts. */
export const MAX_PATH_BYTES = 4095

/**
 * @param {RawName} path
 * @returns {string | Buffer} The form that node:fs accepts.
 */
export const toNativePath = (path) => (isAscii(path) ? path : toRawBytes(path))

/**
 * Makes a synchronous node:fs call on a path of any length. Node has no `openat`, so on Linux a path longer than
 * `MAX_PATH_BYTES` is resolved in steps, each relative to an open directory in /proc/self/fd.
 * @template T
 * @param {RawName} path
 * @param {(path: string | Buffer) => T} call
 * @returns {T}
 */
export function withNativePath(path, call) {
  if (path.length <= MAX_PATH_BYTES || process.platform !== 'linux') return call(toNativePath(path))
  const splitIndex = path.lastIndexOf('/', MAX_PATH_BYTES)
  if (splitIndex < MAX_PATH_BYTES / 2 || !fs.existsSync('/proc/self/fd')) return call(toNativePath(path))
  const fd = fs.openSync(toNativePath(path.slice(0, splitIndex)), fs.constants.O_DIRECTORY)
  try {
    return withNativePath(`/proc/self/fd/${fd}${path.slice(splitIndex)}`, call)
  } finally {
    fs.closeSync(fd)
  }
}
