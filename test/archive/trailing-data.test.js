// A tar that has no end blocks, or has data after them, such as a second tar, is never read with success.

import { gzipSync } from 'node:zlib'
import t from 'tap'
import { compareArchive, compress, extractArchive } from '../../lib/archive/index.js'
import { isOwnCompressedTar } from '../../lib/archive/reading/problem-scanner.js'
import { encodeBlock } from '../../lib/archive/tar/blocks.js'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { createVault } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { verifyTree } from '../../lib/tree/index.js'
import { listTreePaths } from '../support/backups.js'
import { createSeededBytes, createTempDirectory } from '../support/common.js'
import {
  buildIndexedTar,
  collectBuffer,
  createOneShotStream,
  encodePaxHeader,
  encryptWithTestKey,
  key,
  listArchivePaths,
} from './support.js'

const EXPECTED = { code: 'BAD_ARCHIVE', message: /data after the end of its tar/ }
const ENCODERS = {
  plain: (bytes) => bytes,
  'foreign gzip': gzipSync,
  gzip: (bytes) => collectBuffer(compress(bytes)),
  zstd: (bytes) => collectBuffer(compress(bytes, { format: 'zstd' })),
}
const NESTED_TAR = await buildIndexedTar([{ name: 'nested', body: 'nested' }])
const TARS = {
  indexed: await buildIndexedTar([
    { name: 'a', body: NESTED_TAR },
    { name: 'b', body: Buffer.alloc(4096) },
  ]),
  'with a size record': Buffer.concat(
    [
      encodePaxHeader('x', { comment: 'x'.repeat(600), size: String(NESTED_TAR.length) }),
      encodeBlock('0', 'a', { size: 0 }),
      NESTED_TAR,
      encodeBlock('0', 'b', { size: 0 }),
      Buffer.alloc(1024),
    ].flat(),
  ),
}

for (const [name, tar] of Object.entries(TARS)) {
  t.test(`every operation rejects a tar that is followed by another (${name})`, async (t) => {
    const container = await encryptWithTestKey(Buffer.concat([tar, tar]))
    const directory = createTempDirectory(t)
    await t.rejects(extractArchive(container, directory, { key }), EXPECTED)
    t.same(listTreePaths(directory), ['a', 'b'], 'the first tar is extracted')
    for (const options of [{ paths: ['a'] }, { salvage: true, onError() {} }])
      await t.rejects(extractArchive(container, createTempDirectory(t), { key, ...options }), EXPECTED)
    await t.rejects(listArchivePaths(container), EXPECTED)
    await t.rejects(compareArchive(container, directory, { key, xattrs: false }), EXPECTED)
  })

  t.test(`verify distinguishes a second tar from a nested tar and from padding (${name})`, async (t) => {
    for (const encode of Object.values(ENCODERS)) {
      const verifyParts = async (...parts) =>
        verifyContents(await encryptWithTestKey(await encode(Buffer.concat(parts)), { chunkSize: 1001 }), { key })
      await t.resolves(verifyParts(tar, Buffer.alloc(5000)))
      await t.rejects(verifyParts(tar, Buffer.alloc(5120), tar), EXPECTED)
    }
  })
}

const encodeFile = (name) => [encodeBlock('0', name, { size: 1024 }), Buffer.alloc(1024)]
const UNTERMINATED_TAR = Buffer.concat(['a', 'b'].flatMap(encodeFile))
const MISSING_END = { code: 'BAD_ARCHIVE', message: /truncated before it was encrypted/ }
const verifyPlaintext = async (plaintext) => verifyContents(await encryptWithTestKey(plaintext), { key })

for (const [encoding, encode] of Object.entries(ENCODERS)) {
  t.test(`the entries before an invalid end are extracted, and then every reader rejects (${encoding})`, async (t) => {
    for (const [tar, expected] of [
      [UNTERMINATED_TAR, MISSING_END],
      [Buffer.concat([TARS.indexed, TARS.indexed]), EXPECTED],
    ]) {
      const container = await encryptWithTestKey(await encode(tar))
      for (const options of [{}, { salvage: true, onError() {} }]) {
        const directory = createTempDirectory(t)
        await t.rejects(extractArchive(container, directory, { key, ...options }), expected)
        t.same(listTreePaths(directory), ['a', 'b'])
        await t.rejects(compareArchive(container, directory, { key, xattrs: false }), expected)
      }
      for (const source of [container, createOneShotStream(container)])
        await t.rejects(listArchivePaths(source), expected)
    }
  })
}

