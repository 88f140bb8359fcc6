import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import { gunzipSync } from 'node:zlib'
import * as sdk from '@aws-sdk/client-s3'
import express from 'express'
import t from 'tap'
import { decrypt, encrypt, generateKey, generateKeyPair } from '../../lib/index.js'
import { parseJsonLines, listTreePaths, writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { startCli, createWorkspace, EXTENDED_TIMEOUTS_ENV, SILENT_SUCCESS } from '../support/cli.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'
import { waitForListening } from '../support/listening.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { startServers } from '../support/servers.js'

t.jobs = 2
t.setTimeout(600_000)
const servers = await startServers(['s3'])
t.teardown(servers.stop)
const DATA = createSeededBytes(MiB + 1)

/** In a command line, `@` expands to the test's prefix in the bucket. */
function setUp(t) {
  const testWorkspace = createWorkspace(t)
  const bucket = createBucketPrefix(t, servers.env)
  const startCommand = (line, options, ...extraArgs) =>
    startCli([...line.replaceAll('@', bucket.url).split(' '), ...extraArgs], {
      cwd: testWorkspace.directory,
      env: bucket.env,
      ...options,
    })
  return {
    ...testWorkspace,
    bucket,
    startCommand,
    runCommand: (line, ...extraArgs) => startCommand(line, {}, ...extraArgs).done,
  }
}

t.test('every single-container command accepts an address', async (t) => {
  const { runCommand, bucket, path, directory, key } = setUp(t)
  writeFileTree(directory, { a: DATA, b: 'b', c: 'c', next: generateKey().export() })
  t.match(await runCommand('encrypt a -k key -o @any-name'), SILENT_SUCCESS)
  assertSameBytes(t, await decrypt(await bucket.get('any-name'), { key }), DATA)
  t.match(await runCommand('encrypt b -k key -o @any-name'), { code: 1, stderr: /already exists.*-f/ })
  t.match(await runCommand('encrypt b c -k key -o @ --remove-source'), SILENT_SUCCESS)
  t.same(await bucket.names(), ['any-name', 'b.ccr', 'c.ccr'])
  t.same(listTreePaths(directory), ['a', 'key', 'next'])

  t.match(await runCommand('verify @any-name -k key'), { code: 0, stdout: `${bucket.url}any-name: OK` })
  t.match(parseJsonLines((await runCommand('inspect @any-name --json')).stdout), [
    { input: `${bucket.url}any-name`, size: MiB + 1 },
  ])
  t.match(await runCommand('rekey @any-name -k key --to next'), { code: 0 })
  t.match(await runCommand('decrypt @any-name -k key -o -'), { code: 3 })
  assertSameBytes(
    t,
    (await runCommand('decrypt @any-name -k next --range 70000-70009')).bytes,
    DATA.subarray(70_000, 70_010),
  )
  t.match(await runCommand('decrypt @b.ccr -k key'), SILENT_SUCCESS)
  t.equal(fs.readFileSync(path('b'), 'utf8'), 'b')

  writeFileTree(directory, { 'd/e': 'e' })
  t.match(await runCommand('encrypt d -k key -o @ --compress'), SILENT_SUCCESS)
  t.match(await runCommand('list @d.tar.gz.ccr -k key'), { code: 0, stdout: /^d\/\nd\/e\n$/ })
  t.match(await runCommand('extract @d.tar.gz.ccr d/e -O -k key'), { code: 0, stdout: /^e$/ })

  for (const [line, code, stderr] of [
    ['verify @absent', 1, /absent/],
    ['verify @', 1, /-R/],
    ['decrypt @b.ccr -o @plain', 2, /Plaintext/],
    ['encrypt @b.ccr', 2, /address/],
    ['encrypt a b -o @one', 2, /not a directory/],
    ['encrypt a -o http://127.0.0.1:1/a.ccr', 2, /only be read/],
  ]) {
    t.match(await runCommand(`${line} -k key`), { code, stderr }, line)
  }
})

t.test('a failed, empty or interrupted --exec preserves the old object, and leaves no incomplete upload', async (t) => {
  const { runCommand, startCommand, bucket, path, key } = setUp(t)
  const oldContainer = await encrypt('old', { key })
  await bucket.put('dump.ccr', oldContainer)
  const line = 'encrypt -k key -o @dump.ccr --fail-if-empty'
  const largeOutputCommand = `head -c ${40 * MiB} /dev/zero`
  t.match(await runCommand(`${line} --exec -- touch ran`), { code: 1, stderr: /already exists/ })
  t.notOk(fs.existsSync(path('ran')))
  t.match(await runCommand(`${line} -f --exec -- sh -c`, `${largeOutputCommand}; exit 3`), {
    code: 1,
    stderr: /exited with code 3/,
  })
  t.match(await runCommand(`${line} -f --exec -- true`), { code: 1, stderr: /empty/ })
  const env = { ...bucket.env, ...EXTENDED_TIMEOUTS_ENV }
  const { child, done } = startCommand(`${line} -f --exec -- sh -c`, { env }, `${largeOutputCommand}; sleep 600`)
  await waitUntil(async () => (await bucket.unfinished()) > 0)
  child.kill()
  t.match(await done, { signal: 'SIGTERM', stderr: /^$/ })
  t.equal(await bucket.unfinished(), 0)
  assertSameBytes(t, await bucket.get('dump.ccr'), oldContainer)
  t.match(await runCommand(`${line} -f --compress --exec -- echo new`), SILENT_SUCCESS)
  t.equal(String(gunzipSync(await decrypt(await bucket.get('dump.ccr'), { key }))), 'new\n')
})

t.test('import, -R and serve accept a bucket prefix', async (t) => {
  const { runCommand, startCommand, bucket, path } = setUp(t)
  const { publicKey } = await generateKeyPair()
  writeFileTree(path('src'), { 'a.txt': 'text', 'films/é.mp4': DATA })
  fs.writeFileSync(path('public'), publicKey.export())
  const flags = '-k key --bind-ids'
  t.match(await runCommand(`import src @site ${flags} -r public`), { code: 0, stdout: /^2 imported/, stderr: /^$/ })
  t.same(await bucket.names(), ['site/a.txt.ccr', 'site/films/é.mp4.ccr'])
  await bucket.put('site-other.ccr', 'not in the tree')
  writeFileTree(path('src'), { 'a.txt': 'TEXT' })
  t.match(await runCommand(`import src @site/ ${flags} -r public`), { code: 0, stdout: /^1 imported.*1 up to date/ })
  t.match(await runCommand('inspect -R @site --fail-if-key public'), {
    code: 1,
    stderr: `${bucket.url}site/a.txt.ccr: It still`,
  })
  t.match(await runCommand(`rekey -R @site ${flags} --remove public`), { code: 0, stdout: /^2 rekeyed/ })
  t.match(await runCommand('inspect -R @site --fail-if-key public -q'), SILENT_SUCCESS)
  t.match(await runCommand(`decrypt -R @site ${flags} -o out -q`), SILENT_SUCCESS)
  assertSameBytes(t, fs.readFileSync(path('out/films/é.mp4')), DATA)
  t.match(await runCommand('verify -R @sight -k key'), {
    code: 1,
    stderr: /no .ccr file or other container below .*sight/,
  })

  const { url } = await waitForListening(t, startCommand(`serve @site ${flags} --port 0`))
  t.match(await (await fetch(url)).text(), '<a href="/films/">')
  t.equal(await (await fetch(`${url}/a.txt`, { headers: { range: 'bytes=1-2' } })).text(), 'EX')

  await bucket.put('site/films/é.mp4.ccr', flipBit(await bucket.get('site/films/é.mp4.ccr'), 100_000))
  t.match(await runCommand(`verify -R @site ${flags}`), { code: 4, stdout: /^1 verified.*1 failed/ })
})

t.test('a rekey warns about older versions, and --fail-if-key fails until they are deleted', async (t) => {
  const { runCommand, directory } = setUp(t)
  const client = createTestS3Client(servers.env)
  const Bucket = `cli-${randomUUID()}`
  await client.send(new sdk.CreateBucketCommand({ Bucket }))
  t.teardown(async () => {
    const { Versions = [] } = await client.send(new sdk.ListObjectVersionsCommand({ Bucket }))
    for (const { Key, VersionId } of Versions)
      await client.send(new sdk.DeleteObjectCommand({ Bucket, Key, VersionId }))
    await client.send(new sdk.DeleteBucketCommand({ Bucket })).finally(() => client.destroy())
  })
  await client.send(new sdk.PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: 'Enabled' } }))
  writeFileTree(directory, { a: 'a', next: generateKey().export() })
  t.match(await runCommand(`encrypt a -k key -o s3://${Bucket}`), SILENT_SUCCESS)
  for (const line of [`rekey s3://${Bucket}/a.ccr -k key --add next`, `rekey -R s3://${Bucket} -k next --remove key`]) {
    t.match(await runCommand(line), { code: 0, stderr: /warning: .*keeps older versions/ }, line)
  }
  const checks = [`inspect -R s3://${Bucket} --fail-if-key key`, `inspect -q s3://${Bucket}/a.ccr --fail-if-key key`]
  for (const line of checks) t.match(await runCommand(line), { code: 1, stderr: /older version .* still opens/ }, line)
  t.match(await runCommand(`inspect -R s3://${Bucket} --fail-if-key password`), SILENT_SUCCESS)
  const { Versions } = await client.send(new sdk.ListObjectVersionsCommand({ Bucket }))
  for (const { Key, VersionId, IsLatest } of Versions)
    if (!IsLatest) await client.send(new sdk.DeleteObjectCommand({ Bucket, Key, VersionId }))
  for (const line of checks) t.match(await runCommand(line), SILENT_SUCCESS, line)
})

