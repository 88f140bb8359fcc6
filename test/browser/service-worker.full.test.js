import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { encrypt, generateKey, generateKeyPair, inspect, password } from '../../lib/index.js'
import { readDisplayedSecond, makeClip } from '../support/video.js'
import {
  MINIMAL_ARGON2_COST,
  computeSha256,
  flipBit,
  MiB,
  createSeededBytes,
  createTempDirectory,
} from '../support/common.js'
import { SIGNER } from '../support/signing.js'
import { createSite, createPageOpener, playVideo, stopServiceWorker } from './support/site.js'

/* global cc, requestedIds, stopSharing */

const key = generateKey().export()
const entry = `import { httpStore, password, serve } from 'chunkcrypt/service-worker'`
const ownKeys = `serve(httpStore('/files/'), { prefix: '/own', keyFor: () => ({ key: password('phrase') }) })`
const scripts = {
  'sw.js': `${entry}
    serve(httpStore('/files/'), { prefix: '/media/' })
    serve(httpStore('/files/'), { prefix: '/short-timeout/', timeout: 100 })
    ${ownKeys}`,
  'full-sw.js': `${entry}
    import sodium from 'libsodium-wrappers'
    import { argon2id } from 'hash-wasm'
    serve(httpStore('/files/'), { prefix: '/media/', sodium, argon2id })
    ${ownKeys}`,
  'argon2-worker.js': `import 'chunkcrypt/argon2-worker'`,
}
const openPage = await createPageOpener(t)
const site = await createSite(t, { scripts })
const put = async (id, data, options) => site.write(`files/${id}.ccr`, await encrypt(data, { key, ...options }))

const shareKeysInPage = (page, { script = '/sw.js', ...access } = { key }) =>
  page.evaluate(
    async ({ script, key, phrase, context, signers }) => {
      await navigator.serviceWorker.register(script)
      globalThis.requestedIds = []
      const access = { key: phrase ? cc.password(phrase) : key, context, ...(signers && { signers }) }
      globalThis.stopSharing = await cc.shareKeys((id) => {
        requestedIds.push(id)
        if (id === 'throws') throw new Error('a secret')
        return id === 'refused' ? undefined : access
      })
    },
    { script, ...access },
  )

async function openControlledPage(t, access) {
  const page = await openPage(t, site.url)
  await shareKeysInPage(page, access)
  return page
}

const get = (page, url, init) =>
  page.evaluate(
    async ([url, init]) => {
      const response = await fetch(url, init)
      const head = { status: response.status, headers: Object.fromEntries(response.headers) }
      if (head.headers['content-type'] === 'application/json') return { ...head, ...(await response.json()) }
      const bytes = await response.bytes().catch(() => undefined)
      return {
        ...head,
        digest: bytes ? new Uint8Array(await crypto.subtle.digest('SHA-256', bytes)).toHex() : 'failed',
      }
    },
    [url, init],
  )

t.test('a video on a static server', async (t) => {
  const path = join(createTempDirectory(t), 'clip.mp4')
  await makeClip(path, { seconds: 64 })
  const clip = readFileSync(path)
  await put('clip', clip, { metadata: { type: 'video/mp4' } })
  const { headerSize, storedSize } = await inspect(join(site.directory, 'files/clip.ccr'))

  async function showVideo(t) {
    const page = await openControlledPage(t)
    await page.evaluate(() => document.body.insertAdjacentHTML('beforeend', '<video preload=metadata src=/media/clip>'))
    return { page, video: page.locator('video') }
  }

  t.test('plays and seeks, also after the worker was stopped', async (t) => {
    const firstRequestIndex = site.requests.length
    const { page, video } = await showVideo(t)
    await playVideo(video, 0.5)
    t.equal(await readDisplayedSecond(video, 56.5), 56)
    const keyRequestCount = await page.evaluate(() => requestedIds.length)
    await stopServiceWorker(page)
    t.equal(await readDisplayedSecond(video, 40.5), 40)
    await playVideo(video, 0.5)
    t.ok((await page.evaluate(() => requestedIds.length)) > keyRequestCount, 'the new worker asked for the key again')

    const requests = site.requests.slice(firstRequestIndex)
    t.same(new Set(requests.map(({ method }) => method)), new Set(['GET']), 'nothing with a body was sent')
    t.same(
      requests.map(({ url }) => url).filter((url) => !/^\/([\w-]+\.js|files\/clip\.ccr)?$/.test(url)),
      [],
      'only the page, its scripts and the container were requested',
    )
    const standardHeaderPattern =
      /^(host|connection|accept.*|user-agent|sec-.*|referer|origin|range|pragma|cache-control|upgrade-.*|service-worker|if-.*)$/
    t.same(
      requests.flatMap(({ headers }) => Object.keys(headers).filter((name) => !standardHeaderPattern.test(name))),
      [],
    )
    t.notMatch(JSON.stringify(requests), new RegExp(key.slice(6, 26), 'i'), 'no request carries the key')

    const ranges = requests
      .filter(({ url }) => url === '/files/clip.ccr')
      .map(({ headers }) => /^bytes=(\d+)-(\d+)$/.exec(headers.range).slice(1).map(Number))
    const isFrameAligned = ([start, end]) =>
      (start - headerSize) % 65552 === 0 && ((end + 1 - headerSize) % 65552 === 0 || end === storedSize - 1)
    t.same(
      ranges.filter((range) => !isFrameAligned(range) && String(range) !== '0,4095'),
      [],
      'each range is the header or whole frames',
    )
    const isSecondFetched = (second) =>
      ranges.some(([start, end]) => start <= (storedSize * second) / 64 && (storedSize * second) / 64 <= end)
    t.same([0.5, 33, 40.5, 56.5].map(isSecondFetched), [true, false, true, true], 'what was skipped was not fetched')
    t.comment(
      `${ranges.reduce((sum, [start, end]) => sum + end - start + 1, 0)} of ${storedSize} bytes in ${ranges.length} requests`,
    )
  })

  t.test('playback continues when the worker is stopped in mid-response', async (t) => {
    const { page, video } = await showVideo(t)
    await playVideo(video, 0.5)
    await stopServiceWorker(page)
    await playVideo(video, 55, 16)
    t.same(await video.evaluate(({ error }) => error), null)
    t.ok((await page.evaluate(() => requestedIds.length)) > 1)
  })
})

