import { mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { fileStore } from '../../lib/stores/file.js'
import { checkDeletionPrefix, checkDeletionScope, checkNoOverlap } from '../../lib/stores/location.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { s3Store } from '../../lib/stores/s3.js'
import { createTempDirectory } from '../support/common.js'
import { createFakeS3Client } from '../support/stores/fake-s3.js'
import { createMinimalStore } from '../support/stores/minimal-store.js'

const sameFile = { code: 'SAME_FILE' }

const openBucket = (client, hostname, prefix) =>
  s3Store({ ...client, config: { endpoint: async () => ({ hostname }) } }, { bucket: 'b', prefix })

t.test('paths overlap through symbolic links, even if they do not exist yet', async (t) => {
  const directory = createTempDirectory(t)
  const [data, link, dangling] = ['data', 'link', 'dangling'].map((name) => join(directory, name))
  mkdirSync(data)
  symlinkSync('data', link)
  symlinkSync('data/new', dangling)
  for (const other of [
    data,
    link,
    dangling,
    join(link, 'a/b'),
    directory,
    { store: fileStore(directory), prefix: 'link/' },
  ])
    await t.rejects(checkNoOverlap(fileStore(data), other), sameFile)
  t.equal(await checkNoOverlap(data, `${data}-old`), true)
})

t.test('a bucket overlaps itself under another host name, and not a bucket of that name elsewhere', async (t) => {
  const [client, otherClient] = [createFakeS3Client(), createFakeS3Client()]
  for (const prefixes of [
    ['data/old/', 'data/'],
    ['data/', 'data/old/'],
    ['acme-corp/', 'acme'],
  ]) {
    const source = openBucket(client, 'a.test', prefixes[0])
    for (const hostname of ['a.test', 'alias.test'])
      await t.rejects(checkNoOverlap(source, openBucket(client, hostname, prefixes[1])), sameFile)
    t.equal(await checkNoOverlap(source, openBucket(otherClient, 'b.test', prefixes[1])), true)
  }
  t.same([client.objects.size, otherClient.objects.size], [0, 0])
})

t.test('a store without locate is comparable only with itself', async (t) => {
  const store = createMinimalStore()
  t.equal(await checkNoOverlap(store, memoryStore()), false)
  t.equal(await checkNoOverlap({ store, prefix: 'a/' }, { store, prefix: 'b/' }), true)
  await t.rejects(checkNoOverlap(store, { store, prefix: 'a/' }), sameFile)
})

t.test("a prefix for deletion must end in a slash, and so must a store's own", async (t) => {
  const invalidPrefix = { name: 'RangeError', message: /"prefix" must end in "\/"/ }
  t.throws(() => checkDeletionPrefix('t1'), invalidPrefix)
  const client = createFakeS3Client()
  await t.rejects(checkDeletionScope(openBucket(client, 'a.test', 'acme')), invalidPrefix)
  await t.resolves(checkDeletionScope(openBucket(client, 'a.test', 'acme'), '-corp/'))
  for (const prefix of ['', 'acme/']) await t.resolves(checkDeletionScope(openBucket(client, 'a.test', prefix)))
})
