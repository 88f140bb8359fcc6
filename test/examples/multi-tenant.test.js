import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createTusClient, listAllIds } from '../adapters/tus/support.js'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { waitForListening } from '../support/listening.js'
import { ROOT } from '../support/suite.js'

const directory = createTempDirectory(t)
const secretsPath = join(directory, 'secrets.json')
const startServer = () =>
  startProcess(process.execPath, [join(ROOT, 'examples/multi-tenant/server.ts')], {
    env: { PORT: '0', DATA_DIR: directory },
  })
const { url, stop } = await waitForListening(t, startServer())

function createClient(token) {
  const headers = { Authorization: `Bearer ${token}` }
  async function send(method, path, body) {
    const response = await fetch(url + path, { method, headers, body })
    return { status: response.status, text: await response.text() }
  }
  const list = async (query = '') => JSON.parse((await send('GET', `/files${query}`)).text)
  return { send, list, tus: createTusClient(`${url}/uploads`, headers) }
}

function createForm(...names) {
  const form = new FormData()
  for (const name of names) form.append('file', new Blob([name]), name)
  return form
}

const { tenants } = JSON.parse(readFileSync(secretsPath, 'utf8'))
const [acme, zeta] = tenants.map(({ token }) => createClient(token))
const anonymous = createClient('unknown')

t.test('a tenant stores, lists, reads and removes its files', async (t) => {
  t.has(await acme.send('PUT', '/files/acme/reports/q1%20%C3%A9%3F', 'secret'), { status: 201 })
  t.has(await acme.send('POST', '/files', createForm('a', 'b')), { status: 201 })
  t.has(await acme.send('POST', '/files', createForm('c', '.hidden')), { status: 400 })
  const { headers } = await acme.tus.post(2, { filename: 'resumed' }, 'ok')
  t.same(await acme.send('GET', `/files/${headers.get('file-id')}`), { status: 200, text: 'ok' })
  t.has(await acme.send('DELETE', '/files/acme/b'), { status: 204 })
  t.has(await acme.send('GET', '/files/acme/b'), { status: 404 })
  t.same(await acme.list(), ['acme/a', 'acme/reports/', 'acme/resumed'])
  t.same(await acme.list('?after=acme/reports/'), ['acme/resumed'])
  t.same(await acme.list('?prefix=acme/reports/'), ['acme/reports/q1 é?'])
})

t.test("no route reaches another tenant's files", async (t) => {
  const upload = await acme.tus.create(2, { filename: 'unfinished' })
  for (const [{ send, tus }, status] of [
    [zeta, 403],
    [anonymous, 401],
  ]) {
    for (const id of ['acme/a', 'acme/missing', 'zeta2/a']) {
      for (const method of ['GET', 'HEAD', 'PUT', 'DELETE']) t.has(await send(method, `/files/${id}`), { status })
      t.has(await send('POST', `/links/${id}`), { status })
    }
    for (const prefix of ['acme/', '', 'zeta']) t.has(await send('GET', `/files?prefix=${prefix}`), { status })
    for (const reply of [await tus.head(upload), await tus.patch(upload, 0, 'no'), await tus.remove(upload)])
      t.has(reply, { status })
  }
  const escapingId = 'zeta/..%2Facme/a'
  for (const method of ['PUT', 'DELETE']) t.has(await zeta.send(method, `/files/${escapingId}`), { status: 400 })
  t.has(await zeta.send('GET', `/files/${escapingId}`), { status: 400 })
  t.has(await zeta.send('POST', `/links/${escapingId}`), { status: 400 })
  t.notMatch((await zeta.send('GET', '/files?prefix=zeta/../acme/')).text, 'resumed')
  t.has(await zeta.tus.post(2, { filename: '../acme/a' }, 'no'), { status: 400 })
  await zeta.send('POST', '/files', createForm('../acme/a'))
  t.same(await acme.send('GET', '/files/acme/a'), { status: 200, text: 'a' })
  t.has(await acme.tus.head(upload), { status: 200, offset: 0 })
})

t.test('a link shares one file', async (t) => {
  const link = JSON.parse((await acme.send('POST', '/links/acme/reports/q1%20%C3%A9%3F')).text).url
  t.same(await anonymous.send('GET', link), { status: 200, text: 'secret' })
  t.has(await anonymous.send('GET', link.replace(/reports[^?]*/, 'a')), { status: 403 })
  t.has(await anonymous.send('PUT', link, 'replaced'), { status: 405 })
  t.has(await acme.send('POST', '/links/acme/missing'), { status: 404 })
})

t.test("a tenant's key opens only its own files", async (t) => {
  const [acmeVault, zetaVault] = tenants.map(({ key }) =>
    createVault({ store: fileStore(join(directory, 'files')), key }),
  )
  const ids = (await listAllIds(acmeVault)).filter((id) => id.startsWith('acme/'))
  t.equal(ids.length, 3)
  for (const id of ids) {
    await t.resolves(acmeVault.verify(id))
    await t.rejects(zetaVault.get(id), { code: 'WRONG_KEY' })
  }
})

t.test('it logs access without secrets, stops cleanly, and creates no new keys beside existing files', async (t) => {
  const { code, stdout, stderr } = await stop()
  t.same([code, stderr], [0, ''])
  t.match(stdout, '{"tenant":"zeta","action":"write","id":"acme/unfinished","outcome":"refused"')
  for (const { token, key } of tenants) t.notOk(stdout.includes(token) || stdout.includes(key))
  rmSync(secretsPath)
  t.match(await startServer().done, { code: 1, stderr: /secrets\.json is missing/ })
})
