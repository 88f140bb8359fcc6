import { iterateUntilAborted } from '../abort.js'
import { concatBytes, copyBytes } from '../bytes.js'
import { selectPage, declareAllCapabilities } from './capabilities.js'
import { clampRead } from './clamp.js'
import { checkConditions, checkHeaderFits, checkList, checkRead, checkRemove, checkWrite } from './contract.js'
import { createObjectNotFoundError } from './errors.js'
import { checkId } from './id.js'

/** @import { FullStore, StoreWriteOptions } from './contract.js' */

const READ_BUFFER_BYTES = 256 * 1024

/**
 * Keeps containers in this process's memory, for tests and short-lived data.
 * @returns {FullStore}
 */
export function memoryStore() {
  /** @type {Map<string, { bytes: Uint8Array, version: string, modified: Date }>} */
  const objects = new Map()
  let lastVersion = 0
  /** @type {string | undefined} */
  let namespace

  /**
   * @param {string} id
   * @param {Uint8Array} bytes They are never changed again, so copies can share them.
   * @param {StoreWriteOptions} conditions
   */
  function publish(id, bytes, conditions) {
    checkConditions(id, objects.get(id)?.version, conditions)
    const version = String(++lastVersion)
    objects.set(id, { bytes, version, modified: new Date() })
    return { version }
  }

  /**
   * @param {string} id
   * @param {string} [version]
   */
  function findObject(id, version) {
    const object = objects.get(checkId(id))
    checkConditions(id, object?.version, { version })
    if (!object) throw createObjectNotFoundError(id)
    return object
  }

  /** @type {FullStore} */
  const store = {
    async read(id, options = {}) {
      checkRead(id, options)
      const { bytes, version, modified } = findObject(id, options.version)
      const { start, end } = clampRead(options, bytes.length)
      async function* readBody() {
        for (let offset = start; offset < end; offset += READ_BUFFER_BYTES) {
          options.signal?.throwIfAborted()
          yield copyBytes(bytes.subarray(offset, Math.min(end, offset + READ_BUFFER_BYTES)))
        }
      }
      return { size: bytes.length, version, modified: new Date(modified), isLocal: true, body: readBody() }
    },
    async write(id, source, options = {}) {
      const { signal } = checkWrite(id, options)
      checkConditions(id, objects.get(id)?.version, options)
      const buffers = []
      for await (const buffer of iterateUntilAborted(source, signal)) buffers.push(buffer)
      signal?.throwIfAborted()
      return publish(id, concatBytes(buffers), options)
    },
    async copy(from, to, options = {}) {
      checkWrite(to, options)
      const { bytes } = findObject(from, options.sourceVersion)
      return publish(to, options.header ? copyWithHeader(bytes, options.header) : bytes, options)
    },
    async remove(id, options) {
      const conditions = checkRemove(id, options)
      checkConditions(id, objects.get(id)?.version, conditions)
      objects.delete(id)
    },
    async *list(options = {}) {
      const page = checkList(options)
      const entries = [...objects]
        .filter(([id]) => id.startsWith(page.prefix))
        .map(([id, { bytes, modified }]) => ({
          id,
          size: bytes.length,
          modified: new Date(modified),
        }))
      yield* (options.after ?? options.limit ?? options.delimiter) === undefined ? entries : selectPage(entries, page)
    },
    async replaceHeader(id, version, header) {
      return publish(id, copyWithHeader(findObject(id, version).bytes, header), { version })
    },
    locate: async () => ({ namespace: (namespace ??= `memory:${crypto.randomUUID()}`), path: '' }),
    // The store does not outlive its process, so a killed writer leaves nothing to sweep.
    sweep: async () => ({ removed: 0 }),
  }
  store.copy.supports = ['header']
  return declareAllCapabilities(store)
}

/**
 * @param {Uint8Array} bytes
 * @param {Uint8Array} header
 * @returns {Uint8Array} A copy of `bytes` that starts with `header`.
 */
function copyWithHeader(bytes, header) {
  checkHeaderFits(header, bytes.length)
  return concatBytes([header, bytes.subarray(header.length)])
}
