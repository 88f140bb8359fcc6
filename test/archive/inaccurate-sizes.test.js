// Files under /proc, and on some FUSE mounts, have more contents than their size.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { loadSmallFileReader } from '../../lib/native/small-file.js'
import { MiB, assertSameBytes, createSeededBytes, createTempDirectory } from '../support/common.js'
import { encryptWithTestKey, extractToBuffer, packToBuffer } from './support.js'

/** Packs a directory with one file of `contents`, whose stats report `size`. */
async function packWithReportedSize(t, contents, size) {
  const directory = createTempDirectory(t)
  fs.writeFileSync(join(directory, 'a'), contents)
  const originals = { fstatSync: fs.fstatSync, lstatSync: fs.lstatSync }
  for (const [call, original] of Object.entries(originals)) {
    fs[call] = (...parameters) => {
      const stats = original(...parameters)
      return stats.isFile() && stats.size === BigInt(contents.length)
        ? Object.assign(stats, { size: BigInt(size) })
        : stats
    }
  }
  return packToBuffer(directory).finally(() => Object.assign(fs, originals))
}

t.test('a small file is stored whole', async (t) => {
  const contents = createSeededBytes(5000)
  for (const size of [0, 4999, 5000, 5001]) {
    const container = await encryptWithTestKey(await packWithReportedSize(t, contents, size))
    assertSameBytes(t, await extractToBuffer(container), contents)
  }
})

t.test('a large file is CHANGED', async (t) => {
  const expected = { code: 'CHANGED', message: /more contents than its size/ }
  for (const size of [0, MiB - 1]) await t.rejects(packWithReportedSize(t, createSeededBytes(MiB), size), expected)
})

if (process.platform === 'linux') {
  t.test('files under /proc are stored whole', async (t) => {
    const directory = '/proc/sys/kernel/random'
    const container = await encryptWithTestKey(await packToBuffer(directory))
    for (const name of ['boot_id', 'poolsize']) {
      const path = join(directory, name)
      assertSameBytes(t, await extractToBuffer(container, { include: [name] }), fs.readFileSync(path))
      t.equal(loadSmallFileReader()?.(path, Buffer.alloc(4096)), undefined, 'the native fast path declines it')
    }
  })
}
