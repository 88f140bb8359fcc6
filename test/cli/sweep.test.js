import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { basename, join } from 'node:path'
import { PassThrough } from 'node:stream'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import { toNativePath, toRawName } from '../../lib/fs/names.js'
import { getSweepMarkerName, reserveTemporaryFile } from '../../lib/fs/temporary.js'
import { fileStore } from '../../lib/stores/file.js'
import { generateTar } from '../archive/generate-tar.js'
import { collectBuffer, encryptWithTestKey, key, runUnprivileged } from '../archive/support.js'
import { createWorkspace, startCli } from '../support/cli.js'
import { createTempDirectory, waitUntil } from '../support/common.js'

t.test('sweep removes the temporary file of a killed command, and keeps that of a running one', async (t) => {
  const { directory, path, run } = createWorkspace(t)
  fs.mkdirSync(path('out'))
  fs.writeFileSync(path('out/kept'), '')
  const { child, done } = startCli(['encrypt', '-k', 'key', '-o', 'out/a.ccr'], { cwd: directory, input: null })
  t.teardown(() => child.kill('SIGKILL'))
  child.stdin.write(Buffer.alloc(2 ** 20))
  await waitUntil(() => fs.readdirSync(path('out')).length === 2)
  t.match(await run(['sweep', 'out']), { code: 0, stdout: 'out: 0 removed' })
  child.kill('SIGKILL')
  await done
  t.match(await run(['sweep', 'out', '--older-than', '1h']), { code: 0, stdout: 'out: 0 removed' })
  t.same(JSON.parse((await run(['sweep', 'out', '--json'])).stdout), { input: 'out', ok: true, removed: 1 })
  t.same(fs.readdirSync(path('out')), ['kept'])
})

t.test('sweep removes the plaintext directory of a killed extract, and keeps that of a running one', async (t) => {
  const { directory, path, run } = createWorkspace(t)
  const unrelatedName = '.chunkcrypt-0123456789abcdef.tmp'
  fs.mkdirSync(path(`out/${unrelatedName}`), { recursive: true })
  fs.mkdirSync(path('source'))
  for (let index = 0; index < 100; index++) fs.writeFileSync(path(`source/${index}`), randomBytes(10_000))
  await run(['encrypt', '-k', 'key', 'source', '-o', 'a.ccr'])
  const { child, done } = startCli(['extract', '-k', 'key', '-', '-C', 'out'], { cwd: directory, input: null })
  t.teardown(() => child.kill('SIGKILL'))
  child.stdin.write(fs.readFileSync(path('a.ccr')).subarray(0, 900_000))
  await waitUntil(() => fs.readdirSync(path('out')).length === 2)
  t.match(await run(['sweep', 'out']), { code: 0, stdout: 'out: 0 removed' })
  child.kill('SIGKILL')
  await done
  fs.mkdirSync(path('objects'))
  const objectDirectory = `objects/${fs.readdirSync(path('out')).find((name) => name !== unrelatedName)}`
  fs.cpSync(path('a.ccr'), path(`${objectDirectory}/a.ccr`))
  t.match(await run(['sweep', 'objects']), { code: 0, stdout: 'objects: 0 removed' })
  fs.mkdirSync(path(`${objectDirectory}/nested`))
  fs.writeFileSync(path(`${objectDirectory}/nested/notes.txt`), 'plaintext')
  t.match(await run(['sweep', 'objects']), { code: 0, stdout: 'objects: 1 removed' })
  t.same(fs.readdirSync(path(objectDirectory), { recursive: true }).sort(), ['a.ccr', 'nested'])
  t.match(await run(['sweep', 'out']), { code: 0, stdout: 'out: 1 removed' })
  t.same(fs.readdirSync(path('out')), [unrelatedName])
})

