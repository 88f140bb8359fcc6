import { readFileSync } from 'node:fs'
import * as fc from 'fast-check'
import { LRUCache } from 'lru-cache'
import t from 'tap'
import { buildBundle, findChunkByDependency, getEagerSize, ENTRY_SOURCES } from '../../bench/browser/bundles.js'
import { LRUCache as WebCache } from '../../lib/lru-cache.js'
import { createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'

const BUDGET = 20 * 1024

t.test('the aes-gcm path with a secret key is at most 20 KiB gzipped', async (t) => {
  for (const use of ['encrypt and decrypt', 'with open and the streams']) {
    const size = getEagerSize((await buildBundle(ENTRY_SOURCES[use])).chunks)
    t.ok(size > 5000 && size <= BUDGET, `${use}: ${size} bytes`)
  }
})

t.test('it needs no Node polyfill, and loads libsodium, Argon2 and signatures on demand', async (t) => {
  const { chunks, warnings } = await buildBundle(ENTRY_SOURCES['every export'])
  t.same(warnings, [])
  t.equal(findChunkByDependency(chunks, 'libsodium').eager, false)
  t.equal(findChunkByDependency(chunks, 'hash-wasm').eager, false)
  t.equal(chunks.find(({ inputs }) => inputs.includes('lib/keys/signing.js')).eager, false)
  t.ok(findChunkByDependency(chunks, 'hash-wasm').gzipped < BUDGET, 'without the other hashes')
  for (const { inputs, text } of chunks.filter(({ eager }) => eager)) {
    t.same(
      inputs.filter((path) => /\/node\/|node_modules\/(?!(@scure\/base|ms|p-map)\/)/.test(path)),
      [],
    )
    t.notMatch(text, /\bBuffer\.|(?<![.\w])process\.|["']node:/)
  }
})

t.test('the service worker is one classic script with no dynamic import', async (t) => {
  const { chunks, warnings } = await buildBundle(`export * from 'chunkcrypt/service-worker'`, {
    format: 'iife',
    splitting: false,
    globalName: 'worker',
  })
  t.same([warnings, chunks.length], [[], 1])
  t.same(
    [findChunkByDependency(chunks, 'libsodium'), findChunkByDependency(chunks, 'hash-wasm')],
    [undefined, undefined],
  )
  t.notMatch(chunks[0].text, /\bimport\(/)
})

t.test('each browser module exports the names of its Node counterpart', async (t) => {
  const { imports } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
  for (const [name, { browser, default: standard }] of Object.entries(imports)) {
    if (!standard.startsWith('./')) continue
    const [node, web] = await Promise.all([standard, browser].map((path) => import(`../../${path}`)))
    t.same(
      Object.keys(node).filter((member) => !(member in web)),
      [],
      name,
    )
  }
})

t.test('the web cache behaves as lru-cache does', async (t) => {
  const step = fc.tuple(fc.constantFrom('get', 'set', 'set', 'delete'), fc.nat(6), fc.integer({ min: 1, max: 9 }))
  const trace = (Cache, steps) => {
    const seen = []
    const cache = new Cache({
      max: 4,
      maxSize: 20,
      sizeCalculation: ({ size }) => size,
      dispose: ({ index }) => seen.push(index),
    })
    for (const [index, [method, key, size]] of steps.entries()) {
      if (method === 'get') seen.push(cache.get(key))
      else cache[method](key, { size, index })
    }
    return JSON.stringify([seen, [...cache.values()].map(({ index }) => index).sort()])
  }
  const steps = fc.array(step, { size: 'medium' })
  await fc.assert(
    fc.property(steps, (steps) => trace(WebCache, steps) === trace(LRUCache, steps)),
    { seed: 1 },
  )
  const disposed = []
  const brief = new WebCache({ max: 2, ttl: 5, dispose: (value) => disposed.push(value) })
  brief.set('a', 1)
  await waitUntil(() => brief.get('a') === undefined)
  brief.set('b', 2)
  brief.clear()
  t.same(disposed, [1, 2])
})

t.test('the browser entry works in Node too', async (t) => {
  const web = await import('chunkcrypt/browser')
  const key = web.generateKey()
  const bytes = createSeededBytes(200_000)
  const stream = new Blob([bytes]).stream().pipeThrough(web.createEncryptStream({ key, cipher: 'secretbox' }))
  const container = await new Response(stream).blob()
  assertSameBytes(t, await web.decrypt(container, { key }), bytes)
  assertSameBytes(t, await (await web.open(container, { key })).read({ start: 70_000 }), bytes.subarray(70_000))
  await t.rejects(
    web.shareKeys(() => ({ key })),
    { code: 'UNSUPPORTED' },
  )
  const { serve, httpStore } = await import('chunkcrypt/service-worker')
  t.throws(() => serve(httpStore('http://127.0.0.1/'), { prefix: '/media/' }), /in a service worker/)
})
