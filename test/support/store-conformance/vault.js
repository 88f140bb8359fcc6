// Tests the guarantees of a vault on each writable store.

import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, flipBit, createSeededBytes, assertSameBytes, readObject } from '../common.js'
import { collectIds, listIds, getOutcomeCode, createSegmentedSource, readBytes } from './helpers.js'
import { assertNoOrphans } from './writing.js'

async function getFileInfo(vault, id) {
  const file = await vault.open(id)
  await file.close()
  return { size: file.size, metadata: file.metadata, etag: file.etag }
}

const createExpectedOutcomes = (code) => [...Array(5).fill(code), 'ok']

export function testVaultConformance(t, { open, atomicRemove = true, largeSize = Infinity, rounds = 6 }) {
  const key = generateKey()
  const bytes = createSeededBytes(Math.min(MiB, largeSize / 2) + 17)

  t.test('vault: of six puts under one condition, exactly one wins', async (t) => {
    const { store, countOrphans } = await open(t)
    const vault = createVault({ store, key })
    async function racePuts(conditions, code) {
      const outcomes = await Promise.all([...'012345'].map((text) => getOutcomeCode(vault.put('a', text, conditions))))
      t.same(outcomes.toSorted(), createExpectedOutcomes(code))
      t.equal(String(await readObject(vault, 'a')), String(outcomes.indexOf('ok')))
    }
    await racePuts({ overwrite: false }, 'EXISTS')
    const { etag } = await getFileInfo(vault, 'a')
    await racePuts({ ifMatch: etag }, 'CHANGED')
    await t.rejects(vault.put('none', 'x', { ifMatch: etag }), { code: 'CHANGED' })
    await assertNoOrphans(t, countOrphans)
  })

  t.test('vault: a removal with ifMatch removes only the object that has that ETag', async (t) => {
    const { store, countOrphans } = await open(t)
    const vault = createVault({ store, key })
    const [old, current] = [await vault.put('a', 'old'), await vault.put('a', 'current')]
    const noMatch = { code: 'CHANGED', message: /"ifMatch"/ }
    await t.rejects(vault.remove('a', { ifMatch: old.etag }), noMatch)
    await t.rejects(vault.remove('none', { ifMatch: '*' }), noMatch)

    const remove = (id, options) => vault.put(id, 'late').then(() => store.remove(id, options))
    const racingStore = { ...store, remove: Object.assign(remove, { supports: ['version'] }) }
    await t.rejects(createVault({ store: racingStore, key }).remove('a', { ifMatch: current.etag }), noMatch)
    t.equal(String(await readObject(vault, 'a')), 'late')

    await vault.remove('a', { ifMatch: (await getFileInfo(vault, 'a')).etag })
    t.same(await listIds(store), [])
    await assertNoOrphans(t, countOrphans)
  })

  t.test('vault: of six removals with one ifMatch, exactly one succeeds', async (t) => {
    const vault = createVault({ store: (await open(t)).store, key })
    const { etag } = await vault.put('a', 'text')
    const outcomes = await Promise.all([...'012345'].map(() => getOutcomeCode(vault.remove('a', { ifMatch: etag }))))
    t.same(outcomes.toSorted(), createExpectedOutcomes('CHANGED'))
  })

  t.test('vault: removeAll removes only the objects under the prefix', async (t) => {
    const { store, countOrphans } = await open(t)
    const vault = createVault({ store, key })
    for (const id of ['a%', 'a%/1', 'a%/b/2', 'ab/1']) await vault.put(id, id)
    t.same(await vault.removeAll({ prefix: 'a%/' }), { removed: 2, failed: [] })
    t.same(await listIds(store), ['a%', 'ab/1'])
    await assertNoOrphans(t, countOrphans)
  })

  t.test('vault: a move that races an identical move and a reverse move loses nothing', async (t) => {
    const { store } = await open(t)
    const vault = createVault({ store, key })
    const { etag } = await vault.put('a', 'text')
    let hasRaced = false
    async function remove(id, options) {
      if (id === 'a' && !hasRaced) {
        hasRaced = true
        await vault.move('a', 'b')
        await vault.move('b', 'a')
      }
      return store.remove(id, options)
    }
    const racingStore = { ...store, remove: Object.assign(remove, { supports: ['version'] }) }
    await t.rejects(createVault({ store: racingStore, key }).move('a', 'b'), { code: 'CHANGED' })
    t.same(await listIds(store), ['a'])
    t.same([String(await readObject(vault, 'a')), (await getFileInfo(vault, 'a')).etag], ['text', etag])
  })

  t.test('vault: an update changes the metadata and the ETag, and no frame', async (t) => {
    const { store, countOrphans } = await open(t)
    const [vault, other] = [1, 2].map(() => createVault({ store, key }))
    let { etag } = await vault.put('a', bytes, { metadata: { name: 'a.bin', type: 'video/mp4' } })
    const readFrames = async () => (await readBytes(store, 'a')).subarray(-bytes.length)
    const before = await readFrames()
    // The second does not fit in the header's padding.
    for (const metadata of [{ name: 'b.bin' }, { user: { note: 'x'.repeat(9000) } }]) {
      await getFileInfo(other, 'a')
      const updated = await vault.update('a', { metadata, ifMatch: etag })
      await t.rejects(vault.update('a', { metadata: { name: 'late' }, ifMatch: etag }), { code: 'CHANGED' })
      t.not(updated.etag, etag)
      etag = updated.etag
      t.match(
        await getFileInfo(other, 'a'),
        { etag, metadata: { type: 'video/mp4', ...metadata } },
        'a cached header is invalidated',
      )
      assertSameBytes(t, await readFrames(), before)
    }
    const update = (name) => getOutcomeCode(vault.update('a', { metadata: { name }, ifMatch: etag }))
    t.same((await Promise.all([...'012345'].map(update))).toSorted(), createExpectedOutcomes('CHANGED'))
    assertSameBytes(t, await readObject(other, 'a'), bytes)
    await assertNoOrphans(t, countOrphans)
  })

  for (const bindIds of [false, true]) {
    t.test(`vault: copy and move, with bindIds ${bindIds}`, async (t) => {
      const { store, countOrphans } = await open(t)
      const vault = createVault({ store, key, bindIds })
      await vault.put('a', bytes, { metadata: { name: 'a.bin' } })
      await vault.put('taken', 'mine')
      await t.rejects(vault.copy('a', 'taken', { overwrite: false }), { code: 'EXISTS' })
      await t.rejects(vault.move('a', 'taken', { overwrite: false }), { code: 'EXISTS' })
      await t.rejects(vault.move('none', 'taken'), { code: 'NOT_FOUND' })
      t.equal(String(await readObject(vault, 'taken')), 'mine')
      await vault.copy('a', 'x/b', { overwrite: false })
      const moved = await vault.move('a', 'taken')
      t.match(await getFileInfo(vault, 'taken'), { etag: moved.etag, metadata: { name: 'a.bin' } })
      t.same(await listIds(store), ['taken', 'x/b'])
      for (const id of ['taken', 'x/b']) assertSameBytes(t, await readObject(vault, id), bytes, id)
      await assertNoOrphans(t, countOrphans)
    })

    t.test(`vault: a move loses no upload that races it, with bindIds ${bindIds}`, async (t) => {
      const { store } = await open(t)
      const vault = createVault({ store, key, bindIds })
      await vault.put('a', 'old')
      async function remove(id, options) {
        if (id === 'a') await vault.put('a', 'new')
        return store.remove(id, options)
      }
      const racingStore = { ...store, remove: Object.assign(remove, { supports: ['version'] }) }
      await t.rejects(createVault({ store: racingStore, key, bindIds }).move('a', 'b'), { code: 'CHANGED' })
      t.same([String(await readObject(vault, 'a')), String(await readObject(vault, 'b'))], ['new', 'old'])

      // On a server that ignores the condition, `move` requires `singleWriter`, which rules out concurrent writers.
      if (!atomicRemove) return
      for (let round = 0; round < rounds; round++) {
        const upload = new Promise((resolve) => setTimeout(resolve, round * 3)).then(() => vault.put('a', `${round}`))
        const [outcome] = await Promise.all([getOutcomeCode(vault.move('a', 'b')), upload])
        t.match(outcome, /^(ok|CHANGED)$/)
        const texts = await Promise.all((await listIds(store)).map(async (id) => String(await readObject(vault, id))))
        t.ok(texts.includes(`${round}`), 'the upload is under one of the ids')
        await vault.put('a', 'old')
      }
    })
  }

  t.test('vault: a listing with details continues past an invalid object, and verify detects corruption', async (t) => {
    const { store } = await open(t)
    const vault = createVault({ store, key })
    for (const id of 'edca') await vault.put(id, id === 'c' ? bytes : id, { metadata: { name: `${id}.txt` } })
    await store.write('b', createSegmentedSource(Buffer.from('no container')))
    const page = []
    for await (const entry of vault.list({ after: 'a', limit: 3, details: true })) page.push(entry)
    t.same(await collectIds(page), ['b', 'c', 'd'])
    t.match(page, [
      { error: { code: 'NOT_A_CONTAINER' } },
      { file: await getFileInfo(vault, 'c') },
      { file: { size: 1, metadata: { name: 'd.txt' } } },
    ])
    t.same(await collectIds(vault.list(store.list.supports ? {} : { limit: 9 })), [...'abcde'])

    t.match(await vault.verify('c'), { size: bytes.length })
    await store.write('c', createSegmentedSource(flipBit(await readBytes(store, 'c'), bytes.length >> 1)))
    await t.rejects(vault.verify('c'), { code: 'CHUNK_DAMAGED' })
    await t.rejects(vault.verify('none'), { code: 'NOT_FOUND' })
  })
}
