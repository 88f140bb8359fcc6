// Moves a store from a local key to one that Vault holds, and reads it back.

import { createVault, generateKey } from 'chunkcrypt'
import { memoryStore } from 'chunkcrypt/stores/memory'
import { createTransitKey } from './transit.js'

const { VAULT_ADDR: address, VAULT_TOKEN: token } = process.env
if (!address || !token) {
  console.error('Set VAULT_ADDR and VAULT_TOKEN. README.md shows how to start a server.')
  process.exit(2)
}

const store = memoryStore()
const local = generateKey()
await createVault({ store, key: local }).put('before.txt', 'Written under a local key.')

const vault = createVault({ store, key: createTransitKey({ address, token, name: 'uploads' }), oldKeys: local })
await vault.put('after.txt', 'Written under the transit key.')
const { rekeyed, failed } = await vault.rekey()
if (failed.length > 0) throw failed[0].error
console.log(`Moved ${rekeyed} object to Vault at ${address}.`)

for await (const { id } of vault.list()) {
  const { slots } = await vault.inspect(id)
  const file = await vault.open(id)
  console.log(`${id} (${slots.map(({ name }) => name)}): ${await file.read()}`)
  await file.close()
}
