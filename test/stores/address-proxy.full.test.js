// Compares the handling of the proxy variables with that of the real curl. Every connection is to loopback.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import t from 'tap'
import { getProxyUrl } from '../../lib/stores/address/proxy-settings.js'
import { createWorkspace, startProcess } from '../support/cli.js'
import { installCondaPackages } from '../support/conda.js'

t.setTimeout(300_000)
// Debian's curl is older, and compares IPv6 addresses as text.
const CURL = join(installCondaPackages('curl', ['curl>=8.17']), 'curl')
for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name]

/** Starts a server that records each request's proxy credentials, and forwards nothing. */
async function startRecorder() {
  const credentials = []
  const record = ({ headers }) =>
    credentials.push(String(Buffer.from(headers['proxy-authorization']?.slice(6) ?? '', 'base64')))
  const server = createServer((request, response) => (record(request), response.writeHead(403).end()))
  server.on(
    'connect',
    (request, socket) => (record(request), socket.on('error', () => {}).end('HTTP/1.1 403 Forbidden\r\n\r\n')),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close())
  return { port: server.address().port, credentials }
}
const [proxy, origin] = [await startRecorder(), await startRecorder()]
const runCurl = (url, env) =>
  startProcess(CURL, ['-q', '-gsS', '--resolve', `*:${origin.port}:127.0.0.1`, url], { env }).done

t.test('NO_PROXY exempts the same hosts as in curl', async (t) => {
  const entriesByHost = {
    '127.0.0.1': [
      '127.0.0.0/8',
      '127.0.0.0/31',
      '127.0.0.2/31',
      '127.9.9.9/8',
      '127.0.0.1/32',
      '127.0.0.1/33',
      '127.0.0.1',
      '127.0.0.10',
      '0.0.1',
      '127.*',
      'localhost',
      '::1',
      'a.test, 127.0.0.0/24',
      '*',
    ],
    '[::1]': ['::1', '0:0:0:0:0:0:0:1', '::/64', '::1/128', '::2', 'fd00::/8', '127.0.0.0/8'],
    'a.b.localhost': [
      'b.localhost',
      '.b.localhost',
      'B.LOCALHOST',
      'b.localhost.',
      '.a.b.localhost.',
      'host',
      'a.b',
      '.',
      ',',
      ' c.test , localhost ',
      '127.0.0.0/8',
    ],
    'a.b.localhost.': ['b.localhost', '.b.localhost.', 'c.localhost'],
  }
  const results = new Set()
  for (const [host, entries] of Object.entries(entriesByHost)) {
    for (const no_proxy of entries) {
      const env = { http_proxy: `127.0.0.1:${proxy.port}`, no_proxy }
      await runCurl(`http://${host}:${origin.port}/`, env)
      const usesProxy = proxy.credentials.splice(0).length > 0
      Object.assign(process.env, env)
      t.equal(getProxyUrl('http:', host, origin.port) !== undefined, usesProxy, `${host} with "${no_proxy}"`)
      results.add(usesProxy)
    }
  }
  t.equal(results.size, 2)
  for (const name of ['http_proxy', 'no_proxy']) delete process.env[name]
})

t.test('the proxy receives the same credentials as from curl', async (t) => {
  const { run } = createWorkspace(t)
  const userInfos = [
    'me:100%',
    'me:a%zz%40%2F',
    'me:a:b',
    'DOMAIN%5Cme:$&+;=!*',
    'me:sésame',
    'me:s%C3%A9',
    'me',
    'me:',
  ]
  for (const [index, userInfo] of userInfos.entries()) {
    const url = `${index % 2 ? 'https' : 'http'}://127.0.0.1:${origin.port}/a.ccr`
    const env = { all_proxy: `http://${userInfo}@127.0.0.1:${proxy.port}/` }
    await runCurl(url, env)
    const [expected] = proxy.credentials.splice(0)
    t.match(expected, /me:/)
    await run(['verify', url, '-k', 'key'], { env })
    t.equal(proxy.credentials.splice(0)[0], expected, userInfo)
  }
})

t.test('a password may hold the delimiters of a URL, and the default port is 1080', async (t) => {
  process.env.all_proxy = 'me:12/?#\\@://x@[::1]'
  const { host, password } = new URL(getProxyUrl('http:', 'localhost', 80))
  t.same([host, decodeURIComponent(password)], ['[::1]:1080', '12/?#\\@://x'])
  process.env.all_proxy = 'http://127.0.0.1:80'
  t.equal(getProxyUrl('http:', 'localhost', 80), 'http://127.0.0.1/')
  process.env.all_proxy = 'http://me:%e9@127.0.0.1:80'
  t.throws(() => getProxyUrl('http:', 'localhost', 80), { code: 'STORE_FAILED', message: /not UTF-8/ })
})
