import fs from 'node:fs'
import t from 'tap'
import { generateKey } from '../../lib/index.js'
import { listTreePaths, createFaultOptions } from '../support/backups.js'
import { SILENT_SUCCESS } from '../support/cli.js'
import { assertSameBytes } from '../support/common.js'
import { setUpTree } from './support/trees.js'

t.jobs = 2
t.setTimeout(300_000)

t.test('decrypt -R replaces no container, and does not read its own output', async (t) => {
  const { runCommand, path } = await setUpTree(t)
  await runCommand('encrypt src/a.txt -k key -o data/z.ccr.ccr')
  const container = fs.readFileSync(path('data/z.ccr'))
  const line = 'decrypt -R data -k key -f -o data/zz'
  t.match(await runCommand(line), { code: 0, stdout: /^4 de/ })
  t.match(await runCommand(line), { code: 2, stdout: /^3 de/, stderr: /zz\/z.ccr" is also an input/ })
  fs.rmSync(path('data/zz'), { recursive: true })
  t.match(await runCommand('decrypt -R data -k key -f'), { code: 2, stderr: /z.ccr" is also an input/ })
  assertSameBytes(t, fs.readFileSync(path('data/z.ccr')), container)
})

t.test('after rekey -R is killed, inspect fails on the journal, and a second run removes it', async (t) => {
  const { runCommand, run, path } = await setUpTree(t)
  const line = 'rekey -R data -k key --remove revoked.pub'
  for (const name of ['a.txt.ccr', 'films']) fs.rmSync(path(`data/${name}`), { recursive: true })
  const original = fs.readFileSync(path('data/z.ccr'))
  const hasJournal = () => listTreePaths(path('data')).some((name) => name.endsWith('.journal'))
  // The last flush of a rekey comes after the new header is written, and before its journal is removed.
  await run(line.split(' '), createFaultOptions({ on: 'fsync', path: 'z.ccr$', effect: 'SIGKILL' }))
  t.same([hasJournal(), original.equals(fs.readFileSync(path('data/z.ccr')))], [true, false])
  fs.cpSync(path('data'), path('copy'), { recursive: true })
  t.match(await runCommand('inspect -R copy --fail-if-key revoked.pub'), { code: 1, stderr: /unfinished rekey/ })
  t.match(await runCommand(line), { code: 0 })
  t.notOk(hasJournal())
  t.match(await runCommand('inspect -R data --fail-if-key revoked.pub'), { code: 0 })
})

t.test('rekey -R can be run again with the old key', async (t) => {
  const { runCommand, path } = await setUpTree(t, { bindIds: true })
  fs.writeFileSync(path('next'), generateKey().export())
  await runCommand('rekey data/z.ccr -k key --to next --context z')
  const line = 'rekey -R data -k key --to next --bind-ids'
  t.match(await runCommand(line), { code: 0, stdout: /^2 rekeyed, 1 needed/ })
  t.match(await runCommand(line), { code: 0, stdout: /^0 rekeyed, 3 needed/ })
  t.match(await runCommand(`${line} --reencrypt`), { code: 0, stdout: /^3 rekeyed/ })
  t.match(await runCommand('verify -R data -k next --bind-ids -q'), SILENT_SUCCESS)
  const mistyped = await runCommand('rekey -R data -k next --bind-ids --remove 0123456789abcdef')
  t.match(mistyped, { code: 0, stderr: /warning: No container had a key that --remove names/ })
})

t.test('rekey -R names each --remove key that matched no container, whatever else it changed', async (t) => {
  const mistypedId = '0123456789abcdef'
  for (const changes of ['--add next', '--remove revoked.pub', '--reencrypt -r revoked.pub']) {
    const { runCommand, path } = await setUpTree(t)
    fs.writeFileSync(path('next'), generateKey().export())
    const result = await runCommand(`rekey -R data -k key ${changes} --remove ${mistypedId}`)
    t.match(result, { code: 0, stdout: /^3 rekeyed/, stderr: `--remove names: "${mistypedId}". ` }, changes)
  }
  const { runCommand, path } = await setUpTree(t)
  fs.writeFileSync(path('password'), 'unused password')
  await runCommand('rekey data/z.ccr -k key --remove revoked.pub')
  t.match(await runCommand('rekey -R data -k key --remove revoked.pub --remove-password-file password'), {
    code: 0,
    stdout: /^2 rekeyed/,
    stderr: '--remove names: "the given password". ',
  })
})

t.test('invalid arguments are rejected', async (t) => {
  const { runCommand, path } = await setUpTree(t)
  fs.mkdirSync(path('unmounted'))
  for (const [line, code, stderr] of [
    ['verify -R unmounted', 1, /no .ccr file/],
    ['inspect -R absent --fail-if-key revoked.pub', 1, /no such file/],
    ['inspect -R data --fail-if-key 0123', 2, /16 hex digits/],
    ['verify -R', 2, /-R needs a directory/],
    ['verify -R data/z.ccr', 2, /not a directory/],
    ['verify -R http://127.0.0.1:1/', 2, /cannot be listed/],
    ['verify data', 1, /directory.*-R/],
    ['verify data/z.ccr --bind-ids', 2, /needs -R/],
    ['decrypt -R data -o -', 2, /directory/],
    ['decrypt -R data src -o out', 2, /one/],
    ['decrypt -R data --salvage', 2, /cannot be used with/],
    ['decrypt -R s3://bucket/prefix', 2, /-o/],
  ]) {
    t.match(await runCommand(`${line} -k key`), { code, stderr }, line)
  }
})
