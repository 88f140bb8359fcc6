import t from 'tap'
import { MiB, createTempDirectory } from '../support/common.js'
import { measureIdleMemory } from '../support/store-conformance/processes.js'

t.setTimeout(600_000)

t.test('a stalled upload holds under 0.4 MiB', async (t) => {
  const mibPerUpload =
    (await measureIdleMemory(t, {
      storeConfig: { kind: 'file', name: createTempDirectory(t) },
      job: 'upload',
      count: 30,
    })) / MiB
  t.ok(mibPerUpload < 0.4, `${mibPerUpload.toFixed(2)} MiB`)
})
