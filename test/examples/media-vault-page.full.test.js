// The media vault's page. Its server runs in this process, so that a test can block a write or drop connections.

import { renameSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createApp } from '../../examples/media-vault/app.js'
import { listAllIds, countStagedObjects } from '../adapters/tus/support.js'
import { createVault, generateKey } from '../../lib/index.js'
import { declareAllCapabilities } from '../../lib/stores/capabilities.js'
import { STAGING } from '../../lib/stores/id.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createPageOpener } from '../browser/support/site.js'
import { waitForText } from '../support/browser.js'
import {
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  waitUntil,
  readObject,
} from '../support/common.js'
import { startHttpServer } from '../support/stores/static-host.js'

const openPage = await createPageOpener(t)
const getUploadRows = (page) => page.locator('#uploads li')

const createBarrier = () => Promise.withResolvers()

/**
 * While `server.publishBarrier` is unresolved, uploads block immediately before their file is published.
 * While `server.isOffline`, every connection is dropped.
 */
async function setUpApp(t, files = []) {
  const server = { requests: [] }
  const inner = memoryStore()
  async function write(id, source, options) {
    async function* blockAtEnd() {
      yield* source
      if (!id.startsWith(STAGING)) await server.publishBarrier?.promise
    }
    return inner.write(id, blockAtEnd(), options)
  }
  const vault = createVault({ store: declareAllCapabilities({ ...inner, write }), key: generateKey() })
  for (const [id, content, metadata] of files) await vault.put(id, content, { metadata })
  const { app } = createApp(vault)
  const url = await startHttpServer(t, (req, res) => {
    if (req.url.startsWith('/uploads')) server.requests.push(req)
    if (server.isOffline) req.socket.destroy()
    else app(req, res)
  })
  const page = await openPage(t, url)
  page.on('pageerror', (error) => t.error(error))
  page.on('dialog', (dialog) => dialog.accept())
  const countRequests = (method) => server.requests.filter((req) => req.method === method).length
  return { server, vault, store: inner, url, page, countRequests }
}

function writeTempFile(t, content, name = 'a.bin') {
  const path = join(createTempDirectory(t), name)
  writeFileSync(path, content)
  utimesSync(path, 1e9, 1e9)
  return path
}

/** Starts an upload whose PATCH is intercepted and never sent, then sends the first half of the file directly. */
async function startStalledUpload(t, { page }, bytes, name) {
  let onStalled
  const stalled = new Promise((resolve) => (onStalled = resolve))
  await page.route('**/uploads/*', onStalled, { times: 1 })
  // Playwright continues an intercepted request when a page has no routes left.
  await page.route('**/never', () => {})
  const path = writeTempFile(t, bytes, name)
  await page.setInputFiles('#picker', path)
  const headers = { 'Tus-Resumable': '1.0.0', 'Upload-Offset': 0, 'Content-Type': 'application/offset+octet-stream' }
  await fetch((await stalled).request().url(), { method: 'PATCH', headers, body: bytes.subarray(0, bytes.length / 2) })
  return path
}

const readStoredContents = async (vault) => Promise.all((await listAllIds(vault)).map((id) => readObject(vault, id)))

t.test('Cancel displays a confirmation, and a double click cancels only one upload', async (t) => {
  const app = await setUpApp(t)
  const { page, vault } = app
  await startStalledUpload(t, app, createSeededBytes(1000), 'first.bin')
  await startStalledUpload(t, app, createSeededBytes(1000), 'second.bin')
  await getUploadRows(page).first().getByText('Cancel').dblclick({ delay: 100 })
  await waitForText(page, '#uploads li:first-child', 'Cancelled. Nothing was stored.')
  t.same(await getUploadRows(page).nth(1).locator('button').allTextContents(), ['Pause', 'Cancel'])
  t.same([app.countRequests('DELETE'), await countStagedObjects(vault), await listAllIds(vault)], [1, 2, []])
  await page.getByText('Dismiss').click()
  await page.reload()
  await waitForText(page, '#uploads', 'Interrupted')
  t.same(await page.locator('#uploads .name').allTextContents(), ['second.bin'])
})

t.test('Cancel at 100% reports that the file is stored', async (t) => {
  const { page, server, vault, countRequests } = await setUpApp(t)
  server.publishBarrier = createBarrier()
  await page.setInputFiles('#picker', writeTempFile(t, 'whole'))
  await waitUntil(async () => (await countStagedObjects(vault)) === 3)
  await waitForText(page, '#uploads', 'Storing')
  await page.getByText('Cancel').click()
  await waitUntil(() => countRequests('DELETE') === 1)
  server.publishBarrier.resolve()
  await waitForText(page, '#uploads', 'Too late to cancel: the file is stored.')
  await waitForText(page, '#files', 'a.bin')
  t.same((await readStoredContents(vault)).map(String), ['whole'])
})