t.test('sweep removes the orphaned files in a directory whose name is not UTF-8', async (t) => {
  const { path } = createWorkspace(t)
  for (const name of ['caf\xe9', toRawName('café')]) {
    const directory = `${toRawName(path('out'))}/${name}`
    const reservations = [await reserveTemporaryFile(directory), await reserveTemporaryFile(directory)]
    for (const { release } of reservations) release()
    fs.mkdirSync(toNativePath(reservations[0].path), { recursive: true })
    for (const file of [`${reservations[0].path}/\xff`, reservations[1].path, `${directory}/kept`])
      fs.writeFileSync(toNativePath(file), 'plaintext')
    t.same(await fileStore(path('out')).sweep({ olderThan: 0 }), { removed: 2 })
    t.same(fs.readdirSync(toNativePath(directory)), ['kept'])
  }
})

t.test('sweep continues after an unreadable directory, and then fails', async (t) => {
  const directory = createTempDirectory(t)
  for (const name of ['a', 'b']) fs.mkdirSync(join(directory, name))
  const { path, release } = await reserveTemporaryFile(join(directory, 'b'))
  release()
  fs.writeFileSync(path, 'plaintext')
  const store = fileStore(directory)
  await runUnprivileged(directory, async () => {
    fs.chmodSync(join(directory, 'a'), 0)
    await t.rejects(store.sweep({ olderThan: 0 }), { message: /Cannot read ".*\/a": permission is denied/ })
    fs.chmodSync(join(directory, 'a'), 0o700)
  })
  t.same(fs.readdirSync(join(directory, 'b')), [])
})

t.test("sweep removes the plaintext beside a container in another machine's temporary directory", async (t) => {
  const directory = join(createTempDirectory(t), '.chunkcrypt-0123456789abcdef_1_1_0123456789abcdef_1.tmp')
  fs.mkdirSync(directory)
  for (const name of ['a.ccr', 'notes.txt']) fs.writeFileSync(join(directory, name), 'text')
  const store = fileStore(join(directory, '..'))
  t.same(await store.sweep({ olderThan: '1h' }), { removed: 0 })
  const now = Date.now()
  t.capture(Date, 'now', () => now + 2 * 3_600_000)
  t.same(await store.sweep({ olderThan: '1h' }), { removed: 1 })
  t.same(fs.readdirSync(directory).sort(), [getSweepMarkerName(basename(directory)), 'a.ccr'])
  t.same(await store.sweep({ olderThan: '1h' }), { removed: 0 })
})

t.test('an extraction does not publish a directory that a sweep has marked', async (t) => {
  const directory = createTempDirectory(t)
  const files = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`d/${index}`, randomBytes(10_000)]))
  const container = await encryptWithTestKey(await collectBuffer(generateTar(files)))
  const source = new PassThrough()
  const extraction = extractArchive(source, directory, { key })
  source.write(container.subarray(0, 900_000))
  await waitUntil(() => fs.readdirSync(directory).length > 0)
  const [name] = fs.readdirSync(directory)
  fs.writeFileSync(join(directory, name, getSweepMarkerName(name)), '')
  source.end(container.subarray(900_000))
  await t.rejects(extraction, { code: 'IO_FAILED', message: /a sweep removed its files/ })
  t.same(fs.readdirSync(directory), [])
})

t.test('sweep treats only a directory as a lock', async (t) => {
  const { path, run } = createWorkspace(t)
  for (const name of ['out', 'outside']) fs.mkdirSync(path(name))
  fs.utimesSync(path('outside'), 1, 1)
  fs.symlinkSync('../outside', path('out/.chunkcrypt-0123456789abcdef.lock'))
  fs.writeFileSync(path('out/.chunkcrypt-1123456789abcdef.lock'), '')
  t.match(await run(['sweep', 'out']), { code: 0, stdout: 'out: 0 removed' })
  t.equal(fs.statSync(path('outside')).mtimeMs, 1000)
})

t.test('sweep refuses what is not a directory', async (t) => {
  const { run } = createWorkspace(t)
  t.match(await run(['sweep', 'absent']), { code: 1, stderr: /"absent"/ })
  t.match(await run(['sweep', 'key']), { code: 2, stderr: /"key" is not a directory/ })
})
