import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { decrypt, generateKey } from '../../lib/index.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { startHttpServer } from '../support/stores/static-host.js'
import { makeClip, readDisplayedSecond } from '../support/video.js'
import { createPageOpener, playVideo, stopServiceWorker } from '../browser/support/site.js'

const openPage = await createPageOpener(t)
const dataDirectory = createTempDirectory(t)
const server = spawn(
  process.execPath,
  [fileURLToPath(new URL('../../examples/end-to-end/server.js', import.meta.url))],
  {
    env: { ...process.env, NODE_OPTIONS: '', PORT: '0', DATA_DIR: dataDirectory },
    stdio: ['ignore', 'pipe', 'inherit'],
  },
)
t.teardown(() => server.kill())
const [url] = await once(createInterface(server.stdout), 'line')

async function uploadFile(t, file) {
  const page = await openPage(t, url)
  const requests = []
  page.on('request', (request) => requests.push([request.url(), request.headers()]))
  await page.setInputFiles('#file', file)
  await page.locator('#link').waitFor()
  const link = await page.getAttribute('#link', 'href')
  return { link, requests, ...Object.fromEntries(new URLSearchParams(new URL(link).hash.slice(1))) }
}

t.test('a link created in one browser plays, seeks and saves in another', async (t) => {
  const path = join(createTempDirectory(t), 'holiday.mp4')
  await makeClip(path, { seconds: 20 })
  const clip = readFileSync(path)
  const { link, requests, id, key } = await uploadFile(t, path)

  t.same(readdirSync(dataDirectory), [`${id}.ccr`])
  const stored = readFileSync(join(dataDirectory, `${id}.ccr`))
  t.same([stored.includes('holiday'), stored.includes(clip.subarray(5000, 5032))], [false, false])
  assertSameBytes(t, await decrypt(stored, { key }), clip)
  t.equal(requests.length, 1)
  t.notMatch(JSON.stringify(requests), new RegExp(`${key}|holiday`, 'i'))

  const page = await openPage(t, link)
  const video = page.locator('video')
  await playVideo(video, 0.5)
  await stopServiceWorker(page)
  t.equal(await readDisplayedSecond(video, 17.5), 17)
  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#save')])
  t.equal(download.suggestedFilename(), 'holiday.mp4')
  assertSameBytes(t, readFileSync(await download.path()), clip)
})

t.test('a file name is not parsed as HTML, and a wrong key is reported', async (t) => {
  const name = '<img src=x>.html'
  const { link, key } = await uploadFile(t, { name, mimeType: 'text/html', buffer: Buffer.from('<p>hello') })
  const page = await openPage(t, link)
  await page.locator('#save').waitFor()
  t.same([await page.textContent('#name'), await page.textContent('#size')], [name, '8 B'])
  const wrongKeyPage = await openPage(t, link.replace(key, generateKey().export()))
  await wrongKeyPage.getByText('Wrong key').waitFor()
  t.equal(await wrongKeyPage.isVisible('#save'), false)
})

const selectFile = (page, name) =>
  page.setInputFiles('#file', { name, mimeType: 'text/plain', buffer: Buffer.from(name) })
const interceptUpload = (page) => new Promise((resolve) => page.route('**/files', resolve, { times: 1 }))

/** The query bypasses the browser's media cache. */
const reloadVideo = (video) => video.evaluate((element) => (element.src += '?reload'))

function writeOversizedFile(t) {
  const path = join(createTempDirectory(t), 'huge.bin')
  writeFileSync(path, '')
  truncateSync(path, 3 * 2 ** 30)
  return path
}

/** Starts a proxy for the server. `intercept` returns true for a request that must not be forwarded. */
const startProxy = (t, intercept) =>
  startHttpServer(t, async (req, res) => {
    if (await intercept(req)) return req.socket.destroy()
    const forward = (response) => response.pipe(res.writeHead(response.statusCode, response.headers))
    const upstream = request(new URL(req.url, url), { method: req.method, headers: req.headers }, forward)
    // The server is killed at teardown, when a request may still be pending.
    req.pipe(upstream.on('error', () => res.destroy()))
  })

async function assertInViewport(t, locator) {
  const { y, height } = await locator.boundingBox()
  t.ok(y >= 0 && y + height <= locator.page().viewportSize().height, `${[y, height]}`)
}