t.test('verify rejects a tar that is truncated at any point after its first header', async (t) => {
  for (const length of [512, 600, 1536, 1600, UNTERMINATED_TAR.length]) {
    const tar = UNTERMINATED_TAR.subarray(0, length)
    for (const encode of Object.values(ENCODERS)) await t.rejects(verifyPlaintext(await encode(tar)), MISSING_END)
  }
  const truncatedGzip = gzipSync(TARS.indexed).subarray(0, -4)
  await t.rejects(verifyPlaintext(truncatedGzip), { code: 'BAD_ARCHIVE', message: /compressed data is truncated/ })
})

for (const format of ['gzip', 'zstd']) {
  t.test(`verify rejects an indexed tar that is truncated before or after its compression (${format})`, async (t) => {
    const items = [
      { name: 'a', body: createSeededBytes(100_000), nanoseconds: 1 },
      { name: 'b', body: createSeededBytes(600_000) },
    ]
    const [tar, compressed] = await Promise.all([buildIndexedTar(items), buildIndexedTar(items, { format })])
    t.ok(isOwnCompressedTar(compressed))
    for (const plaintext of [compressed, await ENCODERS[format](tar)]) await t.resolves(verifyPlaintext(plaintext))
    for (const length of [50_000, 512 * 1000, 600_001]) {
      await t.rejects(verifyPlaintext(compressed.subarray(0, length)), MISSING_END)
      await t.rejects(verifyPlaintext(await ENCODERS[format](tar.subarray(0, length))), MISSING_END)
    }
  })
}

t.test('verifyTree warns about a malformed tar that is a stored file, and fails one from a pipe', async (t) => {
  const store = memoryStore()
  const vault = createVault({ store, key })
  await vault.put('part', UNTERMINATED_TAR, { metadata: { name: 'a.tar.00' } })
  await vault.put('upload', gzipSync(UNTERMINATED_TAR), { metadata: { type: 'application/gzip' } })
  await vault.put('piped', UNTERMINATED_TAR)
  const warnings = []
  const { verified, failed } = await verifyTree(store, { key, onWarning: (message) => warnings.push(message) })
  t.same([verified, failed.map(({ id, error }) => [id, error.code])], [2, [['piped', 'BAD_ARCHIVE']]])
  t.match(warnings.sort(), [/^In "part", the container is intact, but/, /^In "upload", the container is intact, but/])
})

t.test('verify accepts a file that only starts like a tar', async (t) => {
  const text = Buffer.from('ustar'.padStart(262).padEnd(2048, 'x'))
  for (const parts of [[text], [text, Buffer.alloc(1024), text]])
    await t.resolves(verifyPlaintext(Buffer.concat(parts)))
})

t.test('verify rejects a truncated tar that is followed by a retry or by text', async (t) => {
  const tar = Buffer.concat([encodeBlock('0', 'a', { size: 8192 }), createSeededBytes(8192), Buffer.alloc(1024)])
  const expected = { code: 'BAD_ARCHIVE', message: /bad header/ }
  for (const suffix of [tar, Buffer.alloc(8192, 'error\n')]) {
    const plaintext = Buffer.concat([tar.subarray(0, 4000), suffix])
    for (const encode of Object.values(ENCODERS)) await t.rejects(verifyPlaintext(await encode(plaintext)), expected)
  }
})

t.test('verify rejects a bad header between valid ones, as list does', async (t) => {
  const corruptHeader = encodeBlock('0', 'b', { size: 0 }).fill('x', 0, 1)
  const linkWithData = [encodeBlock('1', 'b', { target: 'a', size: 5 }), Buffer.from('hello'.padEnd(512, '\0'))]
  for (const middle of [corruptHeader, linkWithData]) {
    const tar = Buffer.concat([encodeFile('a'), middle, encodeFile('c'), Buffer.alloc(1024)].flat(2))
    await t.rejects(listArchivePaths(await encryptWithTestKey(tar)), { code: 'BAD_ARCHIVE', message: /bad tar header/ })
    for (const encode of Object.values(ENCODERS))
      await t.rejects(verifyPlaintext(await encode(tar)), { code: 'BAD_ARCHIVE', message: /bad header/ })
  }
})

t.test('the data of a pax hard link is not mistaken for the end of the tar', async (t) => {
  const link = [encodePaxHeader('x', { mtime: '1' }), encodeBlock('1', 'b', { target: 'a', size: 1024 })]
  const tar = Buffer.concat([encodeFile('a'), link, Buffer.alloc(1024), encodeFile('c'), Buffer.alloc(1024)].flat(2))
  await t.rejects(listArchivePaths(await encryptWithTestKey(tar)), EXPECTED)
  await t.rejects(verifyPlaintext(tar), EXPECTED)
})
