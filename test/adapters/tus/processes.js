// Tests for every store that several processes can share.

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { createVault, generateKey } from '../../../lib/index.js'
import { createStagingVault } from '../../../lib/vault/vault.js'
import { createSeededBytes, assertSameBytes, readObject } from '../../support/common.js'
import { getFuzzSettings } from '../../support/seeded.js'
import { createTusClient, listAllIds, SEGMENT_BYTES, startTusServer, uploadWithClient } from './support.js'

/**
 * @param {import('tap').Test} t
 * @param {{ store: any, storeConfig: import('../../support/stores/open.js').StoreConfig }} opened
 * @param {{ killEvery?: number }} [options] Above 1, the server is killed at a seeded sample of the steps.
 */
export function defineProcessTests(t, { store, storeConfig }, { killEvery = 1 } = {}) {
  const key = generateKey().export()
  const vault = createVault({ store, key, bindIds: true })
  const longTimeout = { timeout: 900_000 }

  async function startProcess(t, killAt = 0) {
    const env = {
      ...process.env,
      NODE_OPTIONS: '',
      SETTINGS: JSON.stringify({ storeConfig, key, segmentSize: SEGMENT_BYTES }),
    }
    const child = fork(new URL('server-process.js', import.meta.url), { env, execArgv: [] })
    t.teardown(() => child.kill())
    const [port] = await once(child, 'message')
    child.send({ killAt })
    await once(child, 'message')
    const endpoint = `http://127.0.0.1:${port}/uploads`
    return { child, endpoint, ...createTusClient(endpoint) }
  }

  t.test(
    'any process can handle the next request, and exactly one of two requests for an offset succeeds',
    longTimeout,
    async (t) => {
      const servers = await Promise.all([startProcess(t), startProcess(t)])
      const upload = await servers[0].create(6 * 50_000, { filename: 'raced' })
      const accepted = []
      for (let round = 0; round < 6; round++) {
        const bodies = servers.map((_, index) => createSeededBytes(50_000, `${round} ${index}`))
        const replies = await Promise.all(
          servers.map((server, index) => server.patch(upload, round * 50_000, bodies[index])),
        )
        t.same(replies.map(({ status }) => status).sort(), [204, 409])
        accepted.push(bodies[replies.findIndex(({ status }) => status === 204)])
      }
      assertSameBytes(t, await readObject(vault, 'raced'), Buffer.concat(accepted))
    },
  )

  for (const uploadLengthDeferred of killEvery === 1 ? [false, true] : [false]) {
    const title = `after a kill at any step, the upload finishes on another server${uploadLengthDeferred ? ', length deferred' : ''}`
    t.test(title, longTimeout, async (t) => {
      const bytes = createSeededBytes(2 * SEGMENT_BYTES + 100)
      const survivor = await startProcess(t)
      const offsets = new Set()
      for (let killAt = 1 + (getFuzzSettings(1).seed % killEvery), killed = true; killed; killAt += killEvery) {
        const filename = `${uploadLengthDeferred}-${killAt}`
        const options = { metadata: { filename }, uploadLengthDeferred, chunkSize: 10 * SEGMENT_BYTES }
        const { child, endpoint } = await startProcess(t, killAt)
        let upload
        const onAfterResponse = (request, response) => void (upload ??= response.getHeader('Location').split('/').pop())
        killed = await uploadWithClient(bytes, { ...options, endpoint, onAfterResponse }).then(
          () => !child.kill(),
          () => true,
        )
        if (child.exitCode === null && child.signalCode === null) await once(child, 'exit')
        t.equal(child.signalCode, killed ? 'SIGKILL' : 'SIGTERM')

        const published = await vault.inspect(filename).catch(({ code }) => void t.equal(code, 'NOT_FOUND'))
        if (published) assertSameBytes(t, await readObject(vault, filename), bytes, 'a published file is complete')
        if (upload) {
          const { status, offset } = await survivor.head(upload)
          t.equal(status, 200)
          t.ok(offset < bytes.length || published, 'it is reported as finished only once it is published')
          offsets.add(`${offset}${published ? ' published' : ''}`)
        }
        const target = upload ? { uploadUrl: `${survivor.endpoint}/${upload}` } : { endpoint: survivor.endpoint }
        await uploadWithClient(bytes, { ...options, ...target })
        assertSameBytes(t, await readObject(vault, filename), bytes, `step ${killAt}`)
        if (published) t.equal((await vault.inspect(filename)).etag, published.etag, 'it is not published twice')
      }
      if (killEvery > 1) return
      const { length } = bytes
      const expectedStates = [
        0,
        SEGMENT_BYTES,
        2 * SEGMENT_BYTES,
        length - 1,
        `${length - 1} published`,
        `${length} published`,
      ].map(String)
      t.same(
        expectedStates.filter((state) => !offsets.has(state)),
        [],
        'every state was reached',
      )
    })
  }

  t.test('staged data is hidden, survives a rotation, and is swept when it expires', longTimeout, async (t) => {
    const bytes = createSeededBytes(3 * SEGMENT_BYTES)
    const listed = await listAllIds(vault)
    const before = await startTusServer(t, vault, { id: () => 'rotated' })
    const [upload, abandoned] = [await before.create(bytes.length), await before.create(bytes.length)]
    for (const uploadId of [upload, abandoned]) await before.patch(uploadId, 0, bytes.subarray(0, 100_000))
    t.same(await listAllIds(vault), listed)

    const newKey = generateKey()
    t.has(await createVault({ store, key: newKey, oldKeys: key, bindIds: true }).rekey(), { failed: { length: 0 } })
    const rotated = createVault({ store, key: newKey, bindIds: true })
    const after = await startTusServer(t, rotated)
    t.has(await after.patch(upload, 100_000, bytes.subarray(100_000)), { status: 204, offset: bytes.length })
    assertSameBytes(t, await readObject(rotated, 'rotated'), bytes)

    t.equal(await after.server.cleanUpExpiredUploads(), 0)
    t.has(await after.head(abandoned), { status: 200, offset: 100_000 })
    await new Promise((resolve) => setTimeout(resolve, 1100))
    t.ok(await (await startTusServer(t, rotated, { expiration: 1 })).server.cleanUpExpiredUploads())
    t.same(await listAllIds(createStagingVault(rotated)), [])
    t.has(await after.head(abandoned), { status: 404 })
    t.same(await listAllIds(vault), [...listed, 'rotated'].sort())
  })
}
