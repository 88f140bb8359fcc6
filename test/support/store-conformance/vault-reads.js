// Tests a vault's reads and its listing with a delimiter on each writable store.

import { buffer } from 'node:stream/consumers'
import { createVault, generateKey } from '../../../lib/index.js'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { assertSameBytes, createSeededBytes, compareUtf8 } from '../common.js'

const key = generateKey()
const LISTED_IDS = [
  'a',
  'a b',
  'a-b/c',
  'a/b',
  'a/b/c',
  'a/b/d/e',
  'a/c',
  'a/é/f',
  'a0',
  'b/.c/d',
  'c/\u{10ffff}x',
  'c/d',
  'é+%/a',
]

function computeExpectedNames({ prefix = '', after = '', limit }) {
  const matchingIds = LISTED_IDS.filter((id) => id.startsWith(prefix))
  const names = new Set(matchingIds.map((id) => prefix + /^[^/]*\/?/.exec(id.slice(prefix.length))[0]))
  return [...names]
    .filter((name) => compareUtf8(name, after) > 0)
    .sort(compareUtf8)
    .slice(0, limit)
}

export function testVaultReadConformance(t, { open, lacks = [] }) {
  t.test('vault: get, createReadStream, stat and exists show the current object', async (t) => {
    const { store } = await open(t)
    const [vault, writer] = [createVault({ store, key }), createVault({ store, key })]
    for (const size of [70_000, 0, 9]) {
      const bytes = createSeededBytes(size, size)
      const stored = await writer.put('d/a', bytes, { metadata: { name: `${size}` } })
      for (const range of [{}, { start: 3, end: 66_000 }, { start: 80_000 }]) {
        const expected = bytes.subarray(range.start, (range.end ?? size) + 1)
        assertSameBytes(t, await vault.get('d/a', range), expected)
        assertSameBytes(t, await buffer(vault.createReadStream('d/a', range)), expected)
      }
      const { modified } = await store.read('d/a', { length: 0 })
      t.same(await vault.stat('d/a'), { ...stored, modified })
    }
    const keyless = createVault({ store })
    t.same(await Promise.all(['d/a', 'd', 'd/a/b'].map((id) => keyless.exists(id))), [true, false, false])
    await writer.remove('d/a')
    t.equal(await vault.exists('d/a'), false)
    for (const read of [() => vault.stat('d/a'), () => vault.get('d/a'), () => buffer(vault.createReadStream('d/a'))])
      await t.rejects(read, { code: 'NOT_FOUND', status: 404 })
  })

  t.test(
    'vault: a listing with a delimiter has each object and each non-empty subdirectory of one level',
    async (t) => {
      const { store } = await open(t)
      const vault = createVault({ store, key })
      for (const id of [...LISTED_IDS, 'emptied/a/b']) await vault.put(id, id)
      await vault.remove('emptied/a/b')
      await createStagingVault(vault).put('upload', '')

      const [actual, expected] = [{}, {}]
      const pages = [
        ...['', 'a', 'a/', 'a/b', 'a/b/', 'b/.', 'c/', 'é+%/', 'emptied/', 'a//', '.'].map((prefix) => ({ prefix })),
        ...['', 'a', 'a-b/', 'a/', 'a/b', 'b/', 'c/'].flatMap((after) => [
          { after, limit: 1 },
          { after, limit: 3 },
        ]),
        { prefix: 'a/', after: 'a/b/' },
        { prefix: 'a/', after: 'b' },
      ]
      for (const page of pages) {
        const listing = vault.list({ ...page, delimiter: '/' })
        actual[JSON.stringify(page)] = await Array.fromAsync(listing, ({ id, prefix }) => id ?? prefix)
        expected[JSON.stringify(page)] = computeExpectedNames(page)
      }
      t.same(actual, expected)

      const [file, directory] = await Array.fromAsync(vault.list({ prefix: 'a/b', delimiter: '/', details: true }))
      t.match(file, { id: 'a/b', size: Number, modified: Date, file: { size: 3 } })
      t.strictSame(directory, { prefix: 'a/b/' })
      if (lacks.includes('pages')) return
      t.equal((await Array.fromAsync(store.list({ prefix: 'a', delimiter: '/' }))).length, 5, 'the store uses the hint')
    },
  )
}
