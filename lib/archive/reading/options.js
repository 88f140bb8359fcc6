// The options that `listArchive` and `extractArchive` share.

import { checkOptions } from '../../arguments.js'
import { checkSignal, pickSigningOptions, SIGNING_OPTIONS } from '../../container/options.js'
import { Selection } from './selection.js'

/** @import { ReadOptions } from '../../container/options.js' */
/** @import { SelectionOptions } from './selection.js' */

/**
 * @typedef {object} Reporting
 * @property {(error: Error, path: string) => void} [onError] Called for each entry that fails, and each path or pattern
 *   that matches nothing. Processing then continues. Without it, the first such error is thrown.
 * @property {(message: string) => void} [onWarning]
 */

/** @typedef {ReadOptions & SelectionOptions & Reporting} ListOptions */

const SHARED_OPTIONS = ['key', 'context', 'pool', 'signal', 'paths', 'include', 'exclude', 'onError', 'onWarning']

/**
 * @param {ListOptions} options Its callbacks must be under a CallbackGuard.
 * @param {string[]} [otherOptions] Additional option names, which the caller validates.
 */
export function parseArchiveOptions(options, otherOptions = []) {
  const { key, context, pool, signal, onError, onWarning } = checkOptions(options, [
    ...SHARED_OPTIONS,
    ...SIGNING_OPTIONS,
    ...otherOptions,
  ])
  return {
    readOptions: { key, ...pickSigningOptions(options), context, pool, signal: checkSignal(signal) },
    selection: new Selection(options),
    onWarning,
    /** @type {(error: unknown, path: string) => void} */
    reportError(error, path) {
      if (!onError) throw error
      onError(/** @type {Error} */ (error), path)
    },
  }
}
