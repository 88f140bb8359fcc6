import { createVault, generateKey, generateKeyPair } from '../../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes, readObject } from '../common.js'

export const readObjectKeyIds = async (vault, id) => (await vault.inspect(id)).slots.map(({ keyId }) => keyId)

/** Wraps `store` so that `before` is awaited before each `write` and `replaceHeader`. */
export function interceptRekeyWrites(store, before) {
  const wrapMethod =
    (method) =>
    async (id, ...rest) => (await before(id, method), store[method](id, ...rest))
  return { ...store, write: wrapMethod('write'), replaceHeader: store.replaceHeader && wrapMethod('replaceHeader') }
}

/** Tests `vault.rekey` on any store. `open(t)` returns an empty `store` and, optionally, `countOrphans`. */
export async function testRotation(t, open) {
  const old = generateKey()
  const targets = {
    replaceHeader: generateKey(),
    write: (await generateKeyPair({ postQuantum: true })).privateKey,
  }
  for (const [method, key] of Object.entries(targets)) {
    t.test(`by ${method}: every object is rekeyed exactly once while it is being read`, async (t) => {
      const { store, countOrphans } = await open(t)
      const objects = {
        empty: createSeededBytes(0),
        'a/b': createSeededBytes(70_000, 1),
        größe: createSeededBytes(5, 2),
        large: createSeededBytes(12 * MiB, 3),
      }
      const writer = createVault({ store, key: old, bindIds: true })
      for (const [id, bytes] of Object.entries(objects)) await writer.put(id, bytes, { metadata: { name: id } })

      const serving = createVault({ store, key, oldKeys: old, bindIds: true })
      const paused = await serving.open('large')
      const stream = paused.createReadStream()[Symbol.asyncIterator]()
      const buffers = [(await stream.next()).value]
      let rotating = true
      const traffic = (async () => {
        while (rotating) {
          if (!objects['a/b'].equals(await readObject(serving, 'a/b'))) throw new Error('wrong bytes')
          // A read of the memory store uses only microtasks, which would starve the rekey's asynchronous key agreement.
          await new Promise(setImmediate)
        }
      })()
      const methods = new Set()
      const vault = createVault({
        store: interceptRekeyWrites(store, (_, used) => methods.add(used)),
        key,
        oldKeys: old,
        bindIds: true,
      })
      const [report] = await Promise.all([vault.rekey().finally(() => (rotating = false)), traffic])
      t.same([report, [...methods]], [{ rekeyed: 4, skipped: 0, failed: [] }, [method]])

      for await (const buffer of stream) buffers.push(buffer)
      assertSameBytes(t, Buffer.concat(buffers), objects.large, 'an open reader continues')
      assertSameBytes(t, await paused.read({ start: 5, end: 9 }), objects.large.subarray(5, 10))
      await paused.close()
      for (const [id, bytes] of Object.entries(objects)) {
        t.same(await readObjectKeyIds(vault, id), [await key.id()])
        assertSameBytes(t, await readObject(createVault({ store, key, bindIds: true }), id), bytes, id)
        await t.rejects(writer.open(id), { code: 'WRONG_KEY' })
      }
      t.same(await vault.rekey(), { rekeyed: 0, skipped: 4, failed: [] })
      if (countOrphans) t.equal(await countOrphans(), 0)
    })

    t.test(`by ${method}: a concurrent upload or removal is preserved`, async (t) => {
      const { store } = await open(t)
      const [stale, current] = [old, key].map((key) => createVault({ store, key }))
      const concurrentChanges = {
        'new key': (id) => current.put(id, 'newer'),
        'old key': (id) => stale.put(id, 'newer'),
        removed: (id) => current.remove(id),
      }
      for (const id of Object.keys(concurrentChanges)) await stale.put(id, 'older')
      const pending = new Set(Object.keys(concurrentChanges))
      const racing = interceptRekeyWrites(store, (id) => pending.delete(id) && concurrentChanges[id](id))
      t.same(await createVault({ store: racing, key, oldKeys: old }).rekey(), { rekeyed: 1, skipped: 2, failed: [] })
      for (const id of ['new key', 'old key']) t.equal(String(await readObject(current, id)), 'newer')
      await t.rejects(current.open('removed'), { code: 'NOT_FOUND' })
    })
  }
}
