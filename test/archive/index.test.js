import fs from 'node:fs'
import { join } from 'node:path'
import { deflateSync, gunzipSync, inflateSync } from 'node:zlib'
import t from 'tap'
import { encodeBlock, encodeExtension } from '../../lib/archive/tar/blocks.js'
import { listArchive } from '../../lib/archive/index.js'
import { decodePage } from '../../lib/archive/tar/index-format.js'
import { encodeRecord } from '../../lib/archive/tar/pax-records.js'
import { parseKey } from '../../lib/index.js'
import { listTreePaths, writeFileTree, writeEdgeCaseTree, snapshotTree, buildRawTar } from '../support/backups.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { getFixturePath } from '../support/fixtures.js'
import {
  COMPRESSIONS,
  collectBuffer,
  collect,
  extractToBuffer,
  createMeteredSource,
  extractToTempDirectory,
  key,
  createOneShotStream,
  listArchivePaths,
  encryptWithTestKey,
  packToBuffer,
} from './support.js'
import { generateTar } from './generate-tar.js'

t.setTimeout(300_000)
const OUT_OF_DATE = /index .* is damaged or out of date/

for (const [kind, compress] of COMPRESSIONS) {
  t.test(`the index matches the headers and locates each edge-case entry (${kind})`, async (t) => {
    const root = join(createTempDirectory(t), 'tree')
    writeEdgeCaseTree(root)
    const container = await encryptWithTestKey(await packToBuffer(root, { compress }))
    const onWarning = (message) => t.fail(message)
    const listed = await collect(listArchive(container, { key, onWarning }))
    // A stream cannot use the index.
    t.strictSame(listed, await collect(listArchive(createOneShotStream(container), { key, onWarning })))
    const { directory, errors } = await extractToTempDirectory(t, container, { paths: ['tree'], onWarning })
    t.same(errors, [])
    t.strictSame(snapshotTree(join(directory, 'tree')), snapshotTree(root))
  })
}

t.test('incompressible names are split into pages that other readers accept', async (t) => {
  const names = Array.from({ length: 3000 }, (_, index) => createSeededBytes(250, index).toString('hex'))
  const tar = await collectBuffer(generateTar(Object.fromEntries(names.map((name) => [name, Buffer.alloc(0)]))))
  const sizes = [...tar.toString('latin1').matchAll(/(\d+) comment=chunkcrypt-index-1 /g)].map(([, size]) =>
    Number(size),
  )
  t.ok(sizes.length > 2 && sizes.every((size) => size < MiB), String(sizes))
  const { source, usage } = await createMeteredSource(tar)
  t.ok((await listArchivePaths(source)).join() === names.join())
  t.ok(usage.bytes < tar.length / 2)
})

t.test('the end blocks and the locator end a record at every alignment', async (t) => {
  for (let blocks = 0; blocks < 21; blocks++) {
    const tar = await collectBuffer(generateTar({ a: createSeededBytes(70_000), b: Buffer.alloc(blocks * 512 + 1, 1) }))
    t.same([tar.length % 10_240, tar.at(-4 * 512)], [0, 1])
    t.same(await listArchivePaths(await encryptWithTestKey(tar), { onWarning: t.fail }), ['a', 'b'])
  }
})

const FILES = {
  a: createSeededBytes(70_000),
  b: createSeededBytes(1000, 1),
  c: createSeededBytes(1000, 2),
  d: createSeededBytes(1000, 3),
}

/** The plain tar of FILES, with its one page changed. */
async function buildTarWithModifiedPage(modifyPage) {
  const tar = await collectBuffer(generateTar(FILES))
  const pageOffset = tar.indexOf('pax_global_header')
  const page = JSON.parse(
    inflateSync(Buffer.from(/index-1 (\S+)/.exec(tar.toString('latin1', pageOffset))[1], 'base64')),
  )
  modifyPage(page)
  const comment = `chunkcrypt-index-1 ${deflateSync(JSON.stringify(page)).toString('base64')}`
  const paddedLength = /chunkcrypt-index-1 .*/.exec(tar.toString('latin1', pageOffset))[0].length
  encodeExtension('g', encodeRecord('comment', comment.padEnd(paddedLength))).copy(tar, pageOffset)
  return tar
}

const buildTarWithSwappedEntries = async () => {
  const tar = await collectBuffer(generateTar(FILES))
  const [b, c] = ['b', 'c'].map((name) => tar.indexOf(FILES[name]) - 512)
  const moved = Buffer.from(tar)
  tar.copy(moved, b, c, c + 1536)
  tar.copy(moved, c, b, b + 1536)
  return moved
}

