// A form with many files changes nothing if it fails before its first replacement, and `onAccess` reports its outcome.

import { once } from 'node:events'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { declareAllCapabilities } from '../../../lib/stores/capabilities.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { waitUntil, readObject } from '../../support/common.js'
import { listAllIds } from '../tus/support.js'
import { collectResponse, createFormRequest, listen } from './support.js'

const EXISTING_IDS = Array.from({ length: 12 }, (_, index) => `file-${index + 10}`)
/** `random` gets a random id, and `unused` has an id that no file has. */
const NAMES = [...EXISTING_IDS, 'random', 'unused', 'last']
const createForm = () =>
  createFormRequest(...NAMES.map((name) => ['f', name, name === 'last' ? 'x'.repeat(99) : 'new']))

async function setUp(t, { storage: storageOptions, multer: multerOptions, store = memoryStore(), key } = {}) {
  const vault = createVault({ store, key: key ?? generateKey() })
  for (const id of EXISTING_IDS) await vault.put(id, 'old')
  const [events, errors] = [[], []]
  const storage = multerStorage(vault, {
    id: (req, { originalname }) => (originalname === 'random' ? undefined : originalname),
    onAccess: ({ outcome, status }) => events.push(`${outcome} ${status}`),
    onError: (error) => errors.push(error),
    overwrite: true,
    ...storageOptions,
  })
  const app = express().post('/', multer({ storage, ...multerOptions }).any(), (req, res) => res.sendStatus(201))
  const readFiles = (ids) => Promise.all(ids.map(async (id) => String(await readObject(vault, id))))
  async function assertRolledBack(expectedEvent) {
    await vault.idle()
    t.same(await listAllIds(store), EXISTING_IDS, 'no new or staged object remains')
    t.same(await readFiles(EXISTING_IDS), Array(12).fill('old'))
    t.same(new Set(events), new Set([expectedEvent]))
  }
  return { ...(await listen(t, app)), vault, store, events, errors, readFiles, assertRolledBack }
}

t.test('an accepted form stores and reports every file', async (t) => {
  const { send, store, events, readFiles } = await setUp(t)
  t.equal((await send('/', createForm())).status, 201)
  t.same(await readFiles([...EXISTING_IDS, 'unused']), Array(13).fill('new'))
  t.same([events, (await listAllIds(store)).length], [Array(15).fill('complete 201'), 15])
})

const rejectLastFile = (req, { originalname }, done) =>
  done(originalname === 'last' ? new Error('Filtered') : null, true)

for (const [reason, options, status, expectedEvent] of [
  ['to replace at most one file by default', { storage: { overwrite: undefined } }, 409, 'refused 409'],
  ['limit', { storage: { limit: 10 } }, 413, 'refused 413'],
  ['beforePublish', { storage: { beforePublish: ({ id }) => id !== 'last' } }, 403, 'refused 403'],
  ['authorize', { storage: { authorize: (req, id) => id !== 'last' } }, 403, 'refused 403'],
  ["multer's fileSize", { multer: { limits: { fileSize: 10 } } }, 413, 'refused 413'],
  ["multer's file count", { multer: { limits: { files: 14 } } }, 500, 'refused 400'],
  ['fileFilter', { multer: { fileFilter: rejectLastFile } }, 500, 'refused 400'],
]) {
  t.test(`a form that fails ${reason} changes nothing`, async (t) => {
    const { send, assertRolledBack } = await setUp(t, options)
    t.equal((await send('/', createForm())).status, status)
    await assertRolledBack(expectedEvent)
  })
}

t.test('a form with a malformed last part changes nothing', async (t) => {
  const { send, assertRolledBack } = await setUp(t)
  const form = createForm()
  const body = String(form.body).replace('--edge--', '--edge\r\nnot a header\r\n\r\nx\r\n--edge--')
  t.equal((await send('/', { ...form, body })).status, 500)
  await assertRolledBack('refused 400')
})

/** Sends all of a form but its end, and waits until the server has received the files before `last`. */
async function startStalledForm(t, options) {
  let checkedCount = 0
  const context = await setUp(t, { ...options, storage: { ...options?.storage, beforePublish: () => ++checkedCount } })
  const { body, ...requestOptions } = createForm()
  const request = context.begin('/', requestOptions)
  request.write(body.subarray(0, -50))
  await waitUntil(() => checkedCount === 14)
  const finishForm = () => new Promise((resolve) => request.end(body.subarray(-50)).on('response', resolve))
  return { ...context, request, finishForm: async () => (await finishForm()).resume().statusCode }
}

