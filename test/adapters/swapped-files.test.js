// Two containers that were swapped in the store are not served under each other's ids.

import { renameSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, serve, upload } from '../../lib/adapters/express/index.js'
import { serve as serveFetch } from '../../lib/adapters/fetch.js'
import { createDiskVault, createFormRequest, listen } from './express/support.js'
import { startTusServer } from './tus/support.js'

const CONTENTS = { alice: 'secret of Alice', bob: 'secret of Bob..' }

function swapFiles(directory) {
  const [alice, bob, temporary] = ['alice.ccr', 'bob.ccr', 'temporary'].map((name) => join(directory, name))
  renameSync(alice, temporary)
  renameSync(bob, alice)
  renameSync(temporary, bob)
}

for (const kind of ['raw', 'form', 'tus']) {
  t.test(`files from ${kind} uploads`, async (t) => {
    const { vault, directory, key } = createDiskVault(t)
    const errorCodes = []
    const onError = ({ code }) => errorCodes.push(code)
    const storage = multerStorage(vault, { id: (req, file) => file.originalname })
    const app = express()
      .put('/:id', upload(vault), (req, res) => res.sendStatus(201))
      .post('/', multer({ storage }).any(), (req, res) => res.sendStatus(201))
      .use('/directory', serve(directory, { key, onError }))
      .use('/unchecked', serve(directory, { key, bindIds: false }))
      .use(serve(vault, { onError }))
    const { send, get } = await listen(t, app)
    const tus = await startTusServer(t, vault, { id: ({ metadata }) => metadata.filename })
    const [entries, uploadIds] = [Object.entries(CONTENTS), []]
    if (kind === 'form') await send('/', createFormRequest(...entries.map((entry) => ['f', ...entry])))
    for (const [id, body] of entries) {
      if (kind === 'raw') await send(`/${id}`, { method: 'PUT', body })
      if (kind === 'tus') uploadIds.push((await tus.post(body.length, { filename: id }, body)).upload)
    }
    for (const [id, text] of entries) t.equal(String((await get(`/${id}`)).body), text)

    swapFiles(directory)
    for (const response of [
      await get('/alice'),
      await get('/bob', { range: 'bytes=0-' }),
      await send('/alice', { method: 'HEAD' }),
      await get('/directory/alice'),
    ]) {
      t.same([response.status, response.complete, response.headers['content-disposition']], [500, true, undefined])
      t.notMatch(String(response.body), /secret|bob/i)
    }
    const response = await serveFetch(vault, { onError })(new Request('http://localhost/alice'))
    t.same([response.status, await response.json()], [500, { message: 'Internal Server Error' }])
    t.same(errorCodes, Array(5).fill('WRONG_CONTEXT'))
    for (const id of uploadIds) t.equal((await tus.head(id)).status, 410, 'the upload is not reported as finished')
    t.equal(String((await get('/unchecked/alice')).body), CONTENTS.bob)
  })
}

t.test('bindIds is an option only for a directory', async (t) => {
  t.throws(() => serve(createDiskVault(t).vault, { bindIds: false }), {
    name: 'TypeError',
    message: /^"bindIds" cannot/,
  })
})
