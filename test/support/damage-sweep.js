// Flips bits in a container and truncates it, and checks that every reader rejects the result.
import assert from 'node:assert/strict'
import { createOpener } from '../../lib/container/codecs.js'
import { resolveReadSettings } from '../../lib/container/options.js'
import { ChunkcryptError, decrypt, encrypt, generateKey, open } from '../../lib/index.js'
import { flipBit, createSeededBytes } from './common.js'

const key = generateKey()
const data = createSeededBytes(512 + 40)

/** Returns the plaintext that the opener releases from `container`, before a stream buffer could discard it. */
async function collectReleasedBytes(container) {
  const buffers = []
  const opener = createOpener(resolveReadSettings({ key }), { write: (buffer) => void buffers.push(buffer) })
  const error = await opener
    .write(container)
    .then(opener.end)
    .catch((error) => error)
  opener.destroy()
  return { error, bytes: Buffer.concat(buffers) }
}

/** Every reader must fail, and the stream must release exactly the chunks before the damage. */
async function assertRejected(container, releasableBytes, message) {
  const { error, bytes } = await collectReleasedBytes(container)
  assert.ok(error instanceof ChunkcryptError, message)
  assert.ok(bytes.equals(data.subarray(0, releasableBytes)), message)
  await assert.rejects(decrypt(container, { key }), { code: error.code }, message)
  await assert.rejects(
    open(container, { key }).then((file) => file.read()),
    ChunkcryptError,
    message,
  )
}

/**
 * Returns one check for each bit flip and one for each truncation length of a container.
 * @returns {Promise<(() => Promise<void>)[]>}
 */
export async function createDamageChecks(cipher) {
  const container = await encrypt(data, { key, cipher, chunkSize: 512, metadata: { name: 'a' } })
  const lastFrame = container.length - 56
  return [...container.keys()].flatMap((offset) => {
    const releasableBytes = offset >= lastFrame ? 512 : 0
    const checkTruncation = () =>
      assertRejected(container.subarray(0, offset), releasableBytes, `truncated at ${offset}`)
    const createBitFlipCheck = (bit) => () =>
      assertRejected(flipBit(container, offset, bit), releasableBytes, `bit ${bit} of byte ${offset}`)
    return [checkTruncation, ...[0, 1, 2, 3, 4, 5, 6, 7].map(createBitFlipCheck)]
  })
}
