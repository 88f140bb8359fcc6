// No kind of upload is published under a key that was revoked or replaced while it was being received.

import { Server } from '@tus/server'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage, upload } from '../../lib/adapters/express/index.js'
import { tusMiddleware, tusStore } from '../../lib/adapters/tus/index.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { readObject } from '../support/common.js'
import { createFormRequest, listen } from './express/support.js'
import { createTusClient, listAllIds } from './tus/support.js'

const ID = 'acme/a'
const sendCreated = (req, res) => res.sendStatus(201)

/** Each entry mounts a handler, and returns a function that uploads "new" and resolves to the status. */
const UPLOADERS = {
  async raw(t, vault, options) {
    const { send } = await listen(t, express().use(upload(vault, options), sendCreated))
    return async () => (await send('/', { method: 'PUT', body: 'new' })).status
  },
  async form(t, vault, options) {
    const { send } = await listen(
      t,
      express().use(multer({ storage: multerStorage(vault, options) }).any(), sendCreated),
    )
    return async () => (await send('/', createFormRequest(['f', 'a', 'new']))).status
  },
  async tus(t, vault, options) {
    const server = new Server({ path: '/uploads', datastore: tusStore(vault, options) })
    const { port } = await listen(t, express().use(tusMiddleware(server)))
    const { create, head, patch } = createTusClient(`http://127.0.0.1:${port}/uploads`)
    let uploadId
    return async () => {
      const { offset } = await head((uploadId ??= await create(3)))
      return (await patch(uploadId, offset, 'new'.slice(offset))).status
    }
  },
}

for (const [kind, mountUploader] of Object.entries(UPLOADERS)) {
  for (const keySource of ['vault', 'hook']) {
    /** `changeKey` runs once, after the upload's last byte. */
    async function setUp(t, changeKey) {
      const store = memoryStore()
      const keys = { current: generateKey(), old: [] }
      const key = () => keys.current?.export()
      const tenantVault = createVault({ store, key, oldKeys: () => keys.old })
      await tenantVault.put(ID, 'old')
      let changing
      const options = { id: () => ID, onError() {}, beforePublish: () => (changing ??= changeKey(keys, tenantVault)) }
      const sendUpload =
        keySource === 'vault'
          ? await mountUploader(t, tenantVault, options)
          : await mountUploader(t, createVault({ store }), {
              ...options,
              key,
              ...(kind === 'tus' && { staging: createVault({ store, key: generateKey() }) }),
            })
      return { store, tenantVault, sendUpload }
    }

    t.test(`${kind}, key from the ${keySource}: nothing is published after revocation and removeAll`, async (t) => {
      const { store, sendUpload } = await setUp(t, async (keys, vault) => {
        keys.current = undefined
        t.same(await vault.removeAll({ prefix: 'acme/' }), { removed: 1, failed: [] })
      })
      t.equal(await sendUpload(), kind === 'tus' ? 404 : 500)
      t.same(await listAllIds(store), [])
    })

    t.test(`${kind}, key from the ${keySource}: an upload that outlasts a rotation is refused`, async (t) => {
      const { tenantVault, sendUpload } = await setUp(t, async (keys, vault) => {
        Object.assign(keys, { current: generateKey(), old: keys.current })
        t.has(await vault.rekey(), { rekeyed: 1, failed: { length: 0 } })
        keys.old = []
      })
      t.equal(await sendUpload(), 409)
      t.equal(String(await readObject(tenantVault, ID)), 'old')
      t.equal(await sendUpload(), kind === 'tus' ? 204 : 201, 'a retry succeeds')
      t.equal(String(await readObject(tenantVault, ID)), 'new')
    })
  }
}
