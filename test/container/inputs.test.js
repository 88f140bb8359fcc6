// Every kind of source and destination, through the functions that take a whole input.
import fs from 'node:fs'
import { join } from 'node:path'
import { PassThrough, Readable } from 'node:stream'
import t from 'tap'
import {
  ChunkcryptError,
  decrypt,
  decryptFile,
  encrypt,
  encryptFile,
  generateKey,
  inspect,
  open,
  verify,
} from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import {
  matchArgumentError,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  splitBytes,
} from '../support/common.js'

const key = generateKey()
const DATA = createSeededBytes(MiB + 300)

function createCollector() {
  const buffers = []
  return { write: (buffer) => void buffers.push(buffer), bytes: () => Buffer.concat(buffers) }
}

async function createStoreObject(bytes) {
  const store = memoryStore()
  await store.write('a', Readable.from([bytes]))
  return { store, id: 'a' }
}

const SOURCES = {
  path: (bytes, path) => (fs.writeFileSync(path, bytes), path),
  descriptor: (bytes, path) => (fs.writeFileSync(path, bytes), { fd: fs.openSync(path) }),
  bytes: (bytes) => bytes,
  store: createStoreObject,
  stream: (bytes) => Readable.from(splitBytes(bytes, 70_000)),
  'web stream': (bytes) => new Blob([bytes]).stream(),
}

for (const [name, createInput] of Object.entries(SOURCES)) {
  t.test(`from ${name}`, async (t) => {
    const createSource = (bytes) => createInput(bytes, join(createTempDirectory(t), 'in'))
    const [sealed, opened, part] = [createCollector(), createCollector(), createCollector()]
    t.same(await encryptFile(await createSource(DATA), sealed, { key, metadata: { name: 'a' } }), { size: DATA.length })
    const expected = { size: DATA.length, metadata: { name: 'a' } }
    t.same(await decryptFile(await createSource(sealed.bytes()), opened, { key }), expected)
    assertSameBytes(t, opened.bytes(), DATA)
    t.same(await verify(await createSource(sealed.bytes()), { key }), expected)
    await decryptFile(await createSource(sealed.bytes()), part, { key, range: { start: 70_000, end: 200_000 } })
    assertSameBytes(t, part.bytes(), DATA.subarray(70_000, 200_001))
    await t.rejects(
      decryptFile(await createSource(sealed.bytes()), null, { key, range: { start: 2 * MiB } }),
      matchArgumentError('start', RangeError),
    )
    if (name.includes('stream')) return t.rejects(open(await createSource(sealed.bytes()), { key }), /Cannot seek/)
    const file = await open(await createSource(sealed.bytes()), { key })
    assertSameBytes(t, await file.read({ start: MiB }), DATA.subarray(MiB))
    await file.close()
    t.match(await inspect(await createSource(sealed.bytes())), { size: DATA.length })
  })
}

t.test('a write to a store is atomic', async (t) => {
  const object = await createStoreObject(await encrypt('old', { key }))
  const readStored = async () => {
    const output = createCollector()
    await decryptFile(object, output, { key })
    return output.bytes()
  }
  async function* generateThenThrow() {
    yield DATA
    throw new Error('source failed')
  }
  await t.rejects(encryptFile(generateThenThrow(), object, { key }), /source failed/)
  await t.rejects(encryptFile(DATA, object, { key, overwrite: false }), { code: 'EXISTS' })
  await t.rejects(encryptFile(new Uint8Array(0), object, { key, failIfEmpty: true }), { code: 'EMPTY_INPUT' })
  await t.rejects(decryptFile(object, object, { key }), /holds no plaintext/)
  t.equal(String(await readStored()), 'old')
  await encryptFile(DATA, object, { key })
  assertSameBytes(t, await readStored(), DATA)
})

t.test('a store read resumes after a failure, and rejects with CHANGED if the object is replaced', async (t) => {
  const { store, id } = await createStoreObject(await encrypt(DATA, { key }))
  let onTruncate = () => Promise.reject(new ChunkcryptError('STORE_FAILED', 'The connection was reset.'))
  async function* truncateBody(body, length) {
    const bytes = Buffer.concat(await Readable.from(body).toArray())
    yield bytes.subarray(0, 300_000)
    if (length > 300_000) await onTruncate()
  }
  const read = (id, options) =>
    store.read(id, options).then((result) => ({ ...result, body: truncateBody(result.body, options.length) }))
  t.match(await verify({ store: { read }, id }, { key }), { size: DATA.length })
  onTruncate = () => encryptFile(DATA, { store, id }, { key })
  await t.rejects(verify({ store: { read }, id }, { key }), { code: 'CHANGED' })
})

t.test('a short read from a store reports the returned and requested byte counts', async (t) => {
  const { store, id } = await createStoreObject(await encrypt(DATA, { key }))
  const read = async (id, options) => ({ ...(await store.read(id, options)), body: [new Uint8Array(100)] })
  const message = /returned 100 bytes, but 4096 were requested/
  await t.rejects(open({ store: { read }, id }, { key }), { code: 'STORE_FAILED', message })
})

t.test('an empty source writes nothing with failIfEmpty, and a stream is rejected as a destination', async (t) => {
  const output = createCollector()
  await t.rejects(encryptFile(Readable.from([]), output, { key, failIfEmpty: true }), { code: 'EMPTY_INPUT' })
  t.equal(output.bytes().length, 0)
  const source = new PassThrough()
  await t.rejects(encryptFile(source, new PassThrough(), { key }), /cannot be a stream/)
  t.ok(source.destroyed)
})

t.test('a salvage calls onDamage for each lost chunk before writing its zeros', async (t) => {
  const events = []
  const output = { write: (buffer) => events.push(buffer.length) }
  const container = flipBit(await encrypt(DATA.subarray(0, 100_000), { key }), 1000)
  const { damage } = await decryptFile(container, output, {
    key,
    salvage: true,
    onDamage: (range) => events.push(range),
  })
  t.same([events[0], damage.ranges], [{ start: 0, end: 65535 }, [{ start: 0, end: 65535 }]])
})

t.test("a salvage repairs a header's padding and checksum, and nothing that the MAC covers", async (t) => {
  const sealed = createCollector()
  await encryptFile(DATA, sealed, { key })
  const { headerSize } = await inspect(sealed.bytes())
  const [inPadding, inChecksum, inMac] = [200, 3, 20].map((distanceFromEnd) => headerSize - distanceFromEnd)
  for (const offsets of [[inPadding], [inChecksum], [inPadding, inPadding + 100, inChecksum]]) {
    const container = offsets.reduce((bytes, offset) => flipBit(bytes, offset), sealed.bytes())
    await t.rejects(decrypt(container, { key }), { code: 'HEADER_DAMAGED' })
    await t.rejects(verify(container, { key }), { code: 'HEADER_DAMAGED' })
    const output = createCollector()
    t.match(await decryptFile(container, output, { key, salvage: true }), { damage: { header: true, ranges: [] } })
    assertSameBytes(t, output.bytes(), DATA)
  }
  for (const offset of [20, 70, inMac]) {
    await t.rejects(decryptFile(flipBit(sealed.bytes(), offset), null, { key, salvage: true }), {
      code: 'HEADER_DAMAGED',
    })
  }
})
