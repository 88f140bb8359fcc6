import { fileStore } from '../../../lib/stores/file.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { createTempDirectory } from '../common.js'
import { createHashingStore } from '../stores/hashing-store.js'
import { testVaultModel } from './suite.js'

/** The model test on the stores that need no server. `scale` multiplies the number of histories. */
export function testModelOnLocalStores(t, scale) {
  const stores = [
    ['the memory store', memoryStore, 8],
    ['the file store', (t) => fileStore(createTempDirectory(t)), 2],
    ['a store whose versions are hashes', () => createHashingStore({ hasCopy: false }), 2],
    ['a store whose versions are hashes, with a copy method', () => createHashingStore({ hasCopy: true }), 2],
  ]
  t.setTimeout(600_000)
  for (const [name, create, runs] of stores) {
    t.test(name, { timeout: 600_000 }, async (t) =>
      testVaultModel(t, { open: (t) => ({ store: create(t) }), runs: runs * scale }),
    )
  }
}
