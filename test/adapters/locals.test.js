/** The second argument of a fetch handler. */

import { setImmediate } from 'node:timers/promises'
import { Hono } from 'hono'
import { cors } from 'hono/cors'
import t from 'tap'
import { serve, upload } from 'chunkcrypt/fetch'
import { createDiskVault } from './express/support.js'

const createRequest = (init) => new Request('http://localhost/a', init)

t.test('each hook receives the locals of its own call as its last argument', async (t) => {
  const { vault, key } = createDiskVault(t)
  const calls = { ada: new Set(), bob: new Set() }
  const createHooks = (results) =>
    Object.fromEntries(
      Object.entries(results).map(([name, getResult]) => [
        name,
        (...parameters) => {
          const { user } = parameters.at(-1)
          const hasRequest = parameters.some((value) => value instanceof Request || value instanceof Headers)
          calls[user].add(`${name}/${parameters.length}/${hasRequest}`)
          return getResult(user)
        },
      ]),
    )
  const shared = {
    id: (user) => `${user}/c`,
    authorize: () => setImmediate(true),
    key: () => key,
    context: (user) => user,
    onAccess: () => Promise.reject(new Error('The log is full')),
    onError() {},
  }
  const PUT = upload(vault, createHooks({ ...shared, limit: () => 3, metadata() {}, beforePublish() {} }))
  const GET = serve(vault, createHooks({ ...shared, setHeaders() {} }))
  const users = Object.keys(calls)
  await Promise.all(users.map((user) => PUT(createRequest({ method: 'PUT', body: user }), { user })))
  const request = createRequest()
  t.same(await Promise.all(users.map(async (user) => (await GET(request, { user })).text())), users)
  await vault.idle()
  const expected =
    'authorize/3 beforePublish/3 context/3 id/2 key/3 limit/3 metadata/2 onAccess/3 onError/3 setHeaders/4'
  for (const user of users) t.equal([...calls[user]].sort().join(' ').replaceAll('/true', ''), expected)
})

for (const usesCors of [false, true]) {
  t.test(`in Hono, the headers of earlier middleware are kept${usesCors ? ', after cors()' : ''}`, async (t) => {
    const { vault } = createDiskVault(t)
    const authorize = (request, id) => id !== 'paid' || Promise.reject(new Response('Pay', { status: 402 }))
    const [send, receive] = [serve(vault, { authorize }), upload(vault, { prefix: '/' })]
    const app = new Hono()
    if (usesCors) app.use(cors())
    app.use((c, next) => {
      c.header('X-Request-Id', '7')
      c.header('Content-Security-Policy', "default-src 'self'")
      c.header('Cache-Control', 'no-store')
      for (const cookie of ['a=1', 'b=2']) c.header('Set-Cookie', cookie, { append: true })
      return next()
    })
    app.put('/*', (c) => receive(c.req.raw, c)).all('/*', (c) => send(c.req.raw, c))
    for (const [path, init, expectedStatus] of [
      ['/a.html', { method: 'PUT', body: Buffer.from('x') }, 201],
      ['/a.html', {}, 200],
      ['/a.html', { method: 'DELETE' }, 405],
      ['/none', {}, 404],
      ['/paid', {}, 402],
    ]) {
      const { status, headers } = await app.request(path, init)
      t.same([status, headers.get('x-request-id'), headers.getSetCookie()], [expectedStatus, '7', ['a=1', 'b=2']])
    }
    const { headers } = await app.request('/a.html')
    t.equal(headers.get('content-security-policy'), "default-src 'self', sandbox")
    t.equal(headers.get('cache-control'), 'no-store, no-transform')
  })
}
