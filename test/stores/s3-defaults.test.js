// Changes that the S3 store must make safely or refuse, on a fake client.
import FakeTimers from '@sinonjs/fake-timers'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { MiB, createSeededBytes } from '../support/common.js'
import { createSegmentedSource, getOutcomeCode } from '../support/store-conformance/helpers.js'
import { createFakeS3Client, createS3Error, openS3Store } from '../support/stores/fake-s3.js'

const WRITE_ONLY = ['HeadObject', 'GetObject', 'DeleteObject', 'ListObjectsV2', 'AbortMultipartUpload', 'ListParts']
const HEADER = Buffer.alloc(4)
const LARGE_SIZE = 5 * MiB + 1

const writeObject = (store, size, options) => store.write('a', createSegmentedSource(Buffer.alloc(size)), options)

t.test('write-only credentials never overwrite with overwrite: false', async (t) => {
  const isProbe = ({ Key }) => Key?.includes('probe')
  const servers = [
    [{}, ['EXISTS', 'EXISTS']],
    [{ conditions: 'ignore' }, ['UNSUPPORTED', 'UNSUPPORTED']],
    [
      { before: (name, input) => name === 'CompleteMultipartUpload' && delete input.IfNoneMatch },
      ['EXISTS', 'UNSUPPORTED'],
    ],
    [
      { before: (name, input) => isProbe(input) && Promise.reject(createS3Error('AccessDenied', 403)) },
      ['UNSUPPORTED', 'UNSUPPORTED'],
    ],
  ]
  for (const [quirks, expected] of servers) {
    const client = createFakeS3Client({ ...quirks, denied: WRITE_ONLY })
    const { ETag } = client.put('p/a.ccr', { size: 1 })
    const actual = []
    for (const size of [10, LARGE_SIZE])
      actual.push(await getOutcomeCode(writeObject(openS3Store(client), size, { overwrite: false })))
    t.same([actual, client.objects.get('p/a.ccr').ETag], [expected, ETag])
    await t.resolves(writeObject(openS3Store(client), LARGE_SIZE), 'an unconditional write succeeds')
  }
})

t.test(
  'an edit is refused on a server that accepts If-Match for a missing object, until singleWriter is set',
  async (t) => {
    for (const denied of [[], ['DeleteObject']]) {
      const before = (name, input) => name === 'PutObject' && !client.objects.has(input.Key) && delete input.IfMatch
      const client = createFakeS3Client({ before, denied })
      const { ETag } = client.put('p/a.ccr', { size: 9 })
      for (const store of [openS3Store(client), openS3Store(client)])
        await t.rejects(store.replaceHeader('a', ETag, HEADER), { code: 'UNSUPPORTED' })
      await openS3Store(client, { singleWriter: true }).replaceHeader('a', ETag, HEADER)
      t.equal(client.requests.at(-1).input.IfMatch, ETag, 'the server still checks the version')
    }
  },
)

t.test('a rekey without delete permission is refused on a server that ignores conditions', async (t) => {
  const client = createFakeS3Client({ conditions: 'ignore', denied: ['DeleteObject'] })
  const store = openS3Store(client)
  const { version } = await writeObject(store, 10)
  await t.rejects(store.replaceHeader('a', version, HEADER), { code: 'UNSUPPORTED' })
  t.same(await Array.fromAsync(store.list.everyKey(), ({ name }) => name), ['a.ccr'], 'the probe object is not listed')
})

t.test(
  'an edit fails if the credentials may not read an attribute, until dropUnreadableAttributes is set',
  async (t) => {
    for (const operation of ['GetObjectRetention', 'GetObjectLegalHold', 'GetObjectTagging', 'GetObjectAcl']) {
      const client = createFakeS3Client({ denied: [operation, 'GetObjectLockConfiguration'] })
      const { ETag: version } = client.put('p/a.ccr', { size: 9, attributes: { VersionId: '1' } })
      const denial = { code: 'STORE_FAILED', message: new RegExp(`lack s3:${operation}.*dropUnreadableAttributes`) }
      await t.rejects(openS3Store(client).replaceHeader('a', version, HEADER), denial)
      await t.rejects(writeObject(openS3Store(client), 10, { version }), denial)
      await t.resolves(openS3Store(client, { dropUnreadableAttributes: true }).replaceHeader('a', version, HEADER))
    }
  },
)

