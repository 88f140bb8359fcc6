// Answers each S3 operation with 200 and a body that is no result, without forwarding the request to the server.
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { Readable } from 'node:stream'
import pMap from 'p-map'
import t from 'tap'
import { createVault, decrypt, encryptFile, generateKey } from '../../lib/index.js'
import { s3Store } from '../../lib/stores/s3.js'
import { createBucketPrefix } from '../support/bucket.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes } from '../support/common.js'
import { startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { getOutcomeCode, listIds } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { s3 } from '../support/stores/backends.js'

const { env, open } = await useServer(t, s3)
const key = generateKey()

const DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
const BODIES = {
  'an error and a newline': `${DECLARATION}<Error><Code>InternalError</Code><Message>Failed</Message></Error>\n`,
  'whitespace and an error': ` \n ${DECLARATION}<Error><Code>InvalidPart</Code></Error> `,
  'a truncated error': `${DECLARATION}<Error><Code>Inter`,
  'a truncated result': `${DECLARATION}<Result><IsTruncated>false</IsTruncated><ETag>"1"</ETag><UploadId>1</UploadId>`,
  'only a declaration': DECLARATION,
  'an empty body': '',
}
const COMPLETE = /^POST \S+\.ccr\?\S*uploadId=/

const moveObject = (vault) => vault.move('a', 'b')
const putLargeObject = (vault) => vault.put('b', createSeededBytes(5 * MiB))
/** Each operation's request pattern, a call that sends it, and the size of the existing object "a". */
const OPERATIONS = {
  CreateMultipartUpload: [/^POST \S+\.ccr\?uploads/, putLargeObject],
  UploadPart: [/^PUT \S+\.ccr\?\S*partNumber/, putLargeObject],
  CompleteMultipartUpload: [COMPLETE, moveObject, 5 * MiB],
  PutObject: [/^PUT \S+\.ccr/, moveObject],
  HeadObject: [/^HEAD \S+\.ccr/, moveObject],
  GetObject: [/^GET \S+\.ccr\?x-id=GetObject/, moveObject],
  GetObjectAcl: [/^GET \S+\?acl/, (vault) => vault.update('a', { metadata: { name: 'new' } })],
  DeleteObject: [/^DELETE \S+\.ccr/, (vault) => vault.remove('a')],
  ListObjectsV2: [/^GET \S+list-type=2/, (vault) => Array.fromAsync(vault.list())],
  ListMultipartUploads: [/^GET \S+[?&]uploads/, (vault) => vault.sweep({ olderThan: 0 })],
}

/** Stores "a", and runs `call` through a gateway that answers the requests matching `pattern` with `body`. */
async function runWithResponse(t, [pattern, call, size = 10], body) {
  const { store, storeConfig } = await open(t)
  const directVault = createVault({ store, key })
  await directVault.put('a', createSeededBytes(size))
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  gateway.fault = ({ method, url, headers }) =>
    pattern.test(`${method} ${url} ${headers['x-amz-copy-source'] ? 'copy' : ''}`) ? { status: 200, body } : undefined
  const client = createTestS3Client({ ...env, S3_ENDPOINT: gateway.url }, { maxAttempts: 1 })
  t.teardown(() => client.destroy())
  const proxied = s3Store(client, { bucket: env.S3_BUCKET, prefix: `${storeConfig.name}/`, partSize: 5 * MiB })
  const outcome = await getOutcomeCode(call(createVault({ store: proxied, key })))
  const ids = await listIds(store)
  for (const id of ids) await directVault.verify(id)
  return `${outcome} ${ids}`
}

for (const [operation, scenario] of Object.entries(OPERATIONS)) {
  t.test(`${operation} fails on a 200 without a result, and the object stays`, { timeout: 120_000 }, async (t) => {
    await pMap(Object.entries(BODIES), async ([name, body]) =>
      t.equal(await runWithResponse(t, scenario, body), 'STORE_FAILED a', name),
    )
  })
}

t.test('UploadPartCopy fails on a 200 without a result, or the bytes are copied by the client', async (t) => {
  await pMap(Object.entries(BODIES), async ([name, body]) =>
    t.match(await runWithResponse(t, [/ copy$/, moveObject, 5 * MiB], body), /^(STORE_FAILED a|ok b)$/, name),
  )
})

t.test('a completion that names the key fails if the upload is still pending', async (t) => {
  const body = '<CompleteMultipartUploadResult><Key>b.ccr</Key></CompleteMultipartUploadResult>'
  t.equal(await runWithResponse(t, OPERATIONS.CompleteMultipartUpload, body), 'STORE_FAILED a')
})

t.test('encrypt retries a completion that fails inside a 200, and exits nonzero if it keeps failing', async (t) => {
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  const bucket = createBucketPrefix(t, env)
  const { path, run } = createWorkspace(t)
  writeFileSync(path('input'), createSeededBytes(9 * MiB))
  const options = { env: { ...bucket.env, AWS_ENDPOINT_URL: gateway.url, AWS_ENDPOINT_URL_S3: gateway.url } }
  function encryptWithFaults(body, faultCount) {
    gateway.fault = ({ method, url }) =>
      COMPLETE.test(`${method} ${url}`) && faultCount-- > 0 ? { status: 200, body } : undefined
    return run(['encrypt', 'input', '-k', 'key', '-o', `${bucket.url}a.ccr`], options)
  }
  const { code, stderr } = await encryptWithFaults(BODIES['whitespace and an error'], Infinity)
  t.not(code, 0)
  t.match(stderr, /CompleteMultipartUpload.*InvalidPart/)
  t.same([await bucket.names(), await bucket.unfinished()], [[], 0])
  t.equal((await encryptWithFaults(BODIES['an error and a newline'], 1)).code, 0)
  t.same(await bucket.names(), ['a.ccr'])
})

t.test('a response of 202 confirms no removal', async (t) => {
  const { store, storeConfig } = await open(t)
  await createVault({ store, key }).put('a', 'content')
  const gateway = await startGateway(t, env.S3_ENDPOINT)
  gateway.fault = () => ({ status: 202, body: '' })
  const client = createTestS3Client({ ...env, S3_ENDPOINT: gateway.url })
  t.teardown(() => client.destroy())
  const proxied = s3Store(client, { bucket: env.S3_BUCKET, prefix: `${storeConfig.name}/` })
  await t.rejects(createVault({ store: proxied, key }).remove('a'), { code: 'STORE_FAILED' })
})

/** Each Content-Length that a proxy may put in the response to a HEAD, and the outcome of a call that needs the size. */
const HEAD_LENGTHS = [
  [undefined, 'ok'],
  [0, 'ok'],
  [5000, 'STORE_FAILED'],
]

for (const [contentLength, expectedOutcome] of HEAD_LENGTHS) {
  t.test(`a HEAD response with Content-Length ${contentLength} truncates nothing`, async (t) => {
    const { store, storeConfig } = await open(t)
    const content = Buffer.from(createSeededBytes(10_000))
    const readObject = async (id) => Buffer.concat(await Array.fromAsync((await store.read(id, {})).body))
    const { version } = await store.write('a', Readable.from([content]), {})
    const gateway = await startGateway(t, env.S3_ENDPOINT)
    const headers = { etag: version, ...(contentLength !== undefined && { 'content-length': contentLength }) }
    gateway.fault = ({ method, url }) =>
      method === 'HEAD' && url.includes('/a.ccr') ? { status: 200, headers, body: '' } : undefined
    const client = createTestS3Client({ ...env, S3_ENDPOINT: gateway.url })
    t.teardown(() => client.destroy())
    const proxied = s3Store(client, { bucket: env.S3_BUCKET, prefix: `${storeConfig.name}/` })

    const output = createWorkspace(t).path('output.ccr')
    t.equal(await getOutcomeCode(encryptFile({ store: proxied, id: 'a' }, output, { key })), expectedOutcome)
    if (expectedOutcome === 'ok') t.ok(content.equals(await decrypt(readFileSync(output), { key })), 'encryptFile')
    else t.notOk(existsSync(output), 'encryptFile')

    await proxied.copy('a', 'b')
    t.ok(content.equals(await readObject('b')), 'copy')

    t.equal(await getOutcomeCode(proxied.replaceHeader('a', version, content.subarray(0, 100))), expectedOutcome)
    t.ok(content.equals(await readObject('a')), 'replaceHeader')
  })
}

t.test('a listing whose KeyCount differs from its number of entries is refused', async (t) => {
  const body =
    '<ListBucketResult><IsTruncated>false</IsTruncated><KeyCount>2</KeyCount>' +
    '<Contents><Key>other</Key></Contents></ListBucketResult>'
  t.equal(await runWithResponse(t, OPERATIONS.ListObjectsV2, body), 'STORE_FAILED a')
})
