import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { s3Store } from '../../lib/stores/s3.js'
import { copyTree } from '../../lib/tree/index.js'
import { ceph, minio, openTempStore, s3 } from '../support/stores/backends.js'
import { startServers } from '../support/servers.js'

t.setTimeout(600_000)
const key = generateKey()
const ID_SEQUENCES = [['a', 'a.ccr/b'], ['a.ccr/b', 'a'], ['.uploads/a'], ['a.versions/b'], ['a__XLDIR__/b']]
const listIds = async (vault) => (await Array.fromAsync(vault.list())).map(({ id }) => id)

for (const [backend, expectedRefusals] of [
  [s3, ['a.ccr/b', '.uploads/a', 'a.versions/b']],
  [minio, ['a.ccr/b', 'a__XLDIR__/b']],
  [ceph, []],
]) {
  t.test(`${backend.server} lists every id whose put resolved`, async (t) => {
    const servers = await startServers([backend.server])
    t.teardown(servers.stop)
    for (const ids of ID_SEQUENCES) {
      const { store, close } = await openTempStore(backend, servers.env)
      const vault = createVault({ store, key })
      for (const id of ids) {
        if (expectedRefusals.includes(id)) await t.rejects(vault.put(id, id), { code: 'INVALID_ID' }, id)
        else await vault.put(id, id)
      }
      t.same(await listIds(vault), ids.filter((id) => !expectedRefusals.includes(id)).sort())
      await close()
    }

    for (const id of ['a.ccr/b', '.uploads/a', 'a.versions/b', 'a__XLDIR__/b']) {
      const { store, driver, storeConfig, close } = await openTempStore(backend, servers.env)
      const [directory, name] = id.split('/')
      const prefix = `${storeConfig.name}/${directory}/`
      const nestedStore = s3Store(driver, { bucket: storeConfig.env.S3_BUCKET, prefix })
      const writing = createVault({ store: nestedStore, key }).put(name, id)
      const isRefused = expectedRefusals.includes(id)
      if (isRefused) await t.rejects(writing, { code: 'INVALID_ID' }, `a prefix that ends in ${directory}/`)
      else await writing
      t.same(await listIds(createVault({ store, key })), isRefused ? [] : [id])
      await close()
    }

    const { store, driver, storeConfig, close } = await openTempStore(backend, servers.env)
    const { name, env } = storeConfig
    const normalizedVault = createVault({ store, key })
    await normalizedVault.put('parent', 'parent')
    const nestedStore = s3Store(driver, { bucket: env.S3_BUCKET, prefix: `${name}/parent.ccr/x.versions/` })
    const nestedWrite = createVault({ store: nestedStore, key }).put('child', 'child')
    if (backend === ceph) await nestedWrite
    else await t.rejects(nestedWrite, { code: 'INVALID_ID' }, 'a prefix below an existing object')
    t.equal(String(await normalizedVault.get('parent')), 'parent', 'no probe has destroyed that object')

    await normalizedVault.put('a/user/other', 'other')
    for (const prefix of [`/${name}/a/`, `${name}//a/`, `${name}/./a/`, `${name}/b/../a/`, `${name}\\a/`]) {
      const vault = createVault({ store: s3Store(driver, { bucket: env.S3_BUCKET, prefix }), key })
      if (backend === minio && /\/\.*\//.test(prefix)) {
        await t.rejects(listIds(vault), { code: 'STORE_FAILED' }, `the server rejects the prefix ${prefix}`)
        continue
      }
      await vault.put('user/file', prefix)
      if (backend === ceph || (backend === minio && prefix.includes('\\'))) {
        t.same(await vault.removeAll({ prefix: 'user/' }), { removed: 1, failed: [] }, prefix)
        continue
      }
      const expectedError = { code: /^(INVALID_ID|STORE_FAILED)$/, message: /prefix/ }
      await t.rejects(listIds(vault), expectedError, `list with the prefix ${prefix}`)
      await t.rejects(vault.removeAll({ prefix: 'user/' }), expectedError, `removeAll with the prefix ${prefix}`)
      await t.rejects(vault.rekey(), expectedError, `rekey with the prefix ${prefix}`)
      t.equal((await vault.stat('user/file')).size, prefix.length, 'the object is still readable')
    }

    const [source, destination] = [`${name}/c/d/`, `/${name}/c/`].map((prefix) =>
      s3Store(driver, { bucket: env.S3_BUCKET, prefix }),
    )
    const sourceVault = createVault({ store: source, key })
    for (const id of ['file', 'd/file']) await sourceVault.put(id, id)
    if (backend === ceph) t.match(await copyTree(source, destination), { copied: 2 })
    else await t.rejects(copyTree(source, destination), { code: 'SAME_FILE' }, 'the normalized prefixes overlap')
    t.equal((await sourceVault.stat('file')).size, 'file'.length, 'the source is unchanged')
    await close()
  })
}
