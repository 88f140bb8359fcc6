import { once } from 'node:events'
import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import multer from 'multer'
import t from 'tap'
import { multerStorage, upload } from '../../../lib/adapters/express/index.js'
import { createEncryptStream, createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../../support/common.js'
import { createDiskVault, createFormRequest, listen, EXPRESS_VERSIONS } from './support.js'

const [WITHIN_LIMIT, OVER_LIMIT] = [createSeededBytes(MiB), createSeededBytes(2 * MiB)]
const sendFileInfo = (req, res) => res.status(201).json(req.file ?? req.files)
const createPutOptions = (body, headers) => ({ method: 'PUT', body, headers })
const CHUNKED = { 'transfer-encoding': 'chunked' }

for (const [version, express] of EXPRESS_VERSIONS) {
  /** An app whose vault holds one file, `old`. */
  async function setUp(t, route) {
    const { vault, listFiles } = createDiskVault(t)
    await vault.put('old', 'the older version')
    const app = express()
    route(app, vault)
    const errors = []
    app.use((error, req, res, next) => {
      errors.push(error)
      next(error)
    })
    const read = (id) => vault.get(id)
    async function assertUnchanged() {
      t.same(listFiles(), ['old.ccr'], 'nothing is left')
      t.equal(String(await read('old')), 'the older version')
    }
    return { ...(await listen(t, app)), listFiles, read, errors, assertUnchanged }
  }

  t.test(`${version}: raw bodies`, async (t) => {
    const { send, get, read } = await setUp(t, (app, vault) => {
      const options = { id: async (req) => `${req.query.user}/a`, metadata: (req) => ({ user: { ...req.query } }) }
      app.put('/chosen', upload(vault, options), sendFileInfo)
      app.put(version.endsWith('5') ? '/deep/*id' : '/deep/:id(*)', upload(vault), sendFileInfo)
      app.all(['/', '/:id'], upload(vault, { limit: '1mb' }), sendFileInfo)
    })
    const sendAndParse = async (...request) => JSON.parse((await send(...request)).body)
    const headers = {
      'content-type': 'video/mp4',
      'content-disposition': "inline; filename*=UTF-8''%C3%A9%E8%AA%9E.mp4",
    }
    const file = await sendAndParse('/a.mp4', createPutOptions(WITHIN_LIMIT, headers))
    t.strictSame(file, { id: 'a.mp4', size: MiB, metadata: { name: 'é語.mp4', type: 'video/mp4' }, etag: file.etag })
    assertSameBytes(t, await read('a.mp4'), WITHIN_LIMIT)
    const first = await sendAndParse('/', createPutOptions('', { 'content-type': 'application/x-www-form-urlencoded' }))
    t.match(first, { id: /^[0-9a-f]{32}$/, size: 0 })
    t.same(first.metadata, {}, "curl's default type is not kept")
    t.not((await sendAndParse('/', createPutOptions(WITHIN_LIMIT, CHUNKED))).id, first.id)
    t.has(await sendAndParse('/chosen?user=ada', createPutOptions('x')), {
      id: 'ada/a',
      metadata: { user: { user: 'ada' } },
    })
    t.has(await sendAndParse('/deep/x/y', createPutOptions('x')), { id: 'x/y' })
    await get('/a.mp4')
    assertSameBytes(t, await read('a.mp4'), WITHIN_LIMIT, 'a GET stores nothing')
  })

  t.test(`${version}: rejected bodies store nothing`, async (t) => {
    const { send, assertUnchanged, errors } = await setUp(t, (app, vault) => {
      app.put('/parsed/:id', express.json(), upload(vault, { onError() {} }), sendFileInfo)
      app.put('/guarded/:id', upload(vault, { authorize: () => false }), sendFileInfo)
      app.put('/:id', upload(vault, { limit: MiB }), sendFileInfo)
    })
    for (const [path, request, status, code] of [
      ['/old', createPutOptions(OVER_LIMIT), 413, 'TOO_LARGE'],
      ['/old', createPutOptions(OVER_LIMIT, CHUNKED), 413, 'TOO_LARGE'],
      ['/new%2Fdirectory', createPutOptions(OVER_LIMIT.subarray(0, MiB + 1), CHUNKED), 413, 'TOO_LARGE'],
      ['/parsed/old', createPutOptions('{}', { 'content-type': 'application/json' }), 500, 'BODY_CONSUMED'],
      ['/guarded/old', createPutOptions(WITHIN_LIMIT), 403, 'FORBIDDEN'],
      ['/..%2Fout', createPutOptions('x'), 400, 'INVALID_ID'],
      ['/old', createPutOptions('x', { 'content-encoding': 'gzip' }), 415, 'UNSUPPORTED'],
      ['/old', createPutOptions('x', { 'content-range': 'bytes 5-5/6' }), 400, 'UNSUPPORTED'],
      ['/old', createPutOptions('x', { 'content-disposition': ';' }), 400, 'UNSUPPORTED'],
      ['/old', { ...createFormRequest(['file', 'a', 'x']), method: 'PUT' }, 415, 'UNSUPPORTED'],
    ]) {
      t.same([(await send(path, request)).status, errors.pop().code], [status, code])
      await assertUnchanged()
    }
  })

  t.test(`${version}: a body that other middleware reads is stored completely or rejected`, async (t) => {
    let countedBytes = 0
    const countBytes = (req, res, next) => next(void req.on('data', (buffer) => (countedBytes += buffer.length)))
    const waitForData = (req, res, next) => req.once('data', () => next())
    const consumeBody = (req) => void req.on('readable', () => req.read())
    const createPeekMiddleware = (shouldUnshift) => async (req, res, next) => {
      await once(req, 'readable')
      const start = req.read(4)
      if (shouldUnshift) req.unshift(start)
      next()
    }
    async function consumeInHook(req) {
      while (!req.read(10)) await once(req, 'readable')
    }
    const { send, read, errors, assertUnchanged } = await setUp(t, (app, vault) => {
      const options = { authorize: () => setTimeout(20, true), onError() {} }
      app.put('/late/:id', countBytes, waitForData, upload(vault, options), sendFileInfo)
      app.put('/text/:id', (req, res, next) => next(void req.setEncoding('utf8')), upload(vault, options), sendFileInfo)
      app.put('/shared/:id', (req, res, next) => next(consumeBody(req)), upload(vault, options), sendFileInfo)
      app.put('/hook/:id', upload(vault, { ...options, metadata: consumeInHook }), sendFileInfo)
      app.put('/peeked/:id', createPeekMiddleware(true), upload(vault, options), sendFileInfo)
      app.put('/consumed/:id', createPeekMiddleware(false), upload(vault, options), sendFileInfo)
      app.put('/:id', countBytes, upload(vault, options), sendFileInfo)
      app.post('/:id', countBytes, multer({ storage: multerStorage(vault, options) }).single('file'), sendFileInfo)
    })
    for (const route of ['late', 'text', 'shared', 'hook', 'consumed']) {
      for (const headers of [{}, CHUNKED]) {
        t.same(
          [(await send(`/${route}/old`, createPutOptions(WITHIN_LIMIT, headers))).status, errors.pop()?.code],
          [500, 'BODY_CONSUMED'],
          route,
        )
        await assertUnchanged()
      }
    }
    t.equal(
      (await send('/peeked/old', createPutOptions(WITHIN_LIMIT))).status,
      201,
      'Content-Length proves that a body is complete',
    )
    assertSameBytes(t, await read('old'), WITHIN_LIMIT)
    for (const request of [
      createPutOptions(WITHIN_LIMIT),
      createPutOptions(WITHIN_LIMIT, CHUNKED),
      createFormRequest(['file', 'a', WITHIN_LIMIT]),
    ]) {
      countedBytes = 0
      t.equal((await send('/old', request)).status, 201)
      assertSameBytes(t, await read('old'), WITHIN_LIMIT)
      t.equal(countedBytes, request.body.length, 'the data listener receives every byte')
    }
  })

  t.test(`${version}: an aborted upload stores nothing`, async (t) => {
    const { begin, listFiles, errors, assertUnchanged } = await setUp(t, (app, vault) => {
      app.put('/:id', upload(vault), sendFileInfo)
      app.post('/:id', multer({ storage: multerStorage(vault) }).single('file'), sendFileInfo)
    })
    const raw = [createPutOptions(OVER_LIMIT, { 'content-length': 2 * MiB }), createPutOptions(OVER_LIMIT, CHUNKED)]
    for (const { body, ...options } of [...raw, createFormRequest(['file', 'a', OVER_LIMIT])]) {
      const request = begin('/old', options)
      request.write(body.subarray(0, MiB))
      await waitUntil(() => listFiles().length > 1)
      request.destroy()
      await waitUntil(() => listFiles().length === 1 && errors.pop())
      await assertUnchanged()
    }
  })

  t.test(`${version}: forms`, async (t) => {
    const { send, read } = await setUp(t, (app, vault) => {
      const named = multerStorage(vault, { id: (req, file) => `by/${file.fieldname}` })
      app.post('/named', multer({ storage: named }).any(), sendFileInfo)
      app.post(['/', '/:id'], multer({ storage: multerStorage(vault, { limit: '1mb' }) }).array('file'), sendFileInfo)
    })
    const sendAndParse = async (...request) => JSON.parse((await send(...request)).body)
    const [first, second] = await sendAndParse(
      '/',
      createFormRequest(['file', 'résumé 履歴書.mp4', WITHIN_LIMIT], ['file', 'b', '']),
    )
    t.has(first, { size: MiB, metadata: { name: 'résumé 履歴書.mp4', type: 'video/mp4' } })
    assertSameBytes(t, await read(first.id), WITHIN_LIMIT)
    t.equal((await read(second.id)).length, 0)
    t.has(await sendAndParse('/named', createFormRequest(['cover', 'a', 'x'])), [{ id: 'by/cover' }])
    await sendAndParse('/old', createFormRequest(['file', 'a', 'newer']))
    t.equal(String(await read('old')), 'newer')
  })

  t.test(`${version}: rejected forms store nothing`, async (t) => {
    const { send, errors, assertUnchanged, read } = await setUp(t, (app, vault) => {
      const limits = { fileSize: MiB }
      app.post('/multer-limit/:id', multer({ storage: multerStorage(vault), limits }).array('file'), sendFileInfo)
      app.post(['/', '/:id'], multer({ storage: multerStorage(vault, { limit: MiB }) }).array('file'), sendFileInfo)
    })
    const [small, big] = [WITHIN_LIMIT, OVER_LIMIT].map((bytes) => ['file', 'a', bytes])
    const unfinished = createFormRequest(small)
    for (const [path, request, status, code] of [
      ['/old', createFormRequest(big), 413, 'TOO_LARGE'],
      ['/multer-limit/old', createFormRequest(big), 413, 'LIMIT_FILE_SIZE'],
      ['/', createFormRequest(small, big, small), 413, 'TOO_LARGE'],
      ['/new', createFormRequest(small, small), 400, 'EXISTS'],
      ['/old', createFormRequest(small, small), 400, 'EXISTS'],
      ['/old', createFormRequest(small, ['other', 'b', 'x']), 500, 'LIMIT_UNEXPECTED_FILE'],
      ['/new', createFormRequest(small, ['other', 'b', 'x']), 500, 'LIMIT_UNEXPECTED_FILE'],
    ]) {
      t.same([(await send(path, request)).status, errors.pop().code], [status, code])
      await assertUnchanged()
    }
    t.not((await send('/old', { ...unfinished, body: unfinished.body.subarray(0, -100) })).status, 201)
    t.equal(String(await read('old')), 'the older version', 'a form with no end')
  })

  t.test(`${version}: a store failure is a 500 with no details`, async (t) => {
    const store = { ...memoryStore(), write: () => Promise.reject(new Error('/private/disk is full')) }
    const vault = createVault({ store, key: generateKey() })
    const reported = []
    const options = { onError: ({ message }) => reported.push(message) }
    const app = express().put('/', upload(vault, options))
    const { send } = await listen(t, app.post('/', multer({ storage: multerStorage(vault, options) }).any()))
    for (const request of [createPutOptions(OVER_LIMIT), createFormRequest(['file', 'a', OVER_LIMIT])]) {
      const { status, body } = await send('/', request)
      t.same([status, body.includes('private'), reported.splice(0)], [500, false, ['/private/disk is full']])
    }
  })
}

t.test('invalid arguments throw an error that names them', async (t) => {
  const { vault } = createDiskVault(t)
  for (const create of [upload, multerStorage]) {
    t.throws(() => create('data'), /"vault" must be a vault/)
    for (const limit of ['5 gigs', '', -1, NaN]) t.throws(() => create(vault, { limit }), /"limit" must be/)
    t.throws(() => create(vault, { limits: {} }), /no option "limits"/)
  }
})

t.test('after an earlier response, the body is stored unless that response is an error', async (t) => {
  const { vault } = createDiskVault(t)
  const [[, express]] = EXPRESS_VERSIONS
  for (const status of [202, 503]) {
    const { promise, resolve } = Promise.withResolvers()
    const { send } = await listen(
      t,
      express().put('/:id', (req, res) => {
        res.status(status).end()
        upload(vault)(req, res, resolve)
      }),
    )
    await send(`/${status}`, { method: 'PUT', body: 'x' })
    t.equal((await promise)?.code, status === 202 ? undefined : 'TRUNCATED')
    t.equal(await vault.exists(String(status)), status === 202)
  }
})

t.test('a body that Node discards after an early response is TRUNCATED', async (t) => {
  const { vault, key, listFiles } = createDiskVault(t)
  const [[, express]] = EXPRESS_VERSIONS
  for (const [name, storeBody] of Object.entries({
    upload: (req) => promisify(upload(vault))(req, req.res),
    put: (req) => vault.put('a', req),
    pipeline: (req) => pipeline(req, createEncryptStream({ key }), buffer),
  })) {
    const { promise, resolve } = Promise.withResolvers()
    const app = express().put('/:id', (req, res) =>
      res
        .status(202)
        .end()
        .once('close', () => resolve({ storing: storeBody(req) })),
    )
    const request = (await listen(t, app)).begin('/a', createPutOptions(undefined, CHUNKED))
    request.flushHeaders()
    const { storing } = await promise
    request.end('hello')
    await t.rejects(storing, { code: 'TRUNCATED' }, name)
  }
  t.same(listFiles(), [])
})
