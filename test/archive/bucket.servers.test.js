import { once } from 'node:events'
import { createServer, request } from 'node:http'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { createWorkspace } from '../support/cli.js'
import { assertSameBytes } from '../support/common.js'
import { startServers } from '../support/servers.js'
import { generateFiles, createCompressibleBytes } from './support.js'

t.setTimeout(900_000)
const servers = await startServers(['s3'])
t.teardown(servers.stop)

const usage = { requests: 0, bytes: 0 }
const meteringProxy = createServer(({ url, method, headers }, response) => {
  usage.requests++
  request(new URL(url, servers.env.S3_ENDPOINT), { method, headers, agent: false }, (upstreamResponse) => {
    usage.bytes += Number(upstreamResponse.headers['content-length'] ?? 0)
    upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers))
  }).end()
})
await once(meteringProxy.listen(0, '127.0.0.1'), 'listening')
t.teardown(() => meteringProxy.close())

const { run, path } = createWorkspace(t)
const files = generateFiles(30_000, (index) => createCompressibleBytes(2000 + 2 * (index % 600), index))
writeFileTree(path('d'), files)

for (const flags of [[], ['--compress']]) {
  t.test(
    `listing or extracting one of 30,000 files from a bucket reads under 5% in at most 10 requests ${flags}`,
    async (t) => {
      const bucket = createBucketPrefix(t, servers.env)
      const address = `${bucket.url}d.ccr`
      const encryptResult = await run(['encrypt', 'd', '-o', address, '-k', 'key', '--json', ...flags], {
        env: bucket.env,
      })
      const { size } = JSON.parse(encryptResult.stdout)
      const endpoint = `http://127.0.0.1:${meteringProxy.address().port}`
      async function runMetered(command, ...args) {
        Object.assign(usage, { requests: 0, bytes: 0 })
        const env = { ...bucket.env, AWS_ENDPOINT_URL: endpoint, AWS_ENDPOINT_URL_S3: endpoint }
        const result = await run([command, address, '-k', 'key', ...args], { env })
        const isWithinBudget = usage.requests > 0 && usage.requests <= 10 && usage.bytes < size * 0.05
        t.ok(
          result.code === 0 && isWithinBudget,
          `${command}: ${usage.requests} requests, ${usage.bytes} of ${size} bytes`,
        )
        return result
      }
      t.equal((await runMetered('list')).stdout.split('\n').length - 1, 30_601)
      const name = Object.keys(files)[17_000]
      assertSameBytes(t, (await runMetered('extract', '-O', `d/${name}`)).bytes, files[name])
    },
  )
}
