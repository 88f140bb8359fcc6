import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import t from 'tap'
import { serve } from '../../lib/adapters/express/index.js'
import { createDiskVault, listen } from '../adapters/express/support.js'
import { launchBrowser, waitForText } from '../support/browser.js'
import { flipBit, createSeededBytes, assertSameBytes, createTempDirectory, waitUntil } from '../support/common.js'
import { startMediaVault } from '../support/listening.js'
import { makeClip, readDisplayedSecond } from '../support/video.js'

const SCRIPT = '<script>localStorage.ran = "yes"; document.documentElement.setAttribute("ran", "yes")</script>'
const SCRIPTED_FILES = [
  ['a.html', 'text/html', `<p>page</p>${SCRIPT}`],
  ['a.svg', 'image/svg+xml', `<svg xmlns="http://www.w3.org/2000/svg">${SCRIPT}</svg>`],
]
const SLOW = { timeout: 300_000 }

t.setTimeout(900_000)
const directory = createTempDirectory(t)
let server = await startMediaVault(t, directory)
const { url, port } = server
const root = t
const browser = await launchBrowser()
t.teardown(() => browser.close())

async function openApp(t) {
  const page = await browser.newPage()
  t.teardown(() => page.close())
  page.on('pageerror', (error) => t.error(error))
  await page.goto(url)
  await page.locator('#title:not(:empty)').waitFor()
  return page
}

/** Uploads through the page, and returns the file's URL. */
async function uploadFile(page, name, mimeType, content) {
  await page.setInputFiles('#picker', { name, mimeType, buffer: Buffer.from(content) })
  return selectFile(page, name)
}

async function selectFile(page, name) {
  await page.locator('#files button', { hasText: name }).click()
  return url + (await page.getAttribute('#download', 'href')).split('?')[0]
}

const seekVideo = (page, time) =>
  page.locator('video').evaluate((video, time) => {
    video.currentTime = time
    return new Promise((onseeked, onerror) => Object.assign(video, { onseeked, onerror })).then(() => {})
  }, time)

/** Limits the page's uploads to 2 MB/s, and returns a function that removes the limit. */
async function throttleUploads(page) {
  const session = await page.context().newCDPSession(page)
  await session.send('Network.enable')
  const setUploadLimit = (uploadThroughput) =>
    session.send('Network.emulateNetworkConditions', {
      offline: false,
      latency: 0,
      downloadThroughput: -1,
      uploadThroughput,
    })
  await setUploadLimit(2e6)
  return () => setUploadLimit(-1)
}

const waitForProgress = (page, fraction) =>
  page.waitForFunction((fraction) => document.querySelector('progress')?.value > fraction, fraction)

t.test(
  'only the played ranges of the sample are decrypted, and a rename does not interrupt playback',
  SLOW,
  async (t) => {
    const page = await openApp(t)
    const video = page.locator('video')
    await video.evaluate((element) => Object.assign(element, { muted: true }).play())
    t.equal(await video.evaluate((element) => Math.round(element.duration)), 7200)
    await seekVideo(page, 3600)
    await page.waitForFunction(() => document.querySelector('video').currentTime > 3602)
    await page.locator('#map .read:nth-child(n + 36)').first().waitFor()
    t.equal(await page.locator('#map .read:nth-child(n + 14):nth-child(-n + 32)').count(), 0)
    t.match(await page.textContent('#share'), / · 1?\d(\.\d)?%$/)

    page.once('dialog', (dialog) => dialog.accept(' Renamed sample.mp4 '))
    await page.click('#rename')
    await waitForText(page, '#files .name', /^Renamed sample.mp4$/)
    await seekVideo(page, 6000)
    await page.waitForFunction(() => document.querySelector('video').currentTime > 6000.5)

    await page.setInputFiles('#picker', { name: 'late.txt', mimeType: 'text/plain', buffer: Buffer.alloc(0) })
    await waitForText(page, '#files .name', 'late.txt')
    t.equal(await page.textContent('#title'), 'Renamed sample.mp4', 'a finished upload leaves the viewer alone')
    t.equal(await video.evaluate((element) => element.paused), false)
  },
)

t.test('an upload pauses, and resumes after a reload and a server restart', SLOW, async (t) => {
  const [path, bytes] = [join(createTempDirectory(t), 'large.bin'), createSeededBytes(20e6)]
  writeFileSync(path, bytes)
  const page = await openApp(t)
  const unthrottle = await throttleUploads(page)
  await page.setInputFiles('#picker', path)
  await waitForProgress(page, 0.1)
  await page.click('#uploads >> text=Pause')
  await waitForText(page, '#uploads', 'Paused at')
  await page.click('#uploads >> text=Resume')
  await waitForProgress(page, 0.2)

  const dialogs = []
  page.on('dialog', (dialog) => dialogs.push(dialog.type()) && dialog.accept())
  await page.reload()
  t.same(dialogs, ['beforeunload'])
  await waitForText(page, '#uploads', 'Interrupted')
  await waitForProgress(page, 0.05)

  await server.stop('SIGINT')
  await waitForText(page, '#problem', 'The server is not answering')
  server = await startMediaVault(root, directory, port)
  await page.locator('#problem').waitFor({ state: 'hidden' })

  await unthrottle()
  const patch = page.waitForRequest((request) => request.method() === 'PATCH')
  await page.setInputFiles('#picker', path)
  t.ok(Number((await patch).headers()['upload-offset']) > 1e6)
  assertSameBytes(t, Buffer.from(await (await fetch(await selectFile(page, 'large.bin'))).arrayBuffer()), bytes)
  t.equal(await page.locator('#uploads li').count(), 0)
})

