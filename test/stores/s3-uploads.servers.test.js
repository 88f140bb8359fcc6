// A proxy corrupts the body of an upload, or hides the result of its completion. A sweep aborts unfinished uploads.
import { CreateMultipartUploadCommand, ListMultipartUploadsCommand } from '@aws-sdk/client-s3'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { s3Store } from '../../lib/stores/s3.js'
import { getMarkerKey } from '../../lib/stores/s3/heartbeat.js'
import { MiB, createSeededBytes } from '../support/common.js'
import { startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { getOutcomeCode } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { s3 } from '../support/stores/backends.js'

const { env, open } = await useServer(t, s3)
const key = generateKey()
const COMPLETE = /^POST \S+\.ccr\?\S*uploadId=/
const ABORT = /^DELETE \S+\.ccr\?\S*uploadId=/

/** With `hasPrefix: false`, no request precedes that of an unconditional write. */
async function openProxiedVault(t, { hasPrefix = true } = {}) {
  const { store, storeConfig } = await open(t)
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  const client = createTestS3Client({ ...env, S3_ENDPOINT: gateway.url }, { maxAttempts: 1 })
  t.teardown(() => client.destroy())
  const directory = `${storeConfig.name}/`
  const proxied = s3Store(client, { bucket: env.S3_BUCKET, prefix: hasPrefix ? directory : '', partSize: 5 * MiB })
  const id = hasPrefix ? 'a' : `${directory}a`
  return { gateway, id, vault: createVault({ store: proxied, key }), directVault: createVault({ store, key }) }
}

for (const size of [100_000, 6 * MiB]) {
  t.test(`a corrupt upload of ${size} bytes fails, and the old object stays`, async (t) => {
    const { gateway, vault, directVault } = await openProxiedVault(t)
    await vault.put('a', 'old')
    gateway.fault = ({ method }) => (method === 'PUT' ? { flipRequestOffset: 50_000 } : undefined)
    await t.rejects(vault.put('a', createSeededBytes(size)), { code: 'STORE_FAILED' })
    t.equal(await getOutcomeCode(directVault.verify('a')), 'ok')
  })
}

t.test("a corrupt upload is repeated if it was the store's first request", async (t) => {
  const { gateway, id, vault } = await openProxiedVault(t, { hasPrefix: false })
  gateway.fault = () => (gateway.requests.length === 1 ? { flipRequestOffset: 50_000 } : undefined)
  await vault.put(id, createSeededBytes(100_000))
  t.match(gateway.requests, [/^PUT /, /^PUT /])
  t.equal(await getOutcomeCode(vault.verify(id)), 'ok')
})

t.test("a corrupt upload fails if it was the store's first request, and its retry is corrupt too", async (t) => {
  const { gateway, id, vault } = await openProxiedVault(t, { hasPrefix: false })
  gateway.fault = () => ({ flipRequestOffset: 50_000 })
  await t.rejects(vault.put(id, createSeededBytes(100_000)), { code: 'STORE_FAILED', message: /BadDigest/ })
})

t.test('an upload is not aborted while its completion may be running', async (t) => {
  const { gateway, vault, directVault } = await openProxiedVault(t)
  gateway.fault = ({ method, url }) => (COMPLETE.test(`${method} ${url}`) ? { status: 504, body: '' } : undefined)
  await t.rejects(vault.put('a', createSeededBytes(5 * MiB)), {
    code: 'STORE_FAILED',
    message: /not known whether "a" was stored.*a sweep removes them/,
  })
  t.notOk(gateway.requests.some((request) => ABORT.test(request)))
  t.match(await directVault.sweep({ olderThan: 0 }), { removed: 1 })
})

t.test('an upload is not aborted if its completion has published it without a response', async (t) => {
  const { gateway, vault, directVault } = await openProxiedVault(t)
  gateway.fault = ({ method, url }) => (COMPLETE.test(`${method} ${url}`) ? 'reply' : undefined)
  await vault.put('a', createSeededBytes(5 * MiB))
  t.notOk(gateway.requests.some((request) => ABORT.test(request)))
  t.equal(await getOutcomeCode(directVault.verify('a')), 'ok')
})

t.test('a sweep removes the uploads of every page of the listing', async (t) => {
  const { storeConfig } = await open(t)
  const [Bucket, prefix] = [env.S3_BUCKET, `${storeConfig.name}/`]
  const client = createTestS3Client(env)
  t.teardown(() => client.destroy())
  const createUpload = (Key) => client.send(new CreateMultipartUploadCommand({ Bucket, Key }))
  for (const id of ['a', 'a b', 'a+b', 'a/b'])
    await createUpload(getMarkerKey(await createUpload(`${prefix}${id}.ccr`)))
  client.middlewareStack.add(
    (next, { commandName }) =>
      (args) =>
        next(
          commandName === 'ListMultipartUploadsCommand' ? { ...args, input: { ...args.input, MaxUploads: 3 } } : args,
        ),
    { step: 'initialize' },
  )
  t.match(await s3Store(client, { bucket: Bucket, prefix }).sweep({ olderThan: 0 }), { removed: 4 })
  const { Uploads = [] } = await client.send(new ListMultipartUploadsCommand({ Bucket, Prefix: prefix }))
  t.same(Uploads, [])
})
