import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyWithinStore } from '../../lib/stores/capabilities.js'
import { MiB, createSeededBytes } from '../support/common.js'
import { listIds } from '../support/store-conformance/helpers.js'
import { createFakeS3Client, openS3Store } from '../support/stores/fake-s3.js'

const key = generateKey()

/** Returns a custom store without `copy` and `replaceHeader`, which flips a bit in its first read that exceeds 50,000 bytes. */
function createCorruptingStore({ read, write, remove, list }) {
  let hasCorrupted = false
  async function readCorruptly(id, options) {
    const { size, version, modified, body } = await read(id, options)
    const bytes = Buffer.concat(await Array.fromAsync(body))
    if (!hasCorrupted && (hasCorrupted = bytes.length > 50_000)) bytes[50_000] ^= 1
    return { size, version, modified, body: ReadableStream.from([bytes]) }
  }
  return { read: readCorruptly, write, remove, list }
}

for (const [name, runOperation] of Object.entries({
  update: (store) => createVault({ store, key }).update('a', { metadata: { name: 'new' } }),
  move: (store) => createVault({ store, key }).move('a', 'b'),
  copyWithinStore: (store) => copyWithinStore(store, 'a', 'b'),
})) {
  t.test(`${name} does not store a corrupt read of a custom store`, async (t) => {
    const store = memoryStore()
    const vault = createVault({ store, key })
    await vault.put('a', createSeededBytes(600_000))
    await t.rejects(runOperation(createCorruptingStore(store)), { code: 'STORE_FAILED', message: /Two downloads/ })
    t.same(await listIds(store), ['a'])
    await t.resolves(vault.verify('a'))
  })
}

t.test('an S3 copy in several parts fails if a HEAD response understates the size', async (t) => {
  const client = createFakeS3Client()
  client.put('p/a.ccr', { size: 400 * MiB })
  const { send } = client
  client.send = async (command, options) => {
    const output = await send(command, options)
    return command.constructor.name === 'HeadObjectCommand' ? { ...output, ContentLength: 300 * MiB } : output
  }
  await t.rejects(openS3Store(client).copy('a', 'b'), { code: 'STORE_FAILED', message: /reported sizes/ })
  t.notOk(client.objects.has('p/b.ccr'))
})
