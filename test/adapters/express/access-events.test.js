import { setTimeout as sleep } from 'node:timers/promises'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, serve, upload } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { MiB, waitUntil } from '../../support/common.js'
import { createDiskVault, createFormRequest, listen } from './support.js'

/** An earlier `idle()` on another vault resolves before this does, unless that vault has a pending operation. */
const waitForIdleControlVault = () => createVault({ store: memoryStore(), key: generateKey() }).idle()

t.test("onAccess has the duration and the client's address, even of a cancelled request", async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  await vault.put('large', Buffer.alloc(24 * MiB))
  const events = []
  const options = { authorize: () => sleep(30, true), onAccess: (event) => events.push(event) }
  const { get, respond } = await listen(t, express().set('trust proxy', 'loopback').use(serve(vault, options)))
  ;(await respond('/large')).destroy()
  await waitUntil(() => events.length === 1)
  await get('/none', { 'x-forwarded-for': '203.0.113.7' })
  t.match(events, [
    { outcome: 'cancelled', ip: '127.0.0.1' },
    { outcome: 'refused', ip: '203.0.113.7' },
  ])
  t.ok(events.every(({ duration }) => duration >= 25))
})

t.test(
  'upload and form events have the duration and address, and idle() waits for the cleanup of a cancelled one',
  async (t) => {
    const { vault, listFiles } = createDiskVault(t)
    const events = []
    const options = { authorize: () => sleep(30, true), onAccess: (event) => events.push(event) }
    const app = express()
      .post('/raw', upload(vault, options))
      .post('/form', multer({ storage: multerStorage(vault, options) }).any())
    const { begin } = await listen(t, app)
    const { body, headers } = createFormRequest(['f', 'a', Buffer.alloc(MiB)])
    for (const request of [begin('/raw', { method: 'POST' }), begin('/form', { method: 'POST', headers })]) {
      request.write(body.subarray(0, -1000))
      await waitUntil(() => listFiles().length === 1)
      request.destroy()
      await vault.idle()
      t.match(events, [{ action: 'write', outcome: 'cancelled', ip: '127.0.0.1' }])
      t.ok(events.pop().duration >= 25)
      t.same(listFiles(), [])
    }
  },
)

t.test('idle() waits for a form that is between two files, and for their removal if it fails', async (t) => {
  const { vault, listFiles } = createDiskVault(t)
  const outcomes = []
  const storage = multerStorage(vault, { onAccess: ({ outcome }) => outcomes.push(outcome) })
  const { begin } = await listen(t, express().use(multer({ storage }).any()))
  const { body, ...options } = createFormRequest(['f', 'a', 'x'], ['f', 'b', 'y'], ['f', 'c', 'z'])
  const request = begin('/', options)
  request.write(body.subarray(0, body.indexOf('filename="c"')))
  await waitUntil(() => listFiles().filter((name) => name.endsWith('.ccr')).length === 2)
  const filesWhenIdle = vault.idle().then(listFiles)
  await waitForIdleControlVault()
  request.destroy()
  t.same([await filesWhenIdle, outcomes], [[], ['cancelled', 'cancelled']])
})

t.test('idle() waits for a download, for its onAccess, and for the onError that follows', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  await vault.put('large', Buffer.alloc(24 * MiB))
  const steps = []
  async function onAccess({ outcome }) {
    steps.push(await sleep(20, outcome))
    throw new Error('The log is full')
  }
  const onError = async ({ message }) => steps.push(await sleep(20, message))
  const response = await (await listen(t, express().use(serve(vault, { onAccess, onError })))).respond('/large')
  const idle = vault.idle().then(() => steps.push('idle'))
  await waitForIdleControlVault()
  response.resume()
  await idle
  t.same(steps, ['complete', 'The log is full', 'idle'])
})

t.test(
  "a vault with per-id keys serves each tenant's files, and revoking a key takes effect immediately",
  async (t) => {
    const keys = { a: generateKey().export(), b: generateKey() }
    const vault = createVault({ store: memoryStore(), key: async (id) => keys[id[0]], bindIds: true })
    for (const id of ['a/1', 'b/1']) await vault.put(id, `text of ${id}`)
    const errors = []
    const { get } = await listen(t, express().use(serve(vault, { onError: ({ code }) => errors.push(code) })))
    for (const id of ['a/1', 'b/1', 'a/1', 'b/1'])
      t.equal(String((await get(`/${id}`, { range: 'bytes=8-' })).body), id)
    keys.a = keys.b
    delete keys.b
    t.same([(await get('/a/1')).status, (await get('/b/1')).status], [500, 500])
    t.same(errors, ['WRONG_KEY', 'KEY_SERVICE_FAILED'])
  },
)
