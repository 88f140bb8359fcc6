import fs from 'node:fs'
import { join } from 'node:path'
import { constants, zstdCompressSync, zstdDecompressSync, gzipSync } from 'node:zlib'
import t from 'tap'
import { CODECS, decompressAvailable, findMember } from '../../lib/archive/compression/members.js'
import { compressMember } from '../../lib/archive/compression/worker-task.js'
import { compress, packFolders } from '../../lib/archive/index.js'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { buildRawTar } from '../support/backups.js'
import {
  assertSameBytes,
  createSeededBytes,
  createTempDirectory,
  matchArgumentError,
  MiB,
  flipBit,
} from '../support/common.js'
import { generateTar } from './generate-tar.js'
import { encryptAndCorrupt, getDiscrepancies, NO_DISCREPANCIES, salvageAndClassify } from './salvage-support.js'
import {
  collectBuffer,
  createCompressibleBytes,
  createMeteredSource,
  encryptWithTestKey,
  extractToBuffer,
  extractToTempDirectory,
  key,
  listArchivePaths,
} from './support.js'

const ZSTD = { format: 'zstd' }
const DATA = createCompressibleBytes(10 * MiB)
const FILES = Object.fromEntries(
  Array.from({ length: 40 }, (_, index) => [
    `file-${index}`,
    DATA.subarray((index * MiB) / 4, ((index + 1) * MiB) / 4),
  ]),
)
const ARCHIVE = await collectBuffer(generateTar(FILES, ZSTD))

t.test('the output is standard zstd at every size near a member boundary, for any thread count', async (t) => {
  for (const size of [0, 1, 4 * MiB, 4 * MiB + 1]) {
    const data = DATA.subarray(0, size)
    const compressed = await collectBuffer(compress(data, ZSTD))
    t.equal(compressed.toString('hex', 0, 4), '28b52ffd')
    assertSameBytes(t, zstdDecompressSync(compressed), data)
    assertSameBytes(t, await collectBuffer(compress(data, { ...ZSTD, threads: 1 })), compressed)
  }
  const bytes = DATA.subarray(0, 1000)
  const fromWorker = compressMember({ ...ZSTD, bytes, options: CODECS.zstd.getOptions(3) })
  assertSameBytes(t, zstdDecompressSync(fromWorker), bytes)
})

t.test('level takes effect, and an invalid level or format is refused', async (t) => {
  const text = fs.readFileSync(new URL('../../README.md', import.meta.url))
  const [fast, small] = await Promise.all([1, 19].map((level) => collectBuffer(compress(text, { ...ZSTD, level }))))
  t.ok(small.length < fast.length)
  t.throws(() => compress(text, { ...ZSTD, level: 20 }), matchArgumentError('"level"', RangeError))
  t.throws(() => compress(text, { format: 'xz' }), matchArgumentError('"format"', TypeError))
  const directory = join(createTempDirectory(t), 'd')
  t.throws(() => packFolders(directory, { compress: { format: 'ZSTD' } }), matchArgumentError('"format"', TypeError))
})

t.test('one file is restored from its own member, and a listing reads none', async (t) => {
  const { source, usage } = await createMeteredSource(ARCHIVE)
  t.same(await listArchivePaths(source, { onWarning: t.fail }), Object.keys(FILES))
  t.ok(usage.bytes < MiB / 2, `${usage.bytes} bytes`)
  assertSameBytes(t, await extractToBuffer(source, { paths: ['file-20'], onWarning: t.fail }), FILES['file-20'])
  t.ok(usage.bytes < ARCHIVE.length * 0.6, `${usage.bytes} of ${ARCHIVE.length} bytes`)
  assertSameBytes(t, await extractToBuffer(source, { paths: ['file-15'] }), FILES['file-15'], 'it spans two members')
})

t.test('damage loses only the rest of its member, and every lost file is named', async (t) => {
  for (const [position, maxLostCount] of [
    [10, 16],
    [Math.floor(ARCHIVE.length * 0.7), 6],
  ]) {
    const result = await salvageAndClassify(t, await encryptAndCorrupt(ARCHIVE, [position]), FILES)
    t.same(getDiscrepancies(result), NO_DISCREPANCIES)
    t.ok(result.lost.length > 0 && result.lost.length <= maxLostCount, `${result.lost.length} lost`)
  }
})

