import { once } from 'node:events'
import express from 'express'
import t from 'tap'
import { serve, upload } from '../../lib/adapters/express/index.js'
import { createVault, generateKey, keyService, readKeyFile } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createTempDirectory } from '../support/common.js'

t.test("an app's own route and the handlers respond with an error's status", async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key: generateKey() })
  await vault.put('a', 'Hello')
  const throttle = () => Promise.reject(Object.assign(new Error('Rate exceeded'), { status: 400 }))
  const service = { name: 'kms', wrap: (bytes) => bytes.slice(), unwrap: throttle }
  await createVault({ store, key: keyService(service) }).put('wrapped', 'Hello')
  const throttled = createVault({ store, key: keyService({ ...service, wrap: throttle }) })
  const missingKeyFile = `${createTempDirectory(t)}/missing.key`
  const options = { onError() {}, id: () => 'wrapped' }
  const routes = {
    missing: [404, () => vault.get('b')],
    invalid: [400, () => vault.get('../a')],
    exists: [409, () => vault.put('a', '', { overwrite: false })],
    precondition: [412, () => vault.remove('a', { ifMatch: '"other"' })],
    large: [413, () => vault.put('b', 'Hello', { size: 1 })],
    wrongKey: [500, () => vault.get('a', { key: generateKey() })],
    revoked: [500, () => createVault({ store, key: () => undefined }).get('a')],
    invalidResult: [500, () => vault.get('wrapped', { key: keyService({ ...service, unwrap: () => 'text' }) })],
    throttled: [503, () => throttled.get('wrapped')],
    throttledDownload: [503, serve(throttled, options)],
    throttledUpload: [503, upload(throttled, options)],
    missingKeyFile: [500, serve(vault, { ...options, key: () => readKeyFile(missingKeyFile) })],
  }
  const app = express().set('env', 'test')
  for (const [name, [, handler]] of Object.entries(routes)) app.all(`/${name}`, handler)
  const server = app.listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  for (const [name, [expectedStatus]] of Object.entries(routes)) {
    const init = name.endsWith('Upload') ? { method: 'PUT', body: 'Hello' } : {}
    const response = await fetch(`http://127.0.0.1:${server.address().port}/${name}`, init)
    t.equal(response.status, expectedStatus, name)
    t.notMatch(await response.text(), /missing\.key/)
  }
})
