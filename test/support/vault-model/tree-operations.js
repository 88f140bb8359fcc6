// The operations of the model test that belong to lib/tree. operations.js describes their fields.

import assert from 'node:assert/strict'
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { memoryStore } from '../../../lib/stores/memory.js'
import { copyTree, importTree } from '../../../lib/tree/index.js'
import { listIds, readBytes } from '../store-conformance/helpers.js'
import { defineOperation, throwFirstFailure } from './operations.js'

/** The content of the one file "a" in each source directory. All have the same size and mtime. */
export const IMPORTED_TEXTS = ['imported 1', 'imported 2']

export function writeImportSources(plainDirectory) {
  for (const text of IMPORTED_TEXTS) {
    mkdirSync(join(plainDirectory, text))
    writeFileSync(join(plainDirectory, text, 'a'), text)
    utimesSync(join(plainDirectory, text, 'a'), 1e9, 1e9)
  }
}

export const importDirectory = (tenant, overwrite, text) =>
  defineOperation(`importTree(${text}, ${tenant}, ${overwrite})`, {
    async run(vault, history) {
      const getTextsSinceStart = history.watchTexts(`${tenant}/a`)
      const source = join(history.plainDirectory, text)
      throwFirstFailure(await importTree(source, vault, { prefix: `${tenant}/`, overwrite }))
      assert(getTextsSinceStart().includes(text), 'importTree succeeded, but the id never had the content')
    },
    allows(id, before, after, history) {
      if (id !== `${tenant}/a`) return false
      if (!after) return history.isRevoked(id) && before.text === text
      return after.text === text && (overwrite || !before || before.text === text)
    },
    mayDestroy: () => true,
    writesNewText: true,
  })

async function readTexts(history, store) {
  const vault = history.createRotatingVault(store)
  return Promise.all((await listIds(store)).map(async (id) => String(await (await vault.open(id)).read())))
}

/**
 * Copies the store while it changes. A final run, after all operations have settled, must make the copy exact.
 * With `isUpdate`, it updates a mirror of the initial objects, none of which may be destroyed meanwhile.
 */
export const mirror = ({ isUpdate = false } = {}) =>
  defineOperation(`copyTree(${isUpdate ? 'update' : ''})`, {
    async run(vault, history, store) {
      const copy = memoryStore()
      if (isUpdate) throwFirstFailure(await copyTree(history.store, copy))
      throwFirstFailure(await copyTree(store, copy, { removeExtra: isUpdate }))
      for (const id of await listIds(copy)) if (!id.startsWith('.')) await history.createRotatingVault(copy).verify(id)
      if (isUpdate) {
        const texts = await readTexts(history, copy)
        for (const text of history.mustSurvive) assert(texts.includes(text), `the mirror lacks "${text}"`)
      }
      history.finalChecks.push(async () => {
        const ids = await listIds(history.store)
        // An empty source is rejected, because the two store arguments may have been swapped.
        if (ids.length === 0) return
        throwFirstFailure(await copyTree(history.store, copy, { removeExtra: true }))
        assert.deepEqual(await listIds(copy), ids)
        for (const id of ids) assert.deepEqual(await readBytes(copy, id), await readBytes(history.store, id))
      })
    },
    allows: () => false,
  })

/** Returns a minimal store of the ids of `store` below `prefix`. */
const createSubstore = (store, prefix, hasLocation) => ({
  read: (id, options) => store.read(prefix + id, options),
  write: (id, source) => store.write(prefix + id, source),
  remove: (id) => store.remove(prefix + id),
  async *list(options) {
    for await (const entry of store.list({ prefix: prefix + options.prefix })) {
      yield { ...entry, id: entry.id.slice(prefix.length) }
    }
  },
  ...(hasLocation && { locate: async () => ({ namespace: 'model', path: `/${prefix}` }) }),
})

/** Mirrors between the whole store and the part of it below "acme/", which must be refused. */
export const mirrorOverlapping = ({ isInward, hasLocation }) =>
  defineOperation(`copyTree(overlapping, inward: ${isInward}, located: ${hasLocation})`, {
    async run(vault, history, store) {
      const stores = ['acme/', ''].map((prefix) => createSubstore(store, prefix, hasLocation))
      await assert.rejects(copyTree(...(isInward ? stores.reverse() : stores), { removeExtra: true }), {
        code: 'SAME_FILE',
      })
    },
    allows: () => false,
  })
