// Run as a child process: for each message, starts a write, reports 'sent', and completes it on the next message.
import { once } from 'node:events'
import { createGatedSource, getOutcomeCode } from '../store-conformance/helpers.js'
import { openStore } from './open.js'

const [{ storeConfig }] = await once(process, 'message')
const { store } = await openStore(storeConfig)
process.on('disconnect', () => process.exit())
const sendAndReceive = async (message) => (process.send(message), (await once(process, 'message'))[0])

for (let outcome = 'ready'; ;) {
  const { id, conditions, text } = await sendAndReceive(outcome)
  const { source, reached, release } = createGatedSource(Buffer.from(text))
  const writing = getOutcomeCode(store.write(id, source, conditions))
  await Promise.race([reached, writing])
  await sendAndReceive('sent')
  release()
  outcome = await writing
}
