// Prints the native status, and a digest of the frames sealed and opened at every size near a chunk boundary.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { FrameCipher } from '../../lib/format/frame-cipher.js'
import { nativeStatus } from '../../lib/native/status.js'
import { flipBit, createSeededBytes } from '../support/common.js'

const status = nativeStatus()
const hash = createHash('sha256')

for (const chunkSize of [512, 1000, 65536]) {
  const frames = new FrameCipher({
    cipher: 'aes-gcm',
    chunkSize,
    key: createSeededBytes(32, 1),
    macKey: createSeededBytes(32, 2),
  })
  async function processFrames(direction, index, input) {
    const output = Buffer.alloc(frames.getOutputLength({ direction, last: true }, input.length), 0xee)
    const damaged = (await frames.process({ direction, index, last: true }, input, output)).map((frame) => frame.index)
    hash.update(output).update(String(damaged))
    return { output, damaged }
  }
  for (const chunkCount of [0, 1, 2]) {
    for (let size = Math.max(0, chunkCount * chunkSize - 17); size <= chunkCount * chunkSize + 17; size++) {
      const [plaintext, index] = [createSeededBytes(size, chunkCount), size % 2 === 0 ? 0 : 2 ** 32 - 1]
      const { output: sealed } = await processFrames('seal', index, plaintext)
      assert.deepEqual(await processFrames('open', index, sealed), { output: Buffer.from(plaintext), damaged: [] })
      assert.equal(
        (await processFrames('open', index, flipBit(sealed, (size * 7919) % sealed.length))).damaged.length,
        1,
      )
    }
  }
}

console.log(JSON.stringify({ status, digest: hash.digest('hex') }))
