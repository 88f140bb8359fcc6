import fs from 'node:fs'
import { gunzipSync, gzipSync, zstdDecompressSync } from 'node:zlib'
import t from 'tap'
import { salvageFile } from '../../lib/archive/compression/salvage.js'
import { compress } from '../../lib/archive/index.js'
import { decryptFile } from '../../lib/index.js'
import { parseJsonLines } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { collectBuffer, key, createCompressibleBytes, encryptWithTestKey } from './support.js'

const DATA = createCompressibleBytes(5 * MiB)
const COMPRESSED = await collectBuffer(compress(DATA, { level: 1 }))
const CONTAINER = await encryptWithTestKey(COMPRESSED)

async function salvageToBuffer(container, salvage = salvageFile) {
  const buffers = []
  const result = await salvage(container, { write: (bytes) => buffers.push(bytes) }, { key, salvage: true })
  return { ...result, bytes: Buffer.concat(buffers) }
}

/** Returns `data` with each reported range zeroed, truncated at `missingFrom`. */
function applyDamageReport(data, { ranges, missingFrom }) {
  const expected = Buffer.from(data.subarray(0, missingFrom))
  for (const { start, end } of ranges) expected.fill(0, start, end + 1)
  return expected
}

const countLostBytes = (data, { ranges, missingFrom = data.length }) =>
  ranges.reduce((sum, { start, end }) => sum + end - start + 1, data.length - missingFrom)

const corruptBytes = (container, ...positions) => positions.reduce((bytes, offset) => flipBit(bytes, offset), container)

for (const [location, container, maxLostBytes] of [
  ['in the middle', corruptBytes(CONTAINER, MiB), 0.7 * MiB],
  ['in the first chunk', corruptBytes(CONTAINER, 5000), 0.7 * MiB],
  ['in chunks 0, 2 and 3', corruptBytes(CONTAINER, 5000, 140_000, 200_000), 1.1 * MiB],
  ['in three members', corruptBytes(CONTAINER, 400_000, 1_500_000, 2_300_000), 2 * MiB],
  ['in the last chunk', corruptBytes(CONTAINER, -100), 0.2 * MiB],
  ['from truncation', CONTAINER.subarray(0, -400_000), MiB],
]) {
  t.test(`a gzip with damage ${location} decompresses fully, with zeros exactly in the reported ranges`, async (t) => {
    const { bytes, damage, repairedFormat } = await salvageToBuffer(container)
    assertSameBytes(t, gunzipSync(bytes), applyDamageReport(DATA, damage))
    const lostBytes = countLostBytes(DATA, damage)
    t.ok(repairedFormat === 'gzip' && lostBytes > 0 && lostBytes < maxLostBytes, `${lostBytes} bytes are lost`)
  })
}

t.test('damaged zstd decompresses fully, with zeros exactly in the reported ranges', async (t) => {
  const data = Buffer.concat([DATA, createSeededBytes(5 * MiB)])
  const container = await encryptWithTestKey(await collectBuffer(compress(data, { format: 'zstd' })))
  for (const [damaged, maxLostBytes] of [
    [corruptBytes(container, 5000), 4 * MiB],
    [corruptBytes(container, 5 * MiB, 5.25 * MiB), 1.5 * MiB],
    [container.subarray(0, -400_000), 0.7 * MiB],
  ]) {
    const { bytes, damage, repairedFormat } = await salvageToBuffer(damaged)
    assertSameBytes(t, zstdDecompressSync(bytes), applyDamageReport(data, damage))
    const lostBytes = countLostBytes(data, damage)
    t.ok(repairedFormat === 'zstd' && lostBytes > 0 && lostBytes <= maxLostBytes, `${lostBytes} bytes are lost`)
  }
})

t.test('undamaged plaintext passes through unchanged, even if it is an invalid gzip', async (t) => {
  const foreign = Buffer.concat([COMPRESSED, gzipSync(createSeededBytes(MiB))])
  for (const plaintext of [
    COMPRESSED,
    COMPRESSED.subarray(0, -1000),
    foreign,
    Buffer.alloc(0),
    createSeededBytes(10),
  ]) {
    const { bytes, damage } = await salvageToBuffer(await encryptWithTestKey(plaintext))
    assertSameBytes(t, bytes, plaintext)
    t.equal(damage, undefined)
  }
})

t.test('plaintext that is not a chunkcrypt gzip has its damaged chunks zero-filled', async (t) => {
  for (const plaintext of [
    createSeededBytes(3 * MiB),
    createSeededBytes(200_000),
    Buffer.concat([createSeededBytes(100_000), COMPRESSED]),
  ]) {
    const intact = await encryptWithTestKey(plaintext)
    for (const container of [
      corruptBytes(intact, 5000, 140_000),
      corruptBytes(intact, 140_000),
      intact.subarray(0, -70_000),
    ]) {
      const [repaired, plain] = [await salvageToBuffer(container), await salvageToBuffer(container, decryptFile)]
      assertSameBytes(t, repaired.bytes, plain.bytes)
      t.same([repaired.damage.ranges, repaired.repairedFormat], [plain.damage.ranges, undefined])
    }
  }
})

t.test('decrypt --salvage repairs a compressed dump and reports the gap', async (t) => {
  const { run, path, key } = createWorkspace(t)
  fs.writeFileSync(path('dump.gz.ccr'), flipBit(await encryptWithTestKey(COMPRESSED, { key }), MiB))
  const { code, stdout, stderr } = await run(['decrypt', 'dump.gz.ccr', '--salvage', '--json', '-k', 'key'])
  t.match([code, stderr], [4, /refer to decompressed bytes.*damaged: plaintext bytes \d+-\d+/s])
  const ranges = parseJsonLines(stdout)[0].damaged
  assertSameBytes(t, gunzipSync(fs.readFileSync(path('dump.gz'))), applyDamageReport(DATA, { ranges }))
})
