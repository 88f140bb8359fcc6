/* global document, MediaRecorder */
import { utimesSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, serve } from '../../lib/adapters/express/index.js'
import { launchBrowser } from '../support/browser.js'
import { createDiskVault, listen } from './express/support.js'
import { runRecipe } from './support/recipes.js'

t.setTimeout(600_000)
const browser = await launchBrowser()
t.teardown(() => browser.close())

async function openPage(t, app) {
  const { port } = await listen(
    t,
    app.get('/', (req, res) => res.send('<title>App</title>')),
  )
  const page = await browser.newPage()
  await page.goto(`http://127.0.0.1:${port}/`)
  return { page, origin: `http://127.0.0.1:${port}` }
}

t.test('with the CORS recipe, only the allowed origin can read ranges and their headers', async (t) => {
  const [allowed, other] = [await openPage(t, express()), await openPage(t, express())]
  const { vault, port } = await runRecipe(t, 'exposedHeaders', { APP_ORIGIN: allowed.origin })
  const { etag } = await vault.put('a.pdf', '0123456789')
  async function read([url, etag]) {
    const response = await fetch(url, { headers: { range: 'bytes=2-4', 'if-range': etag } })
    return [
      await response.text(),
      ...['accept-ranges', 'content-range', 'etag'].map((name) => response.headers.get(name)),
    ]
  }
  const request = [`http://127.0.0.1:${port}/media/a.pdf`, etag]
  t.same(await allowed.page.evaluate(read, request), ['234', 'bytes', 'bytes 2-4/10', etag])
  await t.rejects(other.page.evaluate(read, request), /Failed to fetch/)
})

t.test('a browser sees a replaced file, and a logout', async (t) => {
  const { vault, directory } = createDiskVault(t)
  await vault.put('a.txt', 'first')
  // With heuristic caching, a browser treats a file as fresh for a tenth of its age.
  utimesSync(join(directory, 'a.txt.ccr'), new Date('2020-01-01'), new Date('2020-01-01'))
  let isLoggedIn = true
  const { page } = await openPage(t, express().use('/media', serve(vault, { authorize: () => isLoggedIn })))
  const read = () =>
    page.evaluate(() => fetch('/media/a.txt').then((response) => (response.ok ? response.text() : response.status)))
  t.equal(await read(), 'first')
  isLoggedIn = false
  t.equal(await read(), 403)
  isLoggedIn = true
  await vault.put('a.txt', 'second')
  t.equal(await read(), 'second')
})

t.test("a real recording in a form is served by its type, under the browser's default name", async (t) => {
  const { vault } = createDiskVault(t)
  const forms = multer({ storage: multerStorage(vault) })
  const app = express().post('/media/:id', forms.single('clip'), (req, res) => res.json(req.file.mimetype))
  const { page } = await openPage(t, app.use('/media', serve(vault)))
  const types = await page.evaluate(async () => {
    const canvas = document.createElement('canvas')
    const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: 'video/webm;codecs=vp8' })
    setInterval(() => canvas.getContext('2d').fillRect(0, 0, Math.random() * 99, 9), 20)
    const blobs = []
    recorder.start(50)
    await new Promise((resolve) => {
      recorder.ondataavailable = ({ data }) => blobs.push(data) && new Blob(blobs).size > 200 && resolve()
    })
    const body = new FormData()
    body.append('clip', new Blob(blobs, { type: 'video/webm;codecs=vp8,opus' }))
    const guess = await (await fetch('/media/clip', { method: 'POST', body })).json()
    return [guess, (await fetch('/media/clip')).headers.get('content-type')]
  })
  t.same(types, ['text/plain', 'video/webm'])
})
