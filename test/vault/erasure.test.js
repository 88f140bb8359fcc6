import { spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs'
import fs from 'node:fs/promises'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { compileFunction } from 'node:vm'
import { Upload } from '@tus/server'
import t from 'tap'
import { tusStore } from '../../lib/adapters/tus/index.js'
import { ChunkcryptError, createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { matchArgumentError, createTempDirectory } from '../support/common.js'
import { createMinimalStore } from '../support/stores/minimal-store.js'
import { listVaultIds, interceptMutations, readObjectText } from '../support/vault-suite.js'
import { bindToTusRequest } from '../support/tus-request.js'

const key = generateKey()
const listDirectory = (directory) => readdirSync(directory, { recursive: true }).sort()

t.test('removeAll removes a prefix, with no key', async (t) => {
  for (const store of [memoryStore(), createMinimalStore()]) {
    const writer = createVault({ store, key })
    for (const id of ['acme', 'acme/a', 'acme/b/c', 'acme2/a', 'zeta/a']) await writer.put(id, id)
    t.same(await createVault({ store }).removeAll({ prefix: 'acme/' }), { removed: 2, failed: [] })
    t.same((await listVaultIds(writer)).sort(), ['acme', 'acme2/a', 'zeta/a'])
    t.same(await writer.removeAll({ prefix: 'acme/' }), { removed: 0, failed: [] })
  }
})

t.test('the prefix is required, and cannot be empty', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  await vault.put('a', 'text')
  for (const options of [undefined, 'a', {}, { prefix: '' }, { prefix: undefined }, { prefx: 'a' }]) {
    await t.rejects(vault.removeAll(options), matchArgumentError(/"(options|prefix)"/))
  }
  await t.rejects(vault.removeAll({ prefix: 'a/', signal: AbortSignal.abort() }), { name: 'AbortError' })
  t.same(await listVaultIds(vault), ['a'])
})

t.test('removeAll reports failed removals, and continues', async (t) => {
  const store = memoryStore()
  const error = new ChunkcryptError('STORE_FAILED', 'No.')
  const failingStore = interceptMutations(
    store,
    (method, id) => method === 'remove' && id === 'a/1' && Promise.reject(error),
  )
  const vault = createVault({ store: { ...failingStore, keepsOldVersions: async () => true }, key })
  for (const id of ['a/1', 'a/2']) await vault.put(id, id)
  t.same(await vault.removeAll({ prefix: 'a/' }), {
    removed: 1,
    failed: [{ id: 'a/1', error }],
    oldVersionsRemain: true,
  })
})

t.test('it leaves no directory, unfinished upload or record, even once the key is revoked', async (t) => {
  const directory = createTempDirectory(t)
  const keys = { acme: generateKey(), zeta: generateKey() }
  const vault = createVault({ store: fileStore(directory), key: (id) => keys[id.split('/')[1]] })
  const tus = tusStore(vault, { id: ({ metadata }) => metadata.path })
  const { create, write } = await bindToTusRequest(tus)
  async function createUpload(id, path, text) {
    await create(new Upload({ id, size: 4, offset: 0, metadata: { path, filename: 'Jane Doe.pdf' } }))
    await write(Readable.from([Buffer.from(text)]), id, 0)
  }
  await createUpload('finished', 'tenants/acme/Jane Doe/1', 'text')
  await createUpload('unfinished', 'tenants/acme/Jane Doe/2', 'te')
  await createUpload('other', 'tenants/zeta/1', 'te')

  delete keys.acme
  t.same(await vault.removeAll({ prefix: 'tenants/acme/' }), { removed: 1, failed: [] })
  for (const id of ['finished', 'unfinished']) await t.rejects(tus.getUpload(id), { status_code: 404 })
  await write(Readable.from([Buffer.from('xt')]), 'other', 2)
  t.equal(await readObjectText(vault, 'tenants/zeta/1'), 'text', "another tenant's upload continues")
  t.notMatch(listDirectory(directory).join(), /acme|Jane/)

  await vault.removeAll({ prefix: 'tenants/zeta/' })
  t.same(listDirectory(directory), [])
})

t.test('the documented erasure leaves no temporary file or directory of a killed upload', async (t) => {
  const directory = createTempDirectory(t)
  const vault = createVault({ store: fileStore(directory), key })
  await vault.put('acme/Jane Doe/1', 'text')
  const script = `
    import { createVault, generateKey } from '${import.meta.resolve('../../lib/index.js')}'
    import { fileStore } from '${import.meta.resolve('../../lib/stores/file.js')}'
    const vault = createVault({ store: fileStore(process.argv[1]), key: generateKey() })
    async function* generateChunks() {
      for (let index = 0; index < 3; index++) yield Buffer.alloc(2 ** 20)
    }
    await vault.put('acme/Jane Doe/2', generateChunks(), { beforePublish: () => process.kill(process.pid, 'SIGKILL') })`
  spawnSync(process.execPath, ['--input-type=module', '--eval', script, directory])
  t.match(listDirectory(directory).join(), /Jane Doe.\.chunkcrypt-.*\.tmp/)

  const guide = readFileSync(new URL('../../docs/production.md', import.meta.url), 'utf8')
  const section = guide.split('\n## ').find((text) => text.startsWith('Erasing a tenant'))
  for (const [, call] of section.matchAll(/`(vault\.[^`]+)`/g))
    await compileFunction(`return ${call}`, ['vault'])(vault)
  t.same(listDirectory(directory), [])
})

t.test('removeAll preserves foreign files and the directories of other prefixes', async (t) => {
  const directory = createTempDirectory(t)
  for (const name of ['acme/empty/deep', 'acme/kept', 'other']) mkdirSync(join(directory, name), { recursive: true })
  writeFileSync(join(directory, 'acme/kept/notes.txt'), '')
  await createVault({ store: fileStore(directory) }).removeAll({ prefix: 'acme/' })
  t.same(listDirectory(directory), ['acme', join('acme', 'kept'), join('acme', 'kept', 'notes.txt'), 'other'])
})

t.test('a write survives the removal of the empty directory that it is about to use', async (t) => {
  for (const [method, pathPattern] of [
    ['open', /\.chunkcrypt-/],
    ['link', /\.chunkcrypt-/],
    ['mkdir', /\.lock$/],
  ]) {
    const directory = createTempDirectory(t)
    if (method === 'open') mkdirSync(join(directory, 'tenants'))
    const vault = createVault({ store: fileStore(directory), key })
    // Without hard links, a write to an unused id acquires the lock too.
    if (method === 'mkdir') t.capture(fs, 'link', () => Promise.reject(Object.assign(new Error(), { code: 'EPERM' })))
    const originalMethod = fs[method]
    let erasureCount = 0
    fs[method] = async (path, ...args) => {
      if (pathPattern.test(path) && erasureCount++ === 0) await vault.removeAll({ prefix: 'tenants/acme/' })
      return originalMethod(path, ...args)
    }
    await vault.put('tenants/a', 'text').finally(() => (fs[method] = originalMethod))
    t.same([erasureCount, await readObjectText(vault, 'tenants/a')], [2, 'text'], method)
  }
})

t.test('remove with an aborted signal keeps the object', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  await vault.put('a', 'text')
  for (const ifMatch of [undefined, '*']) {
    await t.rejects(vault.remove('a', { ifMatch, signal: AbortSignal.abort() }), { name: 'AbortError' })
  }
  t.match(await vault.verify('a'), { size: 4 })
})