t.test('an incomplete form has replaced and reported nothing, and a disconnect rolls it back', async (t) => {
  const { request, events, readFiles, assertRolledBack } = await startStalledForm(t)
  t.same([await readFiles(EXISTING_IDS), events], [Array(12).fill('old'), []])
  request.destroy()
  await assertRolledBack('cancelled 400')
})

t.test("a rollback keeps another client's upload to one of the form's ids", async (t) => {
  const { request, vault, readFiles } = await startStalledForm(t)
  await vault.put('unused', 'other')
  request.destroy()
  await vault.idle()
  t.same(await readFiles(['unused']), ['other'])
})

for (const failingId of [EXISTING_IDS[0], EXISTING_IDS[7], 'unused']) {
  t.test(`a form changes nothing if the key of ${failingId} is revoked before the form ends`, async (t) => {
    const validKey = generateKey()
    let revokedId
    const key = (id) => (id === revokedId ? undefined : validKey)
    for (const options of [{ key }, { key: validKey, storage: { key: (req, id) => key(id) } }]) {
      const { finishForm, assertRolledBack } = await startStalledForm(t, options)
      revokedId = failingId
      t.equal(await finishForm(), 500)
      revokedId = undefined
      await assertRolledBack('failed 500')
    }
  })
}

for (const failingId of [EXISTING_IDS[0], 'unused']) {
  t.test(`a form changes nothing if the store fails to publish ${failingId}`, async (t) => {
    const inner = memoryStore()
    let shouldFail = false
    async function write(id, source, options) {
      const buffers = await Array.fromAsync(source, (buffer) => Buffer.from(buffer))
      if (shouldFail && id === failingId) {
        shouldFail = false
        throw new Error('The disk is full')
      }
      return inner.write(id, ReadableStream.from(buffers), options)
    }
    const store = declareAllCapabilities({ ...inner, write, copy: undefined })
    const { send, errors, assertRolledBack } = await setUp(t, { store })
    shouldFail = true
    t.equal((await send('/', createForm())).status, 500)
    await assertRolledBack('failed 500')
    t.equal(errors.length, 1)
  })
}

for (const [failingId, expectedIds] of [
  ['unused', []],
  [EXISTING_IDS[7], EXISTING_IDS.slice(0, 8)],
]) {
  t.test(`if the store's response for ${failingId} is lost, publishedIds lists every stored file`, async (t) => {
    const inner = memoryStore()
    let shouldFail = false
    async function write(id, source, options) {
      const result = await inner.write(id, source, options)
      if (!shouldFail || id !== failingId) return result
      shouldFail = false
      throw new Error('The connection was reset')
    }
    const store = declareAllCapabilities({ ...inner, write, copy: undefined })
    const { send, vault, errors, readFiles } = await setUp(t, { store })
    shouldFail = true
    t.equal((await send('/', createForm())).status, 500)
    await vault.idle()
    const contents = await readFiles(EXISTING_IDS)
    const replacedIds = EXISTING_IDS.filter((id, index) => contents[index] !== 'old')
    const createdIds = (await listAllIds(store)).filter((id) => !EXISTING_IDS.includes(id))
    t.same([replacedIds, createdIds.length, errors.length], [expectedIds, expectedIds.length > 0 ? 3 : 0, 1])
    t.same((errors[0].publishedIds ?? []).sort(), [...replacedIds, ...createdIds].sort())
  })
}

t.test('onError is called once for a form in which every file fails', async (t) => {
  const { send, errors } = await setUp(t, { storage: { metadata: () => Promise.reject(new Error('No database')) } })
  t.same([(await send('/', createForm())).status, errors.length], [500, 1])
})

