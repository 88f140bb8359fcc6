import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import { buildBundle } from '../../../bench/browser/bundles.js'
import { launchBrowser } from '../../support/browser.js'
import { createTempDirectory } from '../../support/common.js'
import { startHttpServer } from '../../support/stores/static-host.js'

/** Launches a browser for one test file. Returns a function that opens a page with isolated storage. */
export async function createPageOpener(t) {
  t.setTimeout(1_800_000)
  const browser = await launchBrowser()
  t.teardown(() => browser.close())
  return async (t, url) => {
    t.setTimeout(300_000)
    const context = await browser.newContext()
    t.teardown(() => context.close())
    const page = await context.newPage()
    await page.goto(url)
    return page
  }
}

/** Serves a directory with express.static and nothing else, and records every request. */
export async function serveDirectory(t, directory, headers = {}) {
  const requests = []
  const app = express().use((req, res, next) => {
    requests.push({ method: req.method, url: req.url, headers: req.headers })
    res.set(headers)
    next()
  })
  return { url: await startHttpServer(t, app.use(express.static(directory))), requests }
}

/**
 * A static site whose page has the browser entry as the global `cc`, and an empty directory `files`.
 * `scripts` maps the names of classic scripts to their source.
 */
export async function createSite(t, { scripts = {}, headers } = {}) {
  const directory = createTempDirectory(t)
  mkdirSync(join(directory, 'files'))
  const write = (name, content) => writeFileSync(join(directory, name), content)
  write('index.html', '<!doctype html><link rel="icon" href="data:,"><script type="module" src="/stdin.js"></script>')
  const { chunks } = await buildBundle(`import * as cc from 'chunkcrypt/browser'; globalThis.cc = cc`)
  for (const { name, text } of chunks) write(name, text)
  for (const [name, source] of Object.entries(scripts)) {
    write(name, (await buildBundle(source, { format: 'iife', splitting: false, logLevel: 'error' })).chunks[0].text)
  }
  return { directory, write, ...(await serveDirectory(t, directory, headers)) }
}

/** Stops the page's service worker, as the browser does when it is idle. */
export async function stopServiceWorker(page) {
  const session = await page.context().newCDPSession(page)
  const stopped = new Promise((resolve) =>
    session.on('ServiceWorker.workerVersionUpdated', ({ versions }) => {
      if (versions.some(({ runningStatus }) => runningStatus === 'stopped')) resolve()
    }),
  )
  await session.send('ServiceWorker.enable')
  await session.send('ServiceWorker.stopAllWorkers')
  await stopped
  await session.detach()
}

/** Plays a video until `currentTime` has advanced by `seconds`. */
export const playVideo = (video, seconds, rate = 1) =>
  video.evaluate(
    (element, [seconds, rate]) =>
      new Promise((resolve, reject) => {
        const targetTime = element.currentTime + seconds
        element.ontimeupdate = () => element.currentTime >= targetTime && resolve()
        element.addEventListener('error', () => reject(new Error(element.error.message)))
        Object.assign(element, { muted: true, playbackRate: rate }).play().catch(reject)
      }),
    [seconds, rate],
  )
