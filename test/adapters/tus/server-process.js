// A tus server in a child process. With `killAt`, it sends itself SIGKILL at that step: before, during or after a store
// mutation.

import { Server } from '@tus/server'
import { tusStore } from '../../../lib/adapters/tus/index.js'
import { createVault } from '../../../lib/index.js'
import { declareAllCapabilities } from '../../../lib/stores/capabilities.js'
import { openStore } from '../../support/stores/open.js'

const { storeConfig, key, segmentSize } = JSON.parse(process.env.SETTINGS)
const { store } = await openStore(storeConfig)

let remainingSteps = Infinity
const countStep = () => --remainingSteps === 0 && process.kill(process.pid, 'SIGKILL')

const crashingStore = declareAllCapabilities({
  ...store,
  copy: undefined,
  async write(id, source, options) {
    async function* readThenCountStep() {
      yield* source
      countStep()
    }
    const result = await store.write(id, readThenCountStep(), options)
    countStep()
    return result
  },
  async remove(id, options) {
    await store.remove(id, options)
    countStep()
  },
})
const datastore = tusStore(createVault({ store: crashingStore, key, bindIds: true }), {
  segmentSize,
  overwrite: false,
  id: (upload) => upload.metadata.filename,
})
const server = new Server({ path: '/uploads', datastore, relativeLocation: true }).listen(0, '127.0.0.1', () =>
  process.send(server.address().port),
)
process.on('message', ({ killAt }) => process.send((remainingSteps = killAt))).on('disconnect', () => process.exit())
