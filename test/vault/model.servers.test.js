import t from 'tap'
import { useServer } from '../support/store-conformance/server.js'
import { gridfs, postgres, s3 } from '../support/stores/backends.js'
import { testVaultModel } from '../support/vault-model/suite.js'

t.setTimeout(900_000)
for (const backend of [gridfs, postgres, s3]) {
  t.test(backend.kind, async (t) => testVaultModel(t, { ...(await useServer(t, backend)), runs: 8 }))
}
