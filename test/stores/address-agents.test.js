// How the settings for proxies and authorities are read. The CLI's network test sends real requests through a proxy.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import https from 'node:https'
import { createServer, Socket } from 'node:net'
import { join } from 'node:path'
import t from 'tap'
import { createHttpsAgent } from '../../lib/stores/address/agents.js'
import { getProxyUrl } from '../../lib/stores/address/proxy-settings.js'
import { loadTrust } from '../../lib/stores/address/authorities.js'
import { createTempDirectory } from '../support/common.js'

async function resolveProxy(url, variables) {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name]
  Object.assign(process.env, variables)
  const { protocol, hostname, port } = new URL(url)
  return getProxyUrl(protocol, hostname, Number(port || 443))
}

t.test('the variables mean what they mean to curl', async (t) => {
  const [url, proxy] = ['https://bucket.s3.example.test/key', 'http://127.0.0.1:3128/']
  t.equal(await resolveProxy(url, {}), undefined)
  t.equal(await resolveProxy(url, { HTTP_PROXY: proxy }), undefined)
  t.equal(await resolveProxy(url, { https_proxy: proxy }), proxy)
  t.equal(await resolveProxy(url, { HTTPS_PROXY: '127.0.0.1:3128' }), proxy, 'no scheme means plain HTTP')
  t.equal(await resolveProxy(url, { HTTPS_PROXY: 'https://127.0.0.1:3128' }), 'https://127.0.0.1:3128/')
  t.equal(await resolveProxy(url, { ALL_PROXY: proxy }), proxy)
  t.equal(await resolveProxy(url, { ALL_PROXY: 'socks5://127.0.0.1:1', NO_PROXY: 'example.test:443' }), undefined)
  for (const NO_PROXY of ['example.test', '.example.test', 'other.test, S3.Example.Test', '*']) {
    t.equal(await resolveProxy(url, { HTTPS_PROXY: proxy, NO_PROXY }), undefined, NO_PROXY)
  }
  t.equal(await resolveProxy(url, { HTTPS_PROXY: proxy, NO_PROXY: 'ample.test' }), proxy)
})

t.test('a proxy that is no URL is named, without its password', async (t) => {
  for (const HTTPS_PROXY of [
    'socks5://127.0.0.1:1080',
    'htp://me:hunter2@127.0.0.1:3128',
    'http://me:hunter2@127.0.0.1:port',
  ]) {
    await t.rejects(resolveProxy('https://example.test/', { HTTPS_PROXY }), {
      code: 'STORE_FAILED',
      message: /^HTTPS_PROXY is not the URL of an HTTP proxy\. Set it to http:\/\/HOST:PORT\.$/,
    })
  }
})

t.test('ca_bundle comes from the profile that AWS_PROFILE names, unless AWS_CA_BUNDLE is set', async (t) => {
  const config = join(createTempDirectory(t), 'config')
  writeFileSync(config, '[default]\nca_bundle = usual.pem\n[profile work]\nca_bundle = work.pem\n[profile bare]\n')
  async function getAdvice(variables) {
    const files = { AWS_CONFIG_FILE: config, AWS_SHARED_CREDENTIALS_FILE: `${config}-absent` }
    Object.assign(process.env, { ...files, AWS_PROFILE: '', AWS_CA_BUNDLE: '', ...variables })
    return (await loadTrust()).certificateAdvice
  }
  t.match(await getAdvice({}), 'profile names "usual.pem"')
  t.match(await getAdvice({ AWS_PROFILE: 'work' }), 'profile names "work.pem"')
  t.match(await getAdvice({ AWS_PROFILE: 'bare' }), 'If a private authority signed it')
  t.match(await getAdvice({ AWS_PROFILE: 'work', AWS_CA_BUNDLE: 'own.pem' }), 'AWS_CA_BUNDLE names "own.pem"')
})

t.test('the socket to a proxy that never answers is closed, so that a failed command can end', async (t) => {
  const silent = createServer().listen(0, '127.0.0.1')
  t.teardown(() => silent.close())
  await once(silent, 'listening')
  const url = new URL(`https://127.0.0.1:${silent.address().port}/`)
  await resolveProxy(url.href, { HTTPS_PROXY: `http://${url.host}` })
  const agent = createHttpsAgent()
  const { setTimeout } = Socket.prototype
  const timeouts = []
  t.intercept(Socket.prototype, 'setTimeout', {
    value(timeout, ...rest) {
      timeouts.push(timeout)
      return setTimeout.call(this, Math.min(timeout, 200), ...rest)
    },
  })
  const failed = once(https.get(url, { agent }), 'error')
  const [socket] = await once(silent, 'connection')
  await once(socket.resume(), 'close')
  t.match((await failed)[0], { code: 'ERR_PROXY_TUNNEL', message: /timed out after 30000ms/ })
  t.equal(timeouts[0], 30_000)
})