t.test('a second file is queued, and a refused file does not affect the upload in progress', async (t) => {
  const page = await openPage(t, url)
  const intercepted = interceptUpload(page)
  await selectFile(page, 'first.txt')
  const first = await intercepted
  await page.setInputFiles('#file', writeOversizedFile(t))
  await selectFile(page, 'second.txt')
  t.same(
    [await page.textContent('#status'), await page.textContent('#queued')],
    ['Uploading first.txt…', 'Next: second.txt'],
  )
  await first.continue()
  await page.locator('#shared', { hasText: 'second.txt' }).waitFor()
  t.same(await page.locator('#links a').allTextContents(), ['first.txt'])
  t.equal(await page.textContent('#failures span'), 'huge.bin has 3 GiB, which is over the limit of 2 GiB.')
  t.equal(await page.isVisible('#progress'), false)

  await page.context().grantPermissions(['clipboard-read', 'clipboard-write'])
  await page.click('#copy')
  await page.getByText('Copied.').waitFor()
  const copied = new URL(await page.evaluate(() => navigator.clipboard.readText()))
  const { id, key } = Object.fromEntries(new URLSearchParams(copied.hash.slice(1)))
  t.equal(String(await decrypt(readFileSync(join(dataDirectory, `${id}.ccr`)), { key })), 'second.txt')
})

t.test('leaving during an upload needs confirmation, and Cancel aborts only the current file', async (t) => {
  const page = await openPage(t, url)
  const dialogTypes = []
  page.on('dialog', (dialog) => dialogTypes.push(dialog.type()) && dialog.dismiss())
  const intercepted = interceptUpload(page)
  await page.route('**/never', () => {})
  // A browser shows the dialog only after a user gesture.
  await page.click('#limit')
  await selectFile(page, 'first.txt')
  await intercepted
  await Promise.all([page.waitForEvent('dialog'), page.evaluate(() => void setTimeout(() => location.reload()))])
  await selectFile(page, 'second.txt')
  await page.click('#cancel')
  await page.locator('#shared', { hasText: 'second.txt' }).waitFor()
  t.equal(await page.textContent('#failures span'), 'first.txt was not shared: the upload was cancelled.')
  await page.reload()
  t.same(dialogTypes, ['beforeunload'])
})

t.test('a server that hangs is reported during an upload, opening, playback and saving', async (t) => {
  const clip = join(createTempDirectory(t), 'clip.mp4')
  await makeClip(clip, { seconds: 5 })
  let barrier
  const proxy = await startProxy(t, (req) => req.url.startsWith('/files') && barrier.promise)
  const page = await openPage(t, proxy)
  await page.setViewportSize({ width: 360, height: 640 })
  async function hangDuring(action) {
    barrier = Promise.withResolvers()
    await action()
    await page.locator('#stall', { hasText: 'not responding' }).waitFor({ timeout: 20_000 })
    await assertInViewport(t, page.locator('#stall'))
    barrier.resolve()
    await page.locator('#stall:empty').waitFor({ state: 'attached' })
  }
  await hangDuring(() => page.setInputFiles('#file', clip))
  const link = await page.getAttribute('#link', 'href')
  await page.goto('about:blank')
  await hangDuring(() => page.goto(link))
  const video = page.locator('video')
  await playVideo(video, 0.2)
  await hangDuring(() => reloadVideo(video))
  await Promise.all([page.waitForEvent('download'), hangDuring(() => page.click('#save'))])
})

t.test('a failed save stays on the screen of a phone through a reconnection, until it is retried', async (t) => {
  const clip = join(createTempDirectory(t), 'clip.mp4')
  await makeClip(clip, { seconds: 5 })
  let isOffline = false
  const proxy = await startProxy(t, () => isOffline)
  const page = await openPage(t, (await uploadFile(t, clip)).link.replace(url, proxy))
  await page.setViewportSize({ width: 640, height: 320 })
  const video = page.locator('video')
  await playVideo(video, 0.2)
  isOffline = true
  await page.click('#save')
  const failure = page.getByText('Nothing was saved. The connection to the server was lost. Press Save again')
  await failure.waitFor()
  await reloadVideo(video)
  await page.getByText('Reconnecting').waitFor()
  await page.evaluate(() => scrollTo(0, 0))
  await assertInViewport(t, failure)
  await assertInViewport(t, page.locator('#status'))
  isOffline = false
  await page.locator('#status:empty').waitFor({ state: 'attached' })
  t.ok(await failure.isVisible())
  await Promise.all([page.waitForEvent('download'), page.click('#save')])
  t.equal(await failure.count(), 0)
})

t.test('progress is reported during encryption and upload, and a failure displays its cause', async (t) => {
  const page = await openPage(t, url)
  await page.evaluate(() => {
    const [status, progress] = ['status', 'progress'].map((id) => document.getElementById(id))
    globalThis.seen = {}
    const recordProgress = () => (globalThis.seen[status.textContent] = progress.value)
    new MutationObserver(recordProgress).observe(progress, { attributes: true })
  })
  const file = { name: 'a.bin', mimeType: 'text/plain', buffer: createSeededBytes(3 * MiB) }
  await page.setInputFiles('#file', file)
  await page.locator('#link').waitFor()
  t.has(await page.evaluate(() => globalThis.seen), { 'Encrypting a.bin…': 1, 'Uploading a.bin…': 1 })
  await page.context().setOffline(true)
  await page.setInputFiles('#file', file)
  await page.getByText('the server cannot be reached').waitFor()
  t.equal(await page.isVisible('#link'), false)
})

