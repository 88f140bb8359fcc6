import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import t from 'tap'
import { buildBundle } from '../../bench/browser/bundles.js'
import { encrypt, generateKey, generateKeyPair, password } from '../../lib/index.js'
import { launchFirefox } from '../support/browser.js'
import {
  MINIMAL_ARGON2_COST,
  computeSha256,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  waitUntil,
} from '../support/common.js'
import { startHttpServer } from '../support/stores/static-host.js'

/* global cc, computeDigest */

t.setTimeout(600_000)

/** Firefox stops a worker after 30 s with no event, or after 60 s if an event is waiting. */
const PAUSE_MS = 70_000

const key = generateKey().export()
const bytes = createSeededBytes(3 * MiB)
const container = await encrypt(bytes, { key, metadata: { name: 'saved.bin' } })
const library = (await buildBundle(`import * as cc from 'chunkcrypt/browser'; globalThis.cc = cc`)).chunks
const bundleClassicScript = async (source) =>
  (await buildBundle(source, { format: 'iife', splitting: false, logLevel: 'error' })).chunks[0].text
const scripts = {
  ...Object.fromEntries(library.map(({ name, text }) => [name, text])),
  'argon2-worker.js': await bundleClassicScript(`import 'chunkcrypt/argon2-worker'`),
  'sw.js': await bundleClassicScript(`import { httpStore, serve } from 'chunkcrypt/service-worker'
    const store = httpStore('/files/', { timeout: 600_000 })
    serve(store, { prefix: '/media/' })
    serve(store, { prefix: '/own/', keyFor: () => ({ key: '${key}' }) })
    onactivate = (event) => event.waitUntil(clients.claim())`),
}

/**
 * A page that runs a function and reports its result. Each has an origin, and so a worker, of its own. The file
 * `longTimeout` pauses after its first megabyte for longer than Firefox's worker idle timeout.
 */
async function createTestPage(run, argument) {
  const files = { slow: container, quick: container, damaged: flipBit(container, MiB) }
  const app = express()
  const result = new Promise((resolve) =>
    app.post('/result', express.json({ strict: false }), (req, res) => resolve(req.body) ?? res.end()),
  )
  const script = `import '/stdin.js'
    const computeDigest = async (data) => new Uint8Array(await crypto.subtle.digest('SHA-256', data)).toHex()
    await navigator.serviceWorker.register('/sw.js')
    while (!navigator.serviceWorker.controller) await new Promise((resolve) => setTimeout(resolve, 100))
    const result = await (${run})(${JSON.stringify(argument)}).catch((error) => ({ failed: String(error) }))
    fetch('/result', { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(result) })`
  app.get('/', (req, res) => res.send(`<!doctype html><body><script type="module">${script}</script>`))
  app.get('/:name', (req, res) => res.type('js').send(scripts[req.params.name]))
  let pause
  app.get('/files/:id.ccr', async (req, res) => {
    const file = files[req.params.id]
    const [{ start, end }] = req.range(file.length)
    if (req.params.id === 'slow' && start > MiB && start < 2 * MiB) {
      await (pause ??= new Promise((resolve) => setTimeout(resolve, PAUSE_MS)))
    }
    res.status(206).set({ 'Content-Range': `bytes ${start}-${end}/${file.length}`, ETag: '"1"' })
    res.end(file.subarray(start, end + 1))
  })
  return { url: await startHttpServer(t, app), result }
}

const { publicKey, privateKey } = await generateKeyPair()
const fromNode = await Promise.all([
  encrypt('one', { key, cipher: 'aes-ctr' }),
  encrypt('two', { key: publicKey, cipher: 'secretbox' }),
  encrypt('three', { key: password('phrase', MINIMAL_ARGON2_COST) }),
])

const pages = {
  library: await createTestPage(
    async ({ key, privateKey, containers }) => {
      const keys = [key, privateKey, cc.password('phrase')]
      const opened = containers.map((hex, index) => cc.decrypt(Uint8Array.fromHex(hex), { key: keys[index] }))
      const file = await cc.createVault({ store: cc.httpStore('/files/'), key }).open('quick')
      const sealed = file.createReadStream().pipeThrough(cc.createEncryptStream({ key }))
      const roundTripped = await new Response(sealed.pipeThrough(cc.createDecryptStream({ key }))).bytes()
      return [
        ...(await Promise.all(opened)).map((text) => new TextDecoder().decode(text)),
        await computeDigest(roundTripped),
      ]
    },
    { key, privateKey: privateKey.export(), containers: fromNode.map((container) => container.toString('hex')) },
  ),
  ranges: await createTestPage(async (key) => {
    await cc.shareKeys(() => ({ key }))
    const part = await fetch('/media/quick', { headers: { range: 'bytes=70000-2000000' } })
    const damaged = await fetch('/media/damaged')
    return [
      part.status,
      await computeDigest(await part.bytes()),
      await damaged.bytes().then(computeDigest, () => 'failed'),
    ]
  }, key),
  sharing: await createTestPage(async (key) => {
    await cc.shareKeys(() => ({ key }))
    return computeDigest(await (await fetch('/media/slow')).bytes())
  }, key),
  ownKeys: await createTestPage(async () => {
    await cc.keepWorkerAlive()
    return computeDigest(await (await fetch('/own/slow')).bytes())
  }),
  silent: await createTestPage(async () => (await fetch('/own/slow')).bytes().then(computeDigest, () => 'failed')),
  download: await createTestPage(async (key) => {
    await cc.shareKeys(() => ({ key }))
    document.body.insertAdjacentHTML('beforeend', '<iframe src="/media/slow"></iframe>')
    return 'started'
  }, key),
}

const downloads = createTempDirectory(t)
const firefox = await launchFirefox(
  Object.values(pages).map(({ url }) => url),
  { 'browser.download.folderList': 2, 'browser.download.dir': downloads },
)
t.teardown(firefox.close)
const longTimeout = { timeout: 400_000 }

t.test("Firefox opens Node's containers, and streams its own", longTimeout, async (t) => {
  t.same(await pages.library.result, ['one', 'two', 'three', computeSha256(bytes)])
})

t.test('the service worker serves a range, and fails a corrupted body', longTimeout, async (t) => {
  t.same(await pages.ranges.result, [206, computeSha256(bytes.subarray(70_000, 2_000_001)), 'failed'])
})

t.test('a response that outlasts the idle timeout is complete', longTimeout, async (t) => {
  t.same(await pages.sharing.result, computeSha256(bytes), 'in a page that shares keys')
  t.same(await pages.ownKeys.result, computeSha256(bytes), 'from a worker with keys of its own')
  t.same(await pages.download.result, 'started')
  await waitUntil(() => String(readdirSync(downloads)) === 'saved.bin', 120_000)
  assertSameBytes(t, readFileSync(join(downloads, 'saved.bin')), bytes, 'as a download')
})

t.test('with no page to keep the worker alive, the body fails instead of being truncated', longTimeout, async (t) => {
  t.same(await pages.silent.result, 'failed')
})
