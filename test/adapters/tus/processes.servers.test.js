import t from 'tap'
import { startServers } from '../../support/servers.js'
import { gridfs, postgres, s3, openTempStore } from '../../support/stores/backends.js'
import { defineProcessTests } from './processes.js'

t.setTimeout(3_600_000)
const { env, stop } = await startServers()
t.teardown(stop)

for (const backend of [gridfs, postgres, s3]) {
  t.test(backend.kind, { timeout: 1_200_000 }, async (t) => {
    const opened = await openTempStore(backend, env)
    t.teardown(opened.close)
    defineProcessTests(t, opened, { killEvery: 4 })
  })
}
