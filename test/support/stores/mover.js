// Run as a child process: on the second message, moves an object from "a" to "b" and back, `rounds` times.
import { once } from 'node:events'
import { createVault } from '../../../lib/index.js'
import { openStore } from './open.js'

const [{ storeConfig, key, rounds }] = await once(process, 'message')
const { store, close } = await openStore(storeConfig)
const vault = createVault({ store, key })
process.send('ready')
await once(process, 'message')

function ignoreRaceError(error) {
  if (!['NOT_FOUND', 'CHANGED'].includes(error.code)) throw error
}

for (let round = 0; round < rounds; round++) {
  await vault.move('a', 'b').catch(ignoreRaceError)
  await vault.move('b', 'a').catch(ignoreRaceError)
}
await close()
process.disconnect()