t.test('after a reload, a stored upload is not displayed as interrupted', async (t) => {
  const app = await setUpApp(t)
  const { page, server, vault } = app
  server.publishBarrier = createBarrier()
  await page.setInputFiles('#picker', writeTempFile(t, 'whole'))
  await waitUntil(async () => (await countStagedObjects(vault)) === 3)
  await page.reload()
  server.publishBarrier.resolve()
  await waitForText(page, '#stored', 'a.bin is stored.')
  await waitForText(page, '#files', 'a.bin')
  await page.waitForFunction(() => localStorage.length === 0)
  t.equal(await getUploadRows(page).count(), 0)
})

/** Simulates the clean-up of expired uploads. */
async function removeStagedObjects(store) {
  for (const { id } of await Array.fromAsync(store.list({ prefix: STAGING }))) await store.remove(id)
}

const createTextFile = (name) => ({ name, mimeType: 'text/plain', buffer: Buffer.from(name) })
const getFocusedText = (page) => page.evaluate(() => document.activeElement.id || document.activeElement.textContent)

t.test('after a reload, each of 40 files is stored, interrupted or listed as not uploaded', async (t) => {
  const { page, vault } = await setUpApp(t)
  const paths = Array.from({ length: 40 }, (_, index) => writeTempFile(t, `${index}`, `${index}.txt`))
  let patchCount = 0
  await page.route('**/uploads/*', (route) => {
    if (route.request().method() !== 'PATCH' || ++patchCount <= 3) route.continue()
  })
  await page.setInputFiles('#picker', paths)
  await waitUntil(async () => patchCount === 5 && (await getUploadRows(page).count()) === 37)
  await page.reload()
  await waitForText(page, '.unsent', 'Not uploaded (35): 5.txt, 6.txt')
  await page.locator('#uploads .paused').nth(1).waitFor()
  t.equal((await listAllIds(vault)).length, 3)
  const remainingNames = (await page.locator('#uploads .name').allTextContents()).join().match(/\d+\.txt/g)
  t.equal(new Set([...remainingNames, ...(await page.locator('#files .name').allTextContents())]).size, 40)

  patchCount = -Infinity
  await page.setInputFiles('#picker', paths.slice(5, 8))
  await waitForText(page, '.unsent', 'Not uploaded (32): 8.txt')
  await page.locator('#files li').nth(5).waitFor()
  await page.reload()
  await page.locator('.unsent', { hasText: '(32)' }).getByText('Dismiss').click()
  await page.locator('.unsent').waitFor({ state: 'detached' })
  t.equal(await page.evaluate(() => localStorage.length), 2)
})

t.test('an expired upload is displayed until its file is chosen again', async (t) => {
  const app = await setUpApp(t)
  const { page, vault, store } = app
  const bytes = createSeededBytes(1000)
  const path = await startStalledUpload(t, app, bytes)
  await removeStagedObjects(store)
  for (let reloadCount = 0; reloadCount < 2; reloadCount++) {
    await page.reload()
    await waitForText(page, '#uploads', 'Not stored: the upload has expired')
  }
  await page.setInputFiles('#picker', path)
  await waitForText(page, '#stored', 'a.bin is stored.')
  assertSameBytes(t, (await readStoredContents(vault))[0], bytes)
  t.equal(await getUploadRows(page).count(), 0)
})

t.test('an upload that finished after its page closed, and then expired, is reported as stored', async (t) => {
  const { page, server, vault, store, url } = await setUpApp(t)
  server.publishBarrier = createBarrier()
  await page.setInputFiles('#picker', writeTempFile(t, 'whole'))
  await waitUntil(async () => (await countStagedObjects(vault)) === 3)
  await page.goto('about:blank')
  server.publishBarrier.resolve()
  await vault.idle()
  await removeStagedObjects(store)
  await page.goto(url)
  await waitForText(page, '#stored', 'a.bin is stored.')
  t.equal(await getUploadRows(page).count(), 0)
})

