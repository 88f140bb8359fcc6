import { createTypeError } from '../arguments.js'
import { pickSigningOptions } from '../container/options.js'
import { fileStore } from '../stores/file.js'
import { createVault, Vault } from '../vault/vault.js'

/**
 * Returns the vault that `serve` reads from. `source` is a vault, or a file store's directory with `options.key`.
 * @param {unknown} source
 * @param {import('../http/types.js').DirectoryOptions} options
 * @returns {Vault}
 */
export function resolveVault(source, options) {
  const { bindIds } = options
  if (source instanceof Vault) {
    if (bindIds !== undefined) throw new TypeError('"bindIds" cannot be given with a vault. Pass it to createVault().')
    if ('signers' in options) throw new TypeError('"signers" cannot be given with a vault. Pass it to createVault().')
    return source
  }
  if (typeof source !== 'string' && !(source instanceof URL))
    throw createTypeError('source', 'a directory or a vault', source)
  if (!('key' in options)) throw new TypeError('"key" must be given to serve a directory')
  return createVault({ store: fileStore(source), bindIds, ...pickSigningOptions(options) })
}
