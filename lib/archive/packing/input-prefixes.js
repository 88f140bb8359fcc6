// The spellings of an input by which an exclude pattern can name the paths below it.

import { sep } from 'node:path'
import { listAbsolutePaths } from '../../fs/directory-path.js'

/** @type {(path: string) => string} Adds a final slash, and drops redundant segments. As in a pattern, `..` stays. */
export const toPrefix = (path) =>
  `${path.replaceAll(sep, '/')}/`.replace(/\/(?:\.?\/)+/g, '/').replace(/^\.\/(?=.)/, '')

/** @type {(prefix: string) => string} Returns the form that `Patterns` matches: NFC, with no leading `/` or `./`. */
export const toMatchPrefix = (prefix) => prefix.replace(/^\.?\//, '').normalize()

/** @param {string} path An input, as passed by the caller. */
export const getInputPrefixes = (path) => ({
  passedPrefix: toPrefix(path),
  absolutePrefixes: listAbsolutePaths(path).map(toPrefix),
})