t.test('a damaged file is not saved', async (t) => {
  const { link, id } = await uploadFile(t, { name: 'a.bin', mimeType: 'text/plain', buffer: createSeededBytes(MiB) })
  const path = join(dataDirectory, `${id}.ccr`)
  writeFileSync(path, flipBit(readFileSync(path), 600_000))
  const page = await openPage(t, link)
  page.on('download', () => t.fail('it was saved'))
  await page.click('#save')
  t.match(await page.getByText('Nothing was saved').textContent(), 'damaged on the server')
})

t.test('a link persists across another upload and a reload, until it is removed', async (t) => {
  const page = await openPage(t, url)
  const links = []
  for (const name of ['first.txt', '<b>second.txt']) {
    await page.setInputFiles('#file', { name, mimeType: 'text/plain', buffer: Buffer.from(name) })
    await page.locator('#shared', { hasText: name }).waitFor()
    links.unshift([name, await page.getAttribute('#link', 'href')])
  }
  const getListedLinks = () =>
    page.locator('#links a').evaluateAll((anchors) => anchors.map((a) => [a.textContent, a.href]))
  t.same(await getListedLinks(), links.slice(1))
  await page.reload()
  t.same(await getListedLinks(), links)
  page.on('dialog', (dialog) => dialog.accept())
  await page.getByRole('button', { name: 'Forget' }).first().click()
  await page.reload()
  t.same(await getListedLinks(), links.slice(1))
})

t.test('library errors are mapped to user-facing messages', async (t) => {
  const { link, id, key } = await uploadFile(t, {
    name: 'a.bin',
    mimeType: 'text/plain',
    buffer: createSeededBytes(1000),
  })
  const path = join(dataDirectory, `${id}.ccr`)
  const stored = readFileSync(path)
  const page = await openPage(t, 'about:blank')
  for (const [address, content, expectedMessage] of [
    [link.replace(id, '..'), stored, /^The link is cut short or mistyped/],
    [link.replace(key, key.slice(0, -3)), stored, /^The link is cut short or mistyped/],
    [link.replace(id, 'other'), stored, /^There is no file for this link/],
    [link, stored.subarray(0, -5), /^The file is damaged on the server/],
    [link, flipBit(stored, 0), /^The file is damaged on the server/],
  ]) {
    writeFileSync(path, content)
    await page.goto('about:blank')
    await page.goto(address)
    await t.resolves(page.getByText(expectedMessage).waitFor(), String(expectedMessage))
  }
})

t.test('the player distinguishes network failure from corruption, and recovers from both', async (t) => {
  const clip = join(createTempDirectory(t), 'long.mp4')
  await makeClip(clip, { seconds: 60 })
  const { link, id } = await uploadFile(t, clip)
  const path = join(dataDirectory, `${id}.ccr`)
  const stored = readFileSync(path)

  // This proxy drops reads of the middle of the file, or of all of it once it has dropped one.
  let outage = 'pending'
  const proxy = await startProxy(t, (req) => {
    const [start, end] = (req.headers.range?.match(/\d+/g) ?? [0, 0]).map(Number)
    if (outage === 'pending' && start < stored.length * 0.6 && end > stored.length * 0.5) outage = 'active'
    return outage === 'active'
  })
  const page = await openPage(t, link.replace(url, proxy))
  const video = page.locator('video')
  const seekAndPlay = (time) =>
    video.evaluate((element, currentTime) => {
      Object.assign(element, { muted: true, currentTime })
        .play()
        .catch(() => {})
    }, time)
  await seekAndPlay(32)
  await page.getByText('The connection to the server was lost.').waitFor()
  outage = 'ended'
  await page.waitForFunction(() => document.querySelector('video').currentTime > 33)
  t.equal(await page.textContent('#status'), '')

  writeFileSync(path, flipBit(stored, Math.floor(stored.length * 0.55)))
  await page.reload()
  await seekAndPlay(31)
  await page.getByText('The file is damaged on the server.').waitFor()
  await page.click('#skip')
  await t.resolves(page.waitForFunction(() => document.querySelector('video').currentTime > 42))
})

t.test('the server rejects a cross-origin form upload with 415', async (t) => {
  t.equal((await fetch(`${url}files`, { method: 'POST', body: 'text' })).status, 415)
})