t.test('a stream that ends early, or has a wrong checksum or trailing data, is refused', async (t) => {
  const frame = zstdCompressSync(buildRawTar([{ path: 'a', body: createSeededBytes(1000) }]), CODECS.zstd.getOptions(3))
  const secondMemberOffset = ARCHIVE.indexOf(CODECS.zstd.signature, 10_000)
  for (const plaintext of [
    frame.subarray(0, -1),
    Buffer.concat([frame.subarray(0, -4), Buffer.alloc(4)]),
    Buffer.concat([frame, Buffer.from('trailing')]),
    ARCHIVE.subarray(0, secondMemberOffset),
  ]) {
    await t.rejects(extractToBuffer(await encryptWithTestKey(plaintext)), { code: 'BAD_ARCHIVE' })
  }
})

t.test('the window of every frame and the output of a member are bounded', async (t) => {
  // A frame header that asks for a window of 256 MiB, and one raw block.
  const largeWindow = Buffer.from('28b52ffd009009000061', 'hex')
  assertSameBytes(
    t,
    zstdDecompressSync(largeWindow, { params: { [constants.ZSTD_d_windowLogMax]: 28 } }),
    Buffer.from('a'),
  )
  await t.rejects(listArchivePaths(await encryptWithTestKey(largeWindow)), {
    code: 'BAD_ARCHIVE',
    message: /window exceeds 128 MiB/,
  })
  await t.rejects(extractToTempDirectory(t, await encryptWithTestKey(largeWindow), { onWarning: t.fail }), {
    message: /window exceeds 128 MiB/,
  })
  const getOutputLength = (size) => decompressAvailable(CODECS.zstd, zstdCompressSync(Buffer.alloc(size))).length
  t.same([4 * MiB, 4 * MiB + 1].map(getOutputLength), [4 * MiB, 0])
})

t.test(
  'verify rejects a tar whose window is too large to check, and accepts other data with that window',
  async (t) => {
    function compressWithLargeWindow(bytes) {
      const frame = zstdCompressSync(bytes, { params: { [constants.ZSTD_c_contentSizeFlag]: 0 } })
      // The window descriptor of 2 GiB.
      return frame.fill(0xa8, 5, 6)
    }
    const verifyPlaintext = async (plaintext) => verifyContents(await encryptWithTestKey(plaintext), { key })
    const tar = buildRawTar([{ path: 'a', body: createSeededBytes(MiB) }])
    for (const plaintext of [
      compressWithLargeWindow(tar),
      compressWithLargeWindow(tar.subarray(0, MiB / 2)),
      Buffer.concat([zstdCompressSync(tar.subarray(0, 1024)), compressWithLargeWindow(tar.subarray(1024))]),
    ])
      await t.rejects(verifyPlaintext(plaintext), { code: 'BAD_ARCHIVE', message: /cannot be checked.* --long=31/ })
    for (const length of [1, MiB]) await t.resolves(verifyPlaintext(compressWithLargeWindow(createSeededBytes(length))))
  },
)

t.test('verify rejects a small compressed tar whose checksum is wrong', async (t) => {
  const tar = buildRawTar([{ path: 'a', body: createSeededBytes(30_000) }])
  for (const compressed of [zstdCompressSync(tar, { params: { [constants.ZSTD_c_checksumFlag]: 1 } }), gzipSync(tar)]) {
    const container = await encryptWithTestKey(flipBit(compressed, 15_000))
    await t.rejects(verifyContents(container, { key }), { code: 'BAD_ARCHIVE', message: /corrupt/ })
  }
})

t.test(
  'every reader rejects a tar that is truncated in its first block, or in the magic number of a frame',
  async (t) => {
    const tar = buildRawTar([
      { path: 'a', body: 'a' },
      { path: 'b', body: 'b' },
    ])
    const frames = [0, 1024, 2048].map((start) => zstdCompressSync(tar.subarray(start, start + 1024)))
    const middleMember = findMember(ARCHIVE.subarray(MiB), ARCHIVE.length)
    for (const [plaintext, frameStart] of [
      [Buffer.concat(frames), frames[0].length],
      [Buffer.concat(frames), frames[0].length + frames[1].length],
      [ARCHIVE, ARCHIVE.length - middleMember.remainder.length],
    ]) {
      for (const offset of [-1, 1, 2, 3]) {
        const container = await encryptWithTestKey(plaintext.subarray(0, frameStart + offset))
        await t.rejects(verifyContents(container, { key }), { code: 'BAD_ARCHIVE' })
        await t.rejects(listArchivePaths(container), { code: 'BAD_ARCHIVE' })
        await t.rejects(extractToBuffer(container), { code: 'BAD_ARCHIVE' })
      }
    }
  },
)
