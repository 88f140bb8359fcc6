// What an archive records when a file changes, vanishes or cannot be read while it is being written.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { collectErrors, interceptFsCalls, runBeforeFirstRead, throwAccessDenied } from './change-support.js'
import { extractToTempDirectory, generateFiles, listArchivePaths, encryptWithTestKey, packToBuffer } from './support.js'

const LARGE = createSeededBytes(MiB)

for (const [size, contents] of Object.entries({ small: createSeededBytes(100), large: LARGE })) {
  t.test(`a ${size} file that is rewritten with its mtime restored fails the archive`, async (t) => {
    const root = join(createTempDirectory(t), 'd')
    const path = join(root, 'a')
    writeFileTree(root, { a: contents })
    fs.utimesSync(path, 1e9, 1e9)
    const { ctimeMs } = fs.statSync(path)
    runBeforeFirstRead(t, path, () => {
      // File timestamps have a granularity of a few milliseconds.
      while (fs.statSync(path).ctimeMs === ctimeMs) {
        fs.writeFileSync(path, createSeededBytes(contents.length, 1))
        fs.utimesSync(path, 1e9, 1e9)
      }
    })
    await t.rejects(packToBuffer(root), { code: 'CHANGED' })
  })
}

t.test('a file that is replaced or grows while the previous file is read is stored intact', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: LARGE, b: LARGE, c: 'old', new: 'new' })
  const restore = runBeforeFirstRead(t, join(root, 'a'), () => {
    fs.appendFileSync(join(root, 'b'), 'more')
    fs.copyFileSync(join(root, 'new'), join(root, 'c'))
  })
  const tar = await packToBuffer(root)
  restore()
  const { directory } = await extractToTempDirectory(t, await encryptWithTestKey(tar))
  for (const name of ['b', 'c'])
    assertSameBytes(t, fs.readFileSync(join(directory, 'd', name)), fs.readFileSync(join(root, name)))
})

for (const compress of [false, { level: 1 }]) {
  for (const [position, files] of Object.entries({
    first: { z: 'z' },
    last: { a: createSeededBytes(100_000) },
    only: {},
  })) {
    t.test(
      `a file that shrank is recorded when it is the ${position} (${compress ? 'compressed' : 'plain'})`,
      async (t) => {
        const root = join(createTempDirectory(t), 'd')
        writeFileTree(root, { ...files, m: LARGE })
        const restore = runBeforeFirstRead(t, join(root, 'm'), () => fs.truncateSync(join(root, 'm'), 10))
        const tar = await packToBuffer(root, { compress, onError() {} })
        restore()
        const { directory, errors } = await collectErrors(t, tar)
        t.match(errors, { length: 1, 0: { path: 'd/m', code: 'INCOMPLETE', message: /has zeros in place of its end/ } })
        assertSameBytes(t, fs.readFileSync(join(directory, 'd/m')), Buffer.concat([LARGE.subarray(0, 10)], MiB))
        t.equal((await collectErrors(t, tar, { paths: ['d/m'] })).errors.length, 1)
        t.same((await collectErrors(t, tar, { exclude: ['m'] })).errors, [])
      },
    )
  }
}

t.test('a single-file archive without a directory entry records its problem', async (t) => {
  const path = join(createTempDirectory(t), 'a')
  fs.writeFileSync(path, LARGE)
  const restore = runBeforeFirstRead(t, path, () => fs.appendFileSync(path, 'more'))
  const tar = await packToBuffer(path, { onError() {} })
  restore()
  t.match((await collectErrors(t, tar)).errors, { length: 1, 0: { path: 'a', message: /may be out of date/ } })
})

t.test('each name of a file that changed is recorded', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: LARGE })
  fs.linkSync(join(root, 'a'), join(root, 'b'))
  const restore = runBeforeFirstRead(t, join(root, 'a'), () => fs.truncateSync(join(root, 'a'), 10))
  const tar = await packToBuffer(root, { onError() {} })
  restore()
  t.match((await collectErrors(t, tar)).errors, [{ path: 'd/a' }, { path: 'd/b' }])
})

t.test('omitted entries are recorded even in a small archive', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { a: 'a', 'closed/x': 'x', secret: 's' })
  const restore = interceptFsCalls(t, (path) => /closed$|secret$/.test(path) && throwAccessDenied())
  const tar = await packToBuffer(root, { onError() {} })
  restore()
  t.same(await listArchivePaths(await encryptWithTestKey(tar)), ['d', 'd/a'])
  t.match((await collectErrors(t, tar)).errors, [
    { path: 'd/closed', message: /missing from the archive, with all its contents.*EACCES/ },
    { path: 'd/secret', message: /is missing from the archive, because it could not be read/ },
  ])
  t.match((await collectErrors(t, tar, { paths: ['d/closed/x'] })).errors, { length: 1, 0: { code: 'INCOMPLETE' } })
  t.same((await collectErrors(t, tar, { paths: ['d/a'] })).errors, [])
})

t.test('consecutive problems that exceed one page are all recorded', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  const deep = Array(15).fill('f'.repeat(250)).join('/')
  const names = Object.keys(generateFiles(250, String)).map((name) => `${deep}/${name.replace('/', '-')}`)
  writeFileTree(root, Object.fromEntries(names.map((name) => [`${name}/`, ''])))
  const restore = interceptFsCalls(t, (path) => path.endsWith('.txt') && throwAccessDenied())
  const tar = await packToBuffer(root, { onError() {} })
  restore()
  t.ok(tar.toString('latin1').match(/comment=chunkcrypt-index/g).length > 2)
  t.equal((await collectErrors(t, tar)).errors.length, names.length)
})

t.test('an input that is a pipe is refused, because its data would not be stored', async (t) => {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { 'd/a': 'a' })
  execFileSync('mkfifo', [join(directory, 'dump')])
  const inputs = [join(directory, 'd'), join(directory, 'dump')]
  await t.rejects(packToBuffer(inputs, { onError() {} }), { code: 'IO_FAILED', message: /dump" is a pipe/ })
})
