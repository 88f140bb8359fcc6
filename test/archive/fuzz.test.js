// Malformed tars, indexes and compressed members inside intact containers, as any holder of a public key can write them.

import assert from 'node:assert/strict'
import { deflateSync, inflateSync } from 'node:zlib'
import * as fc from 'fast-check'
import t from 'tap'
import { CODECS, encodeMember } from '../../lib/archive/compression/members.js'
import { salvageFile } from '../../lib/archive/compression/salvage.js'
import { extractArchive, listArchive } from '../../lib/archive/index.js'
import { decodeBlock, encodeBlock, encodeExtension, roundUpToBlock } from '../../lib/archive/tar/blocks.js'
import { encodeLocator } from '../../lib/archive/tar/index-format.js'
import { encodeRecord } from '../../lib/archive/tar/pax-records.js'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { inspect } from '../../lib/index.js'
import { createSeededBytes, flipBit, MiB } from '../support/common.js'
import { allowErrorCodes, anyJsonValue, applyEdits, assertFuzzCases, generateEdits } from '../support/fuzz.js'
import { buildIndexedTar, collect, createOneShotStream, encryptWithTestKey, key } from './support.js'

const ARCHIVE_CODES = ['BAD_ARCHIVE', 'UNSUPPORTED', 'INCOMPLETE', 'NOT_FOUND']
const DAMAGE_CODES = [...ARCHIVE_CODES, 'CHUNK_DAMAGED', 'END_DAMAGED', 'TRUNCATED']
const END_BLOCKS = Buffer.alloc(1024)
/** A tar of under 64 KiB has no index. */
const ITEMS = ['a', 'b', 'c'].map((name) => ({ name, body: Buffer.alloc(40_000, createSeededBytes(700, name)) }))
const CONTENTS = Buffer.concat(ITEMS.map(({ body }) => body))

/** Returns the output of `extract -O`, or undefined after an error. A sparse file may be of any size, so it stops at 1 MiB. */
async function extractContents(source, options, codes = ARCHIVE_CODES) {
  const buffers = []
  const controller = new AbortController()
  let byteCount = 0
  function write(bytes) {
    if ((byteCount += bytes.length) > MiB) controller.abort()
    else buffers.push(Buffer.from(bytes))
  }
  return allowErrorCodes(codes, async () => {
    await extractArchive(source, { write }, { key, signal: controller.signal, ...options })
    return Buffer.concat(buffers)
  }).catch((error) => assert(controller.signal.aborted && error.name === 'AbortError', error))
}

/** Lists the entries, and checks the documented type of each field. */
async function listEntries(source) {
  const entries = await allowErrorCodes(ARCHIVE_CODES, () => collect(listArchive(source, { key })))
  const isCount = (value) => Number.isSafeInteger(value) && value >= 0
  for (const entry of entries ?? []) {
    const { size, modified, device, displayPath } = entry
    const isValid = [size, device?.major ?? 0, device?.minor ?? 0].every(isCount) && !Number.isNaN(modified.getTime())
    assert(isValid && !/\p{Cc}/u.test(displayPath), fc.stringify(entry))
  }
  return entries
}

const verifyArchive = (container) =>
  allowErrorCodes(['INCOMPLETE', 'BAD_ARCHIVE'], () => verifyContents(container, { key }))

function recomputeChecksum(block) {
  const sum = block.fill(' ', 148, 156).reduce((total, byte) => total + byte)
  block.write(`${sum.toString(8).padStart(6, '0')}\0`, 148)
  return block
}

const padToBlock = (text) => Buffer.from(text.padEnd(text.length + (-text.length & 511), '\0'), 'latin1')

