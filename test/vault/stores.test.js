import t from 'tap'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createTempDirectory } from '../support/common.js'
import { testVaultOperations } from '../support/vault-suite.js'

t.setTimeout(300_000)
t.test('the memory store', async (t) => testVaultOperations(t, { open: () => ({ store: memoryStore() }) }))
t.test('the file store', async (t) =>
  testVaultOperations(t, { open: (t) => ({ store: fileStore(createTempDirectory(t)) }) }),
)
