import { closeSync, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { resolveWriteSettings } from '../../lib/container/options.js'
import { createEnvelope } from '../../lib/keys/envelope.js'
import { getFramesSize } from '../../lib/format/frames.js'
import { createVault, generateKey, open } from '../../lib/index.js'
import { runCli } from '../support/cli.js'
import { CIPHERS, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'

const key = generateKey()

/** Creates the header and the last three frames of a container, which are all that a read of its end accesses. */
async function createHeaderAndTail(size, settings) {
  const { header, frames } = await createEnvelope(resolveWriteSettings({ key, ...settings }), 0)
  const index = Math.floor(size / frames.chunkSize) - 2
  const start = index * frames.chunkSize
  const data = createSeededBytes(size - start)
  const run = { direction: 'seal', index, last: true }
  const tail = Buffer.alloc(frames.getOutputLength(run, data.length))
  await frames.process(run, data, tail)
  const storedSize = header.length + getFramesSize(size, frames)
  return { header, tail, start, data, storedSize, tailOffset: storedSize - tail.length }
}

t.test('a sparse file with data on both sides of 4 GiB', async (t) => {
  const size = 2 ** 32 + 65536 + 9
  const { header, tail, tailOffset, start, data } = await createHeaderAndTail(size)
  const path = join(createTempDirectory(t), 'large.ccr')
  const fd = openSync(path, 'w')
  writeSync(fd, header)
  writeSync(fd, tail, 0, tail.length, tailOffset)
  closeSync(fd)

  const file = await open(path, { key })
  t.equal(file.size, size)
  assertSameBytes(t, await file.read({ start }), data)
  await t.rejects(file.read({ start: start - 1 }), { code: 'CHUNK_DAMAGED', range: { end: start - 1 } })
  await file.close()
  const env = { CHUNKCRYPT_KEY: key.export() }
  const { bytes } = await runCli(['decrypt', path, '--range', `${2 ** 32 - 5}-${2 ** 32 + 4}`], { env })
  t.same(bytes, data.subarray(65536 - 5, 65536 + 5))
})

for (const cipher of CIPHERS) {
  t.test(`${cipher}: frame numbers past 2^32`, async (t) => {
    const size = 2 ** 45 + 100
    const { header, tail, tailOffset, start, data, storedSize } = await createHeaderAndTail(size, {
      cipher,
      chunkSize: 512,
    })
    const store = {
      async read(_, { offset, length }) {
        const from = offset >= tailOffset ? tail.subarray(offset - tailOffset) : Buffer.concat([header], length)
        return { size: storedSize, version: '1', modified: new Date(), body: [from.subarray(0, length)] }
      },
    }
    const file = await createVault({ store, key }).open('a')
    t.equal(file.size, size)
    assertSameBytes(t, await file.read({ start }), data)
    await t.rejects(file.read(), { code: 'TOO_LARGE' })
  })
}
