import fs from 'node:fs'
import { gzipSync } from 'node:zlib'
import * as sdk from '@aws-sdk/client-s3'
import t from 'tap'
import { createVault, decrypt, encrypt, generateKey, generateKeyPair } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { s3Store } from '../../lib/stores/s3.js'
import { copyTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { startCli, createWorkspace, SILENT_SUCCESS } from '../support/cli.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { startServers } from '../support/servers.js'

t.jobs = 2
t.setTimeout(600_000)
const servers = await startServers(['s3'])
const client = createTestS3Client(servers.env)
t.teardown(() => (client.destroy(), servers.stop()))

/** In a command line, `@` expands to the URL of the test's bucket prefix. */
function setUp(t) {
  const testWorkspace = createWorkspace(t)
  const bucket = createBucketPrefix(t, servers.env)
  const runCli = (commandLine) =>
    startCli(commandLine.replaceAll('@', bucket.url).split(' '), { cwd: testWorkspace.directory, env: bucket.env }).done
  return { ...testWorkspace, bucket, cc: runCli, prefix: new URL(bucket.url).pathname.slice(1) }
}

t.test('with many objects, every command that passes is silent', async (t) => {
  const { cc: runCli, path, directory } = setUp(t)
  writeFileTree(path('src'), Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`f${n}`, `file ${n}`])))
  writeFileTree(directory, { next: generateKey().export() })
  for (const commandLine of [
    'import src @ -k key -q',
    'verify -R @ -k key',
    'rekey -R @ -k key --to next -q',
    'inspect -R @ --fail-if-key key',
  ]) {
    t.match(await runCli(commandLine), SILENT_SUCCESS, commandLine)
  }
})

t.test('a container is detected by its magic bytes, regardless of its object key', async (t) => {
  const { cc: runCli, bucket, key, directory, path } = setUp(t)
  const revokedKey = generateKey()
  const longName = `${'n'.repeat(251)}.ccr`
  writeFileTree(directory, { revoked: revokedKey.export() })
  await bucket.put('a.ccr', await encrypt('a', { key }))
  await bucket.put('notes.txt', 'not encrypted')
  for (const name of ['2.enc', longName]) await bucket.put(name, await encrypt('two', { key: [key, revokedKey] }))
  t.match(await runCli('inspect -R @ --fail-if-key revoked'), {
    code: 1,
    stderr: /2.enc: It still opens[^]*nnn.ccr: It still opens[^]*notes.txt" is not a container/,
  })
  t.match(await runCli('rekey -R @ -k key --remove revoked'), { code: 0, stdout: /^2 rekeyed, 1 needed.*1 left out/ })
  t.match(await runCli('inspect -R @ --fail-if-key revoked'), { code: 0 })
  t.match(await runCli('decrypt -R @ -k key -o out'), { code: 1, stdout: /^2 decrypted/, stderr: /cannot be an id/ })
  t.equal(fs.readFileSync(path('out/2.enc'), 'utf8'), 'two')
  const stored = await bucket.get('2.enc')
  await bucket.put('2.enc', flipBit(stored, stored.length - 1))
  t.match(await runCli('verify -R @ -k key'), { code: 4, stderr: /2.enc: / })
})

t.test('with a public key, a rekey does not make a changed file look current', async (t) => {
  const { cc: runCli, path, directory, bucket } = setUp(t)
  const { publicKey, privateKey } = await generateKeyPair()
  writeFileTree(directory, { public: publicKey.export(), private: privateKey.export() })
  writeFileTree(path('src'), { a: 'one', b: 'one', large: createSeededBytes(9 * MiB) })
  t.match(await runCli('import src @ -r public'), { code: 0, stdout: /^3 imported/ })
  writeFileTree(path('src'), { a: 'two' })
  t.match(await runCli('rekey -R @ -k private --add key'), { code: 0, stdout: /^3 rekeyed/ })
  t.match(await runCli('import src @ -r public'), {
    code: 1,
    stdout: /^0 imported.*2 up to date.*1 failed/,
    stderr: /would remove a key that was not given/,
  })
  t.match(await runCli('import src @ -r public -f'), { code: 0 })
  t.equal(String(await decrypt(await bucket.get('a.ccr'), { key: privateKey })), 'two')
})

