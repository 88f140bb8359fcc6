// Tests how `encrypt` names and reports archives and compressed outputs. test/archive/ tests their contents.
import fs from 'node:fs'
import { gunzipSync, zstdDecompressSync } from 'node:zlib'
import t from 'tap'
import { decrypt, inspect } from '../../lib/index.js'
import { parseJsonLines, writeFileTree, createFaultOptions } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'

t.jobs = 2
t.setTimeout(300_000)

function setUp(t) {
  const testWorkspace = createWorkspace(t)
  writeFileTree(testWorkspace.directory, { 'one/a': 'a', 'one/b': 'b', 'two/c': 'c', 'x.sql': 'select 1' })
  return {
    ...testWorkspace,
    runCommand: (line, options) => testWorkspace.run([...line.split(' '), '-k', 'key'], options),
  }
}

t.test('--compress adds .gz to the name, and keeps the mode', async (t) => {
  const { runCommand, path, key } = setUp(t)
  fs.chmodSync(path('x.sql'), 0o640)
  const { code, stdout } = await runCommand('encrypt one x.sql --compress --json')
  t.same([code, parseJsonLines(stdout).map(({ output }) => output)], [0, ['one.tar.gz.ccr', 'x.sql.gz.ccr']])
  t.equal(String(gunzipSync(await decrypt(fs.readFileSync(path('x.sql.gz.ccr')), { key }))), 'select 1')
  t.equal(fs.statSync(path('x.sql.gz.ccr')).mode & 0o777, 0o640)
  t.match((await inspect(path('x.sql.gz.ccr'), { key })).metadata, { name: 'x.sql.gz', type: 'application/gzip' })
  t.match(await runCommand('encrypt --compress'), { code: 0, stderr: /standard input was empty/ })
  t.match(await runCommand('encrypt absent --compress'), { code: 1, stderr: /no such file/ })
  t.match(await runCommand('encrypt x.sql --compress -f -o x.sql'), { code: 2, stderr: /also an input/ })
  t.match(await runCommand('encrypt x.sql --compress --remove-source'), { code: 2 })
})

t.test('--zstd adds .zst to the name, and takes --level', async (t) => {
  const { runCommand, path, key } = setUp(t)
  const { code, stdout } = await runCommand('encrypt one x.sql --zstd --level 19 --json')
  t.same([code, parseJsonLines(stdout).map(({ output }) => output)], [0, ['one.tar.zst.ccr', 'x.sql.zst.ccr']])
  t.equal(String(zstdDecompressSync(await decrypt(fs.readFileSync(path('x.sql.zst.ccr')), { key }))), 'select 1')
  for (const name of ['one.tar.zst', 'x.sql.zst'])
    t.match((await inspect(path(`${name}.ccr`), { key })).metadata, { name, type: 'application/zstd' })
  const refusals = Object.entries({
    '--level 3': /--level needs --zstd or --compress/,
    '--compress --level 10': /at most 9 for gzip/,
    '--zstd --level 20': /--level/,
    '--zstd --compress': /cannot be used with/,
    '--zstd --remove-source': /cannot be used with/,
  })
  await Promise.all(
    refusals.map(async ([flags, stderr]) => t.match(await runCommand(`encrypt x.sql ${flags}`), { code: 2, stderr })),
  )
})

t.test('several directories with -o FILE are one archive, and with -o DIRECTORY one each', async (t) => {
  const { runCommand, path } = setUp(t)
  t.match(await runCommand('encrypt one two x.sql -o one/all.ccr'), { code: 0, stderr: /^$/ })
  t.equal((await runCommand('list one/all.ccr')).stdout, 'one/\none/a\none/b\ntwo/\ntwo/c\nx.sql\n')
  t.match(await runCommand('encrypt one absent -o other.ccr'), { code: 1, stderr: /absent/ })
  t.match(await runCommand('encrypt x.sql key -o other.ccr'), { code: 2, stderr: /not a directory/ })
  t.notOk(fs.existsSync(path('other.ccr')))
  fs.mkdirSync(path('out'))
  await runCommand('encrypt one two -o out')
  t.same(fs.readdirSync(path('out')), ['one.tar.ccr', 'two.tar.ccr'])
})

t.test('--keep-going exits with 5, unless another input fails outright', async (t) => {
  const { runCommand } = setUp(t)
  const fault = createFaultOptions({ on: 'open', path: 'one/a$', effect: 'EACCES' })
  const { code, stdout, stderr } = await runCommand('encrypt one two --keep-going --json', fault)
  t.equal(code, 5)
  t.match(stderr, 'one/a')
  t.match(parseJsonLines(stdout), [{ ok: false, output: 'one.tar.ccr', problems: [{ path: 'one/a' }] }, { ok: true }])
  t.match(await runCommand('encrypt one absent -f --keep-going', fault), { code: 1 })
})
