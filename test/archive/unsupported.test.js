// Entries whose data is not the contents of their file.

import fs from 'node:fs'
import { gzipSync } from 'node:zlib'
import t from 'tap'
import { compareArchive } from '../../lib/archive/index.js'
import { encodeBlock } from '../../lib/archive/tar/blocks.js'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { encodePaxHeader, encryptWithTestKey, extractToTempDirectory, key, listArchivePaths } from './support.js'

const encodeEntry = (flag, name) => [encodeBlock(flag, name, { size: 512, mode: 0o644 }), Buffer.alloc(512, 'a')]
const buildTar = (flag, ...headers) =>
  Buffer.concat([...headers, encodeEntry(flag, 'part'), encodeEntry('0', 'whole'), Buffer.alloc(1024)].flat())
const withRecords = (records) => buildTar('0', encodePaxHeader('x', records))

for (const [name, tar, message] of [
  ['flag M', buildTar('M'), /earlier volume/],
  ['flag I', buildTar('I'), /without its contents/],
  ['flag N', buildTar('N'), /renames/],
  ['flag E', buildTar('E'), /Solaris/],
  ["star's flag S", buildTar('S'), /sparse/],
  [
    'a global GNU.volume.offset',
    buildTar('0', encodePaxHeader('g', { 'GNU.volume.offset': 9 }), encodePaxHeader('x', { mtime: 1 })),
    /earlier volume/,
  ],
  ['SCHILY.offset', withRecords({ 'SCHILY.realsize': 521, 'SCHILY.offset': 9 }), /earlier volume/],
  ['SCHILY.realsize', withRecords({ 'SCHILY.realsize': 521 }), /sparse/],
  ['SCHILY.tarfiletype', withRecords({ 'SCHILY.tarfiletype': 'meta' }), /without its contents/],
  ['SCHILY.filetype', withRecords({ 'SCHILY.filetype': 'whiteout' }), /special file/],
  ['SUN.holesdata', withRecords({ 'SUN.holesdata': ' 0 512' }), /sparse/],
  ['GNU.sparse.major', withRecords({ 'GNU.sparse.major': 2 }), /sparse/],
]) {
  t.test(`every reader refuses an entry with ${name}, and the next entry is restored`, async (t) => {
    const expected = { code: 'BAD_ARCHIVE', message }
    for (const plaintext of [tar, gzipSync(tar)]) {
      const container = await encryptWithTestKey(plaintext)
      await t.rejects(listArchivePaths(container), expected)
      await t.rejects(verifyContents(container, { key }), expected)
      const { directory, errors } = await extractToTempDirectory(t, container)
      t.match(errors, { length: 1, 0: { path: 'part', ...expected } })
      t.same(fs.readdirSync(directory), ['whole'])
      await t.rejects(compareArchive(container, directory, { key }), expected)
    }
  })
}

t.test('records that do not change the meaning of the data are accepted', async (t) => {
  const label = encodePaxHeader('g', { 'GNU.volume.label': 'label', 'SCHILY.archtype': 'exustar' })
  const records = { 'SCHILY.filetype': 'regular', 'SCHILY.tarfiletype': 'regular', 'SCHILY.ino': 1 }
  const container = await encryptWithTestKey(buildTar('0', label, encodePaxHeader('x', records)))
  t.same(await listArchivePaths(container), ['part', 'whole'])
  await t.resolves(verifyContents(container, { key }))
})

t.test('a sparse map without a file size is malformed', async (t) => {
  const container = await encryptWithTestKey(withRecords({ 'GNU.sparse.map': '1024,512' }))
  await t.rejects(listArchivePaths(container), { code: 'BAD_ARCHIVE', message: /holds no tar/ })
})
