import express5 from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, serve, upload, uploadForm } from '../../../lib/adapters/express/index.js'
import { generateKey } from '../../../lib/index.js'
import { readObject } from '../../support/common.js'
import { createDiskVault, createFormRequest, listen, EXPRESS_VERSIONS } from './support.js'

const sendFileId = (req, res) => res.status(201).send(req.file.id)

for (const [version, express] of EXPRESS_VERSIONS) {
  t.test(`${version}: the route determines the file id`, async (t) => {
    const { vault } = createDiskVault(t)
    const createFormHandler = (options) => multer({ storage: multerStorage(vault, options) }).single('f')
    const app = express()
      .post('/users/:id/forms', createFormHandler(), sendFileId)
      .post('/named', createFormHandler({ id: (_req, file) => file.originalname }), sendFileId)
      .post('/users/:id/raw', upload(vault), sendFileId)
      .put('/one/:id', upload(vault), sendFileId)
      .get('/one/:id', serve(vault))
      .use('/files', serve(vault))
    const { send, get } = await listen(t, app)
    const readText = async (response) => String((await response).body)

    t.match(await readText(send('/users/7/forms', createFormRequest(['f', 'a', 'x']))), /^[0-9a-f]{32}$/)
    t.match(await readText(send('/users/7/raw', { method: 'POST', body: 'x' })), /^[0-9a-f]{32}$/)
    t.equal(await readText(send('/one/7', { method: 'PUT', body: 'seven' })), '7')
    t.equal(await readText(send('/named', createFormRequest(['f', 'résumé 日本.pdf', 'cv']))), 'résumé 日本.pdf')
    t.equal(await readText(get('/one/7')), 'seven')
    t.equal(await readText(get(encodeURI('/files/résumé 日本.pdf'))), 'cv')
  })

  t.test(`${version}: a PUT route with a parameter after ":id" requires the "id" option`, async (t) => {
    const { vault } = createDiskVault(t)
    const errors = []
    const handler = upload(vault, { onError: (error) => errors.push(error) })
    const app = express()
      .put('/users/:id/files/:name', handler, sendFileId)
      .put('/users/:id/tree/*path', handler, sendFileId)
      .use('/routers/:id', express.Router({ mergeParams: true }).put('/:name', handler, sendFileId))
      .use('/mounts/:id', handler, sendFileId)
      .put('/named/:id/:name', upload(vault, { id: ({ params }) => `${params.id}/${params.name}` }), sendFileId)
    const { send } = await listen(t, app)
    for (const path of ['/users/7/files/a', '/users/7/tree/a/path', '/routers/7/a', '/mounts/7/a'])
      t.equal((await send(path, { method: 'PUT', body: 'x' })).status, 500)
    t.match(errors, Array(4).fill({ code: 'UNSUPPORTED', message: /"id" option/ }))
    await t.rejects(vault.inspect('7'), { code: 'NOT_FOUND' })
    t.equal(String((await send('/named/7/a', { method: 'PUT', body: 'x' })).body), '7/a')
    t.equal(String((await send('/mounts/7?a=b', { method: 'PUT', body: 'x' })).body), '7')
  })

  t.test(`${version}: a PUT route that continues after ":id" requires the "id" option`, async (t) => {
    const { vault } = createDiskVault(t)
    await vault.put('7', 'old')
    const errors = []
    const options = { onError: (error) => errors.push(error) }
    const form = { ...createFormRequest(['f', 'a', 'new']), method: 'PUT' }
    for (const [handler, request] of [
      [upload(vault, options), { method: 'PUT', body: 'new' }],
      [uploadForm(vault, options), form],
      [multer({ storage: multerStorage(vault, options) }).single('f'), form],
    ]) {
      const app = express()
        .put('/route/:id/avatar', handler, sendFileId)
        .put(['/array/:id', '/array/:id/avatar'], handler, sendFileId)
        .put(/^\/regexp\/(?<id>\d+)\/\w+/, handler, sendFileId)
        .use('/mount/:id/avatar', handler, sendFileId)
        .use('/merged/:id', express.Router({ mergeParams: true }).put('/avatar', handler, sendFileId))
      const { send } = await listen(t, app)
      for (const name of ['route', 'array', 'regexp', 'mount', 'merged'])
        t.equal((await send(`/${name}/7/avatar`, request)).status, 500, name)
    }
    t.match(errors, Array(15).fill({ code: 'UNSUPPORTED', message: /"id" option/ }))
    t.equal(String(await readObject(vault, '7')), 'old')
  })

  t.test(`${version}: no spelling of a path bypasses a login on its prefix`, async (t) => {
    const { vault } = createDiskVault(t)
    for (const id of ['private/a', 'public/a', 'public/a@b']) await vault.put(id, id)
    const requireLogin = (req, res, next) => (req.headers.authorization ? next() : res.sendStatus(401))
    const router = express.Router().use('/private', requireLogin).use(serve(vault))
    const app = express()
      .set('env', 'test')
      .use(['/mount/private', '/route/private'], requireLogin)
      .delete('/route/public/:name', requireLogin)
      .use('/mount', serve(vault))
      .get('/route/:id', serve(vault))
      .put('/route/:id', upload(vault), sendFileId)
      .use('/router', router)
      .use('/app', express().use(router))
      .use('/inner/private', requireLogin)
      .use('/inner', express.Router().use(express().use(serve(vault))))
      .use(['/sibling', '/siblings'], express().use('/private', requireLogin))
      .put('/sibling/:id', upload(vault), sendFileId)
      .use('/sibling', serve(vault))
      .use('/siblings', express().use(serve(vault)))
      .use('/mount', express())
      .all('/:a/:b/:c', (req, res) => res.sendStatus(404))
    const { send, get } = await listen(t, app)
    for (const mount of ['mount', 'router', 'app', 'inner', 'sibling', 'siblings']) {
      t.equal((await get(`/${mount}/private/a`)).status, 401)
      t.equal((await get(`/${mount}/private%2Fa`)).status, 403)
      for (const path of ['/private/a', '%70rivate/a', './private/a', 'x/%2e%2e/private/a', 'x%2F..%2Fprivate/a'])
        t.match(String((await get(`/${mount}/${path}`)).status), /^40[0134]$/, `${mount} ${path}`)
      t.equal((await send(`/${mount}/private/a`, { headers: { authorization: 'a' } })).status, 200)
      t.equal(String((await get(`/${mount}/public/a%40b`)).body), 'public/a@b')
      t.equal((await get(`/${mount}/public%2Fa`)).status, mount.startsWith('sibling') ? 403 : 200, mount)
    }
    t.equal((await send('/sibling/private%2Fa', { method: 'PUT', body: 'new' })).status, 403)
    for (const request of [{}, { method: 'PUT', body: 'new' }]) {
      t.equal((await send('/route/private%2Fa', request)).status, 403)
      t.ok((await send('/route/public%2Fa', request)).status < 300)
    }
    t.equal(String(await readObject(vault, 'private/a')), 'private/a')
  })

  t.test(`${version}: a parameter that is not in the file id requires the "id" option`, async (t) => {
    const { vault } = createDiskVault(t)
    await vault.put('a', 'old')
    const errors = []
    const options = { onError: (error) => errors.push(error) }
    const storage = multerStorage(vault, options)
    const addRoutes = (router, path = '/:id') =>
      router
        .put(path, upload(vault, options), sendFileId)
        .post(path, multer({ storage }).single('f'), sendFileId)
        .get(path, serve(vault, options))
    const app = addRoutes(express(), '/route/:tenant/:id')
      .use('/router/:tenant', addRoutes(express.Router()))
      .use('/merged/:tenant', addRoutes(express.Router({ mergeParams: true })))
      .use('/shadowed/:id', addRoutes(express.Router({ mergeParams: true })))
      .use('/app/:tenant', addRoutes(express()))
      .use('/nested', express().use(express.Router().use('/:tenant', addRoutes(express.Router()))))
      .use(/^\/regexp\/\w+/, addRoutes(express.Router()))
      .use(/^\/group\/(\w+)/, addRoutes(express.Router()))
      .use('/inner/:tenant', express.Router().use(addRoutes(express())))
      .use(express.Router().use('/outer/:tenant', addRoutes(express())))
      .use('/called/:tenant', (req, res, next) => addRoutes(express())(req, res, next))
      .use('/mount/:tenant', serve(vault, options))
      .use(/^\/regexp-mount\/(\w+)/, serve(vault, options))
    addRoutes(app, version === 'Express 4' ? '/wildcard/*/:id' : '/wildcard/*tenant/:id')
    const { send, get } = await listen(t, app)
    for (const name of [
      'route',
      'router',
      'merged',
      'shadowed',
      'app',
      'nested',
      'wildcard',
      'regexp',
      'group',
      'inner',
      'outer',
      'called',
    ]) {
      const path = `/${name}/acme/a`
      for (const request of [{ method: 'PUT', body: 'new' }, createFormRequest(['f', 'a', 'new']), {}])
        t.equal((await send(path, request)).status, 500, `${request.method ?? 'GET'} ${path}`)
    }
    for (const name of ['mount', 'regexp-mount']) t.equal((await get(`/${name}/acme/a`)).status, 500)
    t.match(errors, Array(38).fill({ code: 'UNSUPPORTED', message: /"id" option/ }))
    t.equal(String(await readObject(vault, 'a')), 'old')
  })

  t.test(`${version}: upload() on a PATCH route is a 405, and does not call the next handler`, async (t) => {
    const { vault } = createDiskVault(t)
    await vault.put('a', 'old')
    const handler = upload(vault)
    const sendNoContent = (req, res) => res.sendStatus(204)
    const app = express()
      .set('env', 'test')
      .patch('/patch/:id', handler, sendNoContent)
      .all('/all/:id', handler)
      .use('/use/:id', handler)
      .patch(['/all/:id', '/use/:id'], sendNoContent)
    app.route('/chained/:id').put(handler, sendNoContent).patch(handler, sendNoContent)
    app.route('/separate/:id').all(handler).patch(sendNoContent)
    const { send } = await listen(t, app)
    const sendPatch = (name) => send(`/${name}/a`, { method: 'PATCH', body: 'new' })
    for (const name of ['patch', 'chained']) t.has(await sendPatch(name), { status: 405 }, name)
    for (const name of ['all', 'use', 'separate']) t.has(await sendPatch(name), { status: 204 }, name)
    t.equal(String(await readObject(vault, 'a')), 'old')
  })

  t.test(`${version}: constant mount paths need no "id" option`, async (t) => {
    const { vault } = createDiskVault(t)
    const router = express.Router().put('/:id', upload(vault), sendFileId).use(serve(vault))
    const app = express()
      .use('/:language', (req, res, next) => next())
      .use(['/v1', '/v2'], router)
      .use('/app', express().use('/media', router))
      .use('/wrapped/media', (req, res, next) => router(req, res, next))
      .use('/opaque', (req, res, next) => express.Router().use('/media', router)(req, res, next))
      .use('/a.b-c/~d/', router)
      .use('/inner', express.Router().use(express()).use('/app', express().use('/media', router)))
      .use(/.*/, (req, res, next) => next())
      .use(version === 'Express 4' ? '*' : '/*path', (req, res) => res.sendStatus(404))
    const { send, get } = await listen(t, app)
    for (const path of [
      '/v1/a',
      '/V2/a',
      '/app/media/a',
      '/wrapped/media/a',
      '/opaque/media/a',
      '/a.b-c/~d/a',
      '/inner/app/media/a',
    ]) {
      t.equal((await send(path, { method: 'PUT', body: path })).status, 201)
      t.equal(String((await get(path)).body), path)
    }
  })

  t.test(`${version}: the default log names the file, and not the query`, async (t) => {
    const { vault } = createDiskVault(t)
    await vault.put('a.pdf', 'text', { key: generateKey() })
    const logged = t.capture(console, 'error')
    const { get } = await listen(t, express().use('/m', serve(vault)))
    t.equal((await get('/m/a.pdf?token=hush')).status, 500)
    t.match(logged(), [{ args: [String, 'GET', /^"\/m\/a\.pdf"$/, { code: 'WRONG_KEY' }] }])
  })
}

t.test('Express 5: a PUT route with an optional suffix requires the "id" option', async (t) => {
  const { vault } = createDiskVault(t)
  const handler = upload(vault, { onError() {} })
  const app = express5()
    .put('/videos/:id{/thumbnail}', handler, sendFileId)
    .put('/images/:id{.jpg}', handler, sendFileId)
    .put('{/v1}/files{/:id}', handler, sendFileId)
  const { send } = await listen(t, app)
  const putText = async (path) => (await send(path, { method: 'PUT', body: 'x' })).status
  t.same([await putText('/videos/7/thumbnail'), await putText('/images/7.jpg')], [500, 500])
  t.equal(await vault.exists('7'), false)
  t.equal(await putText('/v1/files/7'), 201)
})
