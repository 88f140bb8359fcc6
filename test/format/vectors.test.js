import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { ChunkcryptError, createDecryptStream, decrypt, decryptFile, open, verify } from '../../lib/index.js'
import { createTempDirectory, splitBytes, runTransform } from '../support/common.js'
import { loadVectors, createPatternBytes } from '../support/vectors.js'

const directory = createTempDirectory(t)

const createStreamReader = (size) => async (bytes, options) => {
  let metadata
  const stream = createDecryptStream(options).on('metadata', (emitted) => (metadata = emitted))
  const result = await runTransform(splitBytes(bytes, size), stream)
  if (result.error) throw result.error
  return { bytes: result.bytes, metadata }
}

const readers = {
  whole: async (bytes, options) => ({ bytes: await decrypt(bytes, options) }),
  'buffers of 1': createStreamReader(1),
  'buffers of 7': createStreamReader(7),
  'buffers of 65,537': createStreamReader(65537),
  async 'a file'(bytes, options) {
    writeFileSync(join(directory, 'in'), bytes)
    const { metadata } = await decryptFile(join(directory, 'in'), join(directory, 'out'), options)
    return { bytes: readFileSync(join(directory, 'out')), metadata }
  },
  async 'random access'(bytes, options) {
    const file = await open(bytes, options)
    return { bytes: await file.read(), metadata: file.metadata }
  },
  verify,
}

for (const vector of [...loadVectors(), ...loadVectors('vectors-v1-signed.json')]) {
  t.test(vector.name, async (t) => {
    for (const [name, read] of Object.entries(readers)) {
      const result = await read(vector.bytes, vector.options).catch((error) => error)
      if (vector.error) t.same([result instanceof ChunkcryptError, result.code], [true, vector.error], name)
      else {
        const { bytes = createPatternBytes(result.size), metadata = vector.metadata } = result
        t.strictSame(
          { error: result.code, bytes, metadata },
          { error: undefined, bytes: createPatternBytes(vector.size), metadata: vector.metadata },
          name,
        )
      }
    }
  })
}
