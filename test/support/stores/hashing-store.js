import { createHash } from 'node:crypto'
import { declareAllCapabilities } from '../../../lib/stores/capabilities.js'
import { checkConditions } from '../../../lib/stores/contract.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { collectBodyBytes, createSegmentedSource } from '../store-conformance/helpers.js'

/**
 * Creates a custom store whose version is a hash of the content, as in S3. With `hasCopy` it implements `copy`, without
 * the `header` option. Its conditions are correct only if calls are serialized.
 */
export function createHashingStore({ hasCopy }) {
  const inner = memoryStore()
  const versions = new Map()

  async function publish(id, bytes, conditions = {}) {
    checkConditions(id, versions.get(id), conditions)
    versions.set(id, createHash('md5').update(bytes).digest('hex'))
    await inner.write(id, createSegmentedSource(bytes))
    return { version: versions.get(id) }
  }

  async function read(id, { version, ...range } = {}) {
    checkConditions(id, versions.get(id), { version })
    return { ...(await inner.read(id, range)), version: versions.get(id) }
  }

  async function copy(from, to, { sourceVersion, ...conditions }) {
    return publish(to, await collectBodyBytes((await read(from, { version: sourceVersion })).body), conditions)
  }

  return declareAllCapabilities({
    read,
    write: async (id, source, conditions) => publish(id, await collectBodyBytes(source), conditions),
    async remove(id, conditions = {}) {
      checkConditions(id, versions.get(id), conditions)
      versions.delete(id)
      await inner.remove(id)
    },
    list: (options) => inner.list(options),
    ...(hasCopy && { copy }),
  })
}