t.test('an upload whose file has moved resumes when the file is chosen again', async (t) => {
  const app = await setUpApp(t)
  const { page, server, vault } = app
  const bytes = createSeededBytes(100_000)
  const path = await startStalledUpload(t, app, bytes)
  await page.getByText('Pause').click()
  const movedPath = join(createTempDirectory(t), 'a.bin')
  renameSync(path, movedPath)
  await page.getByText('Resume').click()
  await waitForText(page, '#uploads', 'choose it again')
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), page.click('#uploads button:text("Choose")')])
  await chooser.setFiles(movedPath)
  await waitForText(page, '#stored', 'a.bin is stored.')
  t.equal(server.requests.at(-1).headers['upload-offset'], '50000')
  assertSameBytes(t, (await readStoredContents(vault))[0], bytes)
})

t.test('the keyboard focus survives Pause, Resume, Cancel, Dismiss, a finished upload and Delete', async (t) => {
  const app = await setUpApp(t, [['9', 'text', { name: 'old.txt' }]])
  const { page } = app
  await startStalledUpload(t, app, createSeededBytes(1000))
  await page.route('**/uploads/*', (route) => route.request().method() === 'PATCH' || route.continue())
  await page.getByText('Pause').focus()
  for (const label of ['Resume', 'Pause']) {
    await page.keyboard.press('Enter')
    t.equal(await getFocusedText(page), label)
  }
  await page.keyboard.press('Tab')
  await page.keyboard.press('Enter')
  await waitForText(page, '#uploads', 'Cancelled.')
  t.equal(await getFocusedText(page), 'Dismiss')
  await page.keyboard.press('Enter')
  t.equal(await getFocusedText(page), 'picker')

  await page.unroute('**/uploads/*')
  await page.focus('#files button')
  await page.setInputFiles('#picker', createTextFile('new.txt'))
  await waitForText(page, '#files', 'new.txt')
  t.match(await getFocusedText(page), 'old.txt')
  await page.press('#delete', 'Enter')
  await waitForText(page, '#files :focus', 'new.txt')
  await page.press('#delete', 'Enter')
  await page.locator('#picker:focus').waitFor()
})

t.test("another tab's upload is displayed without requests, and can be resumed after that tab closes", async (t) => {
  const app = await setUpApp(t)
  const bytes = createSeededBytes(100_000)
  const otherPage = await app.page.context().newPage()
  await otherPage.goto(app.url)
  const path = await startStalledUpload(t, app, bytes)
  await waitForText(otherPage, '#uploads', 'In progress in another tab.')
  await otherPage.setInputFiles('#picker', path)
  await waitForText(otherPage, '#stored', 'Another tab is uploading a.bin already.')
  t.same([app.countRequests('HEAD'), app.countRequests('POST')], [0, 1])
  await app.page.close()
  await waitForText(otherPage, '#uploads', 'Interrupted')
  await otherPage.setInputFiles('#picker', path)
  await waitForText(otherPage, '#files', 'a.bin')
  t.equal(app.server.requests.at(-1).headers['upload-offset'], '50000')
  assertSameBytes(t, (await readStoredContents(app.vault))[0], bytes)
  t.equal(await getUploadRows(otherPage).count(), 0)
})

t.test('an upload retries indefinitely while the server is offline, then resumes', async (t) => {
  const app = await setUpApp(t)
  const { page, server, vault, countRequests } = app
  const bytes = createSeededBytes(100_000)
  await startStalledUpload(t, app, bytes)
  await page.getByText('Pause').click()
  await waitForText(page, '#uploads', 'Paused')
  await page.clock.install()
  server.isOffline = true
  await page.getByText('Resume').click()
  await waitForText(page, '#uploads', 'The upload will go on by itself.')
  await waitUntil(() => page.clock.fastForward(2000).then(() => countRequests('HEAD') > 20), 120_000)
  server.isOffline = false
  await waitForText(page, '#files', 'a.bin')
  t.equal(server.requests.at(-1).headers['upload-offset'], '50000')
  assertSameBytes(t, (await readStoredContents(vault))[0], bytes)
})

t.test('another file with the same name, size and date does not resume the upload', async (t) => {
  const app = await setUpApp(t)
  const [first, second] = [createSeededBytes(5 * MiB, 1), createSeededBytes(5 * MiB, 2)]
  await startStalledUpload(t, app, first)
  await app.page.reload()
  await app.page.setInputFiles('#picker', writeTempFile(t, second))
  await waitForText(app.page, '#files', 'a.bin')
  assertSameBytes(t, (await readStoredContents(app.vault))[0], second)
  await waitForText(app.page, '#uploads', 'Interrupted')
})

