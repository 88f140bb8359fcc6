// The recipes of docs/production.md and examples/recipes, with the real packages.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { json, text } from 'node:stream/consumers'
import { pathToFileURL } from 'node:url'
import { KMSClient } from '@aws-sdk/client-kms'
import { SpanStatusCode, trace } from '@opentelemetry/api'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import express from 'express'
import t from 'tap'
import { createTenantKeys } from '../../examples/recipes/aws-kms.js'
import { createRouter, removeTombstones } from '../../examples/recipes/migration.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { importTree } from '../../lib/tree/index.js'
import { listen } from '../adapters/express/support.js'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { createSampleProject, extractSamples } from '../support/doc-samples.js'

const getRecipe = (name) => extractSamples('docs/production.md', `js ${name}`)[0].code

const listIds = (vault) => Array.fromAsync(vault.list(), ({ id }) => id)

function importRecipe(t, name) {
  const path = join(createSampleProject(t).cwd, 'recipe.mjs')
  writeFileSync(path, getRecipe(name))
  return import(pathToFileURL(path))
}

/** Starts a mock of GenerateDataKeyWithoutPlaintext and Decrypt on loopback, and returns a client for it. */
async function startKmsMock(t) {
  const dataKeys = new Map()
  const mock = { calls: [], isThrottled: false }
  function handleCall(action, { KeyId, EncryptionContext, CiphertextBlob, NumberOfBytes }) {
    mock.calls.push(`${action} ${EncryptionContext.tenant}`)
    if (mock.isThrottled) return { __type: 'ThrottlingException' }
    const scope = JSON.stringify([KeyId, EncryptionContext])
    if (action === 'Decrypt') return dataKeys.get(scope + CiphertextBlob) ?? { __type: 'InvalidCiphertextException' }
    const blob = randomBytes(64).toBase64()
    dataKeys.set(scope + blob, { Plaintext: randomBytes(NumberOfBytes).toBase64() })
    return { CiphertextBlob: blob }
  }
  const server = createServer(async (req, res) => {
    const result = handleCall(req.headers['x-amz-target'].split('.')[1], await json(req))
    res.writeHead(result.__type ? 400 : 200, { 'Content-Type': 'application/x-amz-json-1.1' })
    res.end(JSON.stringify(result))
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  mock.kms = new KMSClient({
    endpoint: `http://127.0.0.1:${server.address().port}`,
    region: 'us-east-1',
    credentials: { accessKeyId: 'made-up', secretAccessKey: 'made-up' },
    defaultsMode: 'standard',
    maxAttempts: 1,
  })
  return mock
}

t.test('AWS KMS', async (t) => {
  const mock = await startKmsMock(t)
  const [store, wrappedKeys] = [memoryStore(), new Map()]
  function startApp() {
    mock.calls = []
    const keys = createTenantKeys({ kms: mock.kms, keyId: 'alias/files', wrappedKeys })
    return { keys, vault: createVault({ store, key: keys.getKey }) }
  }
  const { keys, vault } = startApp()
  for (const tenant of ['acme', 'zeta']) {
    await keys.addTenant(tenant)
    for (let index = 0; index < 50; index++) await vault.put(`${tenant}/${index}`, tenant)
  }
  t.equal(mock.calls.length, 4, '100 writes make one call for each tenant, after the one that creates its key')

  const entries = await Array.fromAsync(startApp().vault.list({ details: true }))
  t.equal(entries.filter(({ file }) => file?.size === 4).length, 100)
  t.same(mock.calls.sort(), ['Decrypt acme', 'Decrypt zeta'], 'a cold listing makes one call for each tenant')

  await keys.addTenant('acme')
  const restarted = startApp().vault
  mock.isThrottled = true
  await t.rejects(restarted.get('acme/0'), {
    code: 'KEY_SERVICE_FAILED',
    status: 503,
    cause: { name: 'ThrottlingException' },
  })
  mock.isThrottled = false
  t.equal(String(await restarted.get('acme/0')), 'acme', 'a failure is not cached, and a key is never replaced')

  await t.rejects(restarted.get('unknown/0'), { code: 'KEY_SERVICE_FAILED', status: 500 })
  wrappedKeys.set('zeta', wrappedKeys.get('acme'))
  await t.rejects(restarted.get('zeta/0'), { cause: { name: 'InvalidCiphertextException' } })
})

t.test("OpenTelemetry gets a span for each operation, below the caller's", async (t) => {
  const exporter = new InMemorySpanExporter()
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
  provider.register()
  t.teardown(() => provider.shutdown())
  await importRecipe(t, 'opentelemetry')
  t.ok(getRecipe('opentelemetry').split('\n').filter(Boolean).length <= 10, 'the recipe has at most ten lines')

  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const requestSpan = await trace.getTracer('app').startActiveSpan('request', async (span) => {
    await vault.put('a', 'Hello')
    await vault.move('a', 'b')
    await t.rejects(vault.get('a'), { code: 'NOT_FOUND' })
    return span
  })
  await provider.forceFlush()
  const spans = exporter.getFinishedSpans()
  t.strictSame(
    spans.map(({ name, attributes, status }) => [name, { ...attributes }, status.code]),
    [
      ['vault.put', { id: 'a', bytes: 5 }, SpanStatusCode.UNSET],
      ['vault.move', { id: 'a', to: 'b', bytes: 5 }, SpanStatusCode.UNSET],
      ['vault.get', { id: 'a' }, SpanStatusCode.ERROR],
    ],
  )
  for (const { parentSpanContext } of spans) t.equal(parentSpanContext.spanId, requestSpan.spanContext().spanId)
})

t.test('the migration keeps the writes and deletions that precede the import', async (t) => {
  const directory = join(createTempDirectory(t), 'plain')
  const names = ['kept', 'edited', 'deleted']
  mkdirSync(directory)
  for (const name of names) writeFileSync(join(directory, name), 'old')
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const { send, get } = await listen(t, express().use(createRouter(vault, directory)))
  const downloadAll = () => Array.fromAsync(names, async (name) => String((await get(`/files/${name}`)).body))

  await send('/files/edited', { method: 'PUT', body: 'new' })
  await send('/files/deleted', { method: 'DELETE' })
  t.same(await downloadAll(), ['old', 'new', 'Gone'])

  const { imported, failed } = await importTree(directory, vault)
  t.same([imported, failed.map(({ error }) => error.code)], [1, ['EXISTS', 'EXISTS']])
  t.same(await downloadAll(), ['old', 'new', 'Gone'])

  await removeTombstones(vault)
  t.same(await listIds(vault), ['edited', 'kept'])
})

t.test('the scan publishes a clean file, and removes an infected one', async (t) => {
  const { scanFile } = await importRecipe(t, 'scan')
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  for (const content of ['clean', 'infected']) {
    const { id } = await vault.put(`acme/quarantine/${content}`, content)
    await scanFile(vault, id, async (stream) => (await text(stream)) === 'clean')
  }
  t.same(await listIds(vault), ['acme/files/clean'])
})

t.test('the shutdown waits for onAccess', async (t) => {
  const { cwd, env } = createSampleProject(t)
  const app = `
    import { once } from 'node:events'
    import { setTimeout as sleep } from 'node:timers/promises'
    import express from 'express'
    import { createVault, generateKey } from 'chunkcrypt'
    import { upload } from 'chunkcrypt/express'
    import { memoryStore } from 'chunkcrypt/stores/memory'
    ${getRecipe('shutdown')}
    const vault = createVault({ store: memoryStore(), key: generateKey() })
    const onAccess = async ({ id, outcome }) => console.log(id, await sleep(100, outcome))
    const server = express().put('/:id', upload(vault, { onAccess }), (req, res) => res.end()).listen(0, '127.0.0.1')
    await once(server, 'listening')
    await fetch('http://127.0.0.1:' + server.address().port + '/a', { method: 'PUT', body: 'Hello' })
    await shutDown(server, vault)`
  writeFileSync(join(cwd, 'app.mjs'), app)
  const { code, stdout } = await startProcess(process.execPath, ['app.mjs'], { cwd, env }).done
  t.same([code, stdout], [0, 'a complete\n'])
})
