// A minimal store that checks conditions, as a template for your own. lib/stores/contract.js specifies each method.

import { ChunkcryptError } from 'chunkcrypt'

/** @import { Store } from 'chunkcrypt' */

export function mapStore() {
  /** @type {Map<string, { bytes: Buffer, version: string, modified: Date }>} */
  const objects = new Map()
  let versionCount = 0

  /**
   * @param {string} id
   * @param {{ overwrite?: boolean, version?: string, signal?: AbortSignal }} options
   */
  function checkConditions(id, { overwrite, version, signal }) {
    signal?.throwIfAborted()
    const object = objects.get(id)
    if (overwrite === false && object) throw new ChunkcryptError('EXISTS', `"${id}" already exists`)
    if (version !== undefined && object?.version !== version) throw new ChunkcryptError('CHANGED', `"${id}" changed`)
  }

  /** @type {Store} */
  const store = {
    async read(id, { offset = 0, length = Infinity, version, signal } = {}) {
      checkConditions(id, { version, signal })
      const object = objects.get(id)
      if (!object) throw new ChunkcryptError('NOT_FOUND', `"${id}" does not exist`)
      const { bytes } = object
      async function* readBody() {
        signal?.throwIfAborted()
        yield Buffer.from(bytes.subarray(offset, offset + length))
      }
      return { size: bytes.length, version: object.version, modified: object.modified, body: readBody() }
    },
    async write(id, source, options = {}) {
      const buffers = await Array.fromAsync(source)
      checkConditions(id, options) // No await may come between the check and the change.
      const version = String(++versionCount)
      objects.set(id, { bytes: Buffer.concat(buffers), version, modified: new Date() })
      return { version }
    },
    async remove(id, options = {}) {
      checkConditions(id, options)
      objects.delete(id)
    },
    async *list({ prefix = '' } = {}) {
      for (const [id, { bytes, modified }] of [...objects]) {
        if (id.startsWith(prefix)) yield { id, size: bytes.length, modified }
      }
    },
  }
  store.write.supports = ['overwrite', 'version']
  store.remove.supports = ['version']
  return store
}