t.test('a URL behaves as a static file does', async (t) => {
  const page = await openControlledPage(t)
  const bytes = createSeededBytes(2 * MiB + 5)
  await put('é #1', bytes, { metadata: { type: 'audio/mpeg' } })
  const url = `/media/${encodeURIComponent('é #1')}?ignored`
  const whole = await get(page, url)
  const { etag } = whole.headers
  const expectedHeaders = {
    'content-type': 'audio/mpeg',
    'content-length': String(bytes.length),
    'cache-control': 'no-store',
  }
  t.has(whole, { status: 200, digest: computeSha256(bytes), headers: expectedHeaders })
  t.has(await get(page, url, { method: 'HEAD' }), { status: 200, digest: computeSha256(''), headers: expectedHeaders })

  const firstRequestIndex = site.requests.length
  t.has(await get(page, url, { headers: { range: 'bytes=70000-70009' } }), {
    status: 206,
    digest: computeSha256(bytes.subarray(70000, 70010)),
    headers: { 'content-range': `bytes 70000-70009/${bytes.length}` },
  })
  const { headerSize } = await inspect(join(site.directory, 'files/é #1.ccr'))
  t.same(
    site.requests
      .slice(firstRequestIndex)
      .flatMap(({ url, headers }) => (url.startsWith('/files/') ? headers.range : [])),
    [`bytes=${headerSize + 65552}-${headerSize + 2 * 65552 - 1}`],
    'a seek is one request for the covering frame',
  )
  t.has(await get(page, url, { headers: { range: 'bytes=-3' } }), {
    status: 206,
    digest: computeSha256(bytes.subarray(-3)),
  })
  t.has(await get(page, url, { headers: { range: 'bytes=9999999-' } }), { status: 416 })
  t.has(await get(page, url, { headers: { 'if-none-match': etag } }), { status: 304 })
  t.has(await get(page, url, { method: 'POST' }), { status: 405 })
  t.has(await get(page, '/index.html'), { status: 200 }, 'other URLs are not intercepted')

  await put('é #1', '', { metadata: { type: 'image/png, text/html' } })
  const empty = { status: 200, digest: computeSha256(''), headers: { 'content-type': 'application/octet-stream' } }
  t.has(await get(page, url), empty, 'a replaced file is detected')
  rmSync(join(site.directory, 'files/é #1.ccr'))
  t.has(await get(page, url), { status: 404, code: 'NOT_FOUND' })
})

t.test('failures have a status and a code, and release nothing', async (t) => {
  const page = await openControlledPage(t)
  await Promise.all([put('refused', 'a'), put('throws', 'a'), put('other', 'a', { key: generateKey() })])
  site.write('files/damaged.ccr', flipBit(await encrypt(createSeededBytes(MiB), { key }), 600_000))
  t.has(await get(page, '/media/refused'), { status: 403, code: 'WRONG_KEY' })
  t.has(await get(page, '/media/other'), { status: 403, code: 'WRONG_KEY' })
  await page.evaluate((key) => cc.shareKeys(() => ({ key })), key)
  t.has(await get(page, '/media/refused'), { status: 200 }, 'a second lookup is tried when the first has nothing')
  t.match(await get(page, '/media/throws'), { status: 500, message: /lookup failed/ })
  for (const id of ['%E0%A4%A', '..%2Findex', ''])
    t.has(await get(page, `/media/${id}`), { status: 400, code: 'INVALID_ID' })
  t.has(await get(page, '/media/damaged'), { status: 200, digest: 'failed' }, 'a truncated body always fails')
  t.has(await get(page, '/media/damaged', { headers: { range: 'bytes=600000-' } }), {
    status: 500,
    code: 'CHUNK_DAMAGED',
  })
})