for (const [fault, buildTar] of Object.entries({
  'names in the wrong order': () => buildTarWithModifiedPage((page) => (page.suffix = ['a', 'c', 'b', 'd'])),
  'a wrong size': () => buildTarWithModifiedPage((page) => (page.size[1] = 999)),
  'wrong offsets': () => buildTarWithModifiedPage((page) => page.size.splice(0, 3, 70_512, 400, 1000)),
  'rows that do not fill the tar': () => buildTarWithModifiedPage((page) => (page.size[0] = 1)),
  'a missing column': () => buildTarWithModifiedPage((page) => delete page.mode),
  'an earlier page that is not there': () => buildTarWithModifiedPage((page) => (page.earlier = [[0, 2 ** 40]])),
  'entries that were swapped afterwards': buildTarWithSwappedEntries,
})) {
  t.test(`an index with ${fault} does not corrupt extracted contents`, async (t) => {
    const { directory, errors, warnings } = await extractToTempDirectory(
      t,
      await encryptWithTestKey(await buildTar()),
      { paths: ['b', 'c'] },
    )
    t.match([errors, warnings], [[], [OUT_OF_DATE]])
    t.same(listTreePaths(directory), ['b', 'c'])
    for (const name of ['b', 'c']) assertSameBytes(t, fs.readFileSync(join(directory, name)), FILES[name])
  })
}

t.test('an index at the wrong offset is ignored', async (t) => {
  const tar = await collectBuffer(generateTar(FILES))
  const prefixed = Buffer.concat([buildRawTar([{ path: 'first', body: 'x' }]).subarray(0, 1024), tar])
  t.same(await listArchivePaths(await encryptWithTestKey(prefixed), { onWarning: t.fail }), [
    'first',
    'a',
    'b',
    'c',
    'd',
  ])
  const stored = Buffer.concat([encodeBlock('0', 'inner.tar', { size: tar.length }), tar])
  await t.rejects(listArchivePaths(await encryptWithTestKey(stored)), /no end blocks/, 'the outer tar is scanned')
  const unzipped = gunzipSync(await collectBuffer(generateTar(FILES, {})))
  assertSameBytes(
    t,
    await extractToBuffer(await encryptWithTestKey(unzipped), { paths: ['c'], onWarning: t.fail }),
    FILES.c,
  )
})

t.test('damage in the index does not affect preceding entries', async (t) => {
  const tar = await collectBuffer(
    generateTar({ ...FILES, d: createSeededBytes(200_000), e: createSeededBytes(200_000, 1) }),
  )
  const container = await encryptWithTestKey(tar, { chunkSize: 512 })
  const page = tar.indexOf('pax_global_header') / 512 + 1
  const damaged = flipBit(container, -(tar.length / 512 - page) * 528 + 100)
  const listedPaths = []
  const warnings = []
  const options = { paths: ['c'], onWarning: (message) => warnings.push(message) }
  await t.rejects(
    async () => {
      for await (const { path } of listArchive(damaged, { key, ...options })) listedPaths.push(path)
    },
    { code: 'CHUNK_DAMAGED' },
  )
  t.match([listedPaths, warnings], [['c'], [OUT_OF_DATE]])
})

for (const name of ['release.tar.ccr', 'indexed.tar.ccr', 'indexed.tar.gz.ccr', 'indexed.tar.zst.ccr']) {
  t.test(`the fixture ${name} lists and extracts`, async (t) => {
    const options = { key: parseKey(fs.readFileSync(getFixturePath('archives/key'), 'utf8')), onWarning: t.fail }
    const expected = JSON.parse(fs.readFileSync(getFixturePath('archives/tree.json'), 'utf8'))
    t.equal((await listArchivePaths(getFixturePath(`archives/${name}`), options)).length, Object.keys(expected).length)
    for (const paths of [undefined, ['tree']]) {
      const { directory, errors } = await extractToTempDirectory(t, getFixturePath(`archives/${name}`), {
        ...options,
        paths,
      })
      t.strictSame([errors, snapshotTree(join(directory, 'tree'))], [[], expected])
    }
    if (name.startsWith('release')) return
    // With the first chunk damaged, only the index can supply the listing.
    const damaged = flipBit(fs.readFileSync(getFixturePath(`archives/${name}`)), 2000)
    t.equal((await listArchivePaths(damaged, options)).length, Object.keys(expected).length)
  })
}

t.test('the archive still has an index if its last entry is omitted', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: createSeededBytes(200_000), a2: 'a', b: 'b' })
  const { openSync } = fs
  t.teardown(() => (fs.openSync = openSync))
  fs.openSync = (path, ...args) => openSync(path === join(root, 'b') ? `${path}-gone` : path, ...args)
  const container = await encryptWithTestKey(await packToBuffer(root, { onError() {} }))
  t.same(await listArchivePaths(flipBit(container, 5000)), ['d', 'd/a', 'd/a2'])
})

t.test('a page whose names would expand to gigabytes is rejected', async (t) => {
  const rowCount = 16_000
  const range = { start: rowCount * 512, end: rowCount * 512 + 4096 }
  function encodeTestPage(nameBytes) {
    const page = { from: 0, at: range.start, cuts: [] }
    const row = { type: 'file', suffix: 'x', target: '', user: '', group: '', shared: nameBytes, blocks: 1, size: 0 }
    for (const [column, value] of Object.entries({ ...row, mode: 0, mtime: 0, uid: 0, gid: 0 })) {
      page[column] = Array(rowCount).fill(value)
    }
    page.suffix[0] = 'n'.repeat(nameBytes)
    page.shared[0] = 0
    return `chunkcrypt-index-1 ${deflateSync(JSON.stringify(page)).toString('base64')}`
  }
  t.equal(decodePage(encodeTestPage(4000), range).rows.length, rowCount)
  t.equal(decodePage(encodeTestPage(1_000_000), range), undefined)
})
