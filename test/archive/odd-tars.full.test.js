// Unusual but valid tars, each of which must extract to the same tree as with GNU tar.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { encodeBlock, encodeExtension } from '../../lib/archive/tar/blocks.js'
import { createTempDirectory } from '../support/common.js'
import { encryptWithTestKey, extractToTempDirectory, encodePaxHeader } from './support.js'

const END = Buffer.alloc(1024)

/** `patches` maps offsets of the header block to the text that overwrites them. */
function encodeEntry(flag, name, body = '', { patches = {}, ...fields } = {}) {
  const bytes = Buffer.from(body)
  const block = encodeBlock(flag, name, { size: bytes.length, mtime: 1e9, ...fields })
  for (const [offset, text] of Object.entries(patches)) block.write(text, Number(offset), 'latin1')
  const checksum = block.fill(' ', 148, 156).reduce((sum, byte) => sum + byte)
  block.write(`${checksum.toString(8).padStart(6, '0')}\0`, 148)
  return [block, bytes, Buffer.alloc(-bytes.length & 511)]
}
const encodeFile = (name, fields) => encodeEntry('0', name, `contents of ${name}`, fields)

const TARS = {
  'no entries': [END],
  'one end block': [encodeFile('a'), Buffer.alloc(512)],
  'an unknown type flag': [encodeEntry('Z', 'a', 'data'), encodeEntry('7', 'b', 'data'), END],
  'a hard link to itself': [encodeFile('a'), encodeEntry('1', 'a', '', { target: 'a' }), END],
  'a hard link with a size': [encodeFile('a'), encodeEntry('1', 'b', '', { target: './a', size: 13 }), END],
  'a chain of hard links': [
    encodeFile('a'),
    encodeEntry('1', 'b', '', { target: 'a' }),
    encodeEntry('1', 'c', '', { target: 'b' }),
    END,
  ],
  'a hard link to a symbolic link': [
    encodeEntry('2', 'a', '', { target: 'missing' }),
    encodeEntry('1', 'b', '', { target: 'a' }),
    END,
  ],
  'a replaced original of a hard link': [
    encodeFile('a'),
    encodeEntry('1', 'b', '', { target: 'a' }),
    encodeEntry('0', 'a', 'later'),
    END,
  ],
  'a directory with a size': [encodeEntry('5', 'd', '', { size: 4096, mode: 0o755 }), encodeFile('d/a'), END],
  'directories marked by a slash': [
    encodeEntry('\0', 'd/', '', { mode: 0o755 }),
    encodeEntry('7', 'e/', '', { mode: 0o755 }),
    END,
  ],
  'a directory that replaces a file': [encodeFile('a'), encodeEntry('5', 'a', '', { mode: 0o755 }), END],
  'numbers after a NUL or a tab, or with no terminator': [
    encodeEntry('0', 'a', 'data', { patches: { 124: '\x000000000004\0', 136: '\t 1234567  \0' } }),
    encodeEntry('0', 'b', 'data', { patches: { 100: '00100640', 124: '000000000004' } }),
    END,
  ],
  'fractional, negative and overlong times': ['1.5', '-1.25', '1700000000.1234567899', '-0.0000000001', '5.']
    .flatMap((mtime, index) => [encodePaxHeader('x', { mtime }), encodeFile(`f${index}`)])
    .concat(END),
  'blanks in a pax record': [encodeExtension('x', ' 13 \t path=b\n'), encodeFile('a'), END],
  'a NUL after a pax path': [encodePaxHeader('x', { path: 'b\0' }), encodeFile('a'), END],
  'a repeated pax record': [encodeExtension('x', '9 path=b\n9 path=c\n'), encodeFile('a'), END],
  'repeated pax headers': [
    encodePaxHeader('x', { path: 'b', mtime: 5 }),
    encodePaxHeader('x', { uid: 0 }),
    encodeFile('a'),
    END,
  ],
  'an empty pax header after another': [
    encodePaxHeader('x', { path: 'b' }),
    encodePaxHeader('x', {}),
    encodeFile('a'),
    END,
  ],
  'repeated long names': [encodeExtension('L', 'b\0'), encodeExtension('L', 'c\0'), encodeFile('a'), END],
  'a long name after a pax path': [
    encodePaxHeader('x', { path: 'b' }),
    encodeExtension('L', 'c\0'),
    encodeFile('a'),
    END,
  ],
  'a global header after a local one': [
    encodePaxHeader('x', { path: 'b' }),
    encodePaxHeader('g', { mtime: 7 }),
    encodeFile('a'),
    END,
  ],
  'repeated global headers': [
    encodePaxHeader('g', { mtime: 7 }),
    encodeFile('a'),
    encodePaxHeader('g', { comment: 'second' }),
    encodeFile('b'),
    END,
  ],
  'a global path and link path': [encodePaxHeader('g', { path: 'b', linkpath: 'c' }), encodeEntry('2', 'a'), END],
  'a global header at the end': [encodeFile('a'), encodePaxHeader('g', { comment: 'last' }), END],
  'a size in a pax record': [encodePaxHeader('x', { size: 4 }), encodeEntry('0', 'a', 'data', { size: 0 }), END],
  'a sparse file that states the version 0.1': [
    encodePaxHeader('x', {
      'GNU.sparse.major': 0,
      'GNU.sparse.minor': 1,
      'GNU.sparse.size': 1028,
      'GNU.sparse.numblocks': 1,
      'GNU.sparse.map': '1024,4',
    }),
    encodeEntry('0', 'a', 'data'),
    END,
  ],
}

function describeTree(root) {
  return (fs.existsSync(root) ? fs.readdirSync(root, { recursive: true }) : []).sort().map((name) => {
    const path = join(root, name)
    const stats = fs.lstatSync(path, { bigint: true })
    const contents = stats.isFile() ? fs.readFileSync(path, 'hex') : stats.isSymbolicLink() && fs.readlinkSync(path)
    return `${name} ${stats.mode.toString(8)} ${stats.nlink} ${stats.mtimeNs} ${contents}`
  })
}

for (const [title, parts] of Object.entries(TARS)) {
  t.test(`a tar with ${title} extracts as with GNU tar`, async (t) => {
    const tar = Buffer.concat(parts.flat())
    const expected = createTempDirectory(t)
    execFileSync('tar', ['-xpf', '-', '-C', expected], { input: tar, stdio: 'pipe' })
    const { directory, errors } = await extractToTempDirectory(t, await encryptWithTestKey(tar))
    t.same([errors, describeTree(directory)], [[], describeTree(expected)])
  })
}
