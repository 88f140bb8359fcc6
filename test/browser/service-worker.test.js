// The HTTP behaviour that all adapters share, with the worker's globals mocked. The full suite has real browsers.

import t from 'tap'
import { serve } from '../../lib/browser/service-worker.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { startFetchServer } from '../http/support/adapters.js'
import { testServing } from '../http/support/serving.js'

const ORIGIN = 'http://worker.test'

/** Returns a function that dispatches a request to the worker. */
function startWorker(t, store, options) {
  const listeners = {}
  const scope = {
    location: new URL('/sw.js', ORIGIN),
    navigator: { userAgent: '' },
    clients: { get: async () => undefined, matchAll: async () => [] },
    addEventListener: (type, listener) => (listeners[type] = listener),
  }
  for (const [name, value] of Object.entries(scope)) t.intercept(globalThis, name, { value })
  serve(store, { prefix: '/media/', ...options })
  return ({ url, method, headers }) =>
    new Promise((respondWith) => {
      const request = new Request(url.replace(new URL(url).origin, ORIGIN), { method, headers })
      listeners.fetch({ request, clientId: '', respondWith })
    })
}

t.test('a container that was stored under another id is refused, unless bindIds is false', async (t) => {
  const [store, key] = [memoryStore(), generateKey()]
  await createVault({ store, key }).put('bob', 'content')
  await store.copy('bob', 'alice')
  const get = (id, options) =>
    startWorker(t, store, { keyFor: () => ({ key }), ...options })({ url: `${ORIGIN}/media/${id}` })
  const response = await get('alice')
  t.match([response.status, await response.json()], [403, { code: 'WRONG_CONTEXT' }])
  t.equal(await (await get('bob')).text(), 'content')
  t.equal(await (await get('alice', { bindIds: false })).text(), 'content')
})

testServing(t, {
  name: 'service worker',
  start(t, vault, { store, key }) {
    // The server that simulates the browser logs each body that fails.
    t.capture(console, 'error')
    return startFetchServer(t, startWorker(t, store, { keyFor: () => ({ key }) }))
  },
})