const NOTES = Array.from({ length: 25 }, (_, n) => {
  const name = n % 2 ? `Résumé ${n}.txt` : `note ${n}.txt`
  return [String(100 + n), `text ${n}`, { name, type: 'text/plain' }]
})

t.test('a search covers all pages, and the URL preserves the search, page and file', async (t) => {
  const { page, url } = await setUpApp(t, NOTES)
  const getFileNames = () => page.locator('#files .name').allTextContents()
  await page.fill('#search', 'RESUME')
  await page.locator('#files .name', { hasText: 'note' }).first().waitFor({ state: 'detached' })
  await page.click('#older')
  await page.locator('#files button', { hasText: 'Résumé 23' }).click()
  await page.reload()
  await waitForText(page, '#stage pre', 'text 23')
  await waitForText(page, '#page', 'Page 2')
  t.same([await getFileNames(), await page.inputValue('#search')], [['Résumé 21.txt', 'Résumé 23.txt'], 'RESUME'])
  await page.goBack()
  await waitForText(page, '#stage pre', 'text 0')
  await page.goBack()
  await waitForText(page, '#page', 'Page 1')
  await page.fill('#search', '<b>')
  await waitForText(page, '#no-match', 'No name matches “<b>”.')
  await page.goto(`${url}?file=10`)
  await waitForText(page, '#problem', 'not in the vault')
  await waitForText(page, '#title', 'note 0.txt')
})

t.test('Show reveals a stored file that the search and the current page hide', async (t) => {
  const { page } = await setUpApp(t, NOTES)
  await page.setViewportSize({ width: 360, height: 640 })
  await page.fill('#search', 'note')
  await page.locator('#files .name', { hasText: 'Résumé' }).first().waitFor({ state: 'detached' })
  // The ids of NOTES sort before the id of any upload, as those of newer files do for a resumed upload.
  await page.setInputFiles('#picker', createTextFile('late.txt'))
  await page.locator('#stored', { hasText: 'late.txt is stored.' }).getByText('Show').click()
  await waitForText(page, '#files [aria-current=true]:focus', 'late.txt')
  await waitForText(page, '#stage pre', 'late.txt')
  t.same([await page.inputValue('#search'), await page.textContent('#page')], ['', 'Page 3'])
  const { y, height } = await page.locator('#stage').boundingBox()
  t.ok(y >= 0 && y + height <= 640, `${[y, height]}`)
})

t.test('text previews decode UTF-8, UTF-16 and Latin-1, and do not parse HTML', async (t) => {
  const samples = {
    html: ['<b>é</b>', 'text/html', '<b>é</b>'],
    utf16: [Buffer.from('\ufeffé in UTF-16', 'utf16le'), 'text/plain', 'é in UTF-16'],
    latin1: [Buffer.from('é in Latin-1 é', 'latin1'), 'text/csv', 'é in Latin-1 é'],
    long: [`a${'é'.repeat(40_000)}`, undefined, /^aé+That was the first 64 KiB/],
    binary: [Buffer.from([1, 0, 2]), undefined, 'There is no preview'],
  }
  const files = Object.entries(samples).map(([name, [content, type]]) => [name, content, { name, type }])
  const { page } = await setUpApp(t, files)
  for (const [name, [, , expectedText]] of Object.entries(samples)) {
    await page.locator('#files button', { hasText: name }).click()
    await waitForText(page, '#stage', expectedText)
  }
  t.equal(await page.locator('b').count(), 0)
})

t.test('in portrait and landscape phone viewports, the selected video is fully visible', async (t) => {
  const files = NOTES.map(([id, content], n) => [id, content, { name: `${n}.mp4`, type: 'video/mp4' }])
  const { page } = await setUpApp(t, files)
  for (const viewport of [
    { width: 360, height: 640 },
    { width: 740, height: 340 },
  ]) {
    await page.setViewportSize(viewport)
    await page.locator('#files button').last().click()
    await page.locator('#fault:not(:empty)').waitFor()
    const { x, y, width, height } = await page.locator('video').boundingBox()
    t.ok(x >= 0 && y >= 0 && x + width <= viewport.width && y + height <= viewport.height, `${[x, y, width, height]}`)
  }
})

t.test('in a phone viewport, the upload area is visible without scrolling', async (t) => {
  const { page } = await setUpApp(t, NOTES)
  await page.setViewportSize({ width: 360, height: 640 })
  await page.locator('#viewer').waitFor()
  const { y, height } = await page.locator('#drop').boundingBox()
  t.ok(y >= 0 && y + height <= 640, `${[y, height]}`)
})