t.test('an edit needs no lock permission in a bucket that is unversioned or has no lock configuration', async (t) => {
  for (const [attributes, denied] of [
    [{}, ['GetObjectLockConfiguration']],
    [{ VersionId: '1' }, []],
  ]) {
    const client = createFakeS3Client({ denied: ['GetObjectRetention', 'GetObjectLegalHold', ...denied] })
    const { ETag } = client.put('p/a.ccr', { size: 9, attributes })
    await t.resolves(openS3Store(client).replaceHeader('a', ETag, HEADER))
  }
})

t.test('an edit keeps a retention that HEAD omits', async (t) => {
  const client = createFakeS3Client()
  const retention = { Mode: 'COMPLIANCE', RetainUntilDate: new Date(Date.now() + 60_000) }
  const { ETag } = client.put('p/a.ccr', { size: 9, attributes: { VersionId: '1' }, retention })
  await openS3Store(client).replaceHeader('a', ETag, HEADER)
  const expected = { ObjectLockMode: 'COMPLIANCE', ObjectLockRetainUntilDate: retention.RetainUntilDate }
  t.has(client.objects.get('p/a.ccr').attributes, expected)
})

t.test('a copy and a move keep the KMS key, whether or not the header fits in place', async (t) => {
  const encryption = { ServerSideEncryption: 'aws:kms', SSEKMSKeyId: 'key-1' }
  for (const size of [10, LARGE_SIZE]) {
    const client = createFakeS3Client()
    const vault = createVault({ store: openS3Store(client), key: generateKey() })
    await vault.put('a', createSeededBytes(size))
    Object.assign(client.objects.get('p/a.ccr').attributes, encryption)
    await vault.copy('a', 'b')
    const longId = Array(3).fill('c'.repeat(240)).join('/')
    await vault.move('a', longId)
    for (const id of ['b', longId]) t.has(client.objects.get(`p/${id}.ccr`).attributes, encryption)
  }
})

t.test('exactly one of several clients removes a version, even if deleting a missing object succeeds', async (t) => {
  for (const removesMissing of [false, true]) {
    const client = createFakeS3Client({ removesMissing })
    const { ETag: version } = client.put('p/a.ccr', { size: 1 })
    const outcomes = await Promise.all(
      [1, 2, 3].map(() => getOutcomeCode(openS3Store(client).remove('a', { version }))),
    )
    t.same([outcomes.toSorted(), client.objects.size], [['CHANGED', 'CHANGED', 'ok'], 0])
    t.equal(
      client.requests.some(({ input }) => input.Key?.includes('-lock-')),
      removesMissing,
    )
  }
})

t.test('a removal takes over the lock of a killed process', async (t) => {
  const before = (name, { Key }) =>
    name === 'DeleteObject' && !Key.includes('probe') && Promise.reject(createS3Error('AccessDenied', 403))
  const quirks = { removesMissing: true, before }
  const client = createFakeS3Client(quirks)
  const { ETag: version } = client.put('p/a.ccr', { size: 1 })
  await t.rejects(openS3Store(client).remove('a', { version }), { code: 'STORE_FAILED' })
  t.equal(client.objects.size, 2, 'the lock remains')
  // Each request takes half of the timeout, so the lock expires and no request does.
  const clock = FakeTimers.install({ toFake: ['performance'] })
  t.teardown(() => clock.uninstall())
  quirks.before = () => clock.tick(30_000)
  await openS3Store(client, { timeout: 60_000 }).remove('a', { version })
  t.equal(client.objects.size, 0)
})
