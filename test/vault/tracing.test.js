import { tracingChannel } from 'node:diagnostics_channel'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { inspect } from 'node:util'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { importTree } from '../../lib/tree/index.js'
import { PutBatch } from '../../lib/vault/put-batch.js'
import { Vault, createStagingVault } from '../../lib/vault/vault.js'
import { createTempDirectory, matchArgumentError } from '../support/common.js'

const key = generateKey()
const PLAINTEXT = 'confidential'

/** Returns a function that removes and returns the events that have ended. */
function recordEvents(t) {
  const channel = tracingChannel('chunkcrypt.vault')
  const events = []
  const subscribers = { asyncEnd: (event) => events.push(event) }
  channel.subscribe(subscribers)
  t.teardown(() => channel.unsubscribe(subscribers))
  return () => events.splice(0).map((event) => JSON.parse(JSON.stringify({ ...event, error: event.error?.code })))
}

t.test('each operation publishes one event, without its plaintext or metadata', async (t) => {
  const takeEvents = recordEvents(t)
  const vault = createVault({ store: memoryStore(), key })
  const [id, bytes, metadata] = ['d/a', PLAINTEXT.length, { name: PLAINTEXT }]
  const cases = {
    put: [() => vault.put(id, PLAINTEXT, { key, metadata }), { id, bytes }],
    get: [() => vault.get(id, { start: 2 }), { id, bytes: bytes - 2 }],
    createReadStream: [() => buffer(vault.createReadStream(id, { end: 3 })), { id, bytes: 4 }],
    stat: [() => vault.stat(id), { id }],
    exists: [() => vault.exists(id), { id }],
    open: [async () => (await vault.open(id)).close(), { id }],
    openRange: [
      async () => buffer((await vault.openRange(id, () => ({ start: 1, end: 99 }))).body),
      { id, bytes: bytes - 1 },
    ],
    inspect: [() => vault.inspect(id, { key }), { id }],
    verify: [() => vault.verify(id), { id, bytes }],
    update: [() => vault.update(id, { metadata }), { id }],
    copy: [() => vault.copy(id, 'd/b'), { id, to: 'd/b', bytes }],
    move: [() => vault.move('d/b', 'd/c'), { id: 'd/b', to: 'd/c', bytes }],
    list: [() => Array.fromAsync(vault.list({ prefix: 'd/', details: true })), { prefix: 'd/', count: 2 }],
    rekey: [() => vault.rekey({ reencrypt: true }), { count: 2, failedCount: 0 }],
    remove: [() => vault.remove(id), { id }],
    removeAll: [() => vault.removeAll({ prefix: 'd/' }), { prefix: 'd/', count: 1, failedCount: 0 }],
    sweep: [() => vault.sweep(), { count: 0 }],
  }
  const untracedMethods = Object.getOwnPropertyNames(Vault.prototype).filter((name) => !Object.hasOwn(cases, name))
  t.same(untracedMethods, ['constructor', 'forget', 'idle'])
  for (const [operation, [run, fields]] of Object.entries(cases)) {
    await run()
    t.strictSame(takeEvents(), [{ operation, ...fields }], operation)
  }
})

t.test('a failure is in the event, and an argument in the wrong position is not', async (t) => {
  const takeEvents = recordEvents(t)
  const vault = createVault({ store: memoryStore(), key })
  await t.rejects(vault.get('a'), { code: 'NOT_FOUND' })
  await t.rejects(buffer(vault.createReadStream('a')), { code: 'NOT_FOUND' })
  await t.rejects(vault.put(Buffer.from(PLAINTEXT), 'a'), matchArgumentError(/"id"/))
  t.strictSame(takeEvents(), [
    { operation: 'get', id: 'a', error: 'NOT_FOUND' },
    { operation: 'createReadStream', id: 'a', bytes: 0, error: 'NOT_FOUND' },
    { operation: 'put' },
  ])
})

t.test('a listing that is left early ends its event', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  for (const id of ['a', 'b']) await vault.put(id, '')
  const takeEvents = recordEvents(t)
  for await (const { id } of vault.list()) if (id === 'a') break
  t.strictSame(takeEvents(), [{ operation: 'list', prefix: '', count: 1 }])
})

t.test('imports and forms publish a put with its final outcome, and staged parts publish nothing', async (t) => {
  const takeEvents = recordEvents(t)
  const vault = createVault({ store: memoryStore(), key })
  const directory = createTempDirectory(t)
  writeFileSync(join(directory, 'a'), PLAINTEXT)
  await importTree(directory, vault)
  await createStagingVault(vault).put('part', PLAINTEXT)
  const [accepted, refused] = [new PutBatch(), new PutBatch()]
  await accepted.put(vault, { id: 'b', source: 'x', options: {} }, 'staged')
  await accepted.commit()
  await refused.put(vault, { id: 'c', source: 'x', options: {} }, 'random')
  await refused.abort(Object.assign(new Error('Refused'), { code: 'REFUSED' }))
  const events = takeEvents()
  t.strictSame(
    events.filter(({ operation }) => operation === 'put'),
    [
      { operation: 'put', id: 'a', bytes: PLAINTEXT.length },
      { operation: 'put', id: 'b', bytes: 1 },
      { operation: 'put', id: 'c', error: 'REFUSED' },
    ],
  )
  t.notMatch(inspect(events), PLAINTEXT)
})
