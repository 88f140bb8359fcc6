import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import compression from 'compression'
import t from 'tap'
import { sendFile, serve } from '../../../lib/adapters/express/index.js'
import { encryptFile } from '../../../lib/index.js'
import { createSeededBytes, assertSameBytes, createTempDirectory } from '../../support/common.js'
import { createDiskVault, listen, EXPRESS_VERSIONS } from './support.js'

const DATA = createSeededBytes(1_500_000)

for (const [version, express] of EXPRESS_VERSIONS) {
  for (const compressed of [false, true]) {
    t.test(`${version}${compressed ? ', behind compression()' : ''}`, async (t) => {
      const { vault, directory, key } = createDiskVault(t)
      await vault.put('a/b.txt', DATA)
      await vault.put('empty.txt', '')
      const app = compressed ? express().use(compression({ threshold: 0 })) : express()
      app.use('/own', serve(vault, { setHeaders: (res) => res.set('Cache-Control', 'public') }))
      const { get, send } = await listen(t, app.use('/m', serve(directory, { key: key.export() })))
      const gzip = { 'accept-encoding': 'gzip' }

      const whole = await get('/m/a/b.txt?x=/..', gzip)
      assertSameBytes(t, whole.body, DATA)
      t.has(whole.headers, {
        'accept-ranges': 'bytes',
        'cache-control': 'private, max-age=0, no-transform',
        'content-length': '1500000',
        'content-type': 'text/plain; charset=utf-8',
        'x-content-type-options': 'nosniff',
      })
      t.match(whole.headers.etag, /^"\w+"$/)
      for (const mount of ['m', 'own']) {
        const part = await get(`/${mount}/a/b.txt`, { ...gzip, range: 'bytes=65535-700000' })
        t.has(part, { status: 206, headers: { 'content-range': 'bytes 65535-700000/1500000' } })
        assertSameBytes(t, part.body, DATA.subarray(65535, 700001))
      }
      for (const [status, headers] of [
        [304, { 'if-none-match': whole.headers.etag }],
        [304, { 'if-modified-since': whole.headers['last-modified'] }],
        [412, { 'if-match': '"other"' }],
        [416, { range: 'bytes=1500000-' }],
      ]) {
        t.has(await get('/m/a/b.txt', { ...gzip, ...headers }), { status, complete: true, body: { length: 0 } })
      }
      const head = await send('/m/a/b.txt', { method: 'HEAD', headers: { ...gzip, range: 'bytes=0-1' } })
      t.has(head, { status: 200, headers: { 'content-length': '1500000' } })
      t.has(await get('/m/empty.txt', { range: 'bytes=0-' }), { status: 200, headers: { 'content-length': '0' } })
    })
  }

  t.test(`${version}: paths, dotfiles and fallthrough`, async (t) => {
    const { vault, directory, key } = createDiskVault(t)
    for (const id of ['a b.txt', '.env', '.git/config']) await vault.put(id, 'text')
    const outside = createTempDirectory(t)
    await encryptFile(new URL(import.meta.url), join(outside, 'secret.ccr'), { key })
    symlinkSync(join(outside, 'secret.ccr'), join(directory, 'link.ccr'))
    symlinkSync(outside, join(directory, 'out'), 'junction')
    const app = express().use('/through', serve(vault), (req, res) => res.sendStatus(418))
    for (const dotfiles of ['ignore', 'deny', 'allow'])
      app.use(`/${dotfiles}`, serve(vault, { dotfiles, fallthrough: false }))
    const { get, send } = await listen(t, app)
    const statuses = {
      200: ['/a%20b.txt'],
      400: ['/%', '/%ff', '/a%00', '//x/.././a%20b.txt', '/../x', '/%2e%2e%2fx', '/a/../../x'],
      404: ['/', '/none', '/a%20b.txt/', '/a%20b.txt.ccr', '/.env', '/.git/config', '/link', '/out/secret', '/..%5cx'],
    }
    for (const [status, paths] of Object.entries(statuses)) {
      for (const path of paths) {
        t.equal((await get(`/ignore${path}`)).status, Number(status), path)
        t.equal((await get(`/through${path}`)).status, status === '200' ? 200 : 418)
      }
    }
    t.equal((await get('/deny/.env')).status, 403)
    t.equal((await get('/allow/.git/config')).status, 200)
    t.has(await send('/ignore/a%20b.txt', { method: 'POST' }), { status: 405, headers: { allow: 'GET, HEAD' } })
    t.equal((await send('/through/a%20b.txt', { method: 'POST' })).status, 418)
  })

  t.test(`${version}: sendFile`, async (t) => {
    const { vault, key } = createDiskVault(t)
    await vault.put('.reports/7.pdf', DATA, { context: 'ada' })
    const options = { attachment: true, key: key.export(), context: 'ada' }
    const app = express().all('/:n', (req, res) => sendFile(res, vault, `.reports/${req.params.n}.pdf`, options))
    const { get, send } = await listen(t, app)
    const part = await get('/7', { range: 'bytes=-5' })
    t.has(part, { status: 206, headers: { 'content-disposition': 'attachment; filename=7.pdf' } })
    assertSameBytes(t, part.body, DATA.subarray(-5))
    assertSameBytes(t, (await send('/7', { method: 'POST' })).body, DATA)
    t.equal((await get('/8')).status, 404)
  })
}

const [[, express]] = EXPRESS_VERSIONS.slice(-1)

t.test('active content is sandboxed unless the app disables it', async (t) => {
  const { vault } = createDiskVault(t)
  for (const id of ['a.html', 'a.svg', 'a.pdf']) await vault.put(id, 'x')
  const app = express()
    .use('/trusted', serve(vault, { sandbox: false }))
    .use('/retyped', serve(vault, { setHeaders: (res) => res.type('html') }))
    .use(
      '/policy',
      (req, res, next) => next(void res.set('Content-Security-Policy', "default-src 'self'")),
      serve(vault),
    )
  const { get } = await listen(t, app.use(serve(vault)))
  const getPolicy = async (...request) => (await get(...request)).headers['content-security-policy']
  for (const path of ['/a.html', '/a.svg', '/retyped/a.pdf']) t.equal(await getPolicy(path), 'sandbox', path)
  for (const path of ['/a.pdf', '/trusted/a.html']) t.equal(await getPolicy(path), undefined, path)
  t.equal(await getPolicy('/policy/a.html'), "default-src 'self', sandbox")
  t.equal(await getPolicy('/policy/a.html', { 'if-none-match': '*' }), "default-src 'self', sandbox", 'and in a 304')
})

t.test('invalid arguments throw an error that names them', async (t) => {
  const { vault, directory } = createDiskVault(t)
  t.throws(() => serve({}), /"source" must be a directory or a vault/)
  t.throws(() => serve(directory), /"key" must be given/)
  t.throws(() => serve(vault, { key: undefined }), /"key" must be/)
  t.throws(() => serve(vault, { authorise: () => false }), /no option "authorise".*authorize/)
  for (const name of [
    'maxAge',
    'immutable',
    'dotfiles',
    'id',
    'authorize',
    'onError',
    'onAccess',
    'sandbox',
    'fallthrough',
  ]) {
    t.throws(() => serve(vault, { [name]: 'soon' }), new RegExp(`"${name}" must be`))
  }
  t.throws(() => sendFile({}, vault, 'a'), /"res" must be an Express response/)
})
