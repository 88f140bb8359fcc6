// The CLI under real network conditions: outages, proxies, private CAs, rate limits and restricted permissions.
import * as sdk from '@aws-sdk/client-s3'
import { randomUUID } from 'node:crypto'
import fs from 'node:fs'
import t from 'tap'
import { decrypt, encrypt, generateKey } from '../../lib/index.js'
import { writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { BIN, startProcess, startCli, createWorkspace, EXTENDED_TIMEOUTS_ENV, SILENT_SUCCESS } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'
import { findOrInstall } from '../support/conda.js'
import { waitForListening } from '../support/listening.js'
import { startServers } from '../support/servers.js'
import { CEPH_GUEST } from '../support/servers/ceph.js'
import { createSelfSignedCertificate, startForwardProxy, startGateway } from '../support/servers/gateway.js'
import { createTestS3Client } from '../support/servers/s3.js'
import { startHttpServer, createStaticHandler } from '../support/stores/static-host.js'

t.jobs = 3
t.setTimeout(1_800_000)
const [seaweedfs, ceph] = await Promise.all([startServers(['s3']), startServers(['ceph'])])
t.teardown(() => Promise.all([seaweedfs.stop(), ceph.stop()]))

const [SMALL, LARGE] = [createSeededBytes(300_000), createSeededBytes(9 * MiB)]
/** Unsets the proxy and CA variables of the current environment. */
const NO_NETWORK_SETTINGS = Object.fromEntries(
  Object.keys(process.env)
    .filter((name) => /_PROXY$|^AWS_CA_BUNDLE$|^NODE_EXTRA_CA_CERTS$/i.test(name))
    .map((name) => [name, undefined]),
)

/** Creates a bucket behind a gateway. In a command line, `@` expands to the test's prefix in the bucket. */
async function setUp(t, { servers = seaweedfs, certificate } = {}) {
  const testWorkspace = createWorkspace(t)
  writeFileTree(testWorkspace.directory, { small: SMALL, large: LARGE })
  const bucket = createBucketPrefix(t, servers.env)
  const gateway = await startGateway(t, servers.env.S3_ENDPOINT, certificate)
  const env = { ...NO_NETWORK_SETTINGS, ...bucket.env, AWS_ENDPOINT_URL: gateway.url, AWS_ENDPOINT_URL_S3: gateway.url }
  const buildArgs = (line) => [...line.replaceAll('@', bucket.url).split(' '), '-k', 'key']
  const startCommand = (line, extraEnv) =>
    startCli(buildArgs(line), { cwd: testWorkspace.directory, env: { ...env, ...extraEnv } })
  return {
    ...testWorkspace,
    bucket,
    gateway,
    env,
    buildArgs,
    startCommand,
    runCommand: (line, extraEnv) => startCommand(line, extraEnv).done,
  }
}

/** Fails all requests for `milliseconds`, starting with the first request that matches `pattern`. */
function createOutage(pattern, milliseconds, firstFault = 'request') {
  let endTime
  return ({ method, url }) => {
    if (endTime) return Date.now() < endTime ? 'request' : undefined
    if (!pattern.test(`${method} ${url}`)) return
    endTime = Date.now() + milliseconds
    return firstFault
  }
}

t.test('an upload and a download retry through an outage without output', async (t) => {
  const { runCommand, gateway, bucket, key } = await setUp(t)
  gateway.fault = createOutage(/a\.ccr.*partNumber=2/, 3000)
  t.match(await runCommand('encrypt large -o @a.ccr'), SILENT_SUCCESS)
  assertSameBytes(t, await decrypt(await bucket.get('a.ccr'), { key }), LARGE)
  t.equal(await bucket.unfinished(), 0)
  gateway.fault = createOutage(/^GET/, 4000, 'body')
  const { bytes, stderr } = await runCommand('decrypt @a.ccr -o -')
  t.equal(stderr, '')
  assertSameBytes(t, bytes, LARGE)
})

t.test('a read from a web address retries through an outage', async (t) => {
  const { run, path, key } = createWorkspace(t)
  writeFileTree(path('site'), { 'a.ccr': await encrypt(SMALL, { key }) })
  const gateway = await startGateway(t, await startHttpServer(t, createStaticHandler(path('site'))))
  const outage = createOutage(/^GET/, 4000, 'body')
  gateway.fault = (request) => (request.headers.range === 'bytes=0-0' ? undefined : outage(request))
  const { bytes } = await run(['decrypt', `${gateway.url}/a.ccr`, '-k', 'key', '-o', '-'], { env: NO_NETWORK_SETTINGS })
  assertSameBytes(t, bytes, SMALL)
})

t.test('a 403 is not retried, and a server that never responded is waited for only with --retry-for', async (t) => {
  const { runCommand, gateway } = await setUp(t)
  gateway.fault = () => ({ status: 403, code: 'AccessDenied' })
  t.match(await runCommand('verify @a.ccr --retry-for 1h'), { code: 1, stderr: /S3 denied/ })
  t.equal(gateway.requests.splice(0).length, 1)
  gateway.fault = () => 'request'
  t.match(await runCommand('verify @a.ccr'), { code: 1, stderr: /A request to S3 failed/ })
  t.equal(gateway.requests.splice(0).length, 3)
  gateway.fault = createOutage(/./, 1500)
  t.match(await runCommand('encrypt small -o @a.ccr --retry-for 1m'), SILENT_SUCCESS)
  t.match(await runCommand('verify @a.ccr --retry-for 30'), { code: 2, stderr: /Expected a duration with one unit/ })
})

t.test('serve retries through an outage only with --retry-for', async (t) => {
  const { startCommand, gateway, bucket, key } = await setUp(t)
  await bucket.put('a.txt.ccr', await encrypt(Buffer.from('text'), { key }))
  // The store and the vault make far fewer immediate retries than the number of requests that fail here.
  for (const [flags, failures, status] of [
    ['', 30, 500],
    [' --retry-for 1m', 5, 200],
  ]) {
    gateway.fault = () => undefined
    const { url, stop } = await waitForListening(t, startCommand(`serve @ --port 0${flags}`))
    t.equal((await fetch(`${url}/absent`)).status, 404, 'the bucket has answered')
    let remainingFailures = failures
    gateway.fault = () => (remainingFailures-- > 0 ? 'request' : undefined)
    t.equal((await fetch(`${url}/a.txt`)).status, status)
    await stop()
  }
})

t.test('a retry timeout aborts the upload, or reports that the abort failed', async (t) => {
  const { runCommand, gateway, bucket } = await setUp(t)
  gateway.fault = ({ url }) => (url.includes('partNumber=2') ? { status: 503, code: 'SlowDown' } : undefined)
  const throttledResult = await runCommand('encrypt large -f -o @a.ccr --retry-for 100ms', EXTENDED_TIMEOUTS_ENV)
  t.match(throttledResult, { code: 1, stderr: /UploadPart.*503 SlowDown.*Stopped retrying after 100 ms\.\n$/ })
  t.equal(await bucket.unfinished(), 0)
  gateway.fault = createOutage(/partNumber=2/, Infinity)
  t.match(await runCommand('encrypt large -f -o @a.ccr --retry-for 100ms', EXTENDED_TIMEOUTS_ENV), {
    code: 1,
    stderr: /Stopped retrying.*could not be aborted/,
  })
  t.same(await bucket.names(), [])
})

t.test('a signal cancels the retries, and aborts the upload', async (t) => {
  const { startCommand, gateway, bucket } = await setUp(t)
  gateway.fault = ({ url }) => (url.includes('partNumber=2') ? { status: 503, code: 'SlowDown' } : undefined)
  const { child, done } = startCommand('encrypt large -f -o @a.ccr --retry-for 1h', EXTENDED_TIMEOUTS_ENV)
  await waitUntil(() => gateway.requests.filter((request) => request.includes('partNumber=2')).length > 3)
  child.kill()
  t.match(await done, { signal: 'SIGTERM', stderr: /^$/ })
  t.equal(await bucket.unfinished(), 0)
})

t.test('a terminal shows a notice during retries', async (t) => {
  const { gateway, buildArgs, env, directory } = await setUp(t)
  let screen = ''
  gateway.fault = ({ method }) => (method === 'PUT' && !screen.includes('Waiting for') ? 'request' : undefined)
  const ptyArgs = ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', process.execPath, BIN]
  const args = [...ptyArgs, ...buildArgs('encrypt small -o @a.ccr')]
  const { child, done } = startProcess(findOrInstall('python3', 'python'), args, { cwd: directory, env, input: null })
  child.stdout.on('data', (buffer) => (screen += buffer))
  t.match((await done).stdout, /Waiting for the server, for up to 2 minutes more[^]*Encrypted small/)
})

t.test('--limit-rate throttles uploads and downloads', async (t) => {
  const { runCommand, gateway } = await setUp(t)
  let firstRequestTime
  gateway.fault = () => void (firstRequestTime ??= Date.now())
  for (const line of ['encrypt small -o @a.ccr', 'verify @a.ccr']) {
    firstRequestTime = undefined
    t.match(await runCommand(`${line} --limit-rate 100k`), { code: 0 })
    // Load can only make this longer.
    t.ok(Date.now() - firstRequestTime > 2800, `${line} takes three seconds`)
  }
  t.match(await runCommand('verify @a.ccr --limit-rate fast'), { code: 2, stderr: /bytes per second/ })
})

t.test('--limit-rate throttles a web address', async (t) => {
  const { run, path, key } = createWorkspace(t)
  writeFileTree(path('site'), { 'a.ccr': await encrypt(SMALL, { key }) })
  const gateway = await startGateway(t, await startHttpServer(t, createStaticHandler(path('site'))))
  let firstRequestTime
  gateway.fault = () => void (firstRequestTime ??= Date.now())
  const args = ['verify', `${gateway.url}/a.ccr`, '-k', 'key', '--limit-rate', '200k']
  t.match(await run(args, { env: NO_NETWORK_SETTINGS }), { code: 0 })
  // Load can only make this longer.
  t.ok(Date.now() - firstRequestTime > 1300, 'it takes a second and a half')
})

t.test('a private CA is trusted through AWS_CA_BUNDLE or the profile, and the error suggests both', async (t) => {
  const certificate = createSelfSignedCertificate(t)
  const { runCommand, path } = await setUp(t, { certificate })
  const line = 'encrypt small -f -o @a.ccr --retry-for 1h'
  t.match(await runCommand(line), { code: 1, stderr: /certificate of S3 is not trusted.*AWS_CA_BUNDLE.*ca_bundle/ })
  t.match(await runCommand(line, { AWS_CA_BUNDLE: 'typo.pem' }), {
    stderr: /AWS_CA_BUNDLE names "typo.pem", which cannot be read/,
  })
  t.match(await runCommand(line, { AWS_CA_BUNDLE: certificate.path }), SILENT_SUCCESS)
  const unrelated = createSelfSignedCertificate(t).path
  t.match(await runCommand(line, { AWS_CA_BUNDLE: unrelated, NODE_EXTRA_CA_CERTS: certificate.path }), SILENT_SUCCESS)
  const systemStore = { NODE_USE_SYSTEM_CA: '1', SSL_CERT_FILE: certificate.path }
  t.match(
    await runCommand(line, { AWS_CA_BUNDLE: unrelated, ...systemStore }),
    SILENT_SUCCESS,
    "the system's CAs stay trusted",
  )
  const config = `\uFEFF[default]\r\nca_bundle = ${certificate.path} # ours\r\n\r\n[profile other]\r\nca_bundle=${unrelated}\r\n`
  fs.writeFileSync(path('config'), config)
  t.match(await runCommand(line, { AWS_CONFIG_FILE: path('config') }), SILENT_SUCCESS)
})

for (const [variable, isSecure] of Object.entries({ HTTPS_PROXY: true, http_proxy: false })) {
  t.test(`${variable} applies to a bucket, unless NO_PROXY exempts it`, async (t) => {
    const certificate = isSecure ? createSelfSignedCertificate(t) : undefined
    const { runCommand, gateway } = await setUp(t, { certificate })
    const proxy = await startForwardProxy(t, gateway.url)
    const env = { [variable]: proxy.url, AWS_CA_BUNDLE: certificate?.path }
    t.match(await runCommand('encrypt small large -o @', env), SILENT_SUCCESS)
    t.ok(isSecure ? proxy.passed > 0 : proxy.passed === gateway.requests.length, 'the requests went through it')
    proxy.passed = 0
    assertSameBytes(
      t,
      (await runCommand('decrypt @large.ccr -o -', { ...env, NO_PROXY: 'other.test, 127.0.0.1' })).bytes,
      LARGE,
    )
    t.equal(proxy.passed, 0)
    t.match(await runCommand('verify @a.ccr', { ...env, [variable]: proxy.host }), {
      code: 1,
      stderr: /proxy requires authentication/,
    })
  })

  t.test(`${variable} applies to a web address, including after a redirect`, async (t) => {
    const certificate = isSecure ? createSelfSignedCertificate(t) : undefined
    const { run, path, key } = createWorkspace(t)
    writeFileTree(path('site'), { 'a.ccr': await encrypt(SMALL, { key }) })
    const site = createStaticHandler(path('site')).get('/moved.ccr', (request, response) => response.redirect('/a.ccr'))
    const gateway = await startGateway(t, await startHttpServer(t, site), certificate)
    const proxy = await startForwardProxy(t, gateway.url)
    const env = { ...NO_NETWORK_SETTINGS, [variable]: proxy.url, AWS_CONFIG_FILE: '/dev/null' }
    const read = (extraEnv) =>
      run(['decrypt', `${gateway.url}/moved.ccr`, '-k', 'key', '-o', '-'], { env: { ...env, ...extraEnv } })
    if (isSecure) t.match(await read(), { code: 1, stderr: /is not trusted.*AWS_CA_BUNDLE/ })
    assertSameBytes(t, (await read({ AWS_CA_BUNDLE: certificate?.path })).bytes, SMALL)
    t.ok(proxy.passed > 0)
  })
}

t.test('with s3:PutObject alone, encrypt works and replaces nothing without -f', async (t) => {
  const client = createTestS3Client(ceph.env)
  t.teardown(() => client.destroy())
  const Bucket = `drop-box-${randomUUID()}`
  const Resource = [`arn:aws:s3:::${Bucket}`, `arn:aws:s3:::${Bucket}/*`]
  const [owner, guest] = ['owner', 'guest'].map((user) => ({ AWS: [`arn:aws:iam:::user/${user}`] }))
  // On Ceph an object belongs to its writer, so the policy must also deny the guest and allow the owner explicitly.
  const Statement = [
    { Effect: 'Allow', Principal: guest, Action: 's3:PutObject', Resource },
    { Effect: 'Deny', Principal: guest, Action: ['s3:Get*', 's3:List*', 's3:Delete*', 's3:Abort*'], Resource },
    { Effect: 'Allow', Principal: owner, Action: 's3:*', Resource },
  ]
  const Policy = JSON.stringify({ Version: '2012-10-17', Statement })
  await client.send(new sdk.CreateBucketCommand({ Bucket }))
  await client.send(new sdk.PutBucketPolicyCommand({ Bucket, Policy }))
  const { runCommand, bucket, key } = await setUp(t, { servers: { env: { ...ceph.env, S3_BUCKET: Bucket } } })
  for (const [name, bytes] of Object.entries({ small: SMALL, large: LARGE })) {
    // Ceph 16 ignores the condition on a multipart upload, and these credentials cannot check it with a HEAD.
    const forceFlag = name === 'large' ? ' -f' : ''
    t.match(await runCommand(`encrypt ${name} -o @${forceFlag}`, CEPH_GUEST), SILENT_SUCCESS)
    assertSameBytes(t, await decrypt(await bucket.get(`${name}.ccr`), { key }), bytes)
  }
  t.match(await runCommand('encrypt small -o @', CEPH_GUEST), { code: 1, stderr: /already exists/ })
  t.match(await runCommand('verify @small.ccr', CEPH_GUEST), { code: 1, stderr: /S3 denied/ })
  t.same(
    [await bucket.names(), await bucket.unfinished()],
    [['.chunkcrypt-probe-PutObject', 'large.ccr', 'small.ccr'], 0],
  )
})

t.test('a write-only client cannot overwrite a large object on a server with conditional writes', async (t) => {
  const { runCommand, gateway, bucket } = await setUp(t)
  gateway.fault = ({ method }) => (/PUT|POST/.test(method) ? undefined : { status: 403, code: 'AccessDenied' })
  await bucket.put('large.ccr', 'the earlier backup')
  t.match(await runCommand('encrypt large -o @'), {
    code: 1,
    stderr: /warning: .*could not be aborted[^]*already exists/,
  })
  t.equal(Buffer.from(await bucket.get('large.ccr')).toString(), 'the earlier backup')
})

t.test(
  'on Ceph, many objects are imported, verified and rekeyed without warnings, and an archived object fails alone',
  async (t) => {
    const { runCommand, path, gateway, bucket } = await setUp(t, { servers: ceph })
    writeFileTree(path('src'), Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`${i}`, `text ${i}`])))
    fs.writeFileSync(path('next'), generateKey().export())
    const successWithoutWarnings = { code: 0, stderr: /^$/ }
    t.match(await runCommand('import src @'), successWithoutWarnings)
    t.match(await runCommand('encrypt large -o @ --single-writer'), SILENT_SUCCESS)
    t.match(await runCommand('rekey -R @ --add next --single-writer'), {
      ...successWithoutWarnings,
      stdout: /^21 rekeyed/,
    })
    t.match(await runCommand('inspect -R @'), successWithoutWarnings)
    t.match(await runCommand('verify -R @'), successWithoutWarnings)

    const coldStorageFault = { status: 403, code: 'InvalidObjectState' }
    gateway.fault = ({ method, url }) => (method === 'GET' && url.includes('/1.ccr') ? coldStorageFault : undefined)
    for (const [line, stdout] of [
      ['verify -R @', /20 verified.*1 failed/],
      ['rekey -R @ --remove next --single-writer', /20 rekeyed.*1 failed/],
    ]) {
      t.match(await runCommand(line), { code: 1, stdout, stderr: `"${bucket.url}1.ccr" is in cold storage` })
    }
  },
)

t.test('the stored time of a dump survives a rekey, and inspect prints it', async (t) => {
  const { runCommand, path, env, directory, buildArgs } = await setUp(t)
  fs.writeFileSync(path('next'), generateKey().export())
  const before = Date.now()
  t.match(
    await startCli(buildArgs('encrypt -o @dump.ccr'), { cwd: directory, env, input: 'rows' }).done,
    SILENT_SUCCESS,
  )
  const getStoredTime = async () =>
    Date.parse(/modified +(\S+)/.exec((await runCommand('inspect @dump.ccr')).stdout)?.[1])
  const storedTime = await getStoredTime()
  t.ok(storedTime >= before && storedTime <= Date.now())
  t.match(await runCommand('rekey @dump.ccr --add next --reencrypt'), { code: 0 })
  t.equal(await getStoredTime(), storedTime)
})
