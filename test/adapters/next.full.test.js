/** Builds the Next.js app of docs/web.md against the packed package, and runs it. */

import fs from 'node:fs'
import { dirname, join } from 'node:path'
import t from 'tap'
import { generateKey } from '../../lib/index.js'
import { startProcess } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { extractSamples } from '../support/doc-samples.js'
import { installPackages, installNpmTools, packTarball } from '../support/packed.js'
import { createHttpClient } from './express/support.js'
import { checkMediaRoutes } from './support/app.js'

t.setTimeout(900_000)
const modules = fs.realpathSync(await installNpmTools('next', ['next@16', 'react@19', 'react-dom@19']))
// Beside the installed packages, where Next.js finds itself.
const cwd = fs.mkdtempSync(join(dirname(modules), 'app-'))
t.teardown(() => fs.rmSync(cwd, { recursive: true, force: true, maxRetries: 5 }))

function writeAppFile(name, text) {
  fs.mkdirSync(dirname(join(cwd, name)), { recursive: true })
  fs.writeFileSync(join(cwd, name), text)
}
await installPackages(cwd, '--no-package-lock', await packTarball(t))
for (const { code } of extractSamples('docs/web.md', 'js next')) writeAppFile(/^\/\/ (.*)/.exec(code)[1], code)
// Without it, Turbopack finds the repository's tsconfig.json, whose `paths` bypass the installed package.
writeAppFile('jsconfig.json', '{}')
writeAppFile('proxy.js', "export function proxy() {}\nexport const config = { matcher: '/media/proxied/:path*' }\n")

function runNext(...args) {
  const env = { NEXT_TELEMETRY_DISABLED: '1', CHUNKCRYPT_KEY: generateKey().export() }
  return startProcess(process.execPath, [join(modules, 'next/dist/bin/next'), ...args], { cwd, env })
}
const build = await runNext('build').done
if (build.code !== 0) throw new Error(`next build failed: ${build.stdout}${build.stderr}`)

const server = runNext('start', '--hostname', '127.0.0.1', '--port', '0')
t.teardown(() => server.child.kill('SIGKILL') && server.done)
const port = await new Promise((resolve, reject) => {
  server.child.stdout.on('data', (output) => {
    const match = /127\.0\.0\.1:(\d+)/.exec(output)
    if (match) resolve(Number(match[1]))
  })
  server.done.then(({ stderr }) => reject(new Error(`next start ended: ${stderr}`)))
})
const client = createHttpClient(t, port)

t.test('it serves and receives', { timeout: 120_000 }, (t) =>
  checkMediaRoutes(t, { ...client, directory: join(cwd, 'data') }, { sendsLength: false }),
)

t.test('a body that Next.js truncates is not stored', { timeout: 120_000 }, async (t) => {
  const big = createSeededBytes(12 * MiB)
  const put = (id, body, headers) => client.send(`/media/${id}`, { method: 'PUT', body, headers, agent: false })
  t.equal((await put('proxied/a', 'the older version')).status, 201)
  const truncated = await put('proxied/a', big)
  t.same([truncated.status, JSON.parse(truncated.body).code], [400, 'TRUNCATED'])
  t.equal((await put('proxied/a', big, { 'transfer-encoding': 'chunked' })).status, 411, 'nor one without a length')
  assertSameBytes(t, (await client.get('/media/proxied/a')).body, Buffer.from('the older version'))
  t.equal((await put('proxied/b', big.subarray(0, 10 * MiB))).status, 201, 'a body of exactly the limit is stored')
  t.equal((await put('direct', big)).status, 201, 'outside the proxy, it is stored whole')
  assertSameBytes(t, (await client.get('/media/direct')).body, big)
})
