// test/fixtures/stores/v1 holds these objects in version 1 of each storage layout. Never regenerate it: a new layout
// gets a new directory. Its `folder/` has the layout of the file, S3 and HTTP stores.

import { fileURLToPath } from 'node:url'
import { createVault } from '../../../lib/index.js'

export const FROZEN_DIRECTORY = fileURLToPath(new URL('../../fixtures/stores/v1/', import.meta.url))
export const KEY = '5a'.repeat(32)
export const OBJECTS = { empty: '', 'notes/100% $plain.txt': 'Stored things open in every later release.\n'.repeat(30) }

export async function assertFrozenObjects(t, store) {
  const vault = createVault({ store, key: KEY, bindIds: true })
  for (const [id, text] of Object.entries(OBJECTS)) {
    const file = await vault.open(id)
    t.equal(String(await file.read()), text, id)
    await file.close()
  }
}
