// A store failure during a pending read of the body is a server error, although it also fails that read.

import { once } from 'node:events'
import { request } from 'node:http'
import { setImmediate } from 'node:timers/promises'
import express from 'express'
import t from 'tap'
import { upload, uploadForm } from '../../../lib/adapters/express/index.js'
import { ChunkcryptError, createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { waitUntil } from '../../support/common.js'
import { createFormRequest } from './support.js'

const storeError = new ChunkcryptError('STORE_FAILED', 'No space left on device.')
const form = createFormRequest(['f', 'a', Buffer.alloc(20_000)])

for (const [createHandler, headers] of [
  [upload, {}],
  [uploadForm, form.headers],
]) {
  t.test(`${createHandler.name} responds with 500, and calls onError`, async (t) => {
    const receivedBody = Promise.withResolvers()
    const store = {
      ...memoryStore(),
      async write(id, source) {
        const iterator = source[Symbol.asyncIterator]()
        await iterator.next()
        await setImmediate()
        iterator.return().catch(() => {})
        await setImmediate()
        client.end(form.body.subarray(10_000))
        // The store's cleanup lasts until the pending read has settled.
        await receivedBody.promise
        await setImmediate()
        throw storeError
      },
    }
    const errors = []
    const handler = createHandler(createVault({ store, key: generateKey() }), {
      onError: (error) => errors.push(error),
    })
    const app = express().set('env', 'test').post('/', handler)
    const server = app.listen(0, '127.0.0.1')
    await once(server, 'listening')
    t.teardown(() => server.close().closeAllConnections())
    const client = request({ host: '127.0.0.1', port: server.address().port, method: 'POST', headers })
    server.on('request', (req) => waitUntil(() => req.complete).then(receivedBody.resolve))
    client.write(form.body.subarray(0, 10_000))
    const [response] = await once(client, 'response')
    t.equal(response.resume().statusCode, 500)
    t.same(errors, [storeError])
  })
}
