import * as fc from 'fast-check'
import t from 'tap'
import { createFrameOpener, encrypt, generateKey } from '../../lib/index.js'
import { CIPHERS, flipBit, createSeededBytes, assertSameBytes, splitBytes } from '../support/common.js'

const key = generateKey()
const chunkSize = 512

async function createFixture(size, options = {}) {
  const plaintext = createSeededBytes(size)
  const container = await encrypt(plaintext, { key, chunkSize, ...options })
  const opener = await createFrameOpener(container, { key, context: options.context })
  return {
    plaintext,
    container,
    opener,
    frames: [...splitBytes(container.subarray(opener.headerSize), opener.frameSize)],
  }
}

for (const cipher of CIPHERS) {
  t.test(`${cipher}: frames open in any order`, async (t) => {
    for (const size of [0, 1, 511, 512, 513, 5120, 5200]) {
      const { plaintext, opener, frames } = await createFixture(size, { cipher })
      const [order] = await fc.sample(fc.shuffledSubarray([...frames.keys()], { minLength: frames.length }), {
        seed: size,
        numRuns: 1,
      })
      const opened = await Promise.all(order.map((index) => opener.open(index, frames[index])))
      const reassembled = Buffer.alloc(size)
      for (const { data, offset } of opened) reassembled.set(data, offset)
      assertSameBytes(t, reassembled, plaintext, `${size} bytes`)
      t.same(
        order.filter((_, position) => opened[position].last),
        [frames.length - 1],
      )
    }
  })

  t.test(`${cipher}: only the frame that was sealed at an index opens`, async (t) => {
    const { plaintext, opener, frames } = await createFixture(1100, { cipher })
    const other = await createFixture(1100, { cipher })
    const cases = {
      'a changed byte': [0, flipBit(frames[0], 100), 'CHUNK_DAMAGED'],
      'another index': [1, frames[0], 'CHUNK_DAMAGED'],
      'the index plus 2^32': [2 ** 32, frames[0], 'CHUNK_DAMAGED'],
      'another container': [0, other.frames[0], 'CHUNK_DAMAGED'],
      'a truncated frame as the last': [0, frames[0].subarray(0, 100), 'END_DAMAGED'],
      'the last frame at an earlier index': [1, frames[2], 'END_DAMAGED'],
      'less than a tag': [0, frames[0].subarray(0, 15), 'CHUNK_DAMAGED'],
      'two frames': [0, Buffer.concat(frames.slice(0, 2)), 'CHUNK_DAMAGED'],
    }
    for (const [name, [index, frame, code]] of Object.entries(cases)) {
      await t.rejects(opener.open(index, frame), { name: 'ChunkcryptError', code, index }, name)
    }
    assertSameBytes(
      t,
      (await opener.open(0, frames[0])).data,
      plaintext.subarray(0, 512),
      'the opener is usable after failures',
    )
  })
}

t.test('the header alone is enough, and is authenticated', async (t) => {
  const { plaintext, container, opener, frames } = await createFixture(600, {
    metadata: { name: 'a' },
    context: 'row 1',
  })
  const header = Buffer.from(container.subarray(0, opener.headerSize))
  const options = { key, context: 'row 1' }
  await t.rejects(createFrameOpener(header, { ...options, key: generateKey() }), { code: 'WRONG_KEY' })
  await t.rejects(createFrameOpener(header, { key, context: 'row 2' }), { code: 'WRONG_CONTEXT' })
  await t.rejects(createFrameOpener(header.subarray(0, -1), options), { code: 'TRUNCATED' })
  await t.rejects(createFrameOpener(flipBit(header, 60), options), { code: 'HEADER_DAMAGED' })
  const headerOnlyOpener = await createFrameOpener(header, options)
  header.fill(0)
  t.match(headerOnlyOpener, { metadata: { name: 'a' }, chunkSize: 512, frameSize: 528 })
  t.same(await headerOnlyOpener.open(1, new Uint8Array(frames[1]).buffer), {
    offset: 512,
    last: true,
    data: plaintext.subarray(512),
  })
})

t.test('it cannot seal, and rejects after close', async (t) => {
  const { opener, frames } = await createFixture(600)
  t.same(Object.keys(opener).sort(), ['chunkSize', 'close', 'frameSize', 'headerSize', 'metadata', 'open'])
  await opener.open(0, frames[0])
  opener.close()
  await t.rejects(opener.open(0, frames[0]), /closed/)
})

t.test('argument errors name the parameter', async (t) => {
  const { opener, frames } = await createFixture(600)
  for (const index of [-1, 0.5, NaN, '0']) await t.rejects(opener.open(index, frames[0]), /"index"/)
  await t.rejects(opener.open(Number.MAX_SAFE_INTEGER, frames[0]), { code: 'LIMIT' })
  await t.rejects(opener.open(0, 'text'), /"frame"/)
  await t.rejects(createFrameOpener('text', { key }), /"header"/)
})
