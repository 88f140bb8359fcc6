// Tar formats of other programs, built from raw blocks. other-tars.full.test.js runs the programs themselves.

import fs from 'node:fs'
import { join } from 'node:path'
import * as fc from 'fast-check'
import t from 'tap'
import { decodeBlock, encodeBlock, encodeExtension } from '../../lib/archive/tar/blocks.js'
import { extractArchive, listArchive } from '../../lib/archive/index.js'
import { listTreePaths } from '../support/backups.js'
import { assertSameBytes } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'
import {
  collect,
  extractToBuffer,
  extractToTempDirectory,
  key,
  listArchivePaths,
  encryptWithTestKey,
  encodePaxHeader,
} from './support.js'

const END_BLOCKS = Buffer.alloc(1024)
const encodeEntry = (flag, name, body = '', fields = {}) => {
  const bytes = Buffer.from(body)
  return [encodeBlock(flag, name, { size: bytes.length, ...fields }), bytes, Buffer.alloc(-bytes.length & 511)]
}
const buildArchive = (...parts) => encryptWithTestKey(Buffer.concat(parts.flat()))
const listEntries = async (container) => collect(listArchive(container, { key }))

t.test('a long path whose 100th byte is a slash is a file', async (t) => {
  const name = `${'d'.repeat(99)}/report.txt`
  const body = Buffer.concat([END_BLOCKS, Buffer.from('kept')])
  for (const extension of [encodePaxHeader('x', { path: name }), encodeExtension('L', `${name}\0`)]) {
    const container = await buildArchive(
      extension,
      encodeEntry('0', name.slice(0, 100), body),
      encodeEntry('0', 'after', 'after'),
      END_BLOCKS,
    )
    const { directory, errors } = await extractToTempDirectory(t, container)
    t.same([errors, listTreePaths(directory)], [[], ['after', name.slice(0, 99), name]])
    assertSameBytes(t, fs.readFileSync(join(directory, name)), body)
  }
})

t.test('a global header applies until the next one, unless a local header overrides it', async (t) => {
  const container = await buildArchive(
    encodePaxHeader('g', { mtime: '1500000000.5', uname: 'all' }),
    encodeEntry('0', 'a', '', { mtime: 1 }),
    encodePaxHeader('x', { mtime: '2' }),
    encodeEntry('0', 'b'),
    encodePaxHeader('g', { mtime: '' }),
    encodeEntry('0', 'c', '', { mtime: 3 }),
    END_BLOCKS,
  )
  t.same(
    (await listEntries(container)).map(({ modified, user }) => [modified.getTime(), user]),
    [
      [1_500_000_000_500, 'all'],
      [2000, 'all'],
      [3000, undefined],
    ],
  )
})

t.test('a volume label with blank numeric fields is skipped', async (t) => {
  const label = Buffer.alloc(512).fill(' ', 148, 156)
  label.write('Monday')
  label.write('V', 156)
  label.write(
    `${label
      .reduce((sum, byte) => sum + byte)
      .toString(8)
      .padStart(6, '0')}\0`,
    148,
  )
  t.same(await listArchivePaths(await buildArchive(label, encodeEntry('0', 'a'), END_BLOCKS)), ['a'])
})

t.test('a tar needs at least one end block', async (t) => {
  const file = encodeEntry('0', 'a', 'a')
  for (const blockCount of [1, 6]) {
    const { directory, errors, warnings } = await extractToTempDirectory(
      t,
      await buildArchive(file, Buffer.alloc(blockCount * 512)),
    )
    t.same([errors, listTreePaths(directory), warnings], [[], ['a'], []])
  }
  await t.rejects(listArchivePaths(await buildArchive(file, Buffer.alloc(100))), /no end blocks/)
  await t.rejects(listArchivePaths(await buildArchive(file, encodePaxHeader('x', { path: 'b' }))), /truncated/)
})

const encodeSparseTar = (map, size, body) => [
  encodePaxHeader('x', { 'GNU.sparse.size': size, 'GNU.sparse.map': map }),
  ...encodeEntry('0', 'a', body),
  END_BLOCKS,
]

t.test('a sparse map must account for every byte', async (t) => {
  t.equal(String(await extractToBuffer(await buildArchive(encodeSparseTar('1,2,5,1', 8, 'abc')))), '\0ab\0\0c\0\0')
  for (const map of ['1,2', '5,1,1,2', '1,2,2,1', '1,2,8,1', '1,2,5', '1,x', '-1,3']) {
    await t.rejects(listArchivePaths(await buildArchive(encodeSparseTar(map, 8, 'abc'))), { code: 'BAD_ARCHIVE' }, map)
  }
})

