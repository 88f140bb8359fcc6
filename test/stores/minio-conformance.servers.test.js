import t from 'tap'
import { testServerConformance } from '../support/store-conformance/server.js'
import { minio } from '../support/stores/backends.js'

await testServerConformance(t, minio)