t.test("a bucket of plaintext is imported under a tenant's prefix", async (t) => {
  const { cc: runCli, path, bucket, key, prefix } = setUp(t)
  const video = createSeededBytes(MiB + 1)
  await bucket.put('plain/films/é.mp4', video)
  await bucket.put('plain/a.txt', 'one')
  const upload = { Bucket: servers.env.S3_BUCKET, Key: `${prefix}plain/7f3a`, Body: 'png', ContentType: 'image/png' }
  await client.send(new sdk.PutObjectCommand(upload))
  const commandLine = 'import @plain data -k key --bind-ids --prefix acme/'
  t.match(await runCli(commandLine), { code: 0, stdout: /^3 imported/, stderr: /^$/ })
  await bucket.put('plain/a.txt', 'two')
  t.match(await runCli(commandLine), { code: 0, stdout: /^1 imported.*2 up to date/ })

  const vault = createVault({ store: fileStore(path('data')), key, bindIds: true })
  t.equal(String(await (await vault.open('acme/a.txt')).read()), 'two')
  t.match((await vault.open('acme/7f3a')).metadata, { name: '7f3a', type: 'image/png' })
  const file = await vault.open('acme/films/é.mp4')
  t.equal(file.metadata.type, 'video/mp4')
  assertSameBytes(t, await file.read(), video)

  await client.send(new sdk.PutObjectCommand({ ...upload, ContentType: 'image/apng' }))
  t.match(await runCli(commandLine), { code: 0, stdout: /^1 imported.*2 up to date/ }, 'only Content-Type changed')
  t.equal((await vault.open('acme/7f3a')).metadata.type, 'image/apng')

  t.match(await runCli('import @plain @plain/sealed -k key'), { code: 0, stdout: /^3 imported.* 0 left out/ })
  t.match(await runCli('import @plain/films @plain -k key'), { code: 2, stderr: /overlap/ })
  t.match(await runCli('import @plain @plain/sealed -k key'), {
    code: 0,
    stdout: /^0 imported.*3 up to date, 3 left out/,
  })
  t.match(await runCli('import @plian data -k key'), { code: 1, stderr: /no file or object below .*plian/ })
})

t.test('an import records the Content-Encoding of an object, and keeps its encoded bytes', async (t) => {
  const { cc: runCli, path, key, prefix } = setUp(t)
  const Body = gzipSync('body {}')
  const upload = { Bucket: servers.env.S3_BUCKET, Key: `${prefix}a.css`, Body, ContentType: 'text/css' }
  const vault = createVault({ store: fileStore(path('data')), key })
  for (const ContentEncoding of [undefined, 'gzip']) {
    await client.send(new sdk.PutObjectCommand({ ...upload, ContentEncoding }))
    t.match(await runCli('import @ data -k key'), { code: 0, stdout: /^1 imported/ })
    t.equal((await vault.stat('a.css')).metadata.user.importedEncoding, ContentEncoding)
  }
  assertSameBytes(t, await vault.get('a.css'), Body)
  t.match(await runCli('import @ data -k key'), { code: 0, stdout: /^0 imported.*1 up to date/ })
})

t.test('copying a store to a bucket and back preserves ETags', async (t) => {
  const { path, key, prefix } = setUp(t)
  const [diskStore, restoredStore] = [fileStore(path('data')), fileStore(path('back'))]
  const bucket = s3Store(client, { bucket: servers.env.S3_BUCKET, prefix })
  const vault = createVault({ store: diskStore, key })
  const [{ etag }] = [await vault.put('large', createSeededBytes(9 * MiB)), await vault.put('gone', '')]
  t.has(await copyTree(diskStore, bucket), { copied: 2 })
  await vault.remove('gone')
  t.same(await copyTree(diskStore, bucket, { removeExtra: true }), { copied: 0, upToDate: 1, removed: 1, failed: [] })
  t.has(await copyTree(bucket, restoredStore), { copied: 1 })
  const copy = createVault({ store: restoredStore, key })
  t.same([(await copy.inspect('large')).etag, (await copy.verify('large')).size], [etag, 9 * MiB])
})

t.test('a mirror in a bucket deletes from neither a sibling prefix nor its source', async (t) => {
  const { key, prefix } = setUp(t)
  const openStore = (name) => s3Store(client, { bucket: servers.env.S3_BUCKET, prefix: prefix + name })
  for (const name of ['source/', 'acme-corp/']) await createVault({ store: openStore(name), key }).put('a', name)
  await t.rejects(copyTree(openStore('source/'), openStore('acme'), { removeExtra: true }), /must end in "\/"/)
  await t.rejects(copyTree(openStore('source/'), openStore(''), { removeExtra: true }), { code: 'SAME_FILE' })
  t.same(await Array.fromAsync(openStore('').list(), ({ id }) => id), ['acme-corp/a', 'source/a'])
})

t.test('removeAll and rekey fail a .ccr key under the prefix that is not a valid id', async (t) => {
  const { key, prefix, bucket } = setUp(t)
  const vault = createVault({ store: s3Store(client, { bucket: servers.env.S3_BUCKET, prefix }), key })
  for (const name of ['acme/a.CCR', 'acme/plain.txt', 'other/a.CCR']) await bucket.put(name, 'content')
  for (const operation of ['removeAll', 'rekey']) {
    const { failed } = await vault[operation]({ prefix: 'acme/' })
    t.same(
      failed.map(({ id, error }) => [id, error.code]),
      [['acme/a.CCR', 'INVALID_ID']],
      operation,
    )
  }
})

t.test('an import replaces only the containers of the same source prefix', async (t) => {
  const { cc: runCli, bucket } = setUp(t)
  await bucket.put('first/a', 'one')
  await bucket.put('second/a', 'two')
  t.match(await runCli('import @first data -k key'), { code: 0, stdout: /^1 imported/ })
  t.match(await runCli('import @second data -k key'), { code: 1, stderr: /imported from another source/ })
  await bucket.put('first/a', 'six')
  t.match(await runCli('import @first/ data -k key'), { code: 0, stdout: /^1 imported/ })
})