t.test('a tar with arbitrary fields and records reads alike with and without seeking, or is rejected', async (t) => {
  const numbers = ['', ' ', '0', '1', '3', '512', '-1', '1.5', '1e3', '0x3', 'NaN', '9007199254740991', '9'.repeat(30)]
  const recordKey = fc.constantFrom(
    ...['path', 'linkpath', 'size', 'mtime', 'uid', 'gid', 'uname', 'comment', '__proto__', 'SCHILY.acl.access'],
    ...['name', 'major', 'size', 'realsize', 'map', 'offset', 'numbytes'].map((name) => `GNU.sparse.${name}`),
    ...['SCHILY.xattr.system.posix_acl_access', 'LIBARCHIVE.xattr.%', 'SCHILY.xattr.'],
  )
  const recordValue = fc.constantFrom(...numbers, '0,3', '1,2,5,1', '../a', '/', '\0', '\x1b', '\x02\0\0\0', 'u::rw-,:')
  const fieldValue = fc.constantFrom(...numbers, '7'.repeat(12), '\xff'.repeat(12), '\x80\0\0\0\0\x1f\xff', '\x80\xff')
  const fieldOffset = fc.constantFrom(0, 100, 108, 124, 136, 157, 257, 329, 337, 345, 386, 398, 482, 483)
  const anyEntry = fc.record({
    extension: fc.constantFrom('x', 'x', 'x', 'g', 'L', 'K'),
    records: fc.array(fc.tuple(recordKey, recordValue), { maxLength: 4 }),
    flag: fc.constantFrom(...'00001234567SDMVxgL'),
    body: fc.constantFrom('', 'abc', `${'1\n0\n3\n'.padEnd(512, '\0')}abc`, '99999999999\n1\n'),
    fields: fc.array(fc.tuple(fieldOffset, fieldValue), { maxLength: 2 }),
  })
  function encodeEntry({ extension, records, flag, body, fields }) {
    const block = encodeBlock(flag, 'name', { size: body.length })
    for (const [offset, value] of fields) block.write(`${value}\0`.slice(0, 12), offset, 'latin1')
    const text = records.map((record) => encodeRecord(...record)).join('')
    return [encodeExtension(extension, text), recomputeChecksum(block), padToBlock(body)]
  }
  const anyTar = fc.tuple(
    fc.array(anyEntry, { minLength: 1, maxLength: 2 }),
    fc.oneof(fc.constant([]), generateEdits()),
  )
  const invalidDevice = { extension: 'x', records: [], flag: '3', body: '', fields: [[329, '-1']] }
  await assertFuzzCases(t, anyTar, { runCount: 100, examples: [[[invalidDevice], []]] }, async ([entries, edits]) => {
    const tar = Buffer.concat([...entries.flatMap(encodeEntry), END_BLOCKS])
    const container = await encryptWithTestKey(applyEdits(tar, edits))
    assert.deepEqual(await listEntries(createOneShotStream(container)), await listEntries(container))
    assert.deepEqual(await extractContents(createOneShotStream(container)), await extractContents(container))
    await verifyArchive(container)
  })
})

const indexedTar = await buildIndexedTar(ITEMS)
const pageOffset = indexedTar.indexOf('pax_global_header')
const pageEnd = pageOffset + 512 + roundUpToBlock(decodeBlock(indexedTar.subarray(pageOffset, pageOffset + 512)).size)
const pageJson = inflateSync(Buffer.from(/index-1 (\S+)/.exec(indexedTar.toString('latin1'))[1], 'base64'))

/** Returns `indexedTar` with `page` as its index, and with each of its three parts in one member if `codec` is set. */
function replaceIndexPage(page, codec, locatorSpan) {
  const comment = `chunkcrypt-index-1 ${deflateSync(JSON.stringify(page)).toString('base64')}`
  const encodedPage = encodeExtension('g', encodeRecord('comment', comment))
  const parts = [indexedTar.subarray(0, pageOffset), encodedPage, indexedTar.subarray(pageEnd, -512)]
  const ends = []
  let [storedOffset, plainOffset] = [0, 0]
  const members = parts.map((part) => {
    const member = codec ? encodeMember(codec, codec.compressSync(part), { storedOffset, plainOffset }) : part
    plainOffset += part.length
    ends.push((storedOffset += member.length))
    return member
  })
  return Buffer.concat([...members, encodeLocator(locatorSpan ?? ends.slice(0, 2), storedOffset, codec)])
}

