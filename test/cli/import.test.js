import { once } from 'node:events'
import fs from 'node:fs'
import express from 'express'
import t from 'tap'
import { serve } from '../../lib/adapters/express/index.js'
import { createVault } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { listTreePaths, writeFileTree } from '../support/backups.js'
import { MiB, assertSameBytes } from '../support/common.js'
import { FILES, setUpImport, STORED_NAMES } from './support/import.js'

t.jobs = 2
t.setTimeout(300_000)

t.test('serve() reads what was imported', async (t) => {
  const { runImport, path, key } = setUpImport(t)
  fs.utimesSync(path('src/films/é 1.mp4'), 1e9, 1e9)
  t.match(await runImport(), { code: 0, ok: true, imported: 4, size: 2 * MiB + 13 })
  t.same(listTreePaths(path('data')), STORED_NAMES)
  const server = express()
    .use(serve(path('data'), { key }))
    .listen(0, '127.0.0.1')
  t.teardown(() => server.close().closeAllConnections())
  await once(server, 'listening')
  const response = await fetch(`http://127.0.0.1:${server.address().port}/films/é 1.mp4`)
  t.equal(response.headers.get('content-type'), 'video/mp4')
  t.equal(response.headers.get('last-modified'), fs.statSync(path('data/films/é 1.mp4.ccr')).mtime.toUTCString())
  assertSameBytes(t, Buffer.from(await response.arrayBuffer()), FILES['films/é 1.mp4'])
})

t.test('--bind-ids is compatible with a vault with bindIds', async (t) => {
  const { runImport, path, key } = setUpImport(t)
  t.match(await runImport(['-k', 'key', '--bind-ids']), { code: 0, imported: 4 })
  t.match(await runImport(['-k', 'key', '--bind-ids']), { code: 0, upToDate: 4 })
  const file = await createVault({ store: fileStore(path('data')), key, bindIds: true }).open('films/é 1.mp4')
  t.match(file.metadata, { name: 'é 1.mp4', type: 'video/mp4' })
  await file.close()
  t.match(await runImport(), { code: 1, failed: 4, stderr: /another key or context/ })
  t.match(await runImport(['-k', 'key', '-f']), { code: 0, imported: 4 })
})

t.test('import reports unsupported files, and imports the others', async (t) => {
  const { runImport, path } = setUpImport(t)
  writeFileTree(path('src'), { 'back\\slash': '', ['n'.repeat(252)]: '', 'secret.key': fs.readFileSync(path('key')) })
  fs.symlinkSync('../key', path('src/link'))
  const result = await runImport(['-k', 'src/secret.key'])
  t.match(result, { code: 1, imported: 4, leftOut: 2, stderr: /link" is a symbolic link[^]*secret.key" is a key file/ })
  t.same(result.failures, ['INVALID_ID src/back\\slash', `INVALID_ID src/${'n'.repeat(252)}`])
  t.same(listTreePaths(path('data')), STORED_NAMES)
})

t.test("--prefix stores the files under a tenant's prefix in a vault", async (t) => {
  const { runImport, path, key } = setUpImport(t)
  t.match(await runImport(['-k', 'key', '--bind-ids', '--prefix', 'acme/']), { code: 0, imported: 4 })
  t.match(await createVault({ store: fileStore(path('data')), key, bindIds: true }).verify('acme/a.txt'), { size: 4 })
})
