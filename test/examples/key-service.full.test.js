import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import t from 'tap'
import { createTransitKey } from '../../examples/key-service/transit.js'
import { decrypt, encrypt, rekey } from '../../lib/index.js'
import { createCleanEnv, startProcess } from '../support/cli.js'
import { findOrInstall } from '../support/conda.js'
import { findFreePorts, LOOPBACK, createServerDirectory, startDaemon } from '../support/servers/daemon.js'

t.setTimeout(600_000)
const [port] = await findFreePorts(1)
const address = `http://${LOOPBACK}:${port}`
const token = 'made-up-token'

async function callAdminApi(path, fields = {}) {
  const request = { method: 'POST', headers: { 'x-vault-token': token }, body: JSON.stringify(fields) }
  const response = await fetch(`${address}/v1/${path}`, request)
  const body = await response.text()
  if (!response.ok) throw new Error(`${path}: ${body}`)
}

const directory = createServerDirectory('vault')
const server = await startDaemon({
  program: findOrInstall('vault', 'vault'),
  args: [
    'server',
    '-dev',
    '-dev-no-store-token',
    `-dev-root-token-id=${token}`,
    `-dev-listen-address=${LOOPBACK}:${port}`,
  ],
  directory,
  env: { VAULT_ADDR: address, VAULT_TOKEN: token },
  probe: () =>
    callAdminApi('sys/mounts/transit', { type: 'transit' }).catch(() => callAdminApi('transit/keys/uploads')),
  stopSignal: 'SIGINT',
  options: { env: createCleanEnv({ HOME: directory }) },
})
t.teardown(server.stop)
await callAdminApi('transit/keys/uploads')
const createTestKey = (options) => createTransitKey({ address, token, name: 'uploads', cacheTime: 0, ...options })

t.test('the example runs', async (t) => {
  const script = fileURLToPath(new URL('../../examples/key-service/main.js', import.meta.url))
  const { code, stdout, stderr } = await startProcess(process.execPath, [script], { env: server.env }).done
  t.same([code, stderr], [0, ''])
  t.match(stdout, /Moved 1 object.*\nafter.txt .*\nbefore.txt \(transit\/uploads\): Written under a local key./)
})

t.test('Vault checks the binding', async (t) => {
  const container = await encrypt('text', { key: createTestKey(), context: 'row 1' })
  t.equal(String(await decrypt(container, { key: createTestKey(), context: 'row 1' })), 'text')
  await t.rejects(decrypt(container, { key: createTestKey(), context: 'row 2' }), { code: 'WRONG_CONTEXT' })
})

t.test('a rekey wraps again under the newest version of the key', async (t) => {
  const key = createTestKey()
  const old = await encrypt('text', { key })
  await callAdminApi('transit/keys/uploads/rotate')
  const rewrapped = await rekey(old, { key, add: key })
  await callAdminApi('transit/keys/uploads/config', { min_decryption_version: 2 })
  t.equal(String(await decrypt(rewrapped, { key })), 'text')
  t.notMatch(rewrapped.toString('latin1'), 'vault:v1:')
  await t.rejects(decrypt(old, { key }), { code: 'KEY_SERVICE_FAILED' })
})

t.test(
  'a rejected token and a stopped server fail with KEY_SERVICE_FAILED, and cached keys still decrypt',
  async (t) => {
    const cached = createTestKey({ cacheTime: 600_000 })
    const container = await encrypt('text', { key: cached })
    await decrypt(container, { key: cached })
    const tokenError = await decrypt(container, { key: createTestKey({ token: 'another-token' }) }).catch(
      (error) => error,
    )
    t.match(tokenError, { code: 'KEY_SERVICE_FAILED', cause: { message: /403/ } })
    t.notMatch(inspect(tokenError, { depth: null }), 'another-token')
    await server.stop()
    await t.rejects(decrypt(container, { key: createTestKey() }), { code: 'KEY_SERVICE_FAILED' })
    t.equal(String(await decrypt(container, { key: cached })), 'text')
  },
)
