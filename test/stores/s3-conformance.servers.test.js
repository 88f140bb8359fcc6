import t from 'tap'
import { testServerConformance } from '../support/store-conformance/server.js'
import { s3 } from '../support/stores/backends.js'

await testServerConformance(t, s3)
