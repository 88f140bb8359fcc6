// A key service whose `wrap` succeeds, but whose `unwrap` does not return the file key.

import t from 'tap'
import { createVault, generateKey, rekey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createLocalKeyService } from '../support/rekey/service.js'
import { listIds } from '../support/store-conformance/helpers.js'
import { readObjectText } from '../support/vault-suite.js'

const UNWRAP_FUNCTIONS = {
  'returns null': () => null,
  'returns another key': () => new Uint8Array(32),
  'is denied': () => Promise.reject(new Error('denied')),
}

for (const [name, unwrap] of Object.entries(UNWRAP_FUNCTIONS)) {
  t.test(`the old key keeps working if the new service's unwrap ${name}`, async (t) => {
    const [store, key, service] = [memoryStore(), generateKey(), createLocalKeyService({ unwrap }).key]
    const original = createVault({ store, key })
    await original.put('a', 'text')
    const code = 'KEY_SERVICE_FAILED'
    for (const reencrypt of [false, true]) {
      const report = await createVault({ store, key: service, oldKeys: key }).rekey({ reencrypt })
      t.match(report, { rekeyed: 0, failed: [{ id: 'a', error: { code } }] })
      await t.rejects(rekey({ store, id: 'a' }, { key, to: service, reencrypt }), { code })
    }
    const tenants = createVault({ store, key: (id) => (id === 'a' ? key : service) })
    await t.rejects(tenants.move('a', 'b'), { code })
    t.same(await listIds(store), ['a'])
    t.equal(await readObjectText(original, 'a'), 'text')
    await t.resolves(tenants.copy('a', 'b'), 'a copy removes nothing, so it needs only wrap')
  })
}
