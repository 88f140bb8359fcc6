import { readFileSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import t from 'tap'
import { buildBundle } from '../../../bench/browser/bundles.js'
import { createPageOpener } from '../../browser/support/site.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory, readObject } from '../../support/common.js'
import { startHttpServer } from '../../support/stores/static-host.js'
import { listAllIds, setUpTusVault, startTusServer } from './support.js'

/* global Upload, Uppy, Tus, fingerprint, document */

const openPage = await createPageOpener(t)
const [script] = (await buildBundle(`import { Upload } from 'tus-js-client'; globalThis.Upload = Upload`)).chunks

t.test('tus-js-client in a browser resumes after a dropped connection and a reload, on any server', async (t) => {
  const options = { id: (upload) => upload.metadata.filename }
  const { vault, server } = await setUpTusVault(t, options, { relativeLocation: true })
  const servers = [server, (await startTusServer(t, vault, options, { relativeLocation: true })).server]
  const offsets = []
  const app = express()
    .get('/', (req, res) => res.send('<!doctype html><input type="file"><script type="module" src="tus.js"></script>'))
    .get('/tus.js', (req, res) => res.type('js').send(script.text))
    .all('/uploads{/*id}', (req, res) => {
      if (req.method === 'PATCH' && offsets.push(Number(req.get('upload-offset'))) === 2) {
        let received = 0
        req.on('data', ({ length }) => (received += length) > MiB / 2 && req.socket.destroy()).pause()
      }
      servers.reverse()[0].handle(req, res)
    })
  const page = await openPage(t, await startHttpServer(t, app))
  const file = { name: 'é.bin', mimeType: 'video/mp4', buffer: createSeededBytes(6 * MiB + 1) }

  async function upload(pauseOffset) {
    await page.setInputFiles('input', file)
    return page.evaluate(async (pauseOffset) => {
      const [file] = document.querySelector('input').files
      const { promise, resolve, reject } = Promise.withResolvers()
      const upload = new Upload(file, {
        endpoint: '/uploads',
        chunkSize: 2 ** 20,
        metadata: { filename: file.name, filetype: file.type },
        fingerprint: async () => file.name,
        onChunkComplete: (size, offset) => offset >= pauseOffset && upload.abort().then(() => resolve(offset)),
        onSuccess: () => resolve('finished'),
        onError: reject,
      })
      const [previous] = await upload.findPreviousUploads()
      if (previous) upload.resumeFromPreviousUpload(previous)
      upload.start()
      return promise
    }, pauseOffset)
  }

  const pausedOffset = await upload(3 * MiB)
  t.same(await listAllIds(vault), [])
  await page.reload()
  const requestCount = offsets.length
  t.equal(await upload(Infinity), 'finished')
  t.equal(offsets[requestCount], pausedOffset, 'it resumes from the paused offset')
  assertSameBytes(t, await readObject(vault, 'é.bin'), file.buffer)
  t.same((await vault.openRange('é.bin', () => undefined)).file.metadata, { name: 'é.bin', type: 'video/mp4' })
})

t.test('Uppy', async (t) => {
  const docs = readFileSync(new URL('../../../docs/web.md', import.meta.url), 'utf8')
  const recipe = docs.slice(docs.indexOf('async function fingerprint')).split('```')[0]
  const [uppy] = (
    await buildBundle(`import Uppy from '@uppy/core'; import Tus from '@uppy/tus'; ${recipe}
      Object.assign(globalThis, { Uppy, Tus, fingerprint })`)
  ).chunks
  const { vault, server, errors } = await setUpTusVault(t, {}, { relativeLocation: true })
  const requests = []
  const app = express()
    .get('/', (req, res) => res.send('<!doctype html><input type="file"><script type="module" src="uppy.js"></script>'))
    .get('/uppy.js', (req, res) => res.type('js').send(uppy.text))
    .all('/uploads{/*id}', (req, res) => {
      res.on('finish', () => requests.push(`${req.method} ${res.statusCode}`))
      server.handle(req, res)
    })
  const page = await openPage(t, await startHttpServer(t, app))
  const path = join(createTempDirectory(t), 'Jane Doe.pdf')

  /** Every file has the same name, size and date. */
  async function upload(content, { byContent = false } = {}) {
    writeFileSync(path, content)
    utimesSync(path, 1e9, 1e9)
    requests.length = 0
    await page.reload()
    await page.setInputFiles('input', path)
    return page.evaluate(async (byContent) => {
      const [file] = document.querySelector('input').files
      const options = byContent ? { onBeforeFileAdded: (file) => ({ ...file, id: file.id + file.meta.hash }) } : {}
      const uppy = new Uppy(options).use(Tus, { endpoint: '/uploads' })
      uppy.addFile({ name: file.name, data: file, meta: { hash: await fingerprint(file) } })
      return (await uppy.upload()).successful.length
    }, byContent)
  }

  t.test('with its defaults, it stores a file again that was removed', async (t) => {
    const bytes = createSeededBytes(MiB)
    t.equal(await upload(bytes), 1)
    t.same([await upload(bytes), requests], [1, ['HEAD 200']], 'an existing file is not sent again')
    await vault.remove('Jane Doe.pdf')
    t.same([await upload(bytes), requests], [1, ['HEAD 410', 'POST 201', 'PATCH 204']])
    assertSameBytes(t, await readObject(vault, 'Jane Doe.pdf'), bytes)
    t.same(errors, [])
  })

  t.test('with the documented fingerprint, it distinguishes two files by their content', async (t) => {
    for (const bytes of [0, 1].map((value) => createSeededBytes(MiB).fill(value, 200_000, 200_001))) {
      t.equal(await upload(bytes, { byContent: true }), 1)
      assertSameBytes(t, await readObject(vault, 'Jane Doe.pdf'), bytes)
    }
  })
})
