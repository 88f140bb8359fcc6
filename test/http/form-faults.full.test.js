// A store failure, or another client's operation, is injected at every store call of a form.

import assert from 'node:assert/strict'
import t from 'tap'
import { uploadForm } from '../../lib/adapters/fetch.js'
import { ChunkcryptError, createVault, generateKey } from '../../lib/index.js'
import { STAGING } from '../../lib/stores/id.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { listIds } from '../support/store-conformance/helpers.js'
import { createScheduledStore } from '../support/vault-model/scheduled-store.js'

t.setTimeout(600_000)

const [oldKey, newKey] = [generateKey(), generateKey()]
const storeError = new ChunkcryptError('STORE_FAILED', 'No.')

/** The ids that start with `t/old` exist. `random` gets a random id. */
const FORMS = [
  { names: ['t/new1', 't/new2'] },
  { names: ['t/old1', 't/new1'] },
  { names: ['t/new1', 't/old1', 't/new2'] },
  { names: ['t/new1', 't/old1'], options: { overwrite: true } },
  { names: ['t/old1', 't/new1', 't/old2'], options: { overwrite: true } },
]

async function postForm(vault, { names, options }, text) {
  const body = new FormData()
  for (const name of names) body.append(name, new Blob([text]))
  const errors = []
  const id = (request, { fieldname }) => (fieldname === 'random' ? undefined : fieldname)
  const handler = uploadForm(vault, { id, onError: (error) => errors.push(error), ...options })
  const { status } = await handler(new Request('http://localhost/', { method: 'POST', body }))
  return { status, errors }
}

/**
 * Sends `form` once for each of its steps, with `inject` called at that step. A step is the start of a store call, the
 * moment before a write publishes, or the response to a change. `check` receives the outcome.
 */
async function testEveryStep(form, { inject, check, wrapStore = (store) => store, isPersistent = false }) {
  for (let stepIndex = 0; ; stepIndex++) {
    const store = memoryStore()
    const keys = { current: oldKey, old: [] }
    const openVault = (store) => createVault({ store, key: () => keys.current, oldKeys: () => keys.old, cacheSize: 0 })
    const vault = openVault(store)
    const oldIds = form.names.filter((id) => id.startsWith('t/old'))
    for (const id of oldIds) await vault.put(id, 'old')
    let [stepCount, result] = [0]
    async function runStep() {
      if (isPersistent ? stepCount++ >= stepIndex : stepCount++ === stepIndex) result = await inject({ vault, keys })
    }
    const scheduledStore = createScheduledStore(store, { waitForTurn: runStep, onChange: runStep })
    const { status, errors } = await postForm(openVault(wrapStore(scheduledStore)), form, 'form')
    if (stepCount <= stepIndex) return assert.equal(status, 201)

    const texts = new Map()
    for (const id of await listIds(store))
      if (!id.startsWith(STAGING)) texts.set(id, String(await vault.get(id, { key: keys.current ?? oldKey })))
    const formIds = [...texts.keys()].filter((id) => texts.get(id) === 'form')
    const publishedIds = errors[0]?.publishedIds ?? []
    try {
      assert.equal(errors.length, status >= 500 ? 1 : 0, 'onError is called once for a server error')
      if (status !== 201) for (const id of formIds) assert(publishedIds.includes(id), `${id} is not reported`)
      await check({ status, texts, formIds, oldIds, publishedIds, result, store })
    } catch (cause) {
      throw new Error(`${form.names}, step ${stepIndex}: ${status} ${[...texts].join(' ')}: ${cause.message}`, {
        cause,
      })
    }
  }
}

/** A store that declares no conditions. */
const removeCapabilities = (store) => ({
  read: (id, options) => store.read(id, options),
  write: (id, source) => store.write(id, source),
  remove: (id) => store.remove(id),
  list: (options) => store.list(options),
})

t.test('a store failure or a lost response loses no file, and the error names each file that was stored', async (t) => {
  for (const form of [...FORMS, { names: ['random', 't/old1'] }]) {
    for (const variant of [{}, { isPersistent: true }, { wrapStore: removeCapabilities }]) {
      function check({ status, texts, formIds, oldIds, publishedIds }) {
        for (const id of oldIds) assert(texts.has(id))
        if (status === 201) return assert.equal(formIds.length, form.names.length)
        if (variant.isPersistent) return
        assert.deepEqual(publishedIds.toSorted(), formIds.toSorted())
        if (oldIds.length < 2 && !variant.wrapStore)
          assert([0, form.names.length].includes(formIds.length), 'all files or none')
      }
      await t.resolves(testEveryStep(form, { ...variant, inject: () => Promise.reject(storeError), check }))
    }
  }
})

t.test('a rollback never removes the file of a concurrent put, or restores a removed one', async (t) => {
  for (const form of FORMS) {
    for (const id of form.names) {
      for (const text of ['concurrent', undefined]) {
        function check({ status, texts, oldIds, publishedIds }) {
          const mayBeStored = status === 201 || publishedIds.includes(id)
          assert(texts.get(id) === text || (mayBeStored && texts.get(id) === 'form'))
          for (const otherId of form.names.filter((name) => name !== id))
            assert.equal(texts.get(otherId), status === 201 ? 'form' : oldIds.includes(otherId) ? 'old' : undefined)
        }
        const inject = ({ vault }) => (text ? vault.put(id, text) : vault.remove(id))
        await t.resolves(testEveryStep(form, { inject, check }))
      }
    }
  }
})

t.test('of two concurrent forms with the same ids, one has all the files', async (t) => {
  for (const form of FORMS.filter(({ options }) => !options)) {
    for (const names of [form.names, form.names.toReversed()]) {
      function check({ status, texts, result }) {
        assert.deepEqual([status, result.status].sort(), [201, 409])
        assert.deepEqual([...texts.values()], Array(names.length).fill(status === 201 ? 'form' : 'concurrent'))
      }
      await t.resolves(testEveryStep(form, { inject: ({ vault }) => postForm(vault, { names }, 'concurrent'), check }))
    }
  }
})

t.test('a concurrent rotation leaves every file readable with the new key alone', async (t) => {
  for (const form of FORMS) {
    for (const reencrypt of [false, true]) {
      async function inject({ vault, keys }) {
        Object.assign(keys, { current: newKey, old: [oldKey] })
        assert.deepEqual((await vault.rekey({ reencrypt })).failed, [])
        keys.old = []
      }
      function check({ status, texts, formIds, oldIds }) {
        for (const id of oldIds) assert(texts.has(id))
        if (status === 201) assert.equal(formIds.length, form.names.length)
        else if (!reencrypt && oldIds.length < 2) assert.deepEqual(formIds, [])
      }
      await t.resolves(testEveryStep(form, { inject, check }))
    }
  }
})

t.test('a concurrent erasure leaves no object, except a replacement that the error reports', async (t) => {
  async function inject({ vault, keys }) {
    keys.current = undefined
    assert.deepEqual((await vault.removeAll({ prefix: 't/' })).failed, [])
  }
  // The form's vault has its own store object, as in another process, so it cannot tell an erasure from a failed key lookup.
  async function check({ store, oldIds, publishedIds }) {
    const reportedIds = oldIds.filter((id) => publishedIds.includes(id))
    assert.deepEqual(await listIds(store), reportedIds)
  }
  for (const form of FORMS) await t.resolves(testEveryStep(form, { inject, check }))
})
