// Resumable uploads on servers that ignore some conditions.
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { startTusServer } from '../adapters/tus/support.js'
import { MiB, createSeededBytes } from '../support/common.js'
import { startServers } from '../support/servers.js'
import { listIds } from '../support/store-conformance/helpers.js'
import { ceph, minio, openTempStore } from '../support/stores/backends.js'

t.setTimeout(600_000)

async function startUploadServer(t, backend, singleWriter) {
  const servers = await startServers([backend.server])
  t.teardown(servers.stop)
  const { store, close } = await openTempStore(backend, servers.env, { singleWriter })
  const vault = createVault({ store, key: generateKey() })
  return { store, vault, close, ...(await startTusServer(t, vault, { id: () => 'a', segmentSize: '16mb' })) }
}

t.test('MinIO without singleWriter refuses an upload at its creation', async (t) => {
  const { store, post, errors, close } = await startUploadServer(t, minio, false)
  t.equal((await post(10)).status, 500)
  t.match(errors, [{ code: 'UNSUPPORTED', message: /singleWriter/ }])
  t.same(await listIds(store), [])
  await close()
})

for (const [backend, singleWriter] of [
  [minio, true],
  [ceph, false],
]) {
  t.test(`${backend.server} with singleWriter: ${singleWriter} stores an upload of more than one part`, async (t) => {
    const { vault, create, patch, close } = await startUploadServer(t, backend, singleWriter)
    const content = createSeededBytes(9 * MiB)
    t.match(await patch(await create(content.length), 0, content), { status: 204, offset: content.length })
    const file = await vault.open('a')
    t.equal(Buffer.compare(await file.read(), content), 0)
    await file.close()
    await close()
  })
}
