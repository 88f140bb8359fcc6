// Objects of a file store that a symbolic link makes readable under a second id.

import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createTempDirectory } from '../support/common.js'
import { readObjectText } from '../support/vault-suite.js'

/** Stores "real/v3" without a recorded id, and returns a vault that rotates its key. */
async function createLinkedVault(t, target, linkName) {
  const directory = createTempDirectory(t)
  const [store, oldKeys] = [fileStore(directory), generateKey()]
  await createVault({ store, key: oldKeys, bindIds: false }).put('real/v3', 'text')
  symlinkSync(target, join(directory, linkName))
  return createVault({ store, key: generateKey(), oldKeys })
}

t.test("a rekey does not record the id of a link in the link's target", async (t) => {
  const vault = await createLinkedVault(t, 'real/v3.ccr', 'latest.ccr')
  t.same(await vault.rekey({ concurrency: 1 }), { rekeyed: 2, skipped: 0, failed: [] })
  for (const id of ['latest', 'real/v3']) t.equal(await readObjectText(vault, id), 'text')
})

t.test("an update of a link does not change the link's target", async (t) => {
  const vault = await createLinkedVault(t, 'real/v3.ccr', 'latest.ccr')
  await vault.update('latest', { metadata: { name: 'new' } })
  t.same((await vault.verify('latest')).metadata, { name: 'new' })
  t.same((await vault.verify('real/v3')).metadata, {})
})

t.test('a bulk operation refuses a prefix that passes through a link', async (t) => {
  const vault = await createLinkedVault(t, 'real', 'alias')
  await t.rejects(vault.removeAll({ prefix: 'alias/' }), { code: 'INVALID_ID' })
  await t.rejects(vault.rekey({ prefix: 'alias/v' }), { code: 'INVALID_ID' })
  t.equal(await readObjectText(vault, 'alias/v3'), 'text')
  t.same(await vault.removeAll({ prefix: 'real/' }), { removed: 1, failed: [] })
})
