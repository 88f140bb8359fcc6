import * as sdk from '@aws-sdk/client-s3'
import t from 'tap'
import { decrypt, generateKey } from '../../lib/index.js'
import { writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { createWorkspace } from '../support/cli.js'
import { startServers } from '../support/servers.js'
import { startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'

t.setTimeout(600_000)
const servers = await startServers(['s3'])
t.teardown(servers.stop)
const DENIAL = { status: 403, code: 'AccessDenied' }

/** In a command line, `@` expands to the test's prefix in the bucket. */
async function setUp(t) {
  const { directory, key, run } = createWorkspace(t)
  const bucket = createBucketPrefix(t, servers.env)
  const gateway = await startGateway(t, servers.env.S3_ENDPOINT)
  const env = { ...bucket.env, AWS_ENDPOINT_URL: gateway.url, AWS_ENDPOINT_URL_S3: gateway.url }
  const nextKey = generateKey()
  writeFileTree(directory, { 'tree/a': 'first', next: nextKey.export() })
  return {
    directory,
    bucket,
    gateway,
    nextKey,
    runCommand: (line) => run(`${line} -k key`.replaceAll('@', bucket.url).split(' '), { env }),
    readText: async (name, options = { key }) => Buffer.from(await decrypt(await bucket.get(name), options)).toString(),
  }
}

t.test('a server that rejects conditions requires --single-writer', async (t) => {
  const { gateway, nextKey, runCommand, readText } = await setUp(t)
  gateway.fault = ({ method, headers }) => {
    const hasCondition = headers['if-match'] || headers['if-none-match']
    if (method !== 'GET' && hasCondition) return { status: 501, code: 'NotImplemented' }
  }
  for (const line of ['encrypt tree/a -o @b.ccr', 'import tree @', 'rekey @b.ccr --add next', 'rekey -R @ --to next']) {
    t.match(await runCommand(line), { code: /[1-9]/, stderr: /--single-writer/ }, line)
    t.match(await runCommand(`${line} --single-writer`), { code: 0 }, line)
  }
  t.equal(await readText('a.ccr', { key: nextKey }), 'first')
  t.match(await runCommand('encrypt tree/a -o @a.ccr --single-writer'), { code: 1, stderr: /already exists/ })
})

t.test('an unreadable attribute requires --drop-unreadable-attributes', async (t) => {
  const { directory, bucket, gateway, nextKey, runCommand, readText } = await setUp(t)
  const client = createTestS3Client(servers.env)
  t.teardown(() => client.destroy())
  const object = { Bucket: servers.env.S3_BUCKET, Key: `${new URL(bucket.url).pathname.slice(1)}a.ccr` }
  t.match(await runCommand('import tree @'), { code: 0 })
  writeFileTree(directory, { 'tree/a': 'second' })
  gateway.fault = ({ url }) => (url.includes('?tagging') ? DENIAL : undefined)

  for (const line of ['import tree @', 'rekey @a.ccr --add next', 'rekey -R @ --to next']) {
    await client.send(new sdk.PutObjectTaggingCommand({ ...object, Tagging: { TagSet: [{ Key: 'a', Value: 'b' }] } }))
    t.match(await runCommand(line), { code: 1, stderr: /s3:GetObjectTagging.*--drop-unreadable-attributes/ }, line)
    t.match(await runCommand(`${line} --drop-unreadable-attributes`), { code: 0 }, line)
  }
  t.equal(await readText('a.ccr', { key: nextKey }), 'second')
})

t.test('an address is refused if the server cannot keep it beside an existing object', async (t) => {
  const { bucket, runCommand, readText } = await setUp(t)
  for (const name of ['file', 'directory/a']) t.match(await runCommand(`encrypt tree/a -o @${name}`), { code: 0 })
  for (const line of ['encrypt tree/a -o @file/', 'import tree @file/nested/', 'encrypt tree/a -o @directory']) {
    t.match(await runCommand(line), { code: /[1-9]/, stderr: /below the object/ }, line)
  }
  t.same(await bucket.names(), ['directory/a', 'file'])
  t.equal(await readText('file'), 'first')
})
