import FakeTimers from '@sinonjs/fake-timers'
import t from 'tap'
import { ChunkcryptError } from '../../lib/errors.js'
import { HEARTBEAT_MS } from '../../lib/heartbeat.js'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { PutBatch } from '../../lib/vault/put-batch.js'
import { createTempDirectory, waitUntil } from '../support/common.js'
import { createFakeS3Client, openS3Store } from '../support/stores/fake-s3.js'
import { listIds } from '../support/store-conformance/helpers.js'
import { createMinimalStore } from '../support/stores/minimal-store.js'
import { listVaultIds, readObjectText } from '../support/vault-suite.js'

const key = generateKey()
const reason = new Error('Refused')

const readContents = async (vault) =>
  Promise.all((await listVaultIds(vault)).sort().map(async (id) => `${id}=${await readObjectText(vault, id)}`))

const putText = (batch, vault, id, { mode = 'staged', ...options } = {}) =>
  batch.put(vault, { id, source: 'new', options }, mode)

/** Stores "t/a" and "t/c", and stages new content for those and for "t/b". */
async function stageFiles(store, options) {
  const vault = createVault({ store, key, ...options })
  for (const id of ['t/a', 't/c']) await vault.put(id, 'old')
  const batch = new PutBatch()
  const files = await Promise.all(['t/a', 't/b', 't/c'].map((id) => putText(batch, vault, id)))
  return { vault, batch, files }
}

t.test('nothing is visible before commit, and everything after it', async (t) => {
  for (const store of [memoryStore(), fileStore(createTempDirectory(t)), createMinimalStore()]) {
    const { vault, batch, files } = await stageFiles(store)
    t.same(await readContents(vault), ['t/a=old', 't/c=old'])
    t.same(await vault.rekey(), { rekeyed: 0, skipped: 2, failed: [] })
    await batch.commit()
    t.same(await readContents(vault), ['t/a=new', 't/b=new', 't/c=new'])
    t.equal((await vault.open('t/b')).etag, files[1].etag)
    t.same((await listIds(store)).sort(), ['t/a', 't/b', 't/c'])
  }
})

t.test('a batch that fails before a replacement leaves the store as it was', async (t) => {
  const failures = {
    'no commit'() {},
    'a failed put': async ({ batch, vault }) => {
      await t.rejects(putText(batch, vault, 't/d', { size: 100 }), { code: 'TRUNCATED' })
      await t.rejects(batch.commit(), { code: 'TRUNCATED' })
    },
    'a condition that stopped holding': async ({ batch, vault }) => {
      await putText(batch, vault, 't/d', { overwrite: false })
      await vault.put('t/d', 'other')
      await t.rejects(batch.commit(), { code: 'EXISTS' })
      await vault.remove('t/d')
    },
    'refused replacements': ({ batch }) =>
      t.rejects(
        batch.commit((ids) => {
          throw new Error(ids.join())
        }),
        { message: /^t\/a,t\/c$/ },
      ),
  }
  for (const [name, fail] of Object.entries(failures)) {
    const store = memoryStore()
    const staged = await stageFiles(store, { bindIds: true })
    await fail(staged)
    t.same(await staged.batch.abort(reason), [])
    t.same(await readContents(staged.vault), ['t/a=old', 't/c=old'], name)
    t.same((await listIds(store)).sort(), ['t/a', 't/c'])
  }
})

t.test('a rollback keeps a newer upload, and reports a file that was re-encrypted', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  const batch = new PutBatch()
  for (const id of 'abcd') await putText(batch, vault, id, { mode: 'immediate', overwrite: false })
  await vault.put('a', 'newer')
  await vault.rekey({ ids: ['b'], reencrypt: true })
  await vault.rekey({ ids: ['c'], renew: true })
  t.same([await batch.abort(reason), await readContents(vault)], [['b'], ['a=newer', 'b=new']])
})

