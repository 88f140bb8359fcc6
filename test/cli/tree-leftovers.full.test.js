// What earlier runs leave in a tree: temporary files, locks and the containers of replaced files.

import fs from 'node:fs'
import t from 'tap'
import { listTreePaths, writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'

t.setTimeout(300_000)

t.test('temporary files and locks are left out with a warning that names them as such', async (t) => {
  const { run, path } = createWorkspace(t)
  const leftovers = {
    '.chunkcrypt-0123456789abcdef.tmp': 'partial',
    '.chunkcrypt-0123456789abcdef_1_1_0123456789abcdef_1.tmp/staged': 'partial',
    '.chunkcrypt-0123456789abcdef.lock/claim': '',
  }
  const countWarnings = ({ stderr }) => stderr.match(/is a temporary file or a lock/g)?.length
  writeFileTree(path('source'), { '.chunkcrypt-notes.tmp': 'a user file', ...leftovers })
  const imported = await run(['import', 'source', 'data', '-k', 'key'])
  t.match([imported.code, countWarnings(imported), imported.stdout], [0, 3, /^1 imported .* 3 left out/])
  t.same(listTreePaths(path('data')), ['.chunkcrypt-notes.tmp.ccr'])
  writeFileTree(path('data'), leftovers)
  const verified = await run(['verify', '-R', 'data', '-k', 'key'])
  t.same([verified.code, countWarnings(verified)], [0, 3])
})

t.test('--fail-if-key fails for a temporary file that has a slot for the key', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileTree(path('source'), { file: 'x'.repeat(200_000) })
  await run(['keygen', '-o', 'new.key'])
  await run(['import', 'source', 'data', '-k', 'key'])
  const temporaryPath = path('data/.chunkcrypt-0123456789abcdef.tmp')
  const container = fs.readFileSync(path('data/file.ccr'))
  await run(['rekey', '-R', 'data', '-k', 'key', '--to', 'new.key'])
  const checkOldKey = () => run(['inspect', '-R', 'data', '--fail-if-key', 'key'])
  const lastFrameOffset = container.length - (200_000 % 65_536) - 16
  for (const length of [100_000, lastFrameOffset, container.length]) {
    fs.writeFileSync(temporaryPath, container.subarray(0, length))
    t.match(await checkOldKey(), { code: 1, stderr: /unfinished write, and still opens with .*chunkcrypt sweep/ })
  }
  for (const content of ['', 'plaintext', fs.readFileSync(path('data/file.ccr'))]) {
    fs.writeFileSync(temporaryPath, content)
    t.match(await checkOldKey(), { code: 0 })
  }
})

t.test('a name that is both a file and a directory is reported as such', async (t) => {
  const { run, path } = createWorkspace(t)
  const importSource = () => run(['import', 'source', 'data', '-k', 'key'])
  writeFileTree(path('source'), { 'name/file': 'outdated' })
  await importSource()
  fs.rmSync(path('source/name'), { recursive: true })
  fs.writeFileSync(path('source/name'), 'current')
  await importSource()
  const restore = (output) => run(['decrypt', '-R', 'data', '-o', output, '-k', 'key'])
  t.match(await restore('first'), { code: 1, stderr: /both a file and a directory "name".* may be the outdated one/ })
  t.match(await run(['decrypt', '-R', 'data', '-o', 'source', '-k', 'key', '-f']), { code: 1, stderr: /both a file/ })
  t.equal(fs.readFileSync(path('source/name'), 'utf8'), 'current')
  fs.rmSync(path('data/name'), { recursive: true })
  t.match(await restore('second'), { code: 0 })
  t.equal(fs.readFileSync(path('second/name'), 'utf8'), 'current')
})

t.test('an import of an empty source fails, and changes no container', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileTree(path('source'), { a: 'a', 'sub/b': 'b' })
  await run(['import', 'source', 'data', '-k', 'key'])
  const readContainers = () => ['a.ccr', 'sub/b.ccr'].map((name) => fs.readFileSync(path(`data/${name}`)))
  const expected = readContainers()
  for (const name of ['a', 'sub']) fs.rmSync(path(`source/${name}`), { recursive: true })
  const result = await run(['import', 'source', 'data', '-k', 'key', '-f'])
  t.match(result, { code: 1, stderr: /no file or object below .*source/ })
  t.same(readContainers(), expected)
})
