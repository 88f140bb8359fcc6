import { S3Client } from '@aws-sdk/client-s3'
import { MongoClient } from 'mongodb'
import pg from 'pg'
import t from 'tap'
import { createVault, encrypt, keyService } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { gridfsStore } from '../../lib/stores/gridfs.js'
import { httpStore } from '../../lib/stores/http.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { postgresStore } from '../../lib/stores/postgres.js'
import { s3Store } from '../../lib/stores/s3.js'
import { createTempDirectory, matchArgumentError } from '../support/common.js'

const service = { name: 'kms', wrap: () => new Promise(() => {}), unwrap: () => null }

t.test('every duration option takes text, and refuses text without a unit', async (t) => {
  // No client connects.
  const credentials = { accessKeyId: 'made-up', secretAccessKey: 'made-up' }
  const client = new S3Client({ endpoint: 'http://127.0.0.1:1', region: 'us-east-1', credentials })
  const consumers = [
    [['timeout', 'cacheTime'], (options) => keyService({ ...service, ...options })],
    [['timeout', 'retryFor'], (options) => httpStore('http://127.0.0.1:1/', options)],
    [['timeout', 'retryFor'], (options) => s3Store(client, { bucket: 'b', ...options })],
    [['timeout'], (options) => gridfsStore(new MongoClient('mongodb://127.0.0.1:1').db(), options)],
    [['timeout'], (options) => postgresStore(new pg.Pool({ host: '127.0.0.1', port: 1 }), options)],
    [['olderThan'], (options) => createVault({ store: memoryStore() }).sweep(options)],
    [['olderThan'], (options) => fileStore(createTempDirectory(t)).sweep(options)],
  ]
  for (const [names, consume] of consumers) {
    for (const name of names) {
      t.ok(await consume({ [name]: '1.5 Hours' }), name)
      await t.rejects(async () => consume({ [name]: '30' }), matchArgumentError(`"${name}" must be`, RangeError))
    }
  }
})

t.test('text is converted to milliseconds', async (t) => {
  await t.rejects(encrypt('', { key: keyService({ ...service, timeout: '0.01s' }) }), { message: /within 10 ms/ })
  t.throws(() => keyService({ ...service, timeout: '30d' }), matchArgumentError(/to 2147483647/, RangeError))
  const sweep = async (options) => (t.same(options, { olderThan: 172_800_000 }), { removed: 0 })
  await createVault({ store: { ...memoryStore(), sweep } }).sweep({ olderThan: '2d' })
})
