import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { createFrameNonce, getFramesSize, planRange, getPlaintextSize } from '../../lib/format/frames.js'
import * as chunkcrypt from '../../lib/index.js'
import { matchArgumentError, CIPHERS, createSeededBytes, splitBytes, runTransform } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'

const { createDecryptStream, createEncryptStream, decrypt, encrypt, generateKey, inspect, open } = chunkcrypt
const key = generateKey()

const cases = fc.record({
  cipher: fc.constantFrom(...CIPHERS),
  chunkSize: fc.oneof(fc.constantFrom(512, 513, 65536), fc.integer({ min: 512, max: 100_000 })),
  chunks: fc.nat(12),
  extra: fc.oneof(fc.constantFrom(0, 1, -1, 15, 16, 17), fc.nat(511)),
  bufferSizes: fc.tuple(fc.integer({ min: 200, max: 300_000 }), fc.integer({ min: 200, max: 300_000 })),
  range: fc.tuple(fc.nat(), fc.nat()),
})

t.test('any size, chunk size, cipher, split and range', async (t) => {
  const property = fc.asyncProperty(cases, async ({ cipher, chunkSize, chunks, extra, bufferSizes, range }) => {
    const data = createSeededBytes(Math.max(0, chunks * chunkSize + extra), chunkSize)
    const options = { key, cipher, chunkSize }
    const streamed = await runTransform(splitBytes(data, bufferSizes[0]), createEncryptStream(options))
    assert.ok((await decrypt(streamed.bytes, { key })).equals(data))
    const inMemory = await encrypt(data, options)
    const decrypted = await runTransform(splitBytes(inMemory, bufferSizes[1]), createDecryptStream({ key }))
    assert.ok(!decrypted.error && decrypted.bytes.equals(data))

    const file = await open(streamed.bytes, { key })
    const [start, end] = range.map((value) => value % (data.length + 2)).sort((a, b) => a - b)
    assert.equal(file.size, data.length)
    assert.ok((await file.read({ start, end })).equals(data.subarray(start, end + 1)))
    assert.ok(Buffer.concat(await file.createReadStream({ start }).toArray()).equals(data.subarray(start)))
  })
  await t.resolves(fc.assert(property, getFuzzSettings(150)))
})

t.test('the size functions are inverse, and a plan covers its range, up to 2^50 bytes', async (t) => {
  const offsets = fc.integer({ min: 0, max: 2 ** 50 - 1 })
  const property = fc.property(offsets, offsets, fc.integer({ min: 512, max: 2 ** 24 }), (a, b, chunkSize) => {
    const [start, size] = [Math.min(a, b), Math.max(a, b) + 1]
    const chunk = BigInt(chunkSize)
    const layout = { chunkSize, overhead: a % 2 === 0 ? 16 : 80 }
    const overhead = BigInt(layout.overhead)
    assert.equal(BigInt(getFramesSize(size, layout)), BigInt(size) + (BigInt(size) / chunk + 1n) * overhead)
    assert.equal(getPlaintextSize(getFramesSize(size, layout), layout), size)
    const { index, offset } = planRange(start, size - 1, size, layout)
    assert.equal(BigInt(offset), (BigInt(start) / chunk) * (chunk + overhead))
    assert.equal(Buffer.from(createFrameNonce(index, false)).readBigUInt64BE(), BigInt(start) / chunk)
  })
  await t.resolves(fc.assert(property, getFuzzSettings(2000)))
  const layout = { chunkSize: 512, overhead: 16 }
  t.throws(() => getFramesSize(2 ** 50 + 1, layout), { code: 'LIMIT' })
  t.throws(() => getPlaintextSize(getFramesSize(2 ** 50, layout) + 1, layout), { code: 'LIMIT' })
  t.throws(() => getPlaintextSize(528 + 15, layout), { code: 'TRUNCATED' })
})

t.test('metadata', async (t) => {
  const metadata = {
    name: 'résumé 履歴.pdf',
    type: 'application/pdf',
    modified: new Date(0),
    mode: 0o640,
    user: { a: [1] },
  }
  const container = await encrypt('x', { key, metadata })
  t.strictSame((await open(container, { key })).metadata, { ...metadata, modified: '1970-01-01T00:00:00.000Z' })
  t.notOk(container.includes('pdf'))
  const sizes = await Promise.all(
    ['a', 'abcdef'].map(async (name) => (await encrypt('', { key, metadata: { name } })).length),
  )
  t.equal(sizes[0], sizes[1], 'padding hides small differences in length')

  const largest = { name: 'n'.repeat(65508 - '{"name":""}'.length) }
  t.same((await open(await encrypt('', { key, metadata: largest }), { key })).metadata, largest)
  await t.rejects(encrypt('', { key, metadata: { name: `${largest.name}n` } }), { code: 'LIMIT' })
  await t.rejects(encrypt('', { key, metadata: { owner: 7 } }), /metadata\.user/, 'a field is never silently dropped')
  await t.rejects(encrypt('', { key, metadata: { modified: '01/02/2024' } }), /metadata\.modified/)
})

t.test('a stream reserves header space for more slots, and every container has its own key', async (t) => {
  const { bytes } = await runTransform([], createEncryptStream({ key }))
  const [streamed, inMemory] = await Promise.all([inspect(bytes), inspect(await encrypt('', { key }))])
  t.equal(streamed.headerSize - inMemory.headerSize, 512)
  t.match(streamed, {
    cipher: 'aes-gcm',
    chunkSize: 65536,
    size: 0,
    authenticated: false,
    slots: [{ keyId: await key.id() }],
  })
  const [a, b] = await Promise.all([1, 2].map(() => encrypt(Buffer.alloc(64), { key })))
  t.notSame(a.subarray(-80), b.subarray(-80))
})

t.test('an argument error names the parameter and omits its value', async (t) => {
  const invalidCases = [
    [{}, TypeError, '"key"'],
    [{ key: Buffer.alloc(32) }, TypeError, 'secretKey()'],
    [{ key: [] }, TypeError, '"key"'],
    [{ key, cipher: 'rot13' }, RangeError, '"cipher"'],
    [{ key, chunkSize: 511 }, RangeError, '"chunkSize"'],
    [{ key, chunkSize: 2 ** 24 + 1 }, RangeError, '"chunkSize"'],
    [{ key, chunkSize: '64k' }, TypeError, '"chunkSize"'],
    [{ key, context: '' }, TypeError, '"context"'],
    [{ key, context: '\ud800' }, TypeError, '"context"'],
    [{ key, pool: {} }, TypeError, '"pool"'],
    [{ key, signal: true }, TypeError, '"signal"'],
  ]
  for (const [options, type, name] of invalidCases) {
    const error = await encrypt('x', options).catch((error) => error)
    t.ok(error instanceof type && error.message.includes(name), error.message)
    t.throws(() => createEncryptStream(options), type)
  }
  const file = await open(await encrypt('abc', { key }), { key })
  await t.rejects(file.read({ start: -1 }), matchArgumentError('start', RangeError))
  await t.rejects(file.read({ start: 2, end: 1 }), matchArgumentError('end', RangeError))
  t.throws(() => file.createReadStream({ start: 0.5 }), matchArgumentError('start', RangeError))
})

t.test('metadata that is nested too deeply to serialize is LIMIT', async (t) => {
  let user = {}
  // V8 serializes an object with an index key recursively.
  for (let depth = 0; depth < 10_000; depth++) user = { 0: user }
  const options = { key: generateKey(), metadata: { user } }
  await t.rejects(encrypt('', options), { code: 'LIMIT', message: /nested too deeply/ })
})