t.test('a body fails instead of being truncated when the worker is stopped', async (t) => {
  const page = await openControlledPage(t)
  await put('large', createSeededBytes(32 * MiB))
  const response = await page.evaluateHandle(() => fetch('/media/large').then(({ body }) => body.getReader()))
  await stopServiceWorker(page)
  const outcome = await response.evaluate(async (reader) => {
    let length = 0
    try {
      for (let next; !(next = await reader.read()).done;) length += next.value.length
      return length
    } catch {
      return 'failed'
    }
  })
  t.ok(outcome === 'failed' || outcome === 32 * MiB, String(outcome))
})

t.test('keys are requested and cached per page', async (t) => {
  const page = await openControlledPage(t)
  await put('note', 'hello', { metadata: { type: 'text/plain' } })
  t.has(await get(page, '/media/note'), { status: 200 })
  const other = await page.context().newPage()
  await other.goto(site.url)
  t.match(await get(other, '/short-timeout/note'), { status: 403, message: /shareKeys/ })
  await shareKeysInPage(other, { key: generateKey().export() })
  t.has(await get(other, '/media/note'), { status: 403, code: 'WRONG_KEY' })

  const tab = await page.context().newPage()
  await tab.goto(`${site.url}media/note`)
  t.equal(await tab.textContent('body'), 'hello', 'any page can provide the key for a navigation')

  await page.evaluate(() => stopSharing())
  t.has(await get(page, '/short-timeout/note'), { status: 403 })
})

t.test('the worker regains control after a forced reload', async (t) => {
  const page = await openPage(t, site.url)
  t.equal(
    await page.evaluate(() => cc.shareKeys(() => {}).catch(({ code }) => code)),
    'WORKER_FAILED',
    'with no worker',
  )
  await shareKeysInPage(page)
  await put('note', 'hello')
  const session = await page.context().newCDPSession(page)
  await Promise.all([page.waitForEvent('load'), session.send('Page.reload', { ignoreCache: true })])
  t.equal(await page.evaluate(() => navigator.serviceWorker.controller), null)
  await shareKeysInPage(page)
  t.has(await get(page, '/media/note'), { status: 200, digest: computeSha256('hello') })
})

t.test('decrypted HTML and SVG run no script', async (t) => {
  const page = await openControlledPage(t)
  const script = `<script>document.getElementById('a').textContent = 'ran'</script>`
  const documents = {
    'text/html': `<p id="a">inert</p>${script}`,
    'image/svg+xml': `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><text id="a">inert</text>${script}</svg>`,
  }
  const tab = await page.context().newPage()
  for (const [type, text] of Object.entries(documents)) {
    await put('active', text, { metadata: { type } })
    await tab.goto(`${site.url}media/active`)
    t.same(await tab.evaluate(() => [document.getElementById('a').textContent, origin]), ['inert', 'null'], type)
  }
  const width = await page.evaluate(async () => {
    const image = Object.assign(new Image(), { src: '/media/active' })
    await image.decode()
    return image.naturalWidth
  })
  t.equal(width, 7, 'an img element still shows it')
})

t.test("the page's passwords, private keys and contexts need nothing in the worker", async (t) => {
  const { publicKey, privateKey } = await generateKeyPair({ postQuantum: true })
  await put('two', 'hello', {
    key: [password('phrase', MINIMAL_ARGON2_COST), publicKey],
    cipher: 'aes-ctr',
    context: 'c',
  })
  const hello = { status: 200, digest: computeSha256('hello') }
  t.has(await get(await openControlledPage(t, { phrase: 'phrase', context: 'c' }), '/media/two'), hello)
  t.has(await get(await openControlledPage(t, { key: privateKey.export(), context: 'c' }), '/media/two'), hello)
  t.has(await get(await openControlledPage(t, { phrase: 'phrase' }), '/media/two'), {
    status: 403,
    code: 'WRONG_CONTEXT',
  })
})

t.test('libsodium and Argon2 are passed to the worker, or the error names the missing option', async (t) => {
  await put('box', 'hello', { cipher: 'secretbox' })
  await put('phrase', 'hello', { key: password('phrase', MINIMAL_ARGON2_COST) })
  const bare = await openControlledPage(t)
  t.match(await get(bare, '/media/box'), { code: 'UNSUPPORTED', message: /"sodium" from libsodium-wrappers/ })
  t.match(await get(bare, '/own/phrase'), { code: 'UNSUPPORTED', message: /"argon2id" from hash-wasm/ })
  const full = await openControlledPage(t, { script: '/full-sw.js', key })
  for (const url of ['/media/box', '/own/phrase'])
    t.has(await get(full, url), { status: 200, digest: computeSha256('hello') })
})

t.test("the worker serves a range of a signed file, and enforces the page's signers", async (t) => {
  const plaintext = createSeededBytes(MiB)
  await put('signed', plaintext, { signingKey: SIGNER.privateKey })
  await put('unsigned', plaintext)
  const page = await openControlledPage(t, { key, signers: SIGNER.publicKey })
  t.match(await get(page, '/media/signed', { headers: { Range: 'bytes=200000-' } }), {
    status: 206,
    digest: computeSha256(plaintext.subarray(200_000)),
  })
  t.match(await get(page, '/media/unsigned'), { status: 500, code: 'BAD_SIGNATURE' })
})
