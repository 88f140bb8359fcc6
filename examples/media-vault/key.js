import { existsSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { generateKey, readKeyFile } from 'chunkcrypt'

/**
 * Reads the key file. If it is missing, creates it only for an empty store: a new key would open none of the stored files.
 * @param {string} path
 * @param {import('chunkcrypt').Store} store
 */
export async function loadOrCreateKey(path, store) {
  if (!existsSync(path)) {
    for await (const { id } of store.list()) {
      throw new Error(
        `The key file ${path} is missing, but the store has encrypted files, such as ${JSON.stringify(id)}. ` +
          'Restore the key file, or set CHUNKCRYPT_KEY. For a new vault, set DATA_DIR or STORE_URL to an empty location.',
      )
    }
    await mkdir(dirname(path), { recursive: true, mode: 0o700 })
    await writeFile(path, `${generateKey().export()}\n`, { mode: 0o600, flag: 'wx', flush: true })
  }
  return readKeyFile(path)
}