t.test("a form is refused if multer's parser discards content", async (t) => {
  const { send, begin, vault, store } = await setUp(t, { storage: { id() {} } })
  const formatPart = (parameters, content, type = 'application/octet-stream') =>
    `--edge\r\nContent-Disposition: form-data; ${parameters}\r\nContent-Type: ${type}\r\n\r\n${content}\r\n`
  const formatFile = (content) => formatPart('name="f"; filename="a"', content)
  const [file, request] = [formatFile('x'), createFormRequest()]
  async function sendInChunks(body, chunkSize) {
    const outgoing = begin('/', { method: 'POST', headers: request.headers })
    for (let offset = 0; offset < body.length; offset += chunkSize)
      outgoing.write(body.slice(offset, offset + chunkSize))
    return (await collectResponse((await once(outgoing.end(), 'response'))[0])).status
  }
  const CHUNK_SIZES = [1, 7, 100, 10_000]
  for (const [parts, message] of [
    [`${file}${formatPart('name="f"; filename="b', 'x')}`, /needs a header/],
    [`${file}--edge\r\nContent-Type: text/plain\r\n\r\nx\r\n${file}`, /needs a header/],
    [`${file}${formatPart('name="f"; filename=""', 'x')}`, /has no filename/],
    [`${file}${formatPart('name="f"', 'x', 'multipart/mixed; boundary=inner')}`, /nests other parts/],
    [`${formatPart('name="f"; filename="b', 'x')}${file}`, /needs a header/],
    [`--edge\r\nContent-Type: text/plain\r\n\r\nx\r\n${file}`, /needs a header/],
    [`${formatPart('name="f"; filename=""', 'x')}${file}`, /has no filename/],
    [`${formatPart('name="f"', 'x', 'multipart/mixed; boundary=inner')}${file}`, /nests other parts/],
    [`\ufeff${file}${file}`, /follow CRLF/],
    [formatFile('head\r\n--edge tail'), /followed by headers/],
    [formatFile('head\r\n--edge--\r\ntail'), /follows the closing boundary/],
    [`${file.slice(0, -2)}\n${file}`, /follow CRLF/],
  ]) {
    const body = `${parts}--edge--\r\n`
    t.match(String((await send('/', { ...request, body })).body), message)
    for (const chunkSize of CHUNK_SIZES) t.equal(await sendInChunks(body, chunkSize), 400)
  }
  await vault.idle()
  t.same(await listAllIds(store), EXISTING_IDS)
  const otherParts = formatPart('name="a"', '', 'text/plain') + formatPart('name="f"; filename=""', '')
  const validBody = `preamble\r\n${otherParts}${file}${otherParts}${formatFile('')}${formatFile('\r\n--edg')}--edge--\r\nend`
  for (const chunkSize of CHUNK_SIZES) t.equal(await sendInChunks(validBody, chunkSize), 201)
})

t.test('a form is refused if multer cannot decode one of its fields', async (t) => {
  const { send, vault, store } = await setUp(t)
  const file = '--edge\r\nContent-Disposition: form-data; name="f"; filename="unused"\r\n\r\nnew\r\n'
  for (const name of ['title', 'items[0][title]']) {
    const headers = `Content-Disposition: form-data; name="${name}"\r\nContent-Type: text/plain; charset=Shift_JIS`
    const field = `--edge\r\n${headers}\r\n\r\n\x93\xfa\x96\x7b\r\n`
    for (const parts of [field + file, file + field]) {
      const response = await send('/', { ...createFormRequest(), body: Buffer.from(`${parts}--edge--\r\n`, 'latin1') })
      t.match([response.status, String(response.body)], [400, /Send the fields in UTF-8/])
    }
  }
  await vault.idle()
  t.same(await listAllIds(store), EXISTING_IDS)
})

t.test('a form is refused if multer merges an empty part with the next part', async (t) => {
  const formatHeaders = (parameters) => `--edge\r\nContent-Disposition: form-data; ${parameters}\r\n`
  const formatFile = (name) => `${formatHeaders(`name="f"; filename="${name}"`)}\r\nnew\r\n`
  const formatEmptyFile = (name) => `${formatHeaders(`name="f"; filename="${name}"`)}\r\n`
  const emptyField = `${formatHeaders('name="title"')}\r\n`
  const fileFilter = (req, file, done) => setImmediate(done, null, true)
  // As for a request that does not come from Node's HTTP/1 server, the audit then starts at the first file.
  const streamHandler = (req, parser) => req.removeAllListeners('newListener').pipe(parser)
  for (const multerOptions of [{}, { fileFilter }, { streamHandler }, { streamHandler, fileFilter }]) {
    const { send, vault, store, readFiles } = await setUp(t, { multer: multerOptions })
    for (const parts of [
      formatEmptyFile(EXISTING_IDS[0]) + formatFile('last'),
      formatEmptyFile('random') + formatFile('last'),
      formatFile('unused') + formatEmptyFile(EXISTING_IDS[0]) + formatFile('last'),
      emptyField + formatFile('unused') + formatFile('last'),
    ]) {
      t.equal((await send('/', { ...createFormRequest(), body: `${parts}--edge--\r\n` })).status, 400)
    }
    await vault.idle()
    t.same(await listAllIds(store), EXISTING_IDS)
    t.same(await readFiles([EXISTING_IDS[0]]), ['old'])
  }
})

t.test('a form is refused if multer replaces the bytes of a part with no filename', async (t) => {
  const { send } = await setUp(t, { storage: { id() {} } })
  const formatPart = (parameters, content) =>
    `--edge\r\nContent-Disposition: form-data; ${parameters}\r\nContent-Type: image/png\r\n\r\n${content}\r\n`
  for (const [content, expectedStatus] of [
    ['\x89PNG', 400],
    ['\xc3', 400],
    ['\xef\xbf\xbd', 201],
  ]) {
    const file = formatPart('name="f"; filename="a"', '\xff\xc3')
    const body = Buffer.from(`${file}${file}${formatPart('name="f"', content)}--edge--\r\n`, 'latin1')
    t.equal((await send('/', { ...createFormRequest(), body })).status, expectedStatus)
  }
})

