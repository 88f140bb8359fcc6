import { createHmac } from 'node:crypto'
import express from 'express'
import t from 'tap'
import { serve } from '../../lib/adapters/express/index.js'
import { createUrlSigner } from '../../lib/index.js'
import { createDiskVault, listen } from '../adapters/express/support.js'

const [SECRET, OLD_SECRET] = ['current', 'old'].map((name) => `${name}: a made-up secret of at least 32 bytes`)
const signer = createUrlSigner({ secret: SECRET })
const ONE_HOUR = { expiresIn: '1h' }

const getStatus = (url, method = 'GET', { authorize } = signer) =>
  authorize({ method, url }).then(
    () => 200,
    ({ status }) => status,
  )

t.test('the format of a link is stable, and it expires at its second', async (t) => {
  let now = 1500
  t.capture(Date, 'now', () => now)
  const message = '["chunkcrypt signed URL","GET","","/","a b","?","expires","=","3602"]'
  const link = `/a%20b?expires=3602&signature=${createHmac('sha256', SECRET).update(message).digest('hex')}`
  t.equal(await signer.sign('/a b', ONE_HOUR), link)
  now = 3_601_999
  t.equal(await getStatus(link), 200)
  now++
  t.equal(await getStatus(link), 410)
})

t.test('a link survives a URL parser, and other percent-encoding', async (t) => {
  for (const path of ['/é "{}|^`<>\\\t ', "/a?q=é 'x'\\&b[]=+", '/a?', '/@me/a:b~', '/😀//']) {
    const { href } = new URL(await signer.sign(path, ONE_HOUR), 'https://example.com')
    t.equal(await getStatus(href), 200, path)
    t.equal(await getStatus(href.replace(/%[\dA-F]{2}/g, (code) => code.toLowerCase()).replace('~', '%7E')), 200)
  }
})

t.test('no URL that a router could read differently is accepted', async (t) => {
  const link = await signer.sign('/media/a/b%5Cc?id=1', ONE_HOUR)
  for (const url of [
    link.replace('/a/', '/other/../a/'),
    link.replace('/a/', '/a%2F'),
    link.replace('%5C', '\\'),
    link.replace('%5C', '%255C'),
    link.replace('%5C', '%'),
    link.replace('?', '%3F'),
    link.replace('?', '?&'),
    link.replace('id=', 'id%3D'),
    link.replace('/a/b%5Cc', '/'),
    `//host${link}`,
    `${link}#`,
    `${link}\n`,
  ]) {
    t.equal(await getStatus(url), 403, url)
  }
  for (const method of ['POST', 'DELETE', 'PATCH']) t.equal(await getStatus(link, method), 403)
  const headLink = await signer.sign('/a', { ...ONE_HOUR, method: 'head' })
  t.same([await getStatus(headLink, 'HEAD'), await getStatus(headLink)], [200, 403])
})

t.test('the first secret signs, and each is accepted', async (t) => {
  const secret = Buffer.from(SECRET)
  const rotating = createUrlSigner({ secret: [secret, OLD_SECRET] })
  secret.fill(0)
  const oldLink = await createUrlSigner({ secret: OLD_SECRET }).sign('/a', ONE_HOUR)
  t.same([await getStatus(oldLink, 'GET', rotating), await getStatus(oldLink)], [200, 403])
  t.equal(await getStatus(await rotating.sign('/a', ONE_HOUR)), 200)
})

t.test('a link binds its mount path, and a refused one does not fall through', async (t) => {
  const { vault } = createDiskVault(t)
  await vault.put('a', 'text')
  const router = express.Router().use('/media', serve(vault, { authorize: signer.authorize }))
  const app = express()
    .use(['/v1', '/v2'], router)
    .use((req, res) => res.send('the next handler'))
    .use((error, req, res, next) => (error.status ? res.sendStatus(error.status) : next(error)))
  const { get } = await listen(t, app)
  const link = await signer.sign('/v1/media/a', ONE_HOUR)
  t.equal(String((await get(link)).body), 'text')
  t.has(await get(link.replace('v1', 'v2')), { status: 403 })
  const { restore } = t.capture(Date, 'now', () => 0)
  const expiredLink = await signer.sign('/v1/media/a', ONE_HOUR)
  restore()
  t.has(await get(expiredLink), { status: 410 })
})

t.test('invalid arguments', async (t) => {
  for (const secret of [undefined, '', 'secret', 'ab'.repeat(32), new Uint8Array(32), 7, [], [SECRET, undefined]])
    t.throws(() => createUrlSigner({ secret }), /"secret"/)
  for (const path of [7, 'a', '//a', 'https://a/b', '/a#b', '/a/../b', '/a/%2E?b', '/100%', '/a?b&expires=1'])
    await t.rejects(signer.sign(path, ONE_HOUR), /"path"/)
  for (const expiresIn of [undefined, 0, Infinity, '60'])
    await t.rejects(signer.sign('/a', { expiresIn }), /"expiresIn"/)
  await t.rejects(signer.sign('/a'), /"expiresIn"/)
  await t.rejects(signer.sign('/a', { ...ONE_HOUR, method: 'GET, PUT' }), /"method"/)
  await t.rejects(signer.authorize('/a'), /"request"/)
})
