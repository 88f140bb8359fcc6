import t from 'tap'
import { mapStore } from '../../examples/recipes/map-store.js'
import { testStoreConformance } from '../support/store-conformance/store.js'

testStoreConformance(t, {
  open: async () => ({ store: mapStore() }),
  chunkSize: 2 ** 16,
  largeSize: 2 ** 18,
  pageSize: 10,
  lacks: ['replaceHeader', 'copy', 'pages', 'locate'],
  onlyBehindVault: true,
})