t.test('a form is refused if multer treats a file with filename*0 as a field', async (t) => {
  const { send, readFiles } = await setUp(t)
  const formatPart = (parameters) => `--edge\r\nContent-Disposition: form-data; ${parameters}\r\n\r\nnew\r\n`
  for (const [parameters, expectedStatus, expectedContent] of [
    ['name="f"; filename*0="a"; filename*1=".txt"', 400, 'old'],
    [`name="f";\r\n FILENAME*0*=utf-8''a;\r\n FILENAME*1*=.txt`, 400, 'old'],
    ['name="f; filename*0=a"', 201, 'new'],
  ]) {
    const body = `${formatPart(`name="f"; filename="${EXISTING_IDS[0]}"`)}${formatPart(parameters)}--edge--\r\n`
    t.equal((await send('/', { ...createFormRequest(), body })).status, expectedStatus)
    t.same(await readFiles([EXISTING_IDS[0]]), [expectedContent])
  }
})

t.test('a name from filename* is decoded once', async (t) => {
  const { send, vault } = await setUp(t, { storage: { id: (req, { fieldname }) => fieldname } })
  const name = 'Ã©.txt'
  const parameters = [`filename*=UTF-8''${encodeURIComponent(name)}`, `filename="${name}"`]
  const parts = parameters.map(
    (parameter, index) => `--edge\r\nContent-Disposition: form-data; name="${index}"; ${parameter}\r\n\r\nx\r\n`,
  )
  await send('/', { ...createFormRequest(), body: `${parts.join('')}--edge--\r\n` })
  for (const id of '01') t.equal((await vault.stat(id)).metadata.name, name)
})

t.test('a UTF-8 name that contains U+FFFD is not decoded as Latin-1', async (t) => {
  const { send, vault } = await setUp(t, { storage: { id: () => 'a' } })
  const name = '日本\ufffd.txt'
  await send('/', createFormRequest(['f', name, 'x']))
  t.equal((await vault.stat('a')).metadata.name, name)
})

t.test("the audit does not affect another storage engine's form", async (t) => {
  await setUp(t)
  const app = express().use(multer().any(), ({ files }, res) => res.send(files.map(({ buffer }) => buffer).join()))
  const { send } = await listen(t, app)
  const request = createFormRequest(['f', '', 'discarded'], ['f', 'a', 'one'], ['f', 'b', 'two'])
  t.equal(String((await send('/', request)).body), 'one,two')
})

t.test('a form whose files go to two vaults is rolled back in both', async (t) => {
  const vaults = [0, 1].map(() => createVault({ store: memoryStore(), key: generateKey() }))
  const id = (req, file) => file.originalname
  const beforePublish = (file) => new Promise((resolve) => setTimeout(resolve, 10, file.id !== 'last'))
  const engines = vaults.map((vault) => multerStorage(vault, { id, beforePublish }))
  const storage = {
    _handleFile: (req, file, done) => engines[file.fieldname]._handleFile(req, file, done),
    _removeFile: (req, file, done) => engines[file.fieldname]._removeFile(req, file, done),
  }
  const { send } = await listen(
    t,
    express().use(multer({ storage }).any(), (req, res) => res.sendStatus(201)),
  )
  const parts = [...'abcd'].map((name, index) => [index % 2, name, 'new'])
  t.equal((await send('/', createFormRequest(...parts, [1, 'last', 'new']))).status, 403)
  t.same(await Promise.all(vaults.map(listAllIds)), [[], []])
  t.equal((await send('/', createFormRequest(...parts))).status, 201)
  t.same((await Promise.all(vaults.map(listAllIds))).map(String), ['a,c', 'b,d'])
})

t.test('a minimal store stores a form, and rolls one back', async (t) => {
  const inner = memoryStore()
  const store = {
    read: (id, options) => inner.read(id, options),
    write: (id, source) => inner.write(id, source).then(() => {}),
    remove: (id) => inner.remove(id),
    list: ({ prefix } = {}) => inner.list({ prefix }),
  }
  const refused = await setUp(t, { store, storage: { limit: 10 } })
  t.equal((await refused.send('/', createForm())).status, 413)
  await refused.assertRolledBack('refused 413')
  const { send, readFiles } = await setUp(t, { store })
  t.equal((await send('/', createForm())).status, 201)
  t.same(await readFiles(EXISTING_IDS), Array(12).fill('new'))
})
