import t from 'tap'
import { testRotation } from '../support/rekey/rotation.js'
import { useServer } from '../support/store-conformance/server.js'
import { testVaultOperations } from '../support/vault-suite.js'
import { gridfs, postgres, s3 } from '../support/stores/backends.js'

t.setTimeout(900_000)
for (const backend of [gridfs, postgres, s3]) {
  t.test(backend.kind, async (t) => {
    const { open } = await useServer(t, backend)
    testVaultOperations(t, { open })
    await testRotation(t, open)
  })
}