t.test('an unsupported format and a corrupt file display different errors', SLOW, async (t) => {
  const page = await openApp(t)
  const fileUrl = await uploadFile(page, 'noise.mp4', 'video/mp4', createSeededBytes(300_000))
  await waitForText(page, '#fault', 'cannot show this format')
  const path = join(directory, 'files', `${fileUrl.split('/').pop()}.ccr`)
  const stored = readFileSync(path)
  for (const offset of [20_000, 100_000]) {
    writeFileSync(path, flipBit(stored, offset))
    await selectFile(page, 'noise.mp4')
    await page.locator('#fault:not(:empty)').waitFor()
    await waitForText(page, '#fault', /could not decrypt.*damaged/)
  }
  writeFileSync(path, flipBit(stored, 0))
  await page.reload()
  await waitForText(page, '#stage', 'cannot be opened')
  t.equal(await page.isVisible('#download'), false)
})

t.test('a long list is paginated, and no element overflows at phone width', SLOW, async (t) => {
  const page = await openApp(t)
  await page.setViewportSize({ width: 360, height: 700 })
  const files = Array.from({ length: 11 }, (_, n) => ({
    name: `${'long'.repeat(30)}-${n}.txt`,
    mimeType: 'text/plain',
    buffer: Buffer.from('a'),
  }))
  await page.setInputFiles('#picker', files)
  await waitForText(page, '#files .name', '-10.txt')
  await page.locator('#uploads li').first().waitFor({ state: 'detached' })
  await selectFile(page, '-10.txt')
  t.equal(await page.locator('#files li').count(), 10)
  const overflowing = await page.evaluate(() =>
    [...document.querySelectorAll('html, .card, .name, h2, td')]
      .filter((node) => node.scrollWidth > node.clientWidth + 1 && node.clientWidth)
      .map((node) => node.outerHTML.slice(0, 60)),
  )
  t.same(overflowing, [])
  await page.click('#older')
  await waitForText(page, '#files .name', 'sample.mp4')
  t.equal(await page.isDisabled('#older'), true)
})

t.test('uploads a video whose index is at its end, plays it, seeks and deletes it', SLOW, async (t) => {
  const path = join(createTempDirectory(t), 'clip.mp4')
  await makeClip(path, { seconds: 60 })
  const clip = readFileSync(path)
  t.ok(clip.lastIndexOf('moov') > clip.length * 0.99)
  const page = await openApp(t)
  const fileUrl = await uploadFile(page, 'été 夏.mp4', 'video/mp4', clip)

  const video = page.locator('video')
  await video.evaluate((element) => Object.assign(element, { muted: true }).play())
  await page.waitForFunction(() => document.querySelector('video').currentTime > 0.3)
  t.equal(await readDisplayedSecond(video, 58.5), 58)
  t.equal(await readDisplayedSecond(video, 21.5), 21)

  await page.locator('#map button').nth(9).click()
  await waitForText(page, '#reads tr', /100 Bcomplete$/)

  const [download] = await Promise.all([page.waitForEvent('download'), page.click('#download')])
  assertSameBytes(t, readFileSync(await download.path()), clip)

  page.on('dialog', (dialog) => dialog.accept())
  await page.click('#delete')
  await page.locator('#files button', { hasText: 'été' }).waitFor({ state: 'detached' })
  t.equal((await fetch(fileUrl)).status, 404)
})

t.test('displays an image and a PDF, and does not parse a file name as HTML', SLOW, async (t) => {
  const page = await openApp(t)
  await uploadFile(page, '<b>bold.png', 'image/png', await page.screenshot())
  await page.waitForFunction(() => document.querySelector('#stage img')?.naturalWidth > 0)
  t.equal(await page.locator('b').count(), 0)
  await uploadFile(page, 'a.pdf', 'application/pdf', await page.pdf())
  const isViewer = (frame) => frame.url().startsWith('chrome-extension:')
  await t.resolves(waitUntil(() => page.frames().some(isViewer)))
})

t.test('a sandboxed file can still be downloaded by its URL', SLOW, async (t) => {
  const page = await openApp(t)
  const fileUrl = await uploadFile(page, 'a.zip', 'application/zip', 'zipped')
  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.evaluate((to) => location.assign(to), fileUrl),
  ])
  t.same([download.suggestedFilename(), readFileSync(await download.path(), 'utf8')], ['a.zip', 'zipped'])
})

t.test('uploaded HTML and SVG cannot run script, unless the app allows it', SLOW, async (t) => {
  const { vault } = createDiskVault(t)
  const unsandboxedServer = await listen(t, express().use(serve(vault, { sandbox: false })))
  for (const [name, type, content] of SCRIPTED_FILES) {
    const page = await openApp(t)
    await page.goto(await uploadFile(page, name, type, content))
    t.equal(await page.locator('script').count(), 1, `${name} is shown`)
    t.equal(await page.getAttribute(':root', 'ran'), null)
    await page.goto(url)
    t.equal(await page.evaluate(() => localStorage.ran), undefined)

    await vault.put(name, content)
    await page.goto(`http://127.0.0.1:${unsandboxedServer.port}/${name}`)
    t.equal(await page.getAttribute(':root', 'ran'), 'yes')
  }
})
