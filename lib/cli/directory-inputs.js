// Identifies the files that a command reads from its input directories, for `OutputGuard`.

import { realpathSync } from 'node:fs'
import { join, sep } from 'node:path'
import { withSource } from '../container/inputs.js'
import { readBytes } from '../container/source.js'
import { hasMagic, PREFIX_BYTES } from '../format/header.js'
import { EXTENSION, isDirectory } from './paths.js'

/**
 * @param {string[]} inputs Names that are not directories are ignored.
 * @param {{ containers: boolean }} kind Whether the command reads the containers below the directories, or the other
 *   files. An archive may replace a container there, because an earlier run may have written it.
 * @returns {(realPath: string) => Promise<boolean>}
 */
export function createDirectoryInputPredicate(inputs, { containers }) {
  const prefixes = inputs.filter(isDirectory).map((directory) => join(realpathSync.native(directory), sep))
  return async (realPath) => {
    if (!prefixes.some((prefix) => realPath.startsWith(prefix))) return false
    if (containers && realPath.toLowerCase().endsWith(EXTENSION)) return true
    const { bytes } = await withSource(realPath, {}, (source) => readBytes(source, { length: PREFIX_BYTES }))
    return bytes.length > 0 && hasMagic(bytes) === containers
  }
}
