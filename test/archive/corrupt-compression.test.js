// Tars that another program compressed, and that were damaged before they were encrypted.

import fs from 'node:fs'
import { join } from 'node:path'
import { constants, gzipSync, zstdCompressSync } from 'node:zlib'
import t from 'tap'
import { extractArchive, listArchive } from '../../lib/archive/index.js'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { createSeededBytes, createTempDirectory, flipBit, MiB } from '../support/common.js'
import { buildIndexedTar, createOneShotStream, encryptWithTestKey, key } from './support.js'

// Incompressible data is stored verbatim, so only the checksum detects a flipped bit.
const SMALL_BODY = createSeededBytes(300_000, 1)
const TAR = await buildIndexedTar([
  { name: 'existing', body: 'new' },
  { name: 'd/small', body: SMALL_BODY },
  { name: 'd/large', body: createSeededBytes(5 * MiB, 2) },
])
const COMPRESSORS = {
  gzip: (tar) => gzipSync(tar, { level: 0 }),
  zstd: (tar) => zstdCompressSync(tar, { params: { [constants.ZSTD_c_checksumFlag]: 1 } }),
}

/** Extracts over a directory that has the file `existing`, expects a failure, and returns the files that remain. */
async function extractAndList(t, source, options) {
  const directory = createTempDirectory(t)
  fs.writeFileSync(join(directory, 'existing'), 'old')
  await t.rejects(extractArchive(source, directory, { key, overwrite: true, ...options }), { code: 'BAD_ARCHIVE' })
  if (!options?.salvage) t.equal(fs.readFileSync(join(directory, 'existing'), 'utf8'), 'old')
  return fs.readdirSync(directory, { recursive: true }).sort()
}

for (const [format, compress] of Object.entries(COMPRESSORS)) {
  const compressed = compress(TAR)

  t.test(`no file of a tar whose checksum fails is kept, except by a salvage (${format})`, async (t) => {
    const container = await encryptWithTestKey(flipBit(compressed, 200_000))
    t.same(await extractAndList(t, container), ['d', 'existing'])
    t.same(await extractAndList(t, createOneShotStream(container), { onError() {} }), ['d', 'existing'])
    t.same(await extractAndList(t, container, { paths: ['d/small'] }), ['d', 'existing'])
    t.ok((await extractAndList(t, container, { salvage: true, onError() {} })).includes('d/small'))
  })

  t.test(`the files before a truncation or before trailing data are kept (${format})`, async (t) => {
    for (const plaintext of [compressed.subarray(0, -MiB), Buffer.concat([compressed, Buffer.from('other data')])])
      t.ok((await extractAndList(t, await encryptWithTestKey(plaintext))).includes('d/small'))
  })
}

t.test('a stream that ends within the magic number of a further frame is truncated', async (t) => {
  const tar = await buildIndexedTar([{ name: 'a', body: 'text' }])
  const [gzipMember, zstdFrame] = [COMPRESSORS.gzip(tar), COMPRESSORS.zstd(tar)]
  const skippableFrame = Buffer.from('502a4d180300000028b52f', 'hex')
  const list = (container) => Array.fromAsync(listArchive(container, { key }))
  for (const [frame, nextFrame] of [
    [gzipMember, gzipMember],
    [zstdFrame, zstdFrame],
    [zstdFrame, skippableFrame],
  ]) {
    for (const length of [1, 2, 3, 4]) {
      const container = await encryptWithTestKey(Buffer.concat([frame, nextFrame.subarray(0, length)]))
      await t.rejects(list(container), { code: 'BAD_ARCHIVE', message: /unexpected end/ })
      await t.rejects(verifyContents(container, { key }), { code: 'BAD_ARCHIVE', message: /truncated/ })
      t.same(await extractAndList(t, container), ['a', 'existing'])
    }
  }
  const container = await encryptWithTestKey(Buffer.concat([zstdFrame, skippableFrame]))
  t.equal((await list(container)).length, 1, 'a complete frame may end with the same bytes')
})

t.test('no file is kept if the corruption first shows in a tar header', async (t) => {
  const compressed = COMPRESSORS.gzip(TAR)
  const container = await encryptWithTestKey(flipBit(compressed, compressed.indexOf('d/large')))
  t.same(await extractAndList(t, container), ['d', 'existing'])
})
