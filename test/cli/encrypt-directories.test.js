import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:net'
import t from 'tap'
import { inspect } from '../../lib/index.js'
import { listArchivePaths } from '../archive/support.js'
import { parseJsonLines, writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'

const KEY_FLAGS = ['-k', 'key']

t.test('a socket is skipped, with a warning unless -q is set, and --json reports it', async (t) => {
  const { run, path, key } = createWorkspace(t)
  writeFileTree(path('d'), { a: 'a' })
  const server = createServer().listen(path('d/socket'))
  t.teardown(() => server.close())
  await once(server, 'listening')
  t.match(await run(['encrypt', 'd', ...KEY_FLAGS]), { code: 0, stderr: /"d\/socket" is a socket, and is left out/ })
  const { code, stdout, stderr } = await run(['encrypt', 'd', '-f', '-q', '--json', ...KEY_FLAGS])
  t.same([code, stderr, parseJsonLines(stdout)[0].skipped], [0, '', [{ path: 'd/socket', reason: 'socket' }]])
  t.same(await listArchivePaths(path('d.tar.ccr'), { key }), ['d', 'd/a'])
})

t.test('the exclusion flags apply to the archive', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const tag = 'Signature: 8a477f597d28d172789f06886806bc55'
  writeFileTree(path('d'), { rules: 'b', a: '', b: '', 'c/CACHEDIR.TAG': tag, 'c/x': '' })
  const flags = ['--exclude-caches', '--ignore-file', 'rules', '--no-xattrs']
  t.match(await run(['encrypt', 'd', ...flags, ...KEY_FLAGS]), { code: 0, stderr: /^$/ })
  t.same(await listArchivePaths(path('d.tar.ccr'), { key }), ['d', 'd/a', 'd/c', 'd/c/CACHEDIR.TAG', 'd/rules'])
  t.match(await run(['encrypt', 'd', '--ignore-file', 'd/rules', ...KEY_FLAGS]), { code: 2, stderr: /not a path/ })
})

t.test('an archive and a stream store the time of encryption, and a file stores its mtime', async (t) => {
  const { run, path, key } = createWorkspace(t)
  writeFileTree(path('d'), { a: 'a' })
  for (const name of ['d/a', 'd']) fs.utimesSync(path(name), 1e9, 1e9)
  async function getStoredModifiedTime(args, options) {
    await run(['encrypt', ...args, '-f', '-o', 'out', ...KEY_FLAGS], options)
    return Date.parse((await inspect(path('out'), { key })).metadata.modified)
  }
  const startTime = Date.now()
  for (const time of [await getStoredModifiedTime(['d']), await getStoredModifiedTime([], { input: 'dump' })]) {
    t.ok(time >= startTime && time <= Date.now())
  }
  t.equal(await getStoredModifiedTime(['d/a', '--compress']), 1e12)
})
