import * as sdk from '@aws-sdk/client-s3'
import { randomUUID } from 'node:crypto'
import t from 'tap'
import { s3Store } from '../../lib/stores/s3.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { useServer } from '../support/store-conformance/server.js'
import { ceph, minio, s3 } from '../support/stores/backends.js'

t.setTimeout(900_000)

/** Their order as bytes differs from their order as paths, and some change if they are decoded twice. */
const IDS = [
  ...['a b', 'a+b', 'a%20b', 'caf%C3%A9', 'cafe', 'caff', 'é'],
  ...['d', 'd/x', 'd-x', 'd x/a', 'd/y', 'd/y/z', 'd/y-1/q', 'e/1', 'e.old/1', 'e-2/1', 'e-2/2'],
]
const REMOVED_IDS = ['a+b', 'caf%C3%A9', 'd-x', 'e/1', 'r']

for (const [serverName, backend] of Object.entries({ SeaweedFS: s3, MinIO: minio, Ceph: ceph })) {
  t.test(`on ${serverName}, every noncurrent version is listed once, wherever a page ends`, async (t) => {
    t.setTimeout(300_000)
    const { env } = await useServer(t, backend)
    const client = createTestS3Client(env, { requestChecksumCalculation: 'WHEN_REQUIRED' })
    t.teardown(() => client.destroy())
    const Bucket = `versions-${randomUUID()}`
    const sendCommand = (name, input) => client.send(new sdk[`${name}Command`]({ Bucket, ...input }))
    await sendCommand('CreateBucket')
    await sendCommand('PutBucketVersioning', { VersioningConfiguration: { Status: 'Enabled' } })
    const [expectedVersions, createdVersions] = [[], []]
    async function createVersions(id) {
      const Key = `root/${id}.ccr`
      const noncurrent = await sendCommand('PutObject', { Key, Body: 'old' })
      const current = await (REMOVED_IDS.includes(id)
        ? sendCommand('DeleteObject', { Key })
        : sendCommand('PutObject', { Key, Body: 'new' }))
      expectedVersions.push(`${id}.ccr ${noncurrent.VersionId}`)
      createdVersions.push(...[noncurrent, current].map(({ VersionId }) => ({ Key, VersionId })))
    }
    for (const id of IDS) await createVersions(id)

    let pageSize
    const setPageSize = (next, context) => (args) =>
      next(
        context.commandName === 'ListObjectVersionsCommand'
          ? { ...args, input: { ...args.input, MaxKeys: pageSize } }
          : args,
      )
    client.middlewareStack.add(setPageSize, { step: 'initialize' })
    const store = s3Store(client, { bucket: Bucket, prefix: 'root/' })
    async function checkListing() {
      const versions = await Array.fromAsync(store.listOldVersions(), ({ name, versionId }) => `${name} ${versionId}`)
      t.same(versions.sort(), expectedVersions.toSorted(), `pages of ${pageSize}`)
    }
    for (pageSize of [1, 3, 7]) await checkListing()

    // The key "r.ccr" is a prefix of the others. Their 8 entries follow the first 34 of the listing.
    for (const id of ['r', 'r.ccr', 'r.ccr-1', 'r.ccr.d/x']) await createVersions(id)
    for (pageSize of [9, 12, 36, 37, 38]) await checkListing()
    pageSize = 5
    await t.rejects(checkListing(), { code: 'STORE_FAILED', message: /may omit versions of "root\/r.ccr"/ })

    for (const version of createdVersions) await sendCommand('DeleteObject', version)
    await sendCommand('DeleteBucket')
  })
}
