import t from 'tap'
import { createVault, encrypt, generateKey, open, rekey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { assertSameBytes, createSeededBytes, createTempDirectory, flipBit } from '../support/common.js'

const key = generateKey()
const CHUNK_SIZE = 65536
const DATA = createSeededBytes(3 * CHUNK_SIZE + 100)

const readBlock = (file, index, length = 4096) => file.read({ start: index * length, end: (index + 1) * length - 1 })

/** Opens DATA in a file store. `frameReads` has the options of each later store read of at least one byte. */
async function openObject(t) {
  const store = fileStore(createTempDirectory(t))
  const frameReads = []
  const read = (id, options) => (options.length > 0 && frameReads.push(options), store.read(id, options))
  const vault = createVault({ key, store: { ...store, read } })
  await vault.put('a', DATA)
  const file = await vault.open('a')
  t.teardown(() => file.close())
  frameReads.length = 0
  return { store, vault, file, frameReads }
}

t.test('sequential reads fetch each chunk once, and each caller owns its buffer', async (t) => {
  for (const length of [4096, 5000, CHUNK_SIZE]) {
    const { file, frameReads } = await openObject(t)
    const blocks = []
    for (let index = 0; index * length <= DATA.length; index++) {
      const block = await readBlock(file, index, length)
      blocks.push(Buffer.from(block))
      new Uint8Array(block.buffer).fill(0)
    }
    assertSameBytes(t, Buffer.concat(blocks), DATA)
    if (length === 4096) t.equal(frameReads.length, 5, 'four chunks, and the first read')
  }
})

t.test('concurrent reads of the next range receive separate buffers', async (t) => {
  const { file } = await openObject(t)
  for (const index of [0, 1]) await readBlock(file, index)
  const [first, second] = await Promise.all([readBlock(file, 2), readBlock(file, 2)])
  first.fill(0)
  assertSameBytes(t, second, DATA.subarray(8192, 12288))
})

t.test('a read from a decrypted chunk observes a replacement, a removal, a rekey, an abort and a close', async (t) => {
  async function readAfter(change, signal) {
    const opened = await openObject(t)
    for (const index of [0, 1]) await readBlock(opened.file, index)
    await change(opened)
    return opened.file.read({ start: 8192, end: 8199, signal })
  }
  await t.rejects(
    readAfter(({ vault }) => vault.put('a', DATA)),
    { code: 'CHANGED' },
  )
  await t.rejects(
    readAfter(({ vault }) => vault.remove('a')),
    { code: 'CHANGED' },
  )
  await t.rejects(
    readAfter(({ file }) => file.close()),
    /closed/,
  )
  await t.rejects(
    readAfter(() => {}, AbortSignal.abort()),
    { name: 'AbortError' },
  )
  const rekeyObject = ({ store }) => rekey({ store, id: 'a' }, { key, add: generateKey() })
  assertSameBytes(t, await readAfter(rekeyObject), DATA.subarray(8192, 8200))
})

t.test('sequential reads return every byte before a damaged chunk, and none of it', async (t) => {
  const container = await encrypt(DATA, { key })
  await using file = await open(flipBit(container, container.length - 1.5 * CHUNK_SIZE), { key })
  for (let index = 0; index < 16; index++)
    assertSameBytes(t, await readBlock(file, index), DATA.subarray(index * 4096, (index + 1) * 4096))
  for (const index of [16, 17]) await t.rejects(readBlock(file, index), { code: 'CHUNK_DAMAGED' })
})
