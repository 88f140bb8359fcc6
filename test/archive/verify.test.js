// `verify` of an archive that records missing or incomplete files.

import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:http'
import { gzipSync, zstdCompressSync } from 'node:zlib'
import t from 'tap'
import { compress as compressStream, listArchive } from '../../lib/archive/index.js'
import { encodeBlock } from '../../lib/archive/tar/blocks.js'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { createSeededBytes, flipBit } from '../support/common.js'
import {
  COMPRESSIONS,
  buildIndexedTar,
  createArchiveWorkspace,
  createMeteredSource,
  createOneShotStream,
  encryptWithTestKey,
  key,
} from './support.js'

const createProblem = (name, kind = 'missing') => ({ name, kind, reason: 'EACCES' })
/** With `nanoseconds`, a tar starts with a pax header, as that of `packFolders` does. */
const ITEMS = [
  { name: 'd', type: 'folder', mode: 0o755, nanoseconds: 1 },
  { name: 'd/shrunk', body: createSeededBytes(600_000) },
  { name: 'd/whole', body: 'whole', problems: [createProblem('d/shrunk', 'padded'), createProblem('d/gone')] },
]
const EXPECTED = { code: 'INCOMPLETE', message: /"d\/shrunk" is incomplete.* "d\/gone" is missing/ }

for (const format of ['gzip', 'zstd']) {
  t.test(`the record of a tar that is compressed after packing is found (${format})`, async (t) => {
    const parts = await Array.fromAsync(compressStream(await buildIndexedTar(ITEMS), { format }))
    const container = await encryptWithTestKey(Buffer.concat(parts))
    await t.rejects(verifyContents(container, { key }), EXPECTED)
    const entries = await Array.fromAsync(listArchive(container, { key }), ({ path }) => path)
    t.same(entries, ['d', 'd/shrunk', 'd/whole'])
  })
}

for (const [format, compressSync] of Object.entries({ gzip: gzipSync, zstd: zstdCompressSync })) {
  t.test(`the record of a tar that another program compressed is found (${format})`, async (t) => {
    const compressed = compressSync(await buildIndexedTar(ITEMS))
    for (const chunkSize of [1001, 65536]) {
      const container = await encryptWithTestKey(compressed, { chunkSize })
      await t.rejects(verifyContents(container, { key }), EXPECTED)
      await t.rejects(verifyContents(createOneShotStream(container), { key }), EXPECTED)
      await t.rejects(verifyContents(flipBit(container, 90_000), { key }), { code: 'CHUNK_DAMAGED' })
    }
    const body = createSeededBytes(5_000_000)
    const complete = compressSync(await buildIndexedTar([{ name: 'a', body }]))
    const verifyStream = async (plaintext) =>
      verifyContents(createOneShotStream(await encryptWithTestKey(plaintext)), { key, onWarning: t.fail })
    for (const plaintext of [complete, compressSync(body), Buffer.concat([complete.subarray(0, 4), body])])
      t.equal((await verifyStream(plaintext)).size, plaintext.length)
    await t.rejects(verifyStream(complete.subarray(0, -1000)), { code: 'BAD_ARCHIVE', message: /truncated/ })
  })
}

for (const [kind, compress] of COMPRESSIONS) {
  t.test(`each recorded file is named, for every source type (${kind})`, async (t) => {
    const tar = await buildIndexedTar(ITEMS, compress)
    for (const chunkSize of [1001, 65536]) {
      const container = await encryptWithTestKey(tar, { chunkSize })
      await t.rejects(verifyContents(container, { key }), EXPECTED)
      await t.rejects(verifyContents(createOneShotStream(container), { key }), EXPECTED)
    }
    await t.rejects(verifyContents((await createMeteredSource(tar)).source, { key }), EXPECTED)
    const damaged = flipBit(await encryptWithTestKey(tar), 90_000)
    await t.rejects(verifyContents(damaged, { key }), { code: 'CHUNK_DAMAGED' }, 'damage takes precedence')
  })

  t.test(`a page is found at offset 0, across members, and after a false header (${kind})`, async (t) => {
    const problems = Array.from({ length: 2500 }, (_, index) =>
      createProblem(createSeededBytes(200, index).toString('hex')),
    )
    const falseHeader = encodeBlock('g', 'pax_global_header', { size: 100_000 })
    for (const items of [
      [{ name: 'only', problems: [createProblem('d/gone')] }],
      [
        { name: 'a', nanoseconds: 1 },
        { name: 'b', problems: [...problems, createProblem('d/gone')] },
      ],
      [
        { name: 'a', body: falseHeader, nanoseconds: 1 },
        { name: 'b', problems: [createProblem('d/gone')] },
      ],
    ]) {
      const container = await encryptWithTestKey(await buildIndexedTar(items, compress))
      await t.rejects(verifyContents(container, { key }), { code: 'INCOMPLETE', message: /"d\/gone" is missing/ })
    }
  })

  t.test(`the record of a nested archive does not count (${kind})`, async (t) => {
    const nested = await buildIndexedTar(ITEMS, compress)
    for (const plaintext of [
      await buildIndexedTar([{ name: 'a', body: nested, nanoseconds: 1 }, { name: 'b' }], compress),
      gzipSync('text'),
    ]) {
      t.match(await verifyContents(await encryptWithTestKey(plaintext), { key }), { size: plaintext.length })
    }
  })
}

t.test('the command exits with 5 for a file, a pipe, an address and a tree', async (t) => {
  const { run, container, path } = await createArchiveWorkspace(t, await buildIndexedTar(ITEMS, {}))
  fs.mkdirSync(path('tree'))
  fs.writeFileSync(path('tree/a.ccr'), container)
  const server = createServer((_, response) => response.end(container)).listen(0, '127.0.0.1')
  t.teardown(() => server.close())
  await once(server, 'listening')
  const results = await Promise.all([
    run(['verify', 'a.ccr', '-k', 'key']),
    run(['verify', `http://127.0.0.1:${server.address().port}/a.ccr`, '-k', 'key']),
    run(['verify', '-k', 'key'], { input: container }),
  ])
  const stderr = /"d\/shrunk" is incomplete.*\n.*"d\/gone" is missing.*\n.*archive is incomplete/
  for (const result of results) t.match(result, { code: 5, stdout: /^$/, stderr })
  t.match(await run(['verify', '-R', 'tree', '-k', 'key']), { code: 5, stderr })
})
