import t from 'tap'
import { serve } from '../../../lib/adapters/express/index.js'
import { generateKey } from '../../../lib/index.js'
import { createDiskVault, listen, EXPRESS_VERSIONS } from './support.js'

for (const [version, express] of EXPRESS_VERSIONS) {
  t.test(`${version}: id and authorize`, async (t) => {
    const { vault, reads } = createDiskVault(t)
    await vault.put('ada/1', 'one')
    const errors = []
    const authorizers = {
      ada: (id) => id.startsWith('ada/'),
      eve: () => false,
      noResult: () => {},
      anonymous: () => Promise.reject(Object.assign(new Error('Log in'), { status: 401 })),
      errorResult: () => Object.assign(new Error('Log in'), { status: 401 }),
      responseResult: () => new Response(null, { status: 401 }),
      broken: () => Promise.reject(new Error('database password')),
    }
    const options = {
      id: async ({ params }) => (params.n === 'none' ? undefined : `ada/${params.n}`),
      authorize: async (req, id) => authorizers[req.get('user')](id),
      onError: (error, req) => errors.push([error.message, req.path]),
    }
    const app = express().get('/:n', serve(vault, options), (req, res) => res.sendStatus(418))
    const { get } = await listen(t, app)
    for (const [user, status] of Object.entries({
      eve: 403,
      noResult: 403,
      anonymous: 401,
      errorResult: 401,
      responseResult: 401,
      broken: 500,
    })) {
      const response = await get('/1', { user })
      t.equal(response.status, status, user)
      t.notMatch(String(response.body), 'password')
    }
    t.equal((await get('/2', { user: 'eve' })).status, 403, 'a 403 does not reveal whether the file exists')
    t.same(reads, [])
    t.same(errors, [['database password', '/1']])
    t.equal(String((await get('/1', { user: 'ada' })).body), 'one')
    for (const path of ['/none', '/2', '/..%2Fada%2F1']) t.equal((await get(path, { user: 'ada' })).status, 418, path)
  })

  t.test(`${version}: error handlers receive the cause, and a failing onError is only logged`, async (t) => {
    const { vault } = createDiskVault(t)
    await vault.put('a', 'x', { key: generateKey() })
    const logged = t.capture(console, 'error')
    let handledError
    const app = express()
      .use('/failing', serve(vault, { onError: () => Promise.reject(new Error('The log is full')) }))
      .use(serve(vault))
      .use((error, req, res, next) => (error ? res.status(error.status).json((handledError = error)) : next()))
    const { get } = await listen(t, app)
    t.same(JSON.parse((await get('/a')).body), { status: 500, statusCode: 500, expose: false })
    t.same([handledError.code, handledError.cause.code], ['WRONG_KEY', 'WRONG_KEY'])
    t.equal((await get('/failing/a')).status, 500)
    t.match(
      logged.args().map((args) => args.at(-1)),
      [{ code: 'WRONG_KEY' }, { message: 'The log is full' }],
    )
  })
}
