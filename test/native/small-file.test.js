import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { loadNativeFiles } from '../../lib/native/files.js'
import { loadSmallFileReader } from '../../lib/native/small-file.js'
import { writeFileTree } from '../support/backups.js'
import { createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'

const readSmallFile = loadSmallFileReader()

t.test('readSmallFile is available wherever the other native file calls are', async (t) => {
  t.equal(Boolean(readSmallFile), Boolean(loadNativeFiles()))
})

if (readSmallFile) {
  t.test('the metadata of a regular file matches node:fs', async (t) => {
    const path = join(createTempDirectory(t), 'a')
    const output = Buffer.alloc(5001)
    for (const [size, mtime] of [
      [0, 0],
      [1, -86_400],
      [5000, 9e9],
    ]) {
      fs.writeFileSync(path, createSeededBytes(size), { mode: 0o640 })
      fs.utimesSync(path, new Date(), new Date(mtime * 1000 + 250))
      const { dev, ino, mode, uid, gid } = fs.statSync(path)
      const ctimeMicroseconds = Number(fs.statSync(path, { bigint: true }).ctimeNs / 1000n)
      const expected = { dev, ino, mode, uid, gid, size, mtime, nanoseconds: 250e6, ctimeMicroseconds }
      t.strictSame(readSmallFile(path, output), expected)
      assertSameBytes(t, output.subarray(0, size), createSeededBytes(size))
    }
  })

  t.test('any other file returns undefined, and no descriptor leaks', async (t) => {
    const root = createTempDirectory(t)
    const resolvePath = (name) => join(root, name)
    writeFileTree(root, {
      plain: 'a',
      large: createSeededBytes(5001),
      linked: 'a',
      tagged: 'a',
      hole: '',
      'directory/': '',
    })
    fs.linkSync(resolvePath('linked'), resolvePath('other name'))
    fs.symlinkSync('plain', resolvePath('symlink'))
    fs.truncateSync(resolvePath('hole'), 4096)
    loadNativeFiles().setXattr(resolvePath('tagged'), 'user.a', Buffer.from('b'))
    loadNativeFiles().makeNode(resolvePath('pipe'), 'fifo', 0o600)
    const openDescriptorCount = fs.readdirSync('/proc/self/fd').length
    const memory = Buffer.alloc(5001)
    for (const name of [
      'large',
      'linked',
      'tagged',
      'hole',
      'directory',
      'symlink',
      'pipe',
      'absent',
      'plain\0x',
      'x'.repeat(5000),
    ]) {
      t.equal(readSmallFile(resolvePath(name), memory.subarray(0, 5000)), undefined, name.slice(0, 10))
    }
    t.same([memory[5000], fs.readdirSync('/proc/self/fd').length], [0, openDescriptorCount])
  })
}
