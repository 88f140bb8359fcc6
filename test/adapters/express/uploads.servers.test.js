import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, upload, uploadForm } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../../support/common.js'
import { listIds } from '../../support/store-conformance/helpers.js'
import { useServer } from '../../support/store-conformance/server.js'
import { ceph, gridfs, postgres, s3 } from '../../support/stores/backends.js'
import { createFormRequest, listen } from './support.js'

t.setTimeout(900_000)
const IDS = [...'0123456789xyz']

for (const backend of [gridfs, postgres, s3]) {
  t.test(backend.kind, async (t) => {
    // A form's deferred files must not starve its later ones of connections or memory.
    const { store, countOrphans } = await (
      await useServer(t, backend)
    ).open(t, { connections: 2, maxBytesInFlight: 2 ** 20 })
    const vault = createVault({ store, key: generateKey() })
    const options = { id: (req, file) => file.originalname, overwrite: true }
    const app = express()
      .post('/multer', multer({ storage: multerStorage(vault, options) }).any(), (req, res) => res.sendStatus(201))
      .post('/form', uploadForm(vault, options), (req, res) => res.sendStatus(201))
      .put('/:id', upload(vault), (req, res) => res.sendStatus(201))
    const { send } = await listen(t, app)
    const read = (id) => vault.get(id)
    const createRoundForm = (ids, round) =>
      createFormRequest(...ids.map((id) => ['f', id, createSeededBytes(600_000, round + id)]))

    for (const path of ['/multer', '/form']) {
      for (const round of ['first', path]) t.equal((await send(path, createRoundForm(IDS, round))).status, 201)
      t.equal((await send(path, createRoundForm([...IDS, '1'], 'refused'))).status, 400)
      for (const id of IDS) assertSameBytes(t, await read(id), createSeededBytes(600_000, path + id))
    }
    const concurrentForms = [...'klmn'].map((name) => send('/form', createRoundForm([`${name}1`, `${name}2`], name)))
    t.has(await Promise.all(concurrentForms), Array(4).fill({ status: 201 }), 'more forms than connections')

    const put = (id, headers) => send(`/${id}`, { method: 'PUT', body: 'text', headers })
    const { headers } = await put('a', { 'if-none-match': '*' })
    t.equal((await put('a', { 'if-none-match': '*' })).status, 412)
    t.equal((await put('a', { 'if-match': headers.etag })).status, 201)
    t.equal((await put('a', { 'if-match': headers.etag })).status, 412)
    await t.resolves(waitUntil(async () => (await countOrphans()) === 0))
  })
}

t.test('on Ceph, concurrent forms with the same ids do not interleave', async (t) => {
  const { store } = await (await useServer(t, ceph)).open(t, { singleWriter: false })
  const vault = createVault({ store, key: generateKey() })
  const id = (req, file) => file.originalname
  const sendCreated = (req, res) => res.sendStatus(201)
  const app = express()
    .post('/default', uploadForm(vault, { id }), sendCreated)
    .post('/overwrite', uploadForm(vault, { id, overwrite: true }), sendCreated)
    .post('/create', uploadForm(vault, { id, overwrite: false }), sendCreated)
  const { send } = await listen(t, app)
  /** Each byte of the form's files is `value`. */
  async function postForm(path, sizes, value) {
    const parts = Object.entries(sizes).map(([id, size]) => ['f', id, Buffer.alloc(size, value)])
    return (await send(path, createFormRequest(...parts))).status
  }
  const postTwoForms = (sizes) => Promise.all([0, 1].map((value) => postForm('/default', sizes, value)))

  t.same(await postTwoForms({ a: 8 * MiB, b: 8 * MiB - 1 }), [400, 400], 'neither file can have a condition')
  t.equal(await postForm('/create', { a: 1, b: 1, c: 8 * MiB }, 0), 500)
  t.same(await listIds(store), [])
  t.equal(await postForm('/overwrite', { a: 8 * MiB, b: 8 * MiB }, 0), 201)
  t.equal(await postForm('/default', { a: 1, c: 8 * MiB }, 0), 400, 'nor can a replacement')
  t.equal(await postForm('/default', { a: 1, c: 1 }, 0), 201)
  t.equal(await postForm('/default', { d: 8 * MiB }, 0), 201)

  for (const sizes of [
    { e: 1, f: 8 * MiB },
    { g: 8 * MiB, h: 1 },
  ]) {
    const statuses = await postTwoForms(sizes)
    t.match(statuses.toSorted().join(), /^201,40[09]$/)
    for (const [id, size] of Object.entries(sizes))
      assertSameBytes(t, await vault.get(id), Buffer.alloc(size, statuses.indexOf(201)))
  }
})