t.test('an index with arbitrary values never changes the extracted contents', async (t) => {
  assert.equal(decodeBlock(indexedTar.subarray(pageEnd, pageEnd + 512)).name, 'c')
  const offset = fc.oneof(
    fc.nat(4000),
    fc.nat(indexedTar.length),
    fc.constantFrom(0, pageOffset, pageEnd, 2 * MiB, 2 ** 53 - 1),
  )
  const span = fc.tuple(offset, fc.constantFrom(0, 1, 512, 1024, MiB)).map(([start, length]) => [start, start + length])
  const field = fc.constantFrom(...Object.keys(JSON.parse(pageJson)), 'nanoseconds', 'extras', 'problems')
  const anyChange = fc.oneof(
    fc.tuple(field, anyJsonValue, fc.option(fc.nat(2), { freq: 2 })),
    fc.tuple(fc.constantFrom('cuts', 'earlier'), fc.array(fc.oneof(span, fc.tuple(offset, offset)), { maxLength: 3 })),
    fc.tuple(fc.constant('extras'), fc.record({ 1: fc.record({ stored: anyJsonValue }) })),
  )
  const anyIndex = fc.record({
    changes: fc.array(anyChange, { maxLength: 2 }),
    format: fc.constantFrom('none', 'gzip', 'zstd'),
    locatorSpan: fc.oneof({ weight: 5, arbitrary: fc.constant(undefined) }, span),
  })
  const examples = [
    { changes: [['problems', null]], format: 'none' },
    { changes: [], format: 'none', locatorSpan: [2 ** 53, 2 ** 53 + 512] },
  ]
  await assertFuzzCases(t, anyIndex, { runCount: 40, examples }, async ({ changes, format, locatorSpan }) => {
    const page = { ...JSON.parse(pageJson), cuts: [[0, 0]] }
    for (const [name, value, rowIndex] of changes) {
      page[name] = Array.isArray(page[name]) && rowIndex != null ? page[name].toSpliced(rowIndex, 1, value) : value
    }
    const container = await encryptWithTestKey(replaceIndexPage(page, CODECS[format], locatorSpan))
    assert(await listEntries(container))
    for (const [options, expected] of [
      [{}, CONTENTS],
      [{ paths: ['b'] }, ITEMS[1].body],
    ]) {
      const contents = await extractContents(container, options)
      assert(contents ? contents.equals(expected) : changes.length > 0)
    }
    await verifyArchive(container)
  })
})

for (const format of ['gzip', 'zstd']) {
  const compressedTar = await buildIndexedTar(ITEMS, { format })
  const { signature } = CODECS[format]
  const anyEdits = generateEdits([signature.toString('latin1'), '\x1f\x8b\x08', '\x28\xb5\x2f\xfd', '\x50\x2a\x4d\x18'])

  t.test(`${format}: edited members yield the original contents or an error`, async (t) => {
    await assertFuzzCases(t, anyEdits, { runCount: 20 }, async (edits) => {
      const container = await encryptWithTestKey(applyEdits(compressedTar, edits))
      await listEntries(container)
      await verifyArchive(container)
      for (const source of [container, createOneShotStream(container)]) {
        const contents = await extractContents(source)
        assert(!contents || contents.equals(CONTENTS))
      }
      const selectedContents = await extractContents(container, { paths: ['b'] })
      assert(!selectedContents || selectedContents.equals(ITEMS[1].body))
    })
  })

  t.test(`${format}: a salvage ends, whatever offsets the members declare`, async (t) => {
    const memberOffsets = []
    for (let offset = -1; (offset = compressedTar.indexOf(signature, offset + 1)) >= 0;) memberOffsets.push(offset)
    const anyDamage = fc.record({
      memberOffset: fc.constantFrom(...memberOffsets),
      plainOffset: fc.oneof(
        fc.bigInt(0n, 130_000n),
        fc.constantFrom(0n, 2n ** 24n, 2n ** 40n, 2n ** 53n - 1n, 2n ** 64n - 1n),
      ),
      damageOffset: fc.noBias(fc.nat(compressedTar.length - 1)),
    })
    const examples = [2n ** 53n - 1n, 2n ** 64n - 1n].map((plainOffset) => ({
      memberOffset: memberOffsets.find((offset) => offset > 1024),
      plainOffset,
      damageOffset: 525,
    }))
    await assertFuzzCases(
      t,
      anyDamage,
      { runCount: 15, examples },
      async ({ memberOffset, plainOffset, damageOffset }) => {
        const plaintext = Buffer.from(compressedTar)
        plaintext.writeBigUInt64LE(plainOffset, memberOffset + signature.length + 8)
        const intact = await encryptWithTestKey(plaintext, { chunkSize: 512 })
        const container = flipBit(intact, (await inspect(intact)).headerSize + damageOffset)
        const onError = (error) => assert(DAMAGE_CODES.includes(error.code), error)
        await extractContents(container, { salvage: true, onError }, DAMAGE_CODES)
        await allowErrorCodes(DAMAGE_CODES, () => salvageFile(container, { write() {} }, { key }))
      },
    )
  })
}
