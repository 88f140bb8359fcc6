// What the GridFS and PostgreSQL stores have in common, beyond the conformance suite.

import t from 'tap'
import { compareIds } from '../../lib/stores/id.js'
import { checkNoOverlap } from '../../lib/stores/location.js'
import { assertSameBytes, createSeededBytes, MiB } from '../support/common.js'
import { collectIds, createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { gridfs, postgres } from '../support/stores/backends.js'
import { openStore } from '../support/stores/open.js'

const UNUSUAL_IDS = [
  ...['$a', '%', '_', "it's", ' ', 'a ', 'a', 'A', '.hidden', 'a.ccr', 'a.ccr/b', '.chunkcrypt-0123456789abcdef.tmp'],
  ...['chunkcrypt.lock/a', '\ufeffa', '\ufffd', '\uffff', '\u{10ffff}', '\u2028', '\u00e9', 'e\u0301', 'null', '0'],
  Array(4).fill('x'.repeat(199)).join('/'),
].sort(compareIds)

for (const backend of [gridfs, postgres]) {
  const { open } = await useServer(t, backend)

  t.test(`${backend.kind} lists every id that can be written`, async (t) => {
    const { store } = await open(t)
    for (const id of UNUSUAL_IDS) await store.write(id, createSegmentedSource(Buffer.from(id)), { overwrite: false })
    t.same(await collectIds(store.list()), UNUSUAL_IDS)
    for (const [index, id] of UNUSUAL_IDS.entries()) {
      t.same(await collectIds(store.list({ prefix: id, limit: 1 })), [id])
      t.same(await collectIds(store.list({ after: id, limit: 1 })), UNUSUAL_IDS.slice(index + 1, index + 2))
    }
  })

  t.test(`${backend.kind} overlaps with itself through another client, and with no other store`, async (t) => {
    const [{ store, storeConfig }, other] = [await open(t), await open(t)]
    const second = await openStore(storeConfig)
    t.teardown(() => second.close())
    await t.rejects(checkNoOverlap(store, second.store), { code: 'SAME_FILE' })
    t.equal(await checkNoOverlap({ store, prefix: 'a/' }, { store: second.store, prefix: 'b/' }), true)
    t.equal(await checkNoOverlap(store, other.store), true)
  })

  t.test(`${backend.kind} publishes no upload whose acknowledged chunks were rolled back`, async (t) => {
    const { store, driver, storeConfig, countOrphans } = await open(t)
    await store.write('a', createSegmentedSource(createSeededBytes(10)))
    async function* createSource() {
      // Backpressure makes the store insert the first chunks before it reads the rest.
      for (let deletedCount = 0; deletedCount === 0;) {
        yield createSeededBytes(MiB)
        const result = await backend.deleteChunk(driver, storeConfig, 1)
        deletedCount = result.deletedCount ?? result.rowCount
      }
    }
    await t.rejects(store.write('a', createSource()), { code: 'STORE_FAILED', message: /lost chunks/ })
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10), 'the old object is unchanged')
    t.equal(await countOrphans(), 0)
  })

  t.test(`${backend.kind} replaces the header of a copy inside the server`, async (t) => {
    const { store } = await open(t)
    const bytes = createSeededBytes(MiB)
    await store.write('a', createSegmentedSource(bytes))
    t.same(store.copy.supports, ['header'])
    for (const length of [0, 700, backend.chunkSize, backend.chunkSize + 1, MiB]) {
      const header = createSeededBytes(length, 1)
      await store.copy('a', 'b', { header })
      assertSameBytes(t, await readBytes(store, 'b'), Buffer.concat([header, bytes.subarray(length)]))
    }
    await t.rejects(store.copy('a', 'b', { header: createSeededBytes(MiB + 1) }), { message: /must fit/ })
    assertSameBytes(t, await readBytes(store, 'a'), bytes)
  })
}