t.test('on an S3 server without conditions, a new id is checked before it is published', async (t) => {
  const client = createFakeS3Client({ conditions: 'refuse' })
  const vault = createVault({ store: openS3Store(client), key })
  await t.rejects(vault.put('a', 'x', { overwrite: false }), { code: 'UNSUPPORTED' })
  const [accepted, refused] = [new PutBatch(), new PutBatch()]
  await putText(refused, vault, 'a', { mode: 'open' })
  await putText(accepted, vault, 'a', { mode: 'open' })
  await putText(accepted, vault, 'b')
  await accepted.commit()
  await t.rejects(refused.commit(), { code: 'EXISTS' })
  t.same([await refused.abort(reason), await readContents(vault)], [[], ['a=new', 'b=new']])
})

/** Like Ceph, it has no conditional removal or copy, and no `overwrite: false` for a write of unknown size. */
function createPartlyConditionalStore({ beforePublish }) {
  const inner = memoryStore()
  async function write(id, source, options) {
    const buffers = await Array.fromAsync(source, (buffer) => Buffer.from(buffer))
    await beforePublish(id)
    return inner.write(id, ReadableStream.from(buffers), options)
  }
  const remove = (id) => inner.remove(id)
  Object.assign(write, { supports: ['overwrite'], getConditionalSizeLimit: async () => 1024 })
  async function copy(from, to, options) {
    if (options.overwrite === false) throw new ChunkcryptError('UNSUPPORTED', 'A copy cannot have a condition.')
    await beforePublish(to)
    return inner.write(to, (await inner.read(from)).body)
  }
  copy.shortcutFor = [inner.read, write]
  return {
    store: { read: inner.read, list: inner.list, write, remove, copy },
    otherVault: createVault({ store: inner, key }),
  }
}

t.test('a batch that loses a race does not overwrite or remove the files of the winner', async (t) => {
  let hasRaced = false
  const { store, otherVault } = createPartlyConditionalStore({
    async beforePublish(id) {
      if (hasRaced || !['a', 'b'].includes(id)) return
      hasRaced = true
      for (const otherId of 'ab') await otherVault.put(otherId, 'winner')
    },
  })
  const [vault, batch] = [createVault({ store, key }), new PutBatch()]
  await putText(batch, vault, 'a', { mode: 'open' })
  await putText(batch, vault, 'b')
  const error = await batch.commit().catch((error) => error)
  t.same([error.code, await batch.abort(error), await readContents(vault)], ['EXISTS', [], ['a=winner', 'b=winner']])
})

t.test('a batch publishes nothing if the id of its open write was created before the commit', async (t) => {
  const { store, otherVault } = createPartlyConditionalStore({ beforePublish() {} })
  store.write.getConditionalSizeLimit = () => Promise.reject(new ChunkcryptError('UNSUPPORTED', 'No If-Match.'))
  const [vault, batch] = [createVault({ store, key }), new PutBatch()]
  await putText(batch, vault, 'a', { mode: 'open' })
  await putText(batch, vault, 'b')
  await otherVault.put('a', 'winner')
  const error = await batch.commit().catch((error) => error)
  t.same([error.code, await batch.abort(error), await readContents(vault)], ['EXISTS', [], ['a=winner']])
})

t.test('on a store with no conditional removal, a rollback leaves and reports the published files', async (t) => {
  const { store, otherVault } = createPartlyConditionalStore({
    beforePublish: (id) => id === 'c' && otherVault.put(id, 'winner'),
  })
  const [vault, batch] = [createVault({ store, key }), new PutBatch()]
  await putText(batch, vault, 'a')
  await putText(batch, vault, 'b', { overwrite: false })
  await putText(batch, vault, 'c')
  const error = await batch.commit().catch((error) => error)
  t.same(
    [error.code, await batch.abort(error), await readContents(vault)],
    ['EXISTS', ['a', 'b'], ['a=new', 'b=new', 'c=winner']],
  )
})