t.test('numbers of any size round-trip through a header', async (t) => {
  const fields = fc.record({ size: fc.maxSafeNat(), mtime: fc.maxSafeInteger(), uid: fc.nat(), gid: fc.nat(2 ** 22) })
  const property = fc.property(fields, (expected) => {
    const actual = decodeBlock(encodeBlock('0', 'a', expected))
    return Object.keys(expected).every((name) => actual[name] === expected[name])
  })
  await t.resolves(fc.assert(property, getFuzzSettings(300)))
})

t.test('a name that is too deep or too long is rejected, and the other entries are restored', async (t) => {
  const encodeNamedEntry = (path, flag = '0') => [encodePaxHeader('x', { path }), ...encodeEntry(flag, 'x')]
  const deep = `${'d/'.repeat(20_000)}f`
  const container = await buildArchive(
    encodeNamedEntry(deep),
    encodeNamedEntry(`${'d/'.repeat(4097)}f`, '5'),
    encodeNamedEntry('n'.repeat(70_000)),
    encodeNamedEntry(`${'d/'.repeat(400_000)}f`),
    encodeEntry('0', 'after'),
    END_BLOCKS,
  )
  const expected = ['4,096 directories', '4,096 directories', '65,536 bytes', '65,536 bytes'].map((limit) => [
    'BAD_ARCHIVE',
    limit,
    true,
  ])
  const summarizeError = ({ code, message, path }) => [
    code,
    /limit of (.*)\.$/.exec(message)[1],
    message.length + path.length < 400,
  ]
  for (const selection of [
    {},
    { exclude: ['*d*.log'] },
    { include: ['*t*r'] },
    { paths: ['.'] },
    { paths: ['after'] },
  ]) {
    for (const salvage of [false, true]) {
      const { directory, errors } = await extractToTempDirectory(t, container, { ...selection, salvage })
      t.same([listTreePaths(directory), errors.map(summarizeError)], [['after'], expected])
    }
    const errors = []
    const onError = ({ code, message }, path) => errors.push(summarizeError({ code, message, path }))
    t.same(await listArchivePaths(container, { ...selection, onError }), ['after'])
    await extractToBuffer(container, { ...selection, onError })
    t.same(errors, [...expected, ...expected])
  }
})

t.test('of consecutive pax headers only the last applies, and it overrides a GNU long name', async (t) => {
  const [stale, other] = [{ path: 'stale', size: 512, 'SCHILY.acl.access': 'nonsense' }, { comment: 'second' }]
  const longName = encodeExtension('L', 'long\0')
  for (const [headers, expected] of [
    [[encodePaxHeader('x', stale), encodePaxHeader('x', other)], 'plain'],
    [[longName, encodePaxHeader('x', stale), encodePaxHeader('x', other)], 'long'],
    [[encodePaxHeader('x', { path: 'pax' }), longName], 'pax'],
    [[encodePaxHeader('x', { path: 'pax' }), encodePaxHeader('g', other)], 'pax'],
  ]) {
    const container = await buildArchive(headers, encodeEntry('0', 'plain'), encodeEntry('0', 'next'), END_BLOCKS)
    t.same(await listArchivePaths(container), [expected, 'next'])
  }
})

t.test("the total size of an entry's extended headers is limited", async (t) => {
  const headers = Array.from({ length: 9 }, (_, index) =>
    encodePaxHeader('x', { [`SCHILY.xattr.user.${index}`]: 'x'.repeat(1e6) }),
  )
  await t.rejects(listArchivePaths(await buildArchive(headers, encodeEntry('0', 'a'), END_BLOCKS)), {
    code: 'BAD_ARCHIVE',
    message: /over 8 MiB/,
  })
})

t.test('extraction to a writer can be aborted inside a large hole', async (t) => {
  const controller = new AbortController()
  const writer = { write: () => void setImmediate(() => controller.abort()) }
  const container = await buildArchive(encodeSparseTar('0,1', 2 ** 50, 'a'))
  await t.rejects(extractArchive(container, writer, { key, signal: controller.signal }), { name: 'AbortError' })
})

t.test('a pax number must be decimal', async (t) => {
  const buildWithRecords = (records) =>
    buildArchive(encodePaxHeader('x', records), encodeEntry('0', 'a', 'abc'), END_BLOCKS)
  t.match(await listEntries(await buildWithRecords({ size: '03' })), [{ size: 3 }])
  for (const text of ['0x3', '0b11', '3e0', '3.0', ' ']) {
    const sparseRecords = { 'GNU.sparse.size': '3', 'GNU.sparse.map': `0,${text}` }
    for (const records of [{ size: text }, sparseRecords])
      await t.rejects(listEntries(await buildWithRecords(records)), { code: 'BAD_ARCHIVE' }, text)
  }
})
