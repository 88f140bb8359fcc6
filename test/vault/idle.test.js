import { readdirSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { trackVaultActivity } from '../../lib/vault/state.js'
import { createStagingVault } from '../../lib/vault/vault.js'
import { createSeededBytes, createTempDirectory, waitUntil } from '../support/common.js'
import { listVaultEntries, listVaultIds } from '../support/vault-suite.js'

const key = generateKey()

t.test('idle waits for every method, whether it succeeds or fails', async (t) => {
  const inner = memoryStore()
  const addDelay = (method) => Object.assign(async (...args) => (await sleep(5), method(...args)), method)
  async function* list(options) {
    await sleep(5)
    yield* inner.list(options)
  }
  const { read, write, remove, sweep } = inner
  const store = {
    ...inner,
    read: addDelay(read),
    write: addDelay(write),
    remove: addDelay(remove),
    sweep: addDelay(sweep),
    list,
  }
  const vault = createVault({ store, key })
  const calls = [
    () => vault.put('a', 'text'),
    () => vault.open('a'),
    () => vault.open('missing'),
    () => vault.openRange('a', () => undefined),
    () => vault.inspect('a'),
    () => vault.verify('a'),
    () => vault.update('a', { metadata: {} }),
    () => vault.copy('a', 'b'),
    () => vault.move('b', 'c'),
    () => listVaultEntries(vault, { details: true }),
    () => vault.rekey(),
    () => vault.remove('c'),
    () => vault.removeAll({ prefix: 'a' }),
    () => vault.sweep(),
    () => createStagingVault(vault).put('upload', 'text'),
    () => trackVaultActivity(vault, sleep(10)),
  ]
  for (const call of calls) {
    let hasEnded = false
    const markEnded = () => (hasEnded = true)
    call().then(markEnded, markEnded)
    await vault.idle()
    t.ok(hasEnded, String(call))
  }
})

t.test('idle waits for the next call in a promise chain', async (t) => {
  const vault = createVault({ store: fileStore(createTempDirectory(t)), key })
  const chain = vault.put('a', 'text').then(() => vault.move('a', 'b'))
  await Promise.all([vault.idle(), vault.idle()])
  t.same(await listVaultIds(vault), ['b'])
  await chain
})

t.test('idle waits for the temporary file of an aborted upload to be removed', async (t) => {
  const directory = createTempDirectory(t)
  const vault = createVault({ store: fileStore(directory), key })
  const controller = new AbortController()
  async function* generateStalledSource() {
    yield createSeededBytes(200_000)
    await new Promise(() => {})
  }
  const failure = t.rejects(vault.put('a', generateStalledSource(), { signal: controller.signal }), {
    name: 'AbortError',
  })
  await waitUntil(() => readdirSync(directory).length > 0)
  controller.abort()
  await vault.idle()
  t.same(readdirSync(directory), [])
  await failure
})

t.test('an open file or an abandoned listing does not block idle', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  for (const id of ['a', 'b']) await vault.put(id, id)
  const file = await vault.open('a')
  await vault.list({ details: true })[Symbol.asyncIterator]().next()
  await vault.idle()
  t.equal(String(await file.read()), 'a')
})