t.test('removeAll and sweep remove the files of an abandoned batch', async (t) => {
  const store = memoryStore()
  const { vault } = await stageFiles(store)
  await putText(new PutBatch(), vault, 't2/a')
  t.same(await vault.removeAll({ prefix: 't/' }), { removed: 2, failed: [] })
  t.equal((await listIds(store)).length, 1)
  t.same(await vault.sweep({ olderThan: 0 }), { removed: 0 }, 'a recent batch may be live')
  const twoDaysLater = Date.now() + 2 * 86_400_000
  t.capture(Date, 'now', () => twoDaysLater)
  t.same([await vault.sweep(), await listIds(store)], [{ removed: 1 }, []])
})

t.test('a sweep keeps a batch that has been running for hours', async (t) => {
  const clock = FakeTimers.install({ toFake: ['setInterval', 'clearInterval', 'Date'], now: Date.now() })
  t.teardown(() => clock.uninstall())
  const store = memoryStore()
  const { vault, batch } = await stageFiles(store)
  const objectCount = (await listIds(store)).length
  clock.setSystemTime(Date.now() + 2 * 3_600_000)
  clock.tick(HEARTBEAT_MS)
  await waitUntil(async () => (await listIds(store)).length > objectCount)
  t.same(await vault.sweep({ olderThan: 0 }), { removed: 0 })
  t.same(await vault.rekey(), { rekeyed: 0, skipped: 2, failed: [] })
  await batch.commit()
  t.same(await readContents(vault), ['t/a=new', 't/b=new', 't/c=new'])
  t.same((await listIds(store)).sort(), ['t/a', 't/b', 't/c'])
})

t.test(
  'on a store with no conditional removal, a rollback after a store failure keeps a concurrent write',
  async (t) => {
    for (const overwrite of [true, false]) {
      const { store, otherVault } = createPartlyConditionalStore({
        beforePublish: (id) => id === 'b' && Promise.reject(new ChunkcryptError('STORE_FAILED', 'No.')),
      })
      const [vault, batch] = [createVault({ store, key }), new PutBatch()]
      for (const id of 'ab') await putText(batch, vault, id, { overwrite })
      const error = await batch.commit().catch((error) => error)
      const { read } = store
      // The other write lands after the rollback has read its own file.
      t.capture(store, 'read', async (id, options) => {
        const result = await read(id, options)
        if (id === 'a') await otherVault.put(id, 'concurrent')
        return result
      })
      await batch.abort(error)
      t.same([error.code, await readContents(otherVault)], ['STORE_FAILED', ['a=concurrent']])
    }
  },
)

t.test('on a store without conditions, two batches that interleave do not both succeed', async (t) => {
  const inner = createMinimalStore()
  const arrivals = { a: Promise.withResolvers(), b: Promise.withResolvers() }
  const firstWrites = { a: Promise.withResolvers(), b: Promise.withResolvers() }
  /** Both batches find each id unused. This one writes `lastId` after the other. */
  async function commitFiles(lastId) {
    async function write(id, source, options) {
      if (!(id in arrivals)) return inner.write(id, source, options)
      const buffers = await Array.fromAsync(source, (buffer) => Buffer.from(buffer))
      if (id === lastId) arrivals[id].resolve()
      await (id === lastId ? firstWrites : arrivals)[id].promise
      return inner.write(id, ReadableStream.from(buffers), options).finally(firstWrites[id].resolve)
    }
    const [vault, batch] = [createVault({ store: { ...inner, write }, key }), new PutBatch()]
    for (const id of 'ab') await putText(batch, vault, id)
    return batch.commit().then(
      () => 'stored',
      async (error) => (await batch.abort(error), error.code),
    )
  }
  t.notSame(await Promise.all(['a', 'b'].map(commitFiles)), ['stored', 'stored'])
  t.same((await listIds(inner)).sort(), ['a', 'b'])
})
