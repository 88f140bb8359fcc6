import * as sdk from '@aws-sdk/client-s3'
import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { openAddress, openPrefix } from '../../lib/stores/address.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import {
  collectBodyBytes,
  listIds,
  createSegmentedSource,
  readBytes,
  readObjectVersion,
} from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { s3 } from '../support/stores/backends.js'

const { env, open } = await useServer(t, s3)
const { S3_BUCKET: Bucket, S3_ENDPOINT, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = env
const home = createTempDirectory(t)

// Nothing of the developer's own AWS setup is left in reach.
const ISOLATED = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: join(home, 'config'),
  AWS_SHARED_CREDENTIALS_FILE: join(home, 'credentials'),
}
const ENDPOINT = { AWS_ENDPOINT_URL: S3_ENDPOINT }
const SETTINGS = { ...ENDPOINT, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY }
for (const name of Object.keys(process.env)) if (/^AWS_(?!SDK_JS_)/.test(name)) delete process.env[name]
Object.assign(process.env, ISOLATED, SETTINGS)

/** Writes and reads an address in a process that has only these settings, and must end by itself and without output. */
async function roundTrip(t, address, settings) {
  const script = fileURLToPath(new URL('../support/stores/address-client.js', import.meta.url))
  const options = { env: { ...ISOLATED, ...settings }, timeout: 120_000 }
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [script, address], options)
  t.equal(stderr, '')
  return JSON.parse(stdout)
}

t.test('the key is exactly what was typed', async (t) => {
  const { driver: client, storeConfig } = await open(t)
  for (const baseName of ['db.sql.gz.ccr', 'plain', 'a b+c%41?x#y', 'back\\slash', 'é\uffff']) {
    const Key = `${storeConfig.name}/${baseName}`
    const { store, id, ...names } = await openAddress(`s3://${Bucket}/${Key}`)
    t.same(names, { name: `s3://${Bucket}/${Key}`, baseName })
    await t.rejects(store.read(id), { code: 'NOT_FOUND', message: JSON.stringify(names.name) })
    await store.write(id, createSegmentedSource(createSeededBytes(100)), { overwrite: false })
    await t.rejects(store.write(id, createSegmentedSource(createSeededBytes(1)), { overwrite: false }), {
      code: 'EXISTS',
    })
    await store.replaceHeader(id, await readObjectVersion(store, id), Buffer.alloc(10))
    const { Body } = await client.send(new sdk.GetObjectCommand({ Bucket, Key }))
    assertSameBytes(t, await collectBodyBytes(Body), createSeededBytes(100).fill(0, 0, 10), baseName)
    await store.remove(id)
  }
  t.equal((await client.send(new sdk.ListObjectsV2Command({ Bucket, Prefix: storeConfig.name + '/' }))).KeyCount, 0)
})

t.test('a stream that fails leaves the old object', async (t) => {
  const { storeConfig, countOrphans } = await open(t)
  const { store, id } = await openAddress(`s3://${Bucket}/${storeConfig.name}/dump`)
  await store.write(id, createSegmentedSource(createSeededBytes(17 * MiB)))
  async function* generateFailingSource() {
    yield* createSegmentedSource(createSeededBytes(9 * MiB, 1))
    throw new Error('The dump failed')
  }
  await t.rejects(store.write(id, generateFailingSource()), { message: 'The dump failed' })
  assertSameBytes(t, await readBytes(store, id), createSeededBytes(17 * MiB), 'unchanged')
  t.equal(await countOrphans(), 0)
})

t.test('a prefix is a directory of containers, and reports keys that are not ids', async (t) => {
  const { store: plain, driver: client, storeConfig } = await open(t)
  const invalid = []
  const { store, name } = await openPrefix(`s3://${Bucket}/${storeConfig.name}`, {
    onInvalidKey: (key) => invalid.push(key),
  })
  t.equal(name, `s3://${Bucket}/${storeConfig.name}/`)
  await createVault({ store, key: generateKey() }).put('a/b', createSeededBytes(10))
  await client.send(new sdk.PutObjectCommand({ Bucket, Key: `${storeConfig.name}/${'x'.repeat(251)}.ccr`, Body: 'x' }))
  t.same([await listIds(plain), await listIds(store)], [['a/b'], ['a/b']])
  t.same(invalid, [`${name}${'x'.repeat(251)}.ccr`])

  await client.send(new sdk.PutObjectCommand({ Bucket, Key: `${storeConfig.name}/other.txt`, Body: 'x' }))
  const callbackError = new Error('The callback failed')
  for (const optionName of ['onInvalidKey', 'onOtherKey']) {
    const { store } = await openPrefix(name, { [optionName]: () => Promise.reject(callbackError) })
    await t.rejects(listIds(store), callbackError, optionName)
  }
})

t.test('settings come from the environment or a profile, and no region is needed', async (t) => {
  const address = `s3://${Bucket}/${(await open(t)).storeConfig.name}/a`
  t.same(await roundTrip(t, address, SETTINGS), { text: 'hello' })
  // A host name, unlike an IP address, would get the bucket put in front of it.
  const endpoint = S3_ENDPOINT.replace('127.0.0.1', 'localhost')
  writeFileSync(ISOLATED.AWS_CONFIG_FILE, `[profile nightly]\nendpoint_url = ${endpoint}\n`)
  const keys = `aws_access_key_id = ${AWS_ACCESS_KEY_ID}\naws_secret_access_key = ${AWS_SECRET_ACCESS_KEY}`
  writeFileSync(ISOLATED.AWS_SHARED_CREDENTIALS_FILE, `[nightly]\n${keys}\n`)
  t.same(await roundTrip(t, address, { AWS_PROFILE: 'nightly' }), { text: 'hello' })
})

t.test('a wrong setup is named', async (t) => {
  const address = `s3://${Bucket}/${(await open(t)).storeConfig.name}/a`
  const assertFails = async (settings, message) =>
    t.match(await roundTrip(t, address, settings), { code: 'STORE_FAILED', message })
  await assertFails(ENDPOINT, /^No AWS credentials.*AWS_PROFILE\.$/)
  await assertFails({ ...SETTINGS, AWS_SECRET_ACCESS_KEY: 'made-up-and-wrong' }, /credentials/)
  await assertFails({ ...SETTINGS, AWS_ENDPOINT_URL: S3_ENDPOINT.replace('http://', '') }, /endpoint is not a URL/)
  const { store, id } = await openAddress(`s3://${Bucket}-absent/a`)
  for (const length of [0, 1]) await t.rejects(store.read(id, { length }), { message: /^S3 has no bucket/ })
})
