// Custom stores whose methods resolve without the effect that they promise.
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { copyWithinStore, removeFromStore, replaceStoredHeader, writeToStore } from '../../lib/stores/capabilities.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createSeededBytes } from '../support/common.js'
import {
  collectBodyBytes,
  createSegmentedSource,
  listIds,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { createMinimalStore } from '../support/stores/minimal-store.js'

const key = generateKey()
const bytes = createSeededBytes(10_000)
const storeFailed = { code: 'STORE_FAILED', message: /^The store's "\w+"/ }

/** Replaces one method of `inner`, and keeps its `supports` and `shortcutFor`. */
const overrideMethod = (inner, name, method) => ({ ...inner, [name]: Object.assign(method, inner[name]) })

/** @type {(transform: (bytes: Buffer) => Buffer) => Function} */
const createTransformingWrite = (transform) => async (inner, id, source) =>
  inner.write(id, createSegmentedSource(transform(await collectBodyBytes(source))))

const FAULTY_WRITES = {
  'stores nothing': async (inner, id, source) => void (await collectBodyBytes(source)),
  'invents a version': async (inner, id, source) => (await collectBodyBytes(source), { version: 'invented' }),
  'does not read its source': async () => ({ version: 'invented' }),
  'writes to another id': (inner, id, source) => inner.write(`${id}-other`, source),
  'drops the last byte': createTransformingWrite((bytes) => bytes.subarray(0, -1)),
  'stores an empty object': createTransformingWrite(() => Buffer.alloc(0)),
  'stores text': createTransformingWrite((bytes) => Buffer.from(bytes.toString())),
}

for (const [fault, write] of Object.entries(FAULTY_WRITES)) {
  t.test(`put and move fail on a store whose write ${fault}`, async (t) => {
    const inner = memoryStore()
    for (const id of ['source', 'existing']) await createVault({ store: inner, key }).put(id, bytes)
    const vault = createVault({ store: overrideMethod(inner, 'write', (id, source) => write(inner, id, source)), key })
    for (const id of ['existing', 'new']) await t.rejects(vault.put(id, bytes), storeFailed)
    await t.rejects(vault.move('source', 'moved'), storeFailed)
    t.ok((await listIds(inner)).includes('source'))
  })
}

t.test("a write that swallows its source's error rejects with that error", async (t) => {
  const store = overrideMethod(memoryStore(), 'write', (id, source) => collectBodyBytes(source).catch(() => {}))
  async function* generateFailingSource() {
    yield bytes
    throw new Error('source failed')
  }
  await t.rejects(writeToStore(store, 'a', generateFailingSource()), { message: 'source failed' })
})

t.test('a copy, a header replacement and a removal fail if they change nothing', async (t) => {
  const inner = memoryStore()
  const { version } = await inner.write('a', createSegmentedSource(bytes))
  const disableMethod = (name) => overrideMethod(inner, name, async () => ({ version: 'invented' }))
  await t.rejects(copyWithinStore(disableMethod('copy'), 'a', 'b'), storeFailed)
  await t.rejects(replaceStoredHeader(disableMethod('replaceHeader'), 'a', version, Buffer.alloc(9)), storeFailed)
  await t.rejects(removeFromStore(disableMethod('remove'), 'a'), storeFailed)
  await t.rejects(removeFromStore(disableMethod('remove'), 'missing', { version }), { code: 'CHANGED' })
})

t.test('a minimal store yields the version that read reports, and concurrent puts all succeed', async (t) => {
  const store = createMinimalStore()
  const { version } = await writeToStore(store, 'a', createSegmentedSource(bytes))
  t.equal(version, await readObjectVersion(store, 'a'))
  const vault = createVault({ store, key })
  await t.resolves(Promise.all(Array.from({ length: 8 }, (_, index) => vault.put('b', `${index}`))))
})

t.test('a store that cannot be read must name the version', async (t) => {
  const inner = memoryStore()
  const read = () => Promise.reject(new Error('denied'))
  const write = (id, source) => inner.write(id, source)
  await t.resolves(writeToStore({ read, write }, 'a', createSegmentedSource(bytes)))
  const store = { read, write: async (id, source) => void (await write(id, source)) }
  await t.rejects(writeToStore(store, 'a', createSegmentedSource(bytes)), storeFailed)
})
