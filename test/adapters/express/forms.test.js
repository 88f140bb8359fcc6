import { setTimeout } from 'node:timers/promises'
import multer from 'multer'
import t from 'tap'
import { multerStorage, serve } from '../../../lib/adapters/express/index.js'
import { STAGING } from '../../../lib/stores/id.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../../support/common.js'
import { createDiskVault, createFormRequest, listen, EXPRESS_VERSIONS } from './support.js'

const BIG = createSeededBytes(MiB)
const createAsyncFilter = (getResult) => (req, file, done) => setTimeout(10).then(() => done(...getResult(file)))

for (const [version, express] of EXPRESS_VERSIONS) {
  /** A vault with the files `a` and `b`. `route(storage)` returns multer's middleware for `/:id`. */
  async function setUp(t, route, options) {
    const { vault, listFiles: listEntries } = createDiskVault(t)
    const listFiles = () => listEntries().filter((name) => `${name}/` !== STAGING)
    for (const id of ['a', 'b']) await vault.put(id, `old ${id}`)
    const read = (id) => vault.get(id)
    const app = express()
      .post('/:id', route(multerStorage(vault, options)), async (req, res) => {
        const uploadedFiles = req.file ? [req.file] : req.files
        for (const file of uploadedFiles) file.current = (await vault.open(file.id)).etag
        res.status(201).json(uploadedFiles)
      })
      .use(serve(vault))
      .use((error, req, res, next) =>
        error ? res.status(error.status ?? 400).json(error.code ?? error.message) : next(),
      )
    const client = await listen(t, app)
    const post = async (...request) => JSON.parse((await client.send(...request)).body)
    async function assertUnchanged() {
      await waitUntil(() => listFiles().length === 2)
      t.same([String(await read('a')), String(await read('b'))], ['old a', 'old b'], 'nothing has changed')
    }
    return { ...client, vault, listFiles, post, read, assertUnchanged }
  }

  t.test(`${version}: a rejected form replaces no file`, async (t) => {
    const rejectSecondFile = createAsyncFilter(({ originalname }) => [
      originalname === '2' ? new Error('Filtered') : null,
      true,
    ])
    for (const [code, route, options] of [
      ['EXISTS', (storage) => multer({ storage }).any()],
      ['LIMIT_UNEXPECTED_FILE', (storage) => multer({ storage }).single('f')],
      [
        'LIMIT_UNEXPECTED_FILE',
        (storage) =>
          multer({ storage, fileFilter: createAsyncFilter(() => [null, true]) }).fields([{ name: 'f', maxCount: 1 }]),
      ],
      ['LIMIT_FILE_COUNT', (storage) => multer({ storage, limits: { files: 1 } }).any()],
      ['Filtered', (storage) => multer({ storage, fileFilter: rejectSecondFile }).any()],
      [
        'INVALID_ID',
        (storage) => multer({ storage }).any(),
        { id: (req, file) => (file.originalname === '1' ? 'a' : '..') },
      ],
    ]) {
      const { post, assertUnchanged } = await setUp(t, route, options)
      for (const [first, second] of [
        ['', ''],
        ['x', 'y'],
        [BIG, 'y'],
        ['x', BIG],
      ]) {
        t.equal(await post('/a', createFormRequest(['f', '1', first], ['f', '2', second])), code)
        await assertUnchanged()
      }
    }
  })

  t.test(`${version}: a form that is aborted after a complete file replaces no file`, async (t) => {
    const { begin, post, listFiles, assertUnchanged } = await setUp(t, (storage) => multer({ storage }).any(), {
      id: (req, file) => file.originalname,
    })
    const { body, ...options } = createFormRequest(['f', 'a', 'new a'], ['f', 'b', BIG])
    const request = begin('/x', options)
    request.write(body.subarray(0, -1000))
    await waitUntil(() => listFiles().length === 4)
    request.destroy()
    await assertUnchanged()
    t.match(await post('/x', { ...options, body: body.subarray(0, -1000) }), /end of form|TRUNCATED/)
    await assertUnchanged()
  })

  t.test(`${version}: a form that is accepted is stored before the next handler runs`, async (t) => {
    const fileFilter = createAsyncFilter(({ originalname }) => [null, originalname !== 'skipped'])
    const { post, read } = await setUp(t, (storage) => multer({ storage, fileFilter }).any(), {
      id: (req, file) => file.originalname,
      overwrite: true,
    })
    const ids = ['a', 'b', ...'0123456789']
    for (const round of [1, 2]) {
      const stored = await post(
        '/x',
        createFormRequest(...[...ids, 'skipped'].map((id) => ['f', id, id === 'b' ? BIG : id + round])),
      )
      t.same(
        stored.map(({ id, etag }) => [id, etag]),
        ids.map((id, index) => [id, stored[index].current]),
      )
      t.equal(String(await read('a')), `a${round}`)
      assertSameBytes(t, await read('b'), BIG)
    }
  })

  t.test(`${version}: a form that is not piped to its parser may add files, and may replace none`, async (t) => {
    const streamHandler = async (req, parser) => parser.end(Buffer.concat(await req.toArray()))
    const events = []
    const { send, post, vault, assertUnchanged } = await setUp(
      t,
      (storage) => multer({ storage, streamHandler }).any(),
      {
        id: (req, file) => file.originalname,
        onAccess: ({ id, outcome }) => events.push(`${id} ${outcome}`),
        onError() {},
      },
    )
    const response = await send('/x', createFormRequest(['f', 'c', 'new'], ['f', 'a', 'new']))
    t.same([response.status, JSON.parse(response.body)], [500, 'UNSUPPORTED'])
    await assertUnchanged()
    t.has(await post('/x', createFormRequest(['f', 'd', 'new'])), [{ id: 'd' }])
    await vault.idle()
    t.same(events.sort(), ['a failed', 'c failed', 'd complete'])
  })

  t.test(`${version}: a parser that closes without calling _destroy fails the form`, async (t) => {
    function streamHandler(req, parser) {
      parser.destroy = () => written.then(() => setImmediate(() => parser.emit('close')))
      req.pipe(parser)
    }
    let beforePublish
    const written = new Promise((resolve) => (beforePublish = resolve))
    const { send, assertUnchanged } = await setUp(t, (storage) => multer({ storage, streamHandler }).any(), {
      beforePublish,
    })
    const response = await send('/a', createFormRequest(['f', '1', 'new']))
    t.same([response.status, JSON.parse(response.body)], [500, 'UNSUPPORTED'])
    await assertUnchanged()
  })

  t.test(`${version}: conditions hold for forms, until the file is published`, async (t) => {
    const { send, begin, vault, listFiles, read, assertUnchanged } = await setUp(t, (storage) =>
      multer({ storage }).single('f'),
    )
    const { headers, ...request } = createFormRequest(['f', '1', BIG])
    const { etag } = await vault.open('a')
    for (const condition of [{ 'if-none-match': '*' }, { 'if-match': '"other"' }]) {
      t.equal((await send('/a', { ...request, headers: { ...headers, ...condition } })).status, 412)
      await assertUnchanged()
    }
    const slow = begin('/a', { method: 'POST', headers: { ...headers, 'if-match': etag } })
    slow.write(request.body.subarray(0, -100))
    await waitUntil(() => listFiles().length === 3)
    const quick = await send('/a', {
      ...createFormRequest(['f', '1', 'quick']),
      headers: { ...headers, 'if-match': etag },
    })
    t.has(quick, { status: 201, headers: { etag: (await vault.open('a')).etag } }, 'it sends the new ETag')
    const response = await new Promise((resolve) => slow.end(request.body.subarray(-100)).on('response', resolve))
    t.same([response.resume().statusCode, String(await read('a'))], [412, 'quick'])
  })

  t.test(
    `${version}: limit and beforePublish are called for each file, and a rejection rolls back the form`,
    async (t) => {
      const { post, read, assertUnchanged } = await setUp(t, (storage) => multer({ storage }).any(), {
        id: (req, file) => file.originalname,
        overwrite: true,
        limit: async (req, id) => (id === 'a' ? 10 : '2mb'),
        beforePublish: (file, req, part) => part.fieldname === 'f' && file.head.toString('latin1', 0, 2) !== 'MZ',
      })
      t.equal(await post('/x', createFormRequest(['f', 'b', BIG], ['f', 'a', 'x'.repeat(11)])), 'TOO_LARGE')
      t.equal(
        await post('/x', createFormRequest(['f', 'a', 'new a'], ['f', 'c', 'new'], ['f', 'b', 'MZ', null])),
        'FORBIDDEN',
      )
      await assertUnchanged()
      t.has(await post('/x', createFormRequest(['f', 'a', 'new a'], ['f', 'b', BIG, null])), [{ id: 'a' }, { id: 'b' }])
      assertSameBytes(t, await read('b'), BIG)
    },
  )

  t.test(`${version}: names and types of parts`, async (t) => {
    const { post, get } = await setUp(t, (storage) => multer({ storage }).single('f'))
    const [file] = await post('/new', createFormRequest(['f', 'résumé 日本.mp4', 'x']))
    t.same([file.originalname, file.metadata.name], ['résumé 日本.mp4', 'résumé 日本.mp4'])
    const webm = Buffer.from('1a45dfa39f4286810142', 'hex')
    for (const [name, bytes, type, expectedType] of [
      ['clip.webm', 'x', 'video/webm;codecs=vp8,opus', 'video/webm'],
      ['blob', Buffer.concat([webm, BIG]), 'video/webm;codecs=vp8,opus', 'video/webm'],
      ['blob', '\0\0\0\x1cftypisom', 'video/mp4;codecs=avc1,mp4a.40.2', 'video/mp4'],
      ['a.pdf', 'x', null, 'application/pdf'],
      ['a.csv', 'x', null, 'text/csv; charset=utf-8'],
      ['a.png', 'x', 'application/octet-stream', 'image/png'],
      ['README', 'x', 'text/plain', 'text/plain; charset=utf-8'],
      ['empty', '', null, 'text/plain; charset=utf-8'],
      ['a.js', 'x', 'text/plain', 'text/plain; charset=utf-8'],
    ]) {
      await post('/new', createFormRequest(['f', name, bytes, type]))
      const { headers, body } = await get('/new')
      t.equal(headers['content-type'], expectedType, `${name} as ${type}`)
      assertSameBytes(t, body, Buffer.from(bytes))
    }
  })
}
