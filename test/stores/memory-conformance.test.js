import t from 'tap'
import { memoryStore } from '../../lib/stores/memory.js'
import { testStoreConformance } from '../support/store-conformance/store.js'

testStoreConformance(t, {
  open: async () => ({ store: memoryStore() }),
  chunkSize: 2 ** 18,
  largeSize: 2 ** 20,
  pageSize: 10,
})
