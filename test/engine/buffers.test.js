import t from 'tap'
import { createPool, createVault, decrypt, decryptFile, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'

const DATA = createSeededBytes(5 * MiB + 5)
const key = generateKey()
const pool = createPool({ threads: 2 })
t.before(() => pool.ready())
t.teardown(() => pool.close())

t.test('a custom store may retain every buffer, even if it wraps a built-in store', async (t) => {
  const inner = fileStore(createTempDirectory(t))
  const retained = []
  async function* retainBuffers(source) {
    for await (const buffer of source) yield (retained.push(buffer), buffer)
  }
  const store = { ...inner, write: (id, source, options) => inner.write(id, retainBuffers(source), options) }
  await createVault({ store, key, pool }).put('a', DATA)
  assertSameBytes(t, await decrypt(Buffer.concat(retained), { key }), DATA)
})

t.test('a wrapper may retain buffers read from a built-in store, and a caller may retain its output', async (t) => {
  const directory = createTempDirectory(t)
  const inner = fileStore(directory)
  const retained = []
  async function* retainBuffers(body) {
    for await (const buffer of body) yield (retained.push([buffer, Buffer.from(buffer)]), buffer)
  }
  const read = (id, options) =>
    inner.read(id, options).then((result) => ({ ...result, body: retainBuffers(result.body) }))
  const vault = createVault({ store: { ...inner, read }, key, pool })
  await vault.put('a', DATA)
  const file = await vault.open('a')
  const outputs = { range: await file.createReadStream().toArray(), file: [] }
  await decryptFile(`${directory}/a.ccr`, { write: (buffer) => outputs.file.push(buffer) }, { key, pool })
  await vault.verify('a')
  await file.close()
  for (const buffers of Object.values(outputs)) assertSameBytes(t, Buffer.concat(buffers), DATA)
  t.ok(retained.length > 15 && retained.every(([buffer, copy]) => copy.equals(buffer)))
})
