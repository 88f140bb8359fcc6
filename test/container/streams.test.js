import { once } from 'node:events'
import { Readable, Transform, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import t from 'tap'
import { createDecryptStream, createEncryptStream, createPool, decrypt, encrypt, generateKey } from '../../lib/index.js'
import {
  CIPHERS,
  computeSha256,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  splitBytes,
  runTransform,
  waitUntil,
} from '../support/common.js'

const key = generateKey()
const pool = createPool({ threads: 3 })
t.beforeEach(() => pool.ready())
t.teardown(() => pool.close())

for (const cipher of CIPHERS) {
  t.test(`${cipher}: order is preserved across workers, and the caller's buffers are not modified`, async (t) => {
    const data = createSeededBytes(12 * MiB + 5)
    const before = { digest: computeSha256(data), completed: pool.completed }
    const sealed = await runTransform(splitBytes(data, 700_001), createEncryptStream({ key, cipher, pool }))
    t.equal(pool.completed > before.completed, cipher !== 'aes-gcm', 'only a costly cipher is sent to workers')
    const stored = computeSha256(sealed.bytes)
    assertSameBytes(t, (await runTransform([sealed.bytes], createDecryptStream({ key, pool }))).bytes, data)
    assertSameBytes(t, await decrypt(sealed.bytes, { key, pool }), data)
    assertSameBytes(t, await decrypt(await encrypt(data, { key, cipher, pool }), { key }), data)
    t.same([computeSha256(data), computeSha256(sealed.bytes)], [before.digest, stored])
  })
}

t.test('a writer may reuse its buffer once the write has called back', async (t) => {
  const stream = createEncryptStream({ key, pool })
  const output = stream.toArray()
  const buffer = Buffer.alloc(300_000)
  const expected = []
  for (let round = 0; round < 20; round++) {
    expected.push(Buffer.from(buffer.fill(round)))
    await new Promise((resolve) => stream.write(buffer, resolve))
  }
  stream.end()
  assertSameBytes(t, await decrypt(Buffer.concat(await output), { key }), Buffer.concat(expected))
})

t.test('they are Transforms, and metadata comes before data', async (t) => {
  const events = []
  const stream = createDecryptStream({ key }).on('metadata', (metadata) => events.push(metadata))
  t.ok(stream instanceof Transform && createEncryptStream({ key }) instanceof Transform)
  stream.on('data', (buffer) => events.push(String(buffer))).end(await encrypt('hi', { key, metadata: { name: 'a' } }))
  await once(stream, 'end')
  t.same(events, [{ name: 'a' }, 'hi'])
})

/** Runs a second stream to its end. An earlier one with the same input would have ended too, but for backpressure. */
const drainControlStream = (create, input) =>
  pipeline(Readable.from(splitBytes(input, 65536)), create({ key, pool }).resume())

t.test('a paused consumer bounds reads from the source, and can resume', async (t) => {
  const data = createSeededBytes(48 * MiB)
  for (const [create, input] of [
    [createEncryptStream, data],
    [createDecryptStream, await encrypt(data, { key })],
  ]) {
    let consumedBytes = 0
    const stream = create({ key, pool })
    Readable.from(splitBytes(input, 65536), { objectMode: false })
      .on('data', (buffer) => (consumedBytes += buffer.length))
      .pipe(stream)
    await waitUntil(() => consumedBytes > MiB / 16)
    await drainControlStream(create, input)
    t.ok(consumedBytes < 9 * MiB, `${consumedBytes} bytes were consumed`)
    const output = Buffer.concat(await stream.toArray())
    assertSameBytes(t, create === createEncryptStream ? await decrypt(output, { key }) : output, data)
  }
})

t.test('a large write respects backpressure', async (t) => {
  const stream = createEncryptStream({ key, pool })
  const input = Buffer.alloc(16 * MiB)
  stream.end(input)
  await drainControlStream(createEncryptStream, input)
  t.ok(stream.readableLength > 0 && stream.readableLength <= MiB, `${stream.readableLength} bytes are buffered`)
  stream.destroy()
})

t.test('complete chunks are flushed while the source is idle', async (t) => {
  const [sealer, opener] = [createEncryptStream({ key, chunkSize: 1000 }), createDecryptStream({ key })]
  let received = 0
  sealer.pipe(opener).on('data', (buffer) => (received += buffer.length))
  for (let round = 1; round <= 12; round++) {
    sealer.write(Buffer.alloc(round === 1 ? 1500 : 1000))
    await waitUntil(() => received === round * 1000)
  }
  sealer.end()
  await once(opener, 'end')
  t.equal(received, 12_500)
})

t.test('damage fails the stream even if no more input comes', async (t) => {
  const container = await encrypt(createSeededBytes(10_000), { key, chunkSize: 1000 })
  const stream = createDecryptStream({ key }).resume()
  stream.write(flipBit(container, 3000).subarray(0, 5000))
  t.match(await once(stream, 'error'), [{ code: 'CHUNK_DAMAGED' }])
})

t.test('damage detected by a worker emits only an authenticated prefix', async (t) => {
  const data = createSeededBytes(12 * MiB)
  const { bytes, error } = await runTransform(
    [flipBit(await encrypt(data, { key }), 9 * MiB)],
    createDecryptStream({ key, pool }),
  )
  t.equal(error.code, 'CHUNK_DAMAGED')
  t.ok(bytes.length <= error.range.start)
  assertSameBytes(t, bytes, data.subarray(0, bytes.length))
})

t.test('a source that fails gets no last frame', async (t) => {
  async function* generateThenThrow() {
    yield createSeededBytes(200_000)
    await waitUntil(() => outputBytes > 3 * 65536)
    throw new Error('source failed')
  }
  let outputBytes = 0
  const stream = createEncryptStream({ key }).on('data', (buffer) => (outputBytes += buffer.length))
  const { bytes, error } = await runTransform(generateThenThrow(), stream)
  t.equal(error.message, 'source failed')
  await t.rejects(decrypt(bytes, { key }), { code: 'TRUNCATED' })
})

t.test('an abort ends a job without terminating the workers', async (t) => {
  const aborted = AbortSignal.abort()
  t.equal(
    (await runTransform([createSeededBytes(10)], createEncryptStream({ key, signal: aborted }))).error.name,
    'AbortError',
  )
  await t.rejects(encrypt('x', { key, signal: aborted }), { name: 'AbortError' })

  // The idle timeout of the shared pool may expire during this test.
  await using newPool = createPool({ threads: 3 })
  await newPool.ready()
  const controller = new AbortController()
  let written = 0
  const sink = new Writable({
    write(buffer, _, done) {
      if ((written += buffer.length) > 4 * MiB) controller.abort()
      done()
    },
  })
  const infiniteSource = new Readable({ read: () => infiniteSource.push(Buffer.alloc(MiB)) })
  await t.rejects(
    pipeline(infiniteSource, createEncryptStream({ key, pool: newPool, signal: controller.signal }), sink),
    {
      name: 'AbortError',
    },
  )
  t.equal(newPool.workers, 2)
})
