import { readdirSync } from 'node:fs'
import { fileStore } from '../../../lib/stores/file.js'
import { createTempDirectory } from '../common.js'
import { listIds } from '../store-conformance/helpers.js'

/** The conformance suite's `subject` for the file store. */
export const fileSubject = {
  chunkSize: 4 * (2 ** 16 + 16),
  async open(t) {
    const directory = createTempDirectory(t)
    const store = fileStore(directory)
    const listFiles = () =>
      readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
    const countOrphans = async () => listFiles().length - (await listIds(store)).length
    return { store, countOrphans, storeConfig: { kind: 'file', name: directory } }
  },
}
