/** The tests of signed URLs that every adapter must pass. */

import { createUrlSigner } from '../../../lib/index.js'
import { createDiskVault, createFormRequest } from '../../adapters/express/support.js'

const SECRET = 'a made-up secret of at least 32 bytes'

/** @param {import('tap').Test} t */
export function testSignedUrls(t, adapter) {
  function test(name, run) {
    t.test(`${adapter.name}: ${name}`, async (t) => {
      const { vault } = createDiskVault(t)
      const { sign, authorize } = createUrlSigner({ secret: SECRET })
      const access = { authorize }
      const client = await adapter.start(t, vault, { serve: access, upload: access, uploadForm: access })
      for (const id of ['a', 'other']) await vault.put(id, 'original')
      await run(t, { ...client, vault, sign: (path, options) => sign(path, { expiresIn: '1h', ...options }) })
    })
  }

  test('a signed GET link allows GET and HEAD of its own URL only', async (t, { get, send, sign, vault }) => {
    const link = await sign('/media/a?version=1')
    t.equal(String((await get(link, { range: 'bytes=1-3' })).body), 'rig')
    t.has(await send(link, { method: 'HEAD' }), { status: 200 })
    t.has(await send(link, { method: 'PUT', body: 'replaced' }), { status: 403 })
    for (const path of [
      '/media/a',
      link.replace('/a?', '/other?'),
      link.replace('version=1', 'version=2'),
      link.replace('?', '?list&'),
      link.replace('expires=', 'expires=9'),
      `${link}&list`,
      link.slice(0, -2),
    ]) {
      t.has(await get(path), { status: 403 }, path)
    }
    t.equal(String(await vault.get('a')), 'original')
  })

  test('a signed PUT link allows only that upload', async (t, { get, send, sign, vault }) => {
    const link = await sign('/media/a', { method: 'PUT' })
    t.has(await get(link), { status: 403 })
    t.has(await send(link.replace('/a?', '/other?'), { method: 'PUT', body: 'new' }), { status: 403 })
    t.has(await send(link, { method: 'PUT', body: 'new' }), { status: 201 })
    t.same([await vault.get('a'), await vault.get('other')].map(String), ['new', 'original'])
  })

  test('a signed POST link allows only that form', async (t, { send, sign, vault }) => {
    const [link, form] = [await sign('/forms/a', { method: 'POST' }), createFormRequest(['file', 'a.txt', 'new'])]
    t.has(await send(link.replace('/a?', '/other?'), form), { status: 403 })
    t.has(await send(link, form), { status: 201 })
    t.same([await vault.get('a'), await vault.get('other')].map(String), ['new', 'original'])
  })

  test('a signed link works for a percent-encoded id', async (t, { get, send, sign, vault }) => {
    for (const id of ["a b/é+&=?#'[].txt", '100%25']) {
      const path = `/media/${id.split('/').map(encodeURIComponent).join('/')}`
      t.has(await send(await sign(path, { method: 'PUT' }), { method: 'PUT', body: id }), { status: 201 })
      t.same([(await get(await sign(path))).body, await vault.get(id)].map(String), [id, id])
    }
  })

  test('an expired link is a 410, and a forged one a 403', async (t, { get, sign }) => {
    const restoreClock = t.capture(Date, 'now', () => 0).restore
    const link = await sign('/media/a')
    restoreClock()
    const expired = await get(link)
    t.match([expired.status, JSON.parse(expired.body)], [410, { code: 'FORBIDDEN', message: /has expired/ }])
    t.has(await get(link.replace('/a?', '/other?')), { status: 403 })
  })
}
