import t from 'tap'
import { testServerConformance } from '../support/store-conformance/server.js'
import { ceph } from '../support/stores/backends.js'

await testServerConformance(t, ceph)
