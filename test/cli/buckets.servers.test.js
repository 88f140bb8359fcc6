// The CLI on buckets that are slow, stalled, throttled, locked or limited.
import * as sdk from '@aws-sdk/client-s3'
import { randomUUID } from 'node:crypto'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, assertSameBytes, createSeededBytes } from '../support/common.js'
import { startServers } from '../support/servers.js'
import { startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { createDeadUpload } from '../support/stores/backends.js'
import { startProxy } from '../support/stores/proxy.js'
import { startTerminal } from './support/terminal.js'

t.jobs = 3
t.setTimeout(600_000)
const [seaweedfs, minio, ceph] = await Promise.all(['s3', 'minio', 'ceph'].map((name) => startServers([name])))
t.teardown(() => Promise.all([seaweedfs, minio, ceph].map(({ stop }) => stop())))

const [SMALL, LARGE] = [createSeededBytes(1000), createSeededBytes(24 * MiB)]
const SILENT = { code: 0, stderr: /^$/ }

/** In a command line, `@` expands to the test's prefix in the bucket. */
function setUp(t, servers = seaweedfs.env, endpoint = servers.S3_ENDPOINT) {
  const { directory, run } = createWorkspace(t)
  writeFileTree(directory, { small: SMALL, large: LARGE })
  const bucket = createBucketPrefix(t, servers)
  const env = { ...bucket.env, AWS_ENDPOINT_URL: endpoint, AWS_ENDPOINT_URL_S3: endpoint }
  return { directory, bucket, env, runCommand: (line) => run(line.replaceAll('@', bucket.url).split(' '), { env }) }
}

async function setUpGateway(t) {
  const gateway = await startGateway(t, seaweedfs.env.S3_ENDPOINT)
  return { gateway, ...setUp(t, seaweedfs.env, gateway.url) }
}

t.test('the progress bar follows the bytes sent', async (t) => {
  const { directory, bucket, env } = setUp(t)
  const variables = Object.entries(env).filter(([name, value]) => name.startsWith('AWS_') && value)
  const exports = `unset AWS_PROFILE; export ${variables.map((pair) => pair.join('=')).join(' ')}`
  const line = `${exports}; cc encrypt large -k key -o ${bucket.url} --limit-rate 6m`
  const screen = await startTerminal(directory, line).screen
  const percentages = [...screen.matchAll(/(\d+)%/g)].map(([, digits]) => Number(digits))
  t.match(screen, /exit 0/)
  t.same(
    percentages,
    percentages.toSorted((a, b) => a - b),
  )
  t.same(new Set(percentages.filter((value) => value < 100).map((value) => Math.floor(value / 34))), new Set([0, 1, 2]))
})

t.test('a download over slow connections is parallel and exact', async (t) => {
  const proxy = await startProxy(seaweedfs.env.S3_ENDPOINT, { downloadRate: 4e6 })
  t.teardown(proxy.close)
  const gateway = await startGateway(t, proxy.url)
  const { runCommand } = setUp(t, seaweedfs.env, gateway.url)
  t.match(await runCommand('encrypt large -k key -o @'), SILENT)
  gateway.requests.length = 0
  assertSameBytes(t, (await runCommand('decrypt @large.ccr -k key -o -')).bytes, LARGE)
  t.ok(gateway.requests.length > 8)
})

t.test('a stalled connection ends an upload at --retry-for, and a request at --timeout', async (t) => {
  const { gateway, runCommand } = await setUpGateway(t)
  let isStalled = false
  gateway.fault = ({ url }) => {
    isStalled ||= url.includes('partNumber=2')
    return isStalled ? 'stall' : undefined
  }
  // The test itself would time out before any request did.
  t.match(await runCommand('encrypt large -k key -f -o @ --retry-for 4s --timeout 1h'), {
    code: 1,
    stderr: /No response from S3.*Stopped retrying after 4 seconds/,
  })
  gateway.fault = () => 'stall'
  t.match(await runCommand('verify @a.ccr -k key --retry-for 0 --timeout 200ms'), {
    code: 1,
    stderr: /for 200 ms\. Check the network, or raise --timeout\./,
  })
  t.match(await runCommand('verify @a.ccr -k key --timeout 0'), { code: 2, stderr: /from 1ms to 24d/ })
})

t.test("S3's Retry-After is honoured", async (t) => {
  const { gateway, runCommand } = await setUpGateway(t)
  const createFault = (seconds) => ({ status: 503, code: 'SlowDown', headers: { 'retry-after': seconds } })
  const requestTimes = []
  gateway.fault = () => (requestTimes.push(performance.now()) === 1 ? createFault(2) : undefined)
  t.match(await runCommand('encrypt small -k key -o @'), SILENT)
  t.ok(requestTimes[1] - requestTimes[0] >= 1990)
  gateway.fault = () => createFault(3600)
  t.match(await runCommand('verify @small.ccr -k key'), {
    code: 1,
    stderr: /delay of 1 hour, which --retry-for does not/,
  })
})

t.test('a locked bucket gets one probe object, however many times encrypt runs', async (t) => {
  const client = createTestS3Client(minio.env)
  t.teardown(() => client.destroy())
  const Bucket = `locked-${randomUUID()}`
  const send = (name, input) => client.send(new sdk[`${name}Command`]({ Bucket, ...input }))
  await send('CreateBucket', { ObjectLockEnabledForBucket: true })
  const Rule = { DefaultRetention: { Mode: 'GOVERNANCE', Days: 1 } }
  await send('PutObjectLockConfiguration', { ObjectLockConfiguration: { ObjectLockEnabled: 'Enabled', Rule } })
  const { runCommand } = setUp(t, { ...minio.env, S3_BUCKET: Bucket })
  for (const name of 'abc') t.match(await runCommand(`encrypt small -k key -o @${name}.ccr`), SILENT)
  const { Versions, DeleteMarkers } = await send('ListObjectVersions')
  t.same(
    [Versions.map(({ Key }) => Key.split('/')[1]), DeleteMarkers],
    [['.chunkcrypt-probe-PutObject', 'a.ccr', 'b.ccr', 'c.ccr'], undefined],
  )
})

t.test('a --reencrypt that the server cannot check exits with 1, and names the flag that allows it', async (t) => {
  const { runCommand } = setUp(t, ceph.env)
  t.match(await runCommand('encrypt large -k key -o @ --single-writer'), SILENT)
  const { code, stderr } = await runCommand('rekey @large.ccr -k key --reencrypt')
  t.equal(code, 1)
  t.match(stderr, /no concurrent writer, set --single-writer\.\n$/)
  t.match(await runCommand('rekey @large.ccr -k key --reencrypt --single-writer'), SILENT)
})

t.test('sweep aborts the upload of a killed process', async (t) => {
  const { runCommand, bucket } = setUp(t)
  const client = createTestS3Client(seaweedfs.env)
  t.teardown(() => client.destroy())
  await createDeadUpload(client, {
    Bucket: seaweedfs.env.S3_BUCKET,
    Key: `${new URL(bucket.url).pathname.slice(1)}a.ccr`,
  })
  t.match(await runCommand('sweep @'), { code: 0, stdout: /: 1 removed\n$/ })
  t.equal(await bucket.unfinished(), 0)
})
