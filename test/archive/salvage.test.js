import { gzipSync } from 'node:zlib'
import t from 'tap'
import { buildRawTar } from '../support/backups.js'
import { createSeededBytes } from '../support/common.js'
import {
  CHUNK_BYTES,
  encryptAndCorrupt,
  NO_DISCREPANCIES,
  innerTar,
  getDiscrepancies,
  packFiles,
  salvageAndClassify,
  checkRandomCorruption,
} from './salvage-support.js'
import {
  extractToTempDirectory,
  buildIndexedTar,
  generateFiles,
  createOneShotStream,
  createCompressibleBytes,
  encryptWithTestKey,
} from './support.js'

t.setTimeout(300_000)

t.test('four corrupt bytes lose only the files in their chunks, and those are reported', async (t) => {
  const { plaintext, files } = await packFiles(
    t,
    generateFiles(120, (index) => createCompressibleBytes(1000 + index * 16, index)),
  )
  const positions = [0.11, 0.3, 0.6, 0.9].map((fraction) => Math.floor(fraction * plaintext.length))
  const container = await encryptAndCorrupt(plaintext, positions)
  const affectedFiles = Object.keys(files).filter((name) => {
    const start = plaintext.indexOf(files[name])
    return positions.some(
      (offset) =>
        start - 512 < offset - (offset % CHUNK_BYTES) + CHUNK_BYTES &&
        start + files[name].length > offset - (offset % CHUNK_BYTES),
    )
  })
  for (const source of [() => container, () => createOneShotStream(container)]) {
    const result = await salvageAndClassify(t, source(), files)
    t.same([getDiscrepancies(result), result.lost], [NO_DISCREPANCIES, affectedFiles])
    t.match(result.summary, /16384 bytes are damaged\. Every lost entry has been reported/)
  }
})

t.test('in a compressed archive, damage loses only the rest of its member', async (t) => {
  const { plaintext, files } = await packFiles(
    t,
    generateFiles(100, (index) => createCompressibleBytes(24_000, index)),
    { compress: true },
  )
  for (const position of [10, Math.floor(plaintext.length / 2)]) {
    const result = await salvageAndClassify(t, await encryptAndCorrupt(plaintext, [position]), files)
    t.same(getDiscrepancies(result), NO_DISCREPANCIES)
    t.ok(result.lost.length > 0 && result.lost.length <= 23, `${result.lost.length} lost`)
  }
})

for (const compress of [false, true]) {
  t.test(`damage at any offset restores no corrupt file (compress: ${compress})`, (t) =>
    checkRandomCorruption(t, { compress, runs: 3 }),
  )
}

t.test('the entries of a nested tar are not extracted as top-level entries', async (t) => {
  const topLevelFiles = {
    before: createSeededBytes(70_000),
    'inner.tar': innerTar,
    later: createSeededBytes(10),
    z: createSeededBytes(11),
  }
  const indexed = await packFiles(t, topLevelFiles)
  const unindexed = buildRawTar(Object.entries(topLevelFiles).map(([path, body]) => ({ path, body })))
  for (const [plaintext, files] of [
    [indexed.plaintext, indexed.files],
    [unindexed, topLevelFiles],
  ]) {
    const result = await salvageAndClassify(
      t,
      await encryptAndCorrupt(plaintext, [plaintext.indexOf('inner.tar')]),
      files,
    )
    t.same(result.corrupt, [])
    t.same(
      result.lost.filter((name) => /later|z$/.test(name)),
      [],
    )
    t.equal(
      result.warnings.length,
      plaintext === unindexed ? 1 : 0,
      'without an index, it warns that entries are unconfirmed',
    )
  }
})

t.test('a long name whose extension is lost comes from the index', async (t) => {
  const name = 'n'.repeat(200)
  for (let blocks = 0; blocks < 8; blocks++) {
    const { plaintext, files } = await packFiles(t, {
      a: createSeededBytes(70_000 + blocks * 512),
      [name]: createSeededBytes(9000),
      z: createSeededBytes(9000, 1),
    })
    const result = await salvageAndClassify(
      t,
      await encryptAndCorrupt(plaintext, [plaintext.indexOf('PaxHeader')]),
      files,
    )
    t.same(getDiscrepancies(result), NO_DISCREPANCIES)
  }
})

t.test('a truncated archive restores the entries before the truncation', async (t) => {
  for (const compress of [false, true]) {
    const { plaintext, files } = await packFiles(
      t,
      generateFiles(100, (index) => createSeededBytes(4000, index)),
      { compress },
    )
    const container = await encryptWithTestKey(plaintext, { chunkSize: CHUNK_BYTES })
    const result = await salvageAndClassify(t, container.subarray(0, container.length / 2), files)
    t.ok(result.corrupt.length === 0 && result.lost.length < 55, `${result.lost.length} lost`)
    t.match(result.summary, /its end is missing\. Other entries may be lost/)
  }
})

t.test('another program’s gzip is read up to the damage', async (t) => {
  const files = generateFiles(100, (index) => createSeededBytes(4000, index))
  const plaintext = gzipSync(buildRawTar(Object.entries(files).map(([path, body]) => ({ path, body }))))
  const result = await salvageAndClassify(t, await encryptAndCorrupt(plaintext, [plaintext.length / 2]), files)
  t.ok(result.corrupt.length === 0 && result.lost.length < 53, `${result.lost.length} lost`)
  t.match(result.summary, /may be lost without being reported/)
  t.match(await salvageAndClassify(t, await encryptAndCorrupt(plaintext, [0]), files), {
    corrupt: { length: 0 },
    lost: { length: 100 },
  })
})

t.test('a file with intact contents and a lost extended header causes a warning', async (t) => {
  // The extended header ends exactly where a chunk does.
  const plaintext = await buildIndexedTar([
    { name: 'before', body: createSeededBytes(20 * CHUNK_BYTES - 3 * 512) },
    { name: 'tagged', body: 'whole', xattrs: [['user.note', 'x']] },
    { name: 'z' },
  ])
  const damaged = await encryptAndCorrupt(plaintext, [plaintext.indexOf('PaxHeader')])
  const { warnings, entries } = await extractToTempDirectory(t, damaged, { salvage: true })
  t.match([entries, warnings], [2, { length: 1, 0: /"tagged" has lost its extended header/ }])
})
