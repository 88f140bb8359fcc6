import { gzipSync } from 'node:zlib'
import { Server } from '@tus/server'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, upload } from '../../../lib/adapters/express/index.js'
import { tusMiddleware, tusStore } from '../../../lib/adapters/tus/index.js'
import { createTusClient } from '../tus/support.js'
import { createDiskVault, createFormRequest, listen } from './support.js'

t.test('a range or an encoding of a file does not replace the file', async (t) => {
  const { vault } = createDiskVault(t)
  const { etag } = await vault.put('a', 'old')
  const app = express()
    .put('/:id', upload(vault))
    .post('/:id', multer({ storage: multerStorage(vault) }).single('f'))
    .use((req, res) => res.sendStatus(201))
  const { send } = await listen(t, app)
  const createEncodedForm = (encoding) =>
    createFormRequest(['f', 'a', 'bmV3', `video/mp4\r\nContent-Transfer-Encoding: ${encoding}`])

  const form = createFormRequest(['f', 'a', 'def'])
  t.equal((await send('/a', { ...form, headers: { ...form.headers, 'content-range': 'bytes 3-5/6' } })).status, 400)
  for (const encoding of ['BASE64', 'quoted-printable', 'base64 ', '\r\n base64', 'base64 (comment)'])
    t.equal((await send('/a', createEncodedForm(encoding))).status, 415)
  const headers = { 'transfer-encoding': 'gzip, chunked' }
  t.equal((await send('/a', { method: 'PUT', headers, body: gzipSync('new') })).status, 415)
  t.equal((await vault.inspect('a')).etag, etag)
  t.equal((await send('/a', createEncodedForm('binary'))).status, 201)
})

t.test('tusMiddleware replaces no file with an encoded body, or with an empty upload that has a body', async (t) => {
  const { vault } = createDiskVault(t)
  const { etag } = await vault.put('a', 'old')
  const server = new Server({ path: '/uploads', datastore: tusStore(vault, { id: () => 'a' }) })
  const { port } = await listen(t, express().use(tusMiddleware(server)))
  const { create, patch, post } = createTusClient(`http://127.0.0.1:${port}/uploads`)
  const body = gzipSync('new')
  t.equal((await patch(await create(body.length), 0, body, { 'Content-Encoding': 'gzip' })).status, 415)
  t.equal((await post(0, undefined, 'new')).status, 413)
  t.equal((await vault.inspect('a')).etag, etag)
  t.equal((await post(0)).status, 201)
  t.equal((await vault.inspect('a')).size, 0)
})
