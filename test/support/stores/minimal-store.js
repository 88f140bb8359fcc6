// A custom store that implements only the required methods, without `supports`. Never add capabilities to it.

import { ChunkcryptError } from '../../../lib/index.js'

export function createMinimalStore() {
  const objects = new Map()
  let versionCount = 0
  function getObject(id, version) {
    const object = objects.get(id)
    if (version !== undefined && object?.version !== version) throw new ChunkcryptError('CHANGED', `${id} changed`)
    if (!object) throw new ChunkcryptError('NOT_FOUND', `No ${id}`)
    return object
  }
  return {
    async read(id, { offset = 0, length = Infinity, version } = {}) {
      const { bytes, ...object } = getObject(id, version)
      async function* body() {
        yield bytes.subarray(offset, offset + length)
      }
      return { ...object, size: bytes.length, body: body() }
    },
    async write(id, source, { version } = {}) {
      const buffers = []
      for await (const buffer of source) buffers.push(buffer)
      if (version !== undefined) getObject(id, version)
      objects.set(id, { bytes: Buffer.concat(buffers), version: String(++versionCount), modified: new Date() })
      return { version: 'of some driver' }
    },
    async remove(id) {
      objects.delete(id)
    },
    async *list({ prefix = '' } = {}) {
      for (const [id, { bytes, modified }] of [...objects].reverse()) {
        if (id.startsWith(prefix)) yield { id, size: bytes.length, modified }
      }
    },
    copy() {
      throw new Error("This method is the application's own")
    },
  }
}

/** Keeps a tenant's objects under a prefix of a built-in store, and inherits whatever else that store has. */
export const wrapWithPrefix = (inner, prefix) => ({
  ...inner,
  read: (id, options) => inner.read(prefix + id, options),
  write: (id, source, { signal, version } = {}) => inner.write(prefix + id, source, { signal, version }),
  remove: (id) => inner.remove(prefix + id),
  replaceHeader: (id, version, bytes) => inner.replaceHeader(prefix + id, version, bytes),
  async *list(options = {}) {
    for await (const entry of inner.list({ prefix: prefix + (options.prefix ?? '') })) {
      yield { ...entry, id: entry.id.slice(prefix.length) }
    }
  },
})

/** Overrides only `write`, and records every written buffer in `mirror`. */
export const wrapWithMirror = (inner, mirror) => ({
  ...inner,
  write(id, source, { signal } = {}) {
    const recorded = (mirror[id] = [])
    async function* recordBuffers() {
      for await (const buffer of source) yield recorded[recorded.push(buffer) - 1]
    }
    return inner.write(id, recordBuffers(), { signal })
  },
})
