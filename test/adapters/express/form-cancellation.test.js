// A form that is cancelled after its body has arrived must not replace the file of a later request.

import { once } from 'node:events'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { readObject, waitUntil } from '../../support/common.js'
import { createFormRequest, listen } from './support.js'

const CANCELLATIONS = {
  'the client disconnects': (request) => request.destroy(),
  'timeout middleware responds': (request, res) => res.sendStatus(503),
}

for (const [cause, cancel] of Object.entries(CANCELLATIONS)) {
  for (const hook of ['authorize', 'beforePublish']) {
    t.test(`multerStorage stores nothing if ${cause} during ${hook}`, async (t) => {
      const vault = createVault({ store: memoryStore(), key: generateKey() })
      const [hookResult, accessEvent] = [Promise.withResolvers(), Promise.withResolvers()]
      let [response, isInHook] = [undefined, false]
      const storage = multerStorage(vault, {
        id: () => 'a',
        overwrite: true,
        [hook]: () => ((isInHook = true), hookResult.promise),
        onAccess: accessEvent.resolve,
      })
      const app = express().post('/', (req, res) => multer({ storage }).any()(req, (response = res), () => {}))
      const { body, ...options } = createFormRequest(['f', 'a', 'cancelled'])
      const request = (await listen(t, app)).begin('/', options)
      request.on('error', () => {}).end(body)
      await waitUntil(() => isInHook && response.req.readableEnded)
      const closed = once(response, 'close')
      cancel(request, response)
      await closed
      await vault.put('a', 'later')
      hookResult.resolve(true)
      t.equal((await accessEvent.promise).outcome, 'cancelled')
      t.equal(String(await readObject(vault, 'a')), 'later')
    })
  }
}
