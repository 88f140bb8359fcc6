// Prevents `encrypt` from replacing a key file, and from giving the signing key to every reader.

import { statSync } from 'node:fs'
import { MAX_KEY_FILE_BYTES, mayContainAnyKey } from '../container/key-file.js'
import { ChunkcryptError } from '../errors.js'
import { UsageError } from './failures.js'
import { isStdin, statIfExists } from './paths.js'
import { quote } from './terminal.js'

/** @import { Key } from '../index.js' */
/** @import { Options } from './encrypt-jobs.js' */
/** @import { IoTarget } from './paths.js' */

/**
 * A container that replaced its own key could never be opened. The key file is identified by its content, because no flag
 * names it with -r or CHUNKCRYPT_KEY.
 * @param {IoTarget} destination
 * @param {Options} options
 */
export async function checkOutputIsNotKeyFile(destination, { key }) {
  if (typeof destination !== 'string') return
  const stats = statIfExists(destination)
  if (!stats?.isFile() || stats.size > MAX_KEY_FILE_BYTES) return
  if (!(await mayContainAnyKey(destination, /** @type {Key[]} */ (key)))) return
  const message = `The output ${quote(destination)} is a key file that may be needed to open it. Choose another name.`
  throw new ChunkcryptError('SAME_FILE', message)
}

/**
 * A shell glob can match the signing key, and every reader of its container could then sign.
 * @param {string} signingKeyPath
 * @returns {Promise<(input: string) => void>} Throws if `input` is that key, or a copy of it.
 */
export async function createSigningKeyCheck(signingKeyPath) {
  const { ExcludedFiles } = await import('../fs/excluded-files.js')
  const { toRawName } = await import('../fs/names.js')
  const excludedFiles = new ExcludedFiles({ signingKeyPaths: [signingKeyPath] })
  return (input) => {
    if (isStdin(input) || !statIfExists(input)?.isFile()) return
    if (!excludedFiles.has({ path: toRawName(input), stats: statSync(input, { bigint: true }) })) return
    throw new UsageError(
      'It is the signing key, and is not encrypted, because every reader could sign. Back it up separately.',
    )
  }
}
