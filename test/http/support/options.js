/** Tests the options of `serve`, on every adapter that runs on a server. */

import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createVault, generateKey, readKeyFile, rekey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { createDiskVault } from '../../adapters/express/support.js'
import { MiB, createSeededBytes, waitUntil } from '../../support/common.js'
import { getRequestHeader } from './adapters.js'
import { CHUNK_BYTES, corruptDataFrame, DATA } from './serving.js'

/** Fastify's reply has `header` and no `set`. */
const setHeader = (res, name, value) => (res.set ?? res.header).call(res, name, value)
const createPutOptions = (body, headers) => ({ method: 'PUT', body, headers })
const createFailingHook = (properties) => () =>
  Promise.reject(Object.assign(new Error('database password'), properties))

export function testOptions(t, adapter) {
  /** `start(shared, serve)` passes both sets of options to `serve`, and `shared` to `upload`. */
  function test(name, run) {
    t.test(`${adapter.name}: ${name}`, async (t) => {
      const disk = createDiskVault(t)
      const errors = []
      const onError = (error) => errors.push(error)
      const start = (shared, serve, vault = disk.vault) =>
        adapter.start(t, vault, { serve: { onError, ...shared, ...serve }, upload: { onError, ...shared } })
      await run(t, { ...disk, errors, start })
    })
  }

  test('browsers revalidate unless the app overrides Cache-Control', async (t, { vault, start }) => {
    await vault.put('a', 'abc', { metadata: { user: { owner: 'ada' } } })
    const setAboutHeader = (res, id, { size, metadata }) =>
      setHeader(res, 'X-About', `${id} ${size} ${metadata.user.owner}`)
    for (const [options, headers] of [
      [{}, { 'cache-control': 'private, max-age=0, no-transform' }],
      [{ maxAge: 90_500 }, { 'cache-control': 'private, max-age=90, no-transform' }],
      [{ maxAge: Infinity }, { 'cache-control': 'private, max-age=31536000, no-transform' }],
      [
        { maxAge: '1 day', immutable: true, setHeaders: setAboutHeader },
        { 'cache-control': 'private, max-age=86400, immutable, no-transform', 'x-about': 'a 3 ada' },
      ],
      [
        { setHeaders: (res) => setHeader(res, 'Cache-Control', 'no-store') },
        { 'cache-control': 'no-store, no-transform' },
      ],
    ]) {
      const { get } = await start({}, options)
      t.has((await get('/media/a')).headers, headers)
      t.has(await get('/media/a', { 'if-none-match': '*' }), { status: 304, headers }, 'and in a 304')
      t.notOk((await get('/media/a', { range: 'bytes=9-' })).headers['cache-control'], 'a failure is not cached')
    }
  })

  test('sandbox and attachment', async (t, { vault, start }) => {
    for (const id of ['a.html', 'a.pdf']) await vault.put(id, 'x')
    const createHeaderOptions = (name, value) => ({ setHeaders: (res) => setHeader(res, name, value) })
    for (const [id, options, policy] of [
      ['a.html', {}, 'sandbox'],
      ['a.pdf', {}, undefined],
      ['a.html', { sandbox: false }, undefined],
      ['a.html', { sandbox: 'allow-same-origin allow-forms' }, 'sandbox allow-same-origin allow-forms'],
      ['a.pdf', createHeaderOptions('Content-Type', 'text/html'), 'sandbox'],
      ['a.html', createHeaderOptions('Content-Security-Policy', "default-src 'self'"), "default-src 'self', sandbox"],
    ]) {
      const { get } = await start({}, options)
      for (const headers of [{}, { 'if-none-match': '*' }]) {
        t.equal((await get(`/media/${id}`, headers)).headers['content-security-policy'], policy)
      }
    }
    const { get } = await start({}, { attachment: true })
    t.equal((await get('/media/a.pdf')).headers['content-disposition'], 'attachment; filename=a.pdf')
  })

  test('a file with no specific type is served by its extension', async (t, { vault, start }) => {
    const { get } = await start()
    for (const [id, metadata, type] of [
      ['a.txt', { type: 'video/webm' }, 'video/webm'],
      ['a.mp4', {}, 'video/mp4'],
      ['a', { name: 'b.PNG' }, 'image/png'],
      ['html', {}, 'application/octet-stream'],
      ['a.png', { type: 'image/png, text/html' }, 'image/png'],
      // `text/plain` is multer's default for a form part with a missing or malformed type.
      ['a', { name: 'clip.webm', type: 'text/plain' }, 'video/webm'],
      ['a.pdf', { name: 'blob', type: 'text/plain' }, 'application/pdf'],
      ...['a.html', 'a.js', 'a.svg', 'a.csv'].map((name) => [name, { name, type: 'text/plain' }, /^text\/plain/]),
    ]) {
      await vault.put(id, 'x', { metadata })
      t.match((await get(`/media/${id}`)).headers['content-type'], type, JSON.stringify([id, metadata]))
    }
  })

  test('no spelling of a path bypasses a login on its prefix', async (t, { vault }) => {
    await vault.put('my-files/a', 'old')
    const { send } = await adapter.start(t, vault, { loginPath: '/media/my-files' })
    const subpaths = ['my-files%2Fa', 'my-files%2fa', '/my-files/a', '%6Dy-files/a', 'my%2dfiles/a', './my-files/a']
    subpaths.push('x/../my-files/a', 'x/%2e%2e/my-files/a', 'x%2F..%2Fmy-files/a', 'my-files\\a')
    for (const request of [{}, createPutOptions('new')]) {
      t.equal((await send('/media/my-files/a', request)).status, 401)
      for (const path of ['/%6dedia/my-files/a', ...subpaths.map((subpath) => `/media/${subpath}`)])
        t.match(String((await send(path, { ...request, agent: false })).status), /^40[0134]$/, path)
    }
    t.equal(String(await vault.get('my-files/a')), 'old')
  })

  test('an id whose segments are encoded with encodeURIComponent is stored and served', async (t, { start }) => {
    const { send, get } = await start()
    const id = 'a.b/-_~ !#$&()+,;=@[]^`{}%2F%41é/c..'
    const path = `/media/${id.split('/').map(encodeURIComponent).join('/')}`
    t.equal(JSON.parse((await send(path, createPutOptions('text'))).body).id, id)
    t.equal(String((await get(`${path}?next=%2F..//%41`)).body), 'text')
  })

  test('paths and dotfiles', async (t, { vault, start }) => {
    for (const id of ['a', '.env', 'b/.git/config']) await vault.put(id, 'text')
    const { get } = await start()
    for (const [path, status] of Object.entries({ 'x%2F..%2Fa': 400, '%2e%2e%2fx': 400, '': 404, 'a/': 404 })) {
      t.equal((await get(`/media/${path}`)).status, status, path)
    }
    for (const [dotfiles, status] of Object.entries({ ignore: 404, deny: 403, allow: 200 })) {
      const { get } = await start({ dotfiles })
      for (const id of ['.env', 'b/.git/config']) {
        const response = await get(`/media/${id}`)
        t.equal(response.status, status)
        t.match(
          String(response.body),
          status === 200 ? 'text' : /starts with a dot.*dotfiles/,
          'the body states the reason',
        )
      }
      t.equal((await get('/media/.staged%7F/a')).status, dotfiles === 'deny' ? 403 : 404, 'staged data is never served')
    }
  })

  test('authorize', async (t, { vault, start, errors, reads, listFiles }) => {
    await vault.put('ada/1', 'one')
    const authorizers = {
      ada: (id) => id.startsWith('ada/'),
      eve: () => false,
      noResult: () => {},
      anonymous: () => Promise.reject(Object.assign(new Error('Log in'), { status: 401 })),
      broken: createFailingHook(),
    }
    const { get, send } = await start({ authorize: async (req, id) => authorizers[getRequestHeader(req, 'user')](id) })
    for (const [user, status] of Object.entries({ eve: 403, noResult: 403, anonymous: 401, broken: 500 })) {
      for (const response of [
        await get('/media/ada/1', { user }),
        await send('/media/ada/2', createPutOptions('x', { user })),
      ]) {
        t.equal(response.status, status, user)
        t.notMatch(String(response.body), 'password')
      }
    }
    t.equal((await get('/media/ada/2', { user: 'eve' })).status, 403, 'a 403 does not reveal whether a file exists')
    t.same([reads, listFiles(), errors.length], [[], ['ada', 'ada/1.ccr'], 2])
    t.equal(String((await get('/media/ada/1', { user: 'ada' })).body), 'one')
  })

  test("a hook's error code is never mistaken for an error about the object", async (t, {
    vault,
    start,
    errors,
    directory,
  }) => {
    await vault.put('a', 'text')
    const hooks = [
      [() => readKeyFile(join(directory, 'missing.key')), 'NOT_FOUND'],
      [() => vault.open('../acl'), 'INVALID_ID'],
      [() => vault.put('a', 'x', { overwrite: false }), 'EXISTS'],
      [() => vault.put('b', 'x', { size: 0 }), 'TOO_LARGE'],
    ]
    for (const name of ['id', 'authorize', 'key', 'context', 'metadata']) {
      let hook
      const options = { onError: (error) => errors.push(error), [name]: () => hook() }
      const { get, send } = await adapter.start(t, vault, {
        serve: name === 'metadata' ? {} : options,
        upload: options,
      })
      for (const [failingHook, code] of hooks) {
        hook = failingHook
        const requests = [
          () => send('/media/new', createPutOptions('x', { 'if-none-match': '*' })),
          () => get('/media/a'),
        ]
        for (const request of requests.slice(0, name === 'metadata' ? 1 : 2)) {
          t.same([(await request()).status, errors.splice(0).map(({ code }) => code)], [500, [code]], name)
        }
      }
    }
    const setHeaders = () => {
      throw Object.assign(new Error('No template'), { code: 'NOT_FOUND' })
    }
    t.equal((await (await start({}, { setHeaders })).get('/media/a')).status, 500)
    for (const asyncHook of [async () => setHeaders(), async (res) => res]) {
      t.equal((await (await start({}, { setHeaders: asyncHook })).get('/media/a')).status, 500)
      t.match(errors.at(-1), { name: 'TypeError', message: /"setHeaders" must be synchronous/ })
    }
  })

  test('a store error is always a 500, whatever its status', async (t, { start, errors }) => {
    const store = {
      ...memoryStore(),
      read: createFailingHook({ status: 403 }),
      write: createFailingHook({ status: 403 }),
    }
    const { get, send } = await start({}, {}, createVault({ store, key: generateKey() }))
    for (const { status, body } of [await get('/media/a'), await send('/media/a', createPutOptions('x'))]) {
      t.same([status, JSON.parse(body)], [500, { message: 'Internal Server Error' }])
    }
    t.equal(errors.length, 2)
  })

  test('the cache never opens a file for another tenant', async (t, { vault, start, errors }) => {
    await vault.put('house', 'under the key of the vault', { context: 'c' })
    const keys = { ada: generateKey().export(), bob: generateKey() }
    const { get, send } = await start({
      key: async (req) => keys[getRequestHeader(req, 'tenant')],
      context: (req) => getRequestHeader(req, 'context'),
    })
    const ada = { tenant: 'ada', context: 'c' }
    await send('/media/a', createPutOptions('hers', ada))
    for (const [headers, error] of [
      [{ ...ada, tenant: 'bob' }, { code: 'WRONG_KEY' }],
      [{ ...ada, tenant: 'bob', 'if-none-match': '*' }, { code: 'WRONG_KEY' }],
      [{ ...ada, context: 'd' }, { code: 'WRONG_CONTEXT' }],
      [{ tenant: 'ada' }, { message: /"context" must be a function that returns a context/ }],
    ]) {
      t.equal(String((await get('/media/a', ada)).body), 'hers')
      const rejected = await get('/media/a', headers)
      t.same([rejected.status, JSON.parse(rejected.body)], [500, { message: 'Internal Server Error' }])
      t.match(errors.pop(), error)
    }
    t.equal((await get('/media/house', { ...ada, tenant: 'unknown' })).status, 500, 'a missing key does not fall back')
  })

  test('a rekey keeps the ETag, and revokes the removed key', async (t, { vault, start, directory, key }) => {
    const [newKey, { etag }] = [generateKey(), await vault.put('a', 'text')]
    const [before, after] = [await start(), await start({ key: newKey })]
    t.equal((await before.get('/media/a')).status, 200)
    await rekey(join(directory, 'a.ccr'), { key, to: newKey })
    t.equal((await after.get('/media/a', { 'if-none-match': etag })).status, 304)
    t.equal((await before.get('/media/a')).status, 500)
  })

  test('onAccess is called once with the outcome of each request', async (t, {
    vault,
    start,
    errors,
    directory,
    listFiles,
  }) => {
    const events = []
    const { get, send, begin, respond } = await start({
      authorize: (req) => getRequestHeader(req, 'user') !== 'eve',
      onAccess: (event, req) =>
        events.push({ ...event, user: getRequestHeader(req, 'user'), error: event.error?.code }),
    })
    async function assertEvent(action, id, outcome, status, expectedFields) {
      await waitUntil(() => events.length > 0)
      const [event, ...others] = events.splice(0)
      t.hasStrict(
        { ...event, others },
        { action, id, outcome, status, ...expectedFields },
        `${action} ${outcome} ${status}`,
      )
      t.same(others, [])
      return event
    }
    await send('/media/a', createPutOptions(DATA, { user: 'ada' }))
    await assertEvent('write', 'a', 'complete', 201, { user: 'ada', bytes: DATA.length })
    await get('/media/a', { user: 'bob', range: 'bytes=5-9' })
    await assertEvent('read', 'a', 'complete', 206, { user: 'bob', range: { start: 5, end: 9 }, bytes: 5 })
    await get('/media/a')
    await assertEvent('read', 'a', 'complete', 200, { range: { start: 0, end: DATA.length - 1 }, bytes: DATA.length })
    await get('/media/a', { 'if-none-match': '*' })
    await assertEvent('read', 'a', 'complete', 304, { range: undefined, bytes: 0 })
    await get('/media/a', { range: 'bytes=99999999-' })
    await assertEvent('read', 'a', 'refused', 416)
    await get('/media/a', { user: 'eve' })
    await assertEvent('read', 'a', 'refused', 403, { error: 'FORBIDDEN' })
    await get('/media/none')
    await assertEvent('read', 'none', 'refused', 404)
    await send('/media/a', createPutOptions('x', { 'if-none-match': '*' }))
    await assertEvent('write', 'a', 'refused', 412, { error: 'EXISTS' })

    const upload = begin('/media/aborted', createPutOptions(undefined, { 'content-length': MiB }))
    upload.write(DATA.subarray(0, 300_000))
    await waitUntil(() => listFiles().length > 1)
    upload.destroy()
    await assertEvent('write', 'aborted', 'cancelled', 400)
    await vault.put('big', createSeededBytes(24 * MiB))
    ;(await respond('/media/big')).destroy()
    const { bytes } = await assertEvent('read', 'big', 'cancelled', 200)
    t.ok(bytes > 0 && bytes < 24 * MiB)
    t.same(errors, [], 'a client disconnect is not an error')

    const path = join(directory, 'a.ccr')
    writeFileSync(path, corruptDataFrame(readFileSync(path), 10))
    await get('/media/a')
    await assertEvent('read', 'a', 'failed', 200, { bytes: 10 * CHUNK_BYTES, error: 'CHUNK_DAMAGED' })
    await get('/media/a', { range: `bytes=${10 * CHUNK_BYTES}-` })
    await assertEvent('read', 'a', 'failed', 500, { bytes: 0, error: 'CHUNK_DAMAGED' })
    t.equal(errors.length, 2)
  })

  test("onAccess's own failure goes to onError, and does not affect the response", async (t, { start, errors }) => {
    const { get, send } = await start({ onAccess: createFailingHook() })
    t.equal((await send('/media/a', createPutOptions('text'))).status, 201)
    t.equal(String((await get('/media/a')).body), 'text')
    await t.resolves(waitUntil(() => errors.length === 2))
  })
}