t.test('a web address is read with range requests, and its query string is never printed', async (t) => {
  const { run, directory, path, key } = createWorkspace(t)
  writeFileTree(path('site'), { 'é a.ccr': await encrypt(DATA, { key }) })
  const ranges = []
  const server = express()
    .use((req, res, next) => (ranges.push(req.headers.range), next()), express.static(path('site')))
    .listen(0, '127.0.0.1')
  t.teardown(() => server.close().closeAllConnections())
  await once(server, 'listening')
  const getUrl = (name) => `http://127.0.0.1:${server.address().port}/${name}?signature=hunter2`
  const rangeResult = await run(['decrypt', getUrl('%C3%A9%20a.ccr'), '-k', 'key', '--range', '0-9'])
  assertSameBytes(t, rangeResult.bytes, DATA.subarray(0, 10))
  t.ok(ranges.length > 0 && ranges.every((range) => /^bytes=\d+-\d+$/.test(range)))
  const names = ['%C3%A9%20a.ccr', 'absent.ccr', '..%5Cescaped.ccr', 'no-extension']
  const { stdout, stderr } = await run(['decrypt', ...names.map(getUrl), '-k', 'key', '--json'])
  t.match(parseJsonLines(stdout), [{ ok: true }, { code: 'NOT_FOUND' }, { code: 'USAGE' }, { code: 'USAGE' }])
  t.notMatch(stdout + stderr, 'hunter2')
  t.same(fs.readdirSync(directory).sort(), ['key', 'site', 'é a'])
})
