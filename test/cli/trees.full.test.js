import fs from 'node:fs'
import t from 'tap'
import { generateKey } from '../../lib/index.js'
import { parseJsonLines, listTreePaths, writeFileTree } from '../support/backups.js'
import { SILENT_SUCCESS } from '../support/cli.js'
import { flipBit, assertSameBytes } from '../support/common.js'
import { FILES, setUpTree } from './support/trees.js'

t.jobs = 2
t.setTimeout(300_000)

t.test('verify -R and decrypt -R, with totals', async (t) => {
  const { runCommand, path } = await setUpTree(t, { bindIds: true })
  t.match(await runCommand('verify -R data/ -k key --bind-ids'), SILENT_SUCCESS, 'a successful scrub prints nothing')
  t.match(await runCommand(`inspect -R data --fail-if-key ${await generateKey().id()}`), SILENT_SUCCESS)
  t.match(await runCommand('verify -R data -k key'), { code: 3, stdout: /3 failed/ })
  t.match(await runCommand('decrypt -R data -k key --bind-ids -o new/out'), { code: 0, stdout: /^3 decrypted/ })
  t.same(listTreePaths(path('new/out')), listTreePaths(path('src')))
  assertSameBytes(t, fs.readFileSync(path('new/out/films/b.mp4')), FILES['films/b.mp4'])
  t.match(await runCommand('decrypt -R data -k key --bind-ids -o new/out'), { code: 1, stderr: /Add -f/ })

  fs.writeFileSync(path('data/films/b.mp4.ccr'), flipBit(fs.readFileSync(path('data/films/b.mp4.ccr')), 100_000))
  const { code, stdout, stderr } = await runCommand('verify -R data -k key --bind-ids --json')
  t.equal(code, 4)
  t.match(stderr, 'data/films/b.mp4.ccr: damaged: plaintext bytes 65536-131071')
  t.match(parseJsonLines(stdout), [
    { input: 'data/a.txt.ccr', ok: true, size: 4 },
    { input: 'data/films/b.mp4.ccr', ok: false, damaged: [{ start: 65536, end: 131071 }] },
    { input: 'data/z.ccr', ok: true },
    { input: 'data', ok: false, verified: 2, failed: 1 },
  ])
  t.match(await runCommand('decrypt -R data -k key --bind-ids'), { code: 4, stdout: /^2 decrypted.*1 failed/ })
  t.same(listTreePaths(path('data')), ['a.txt', 'a.txt.ccr', 'films', 'films/b.mp4.ccr', 'z', 'z.ccr'])
})

t.test('decrypt -R replaces no key file', async (t) => {
  const { runCommand, path, key } = await setUpTree(t)
  fs.renameSync(path('data/z.ccr'), path('data/key.ccr'))
  t.match(await runCommand('decrypt -R data -k key -f -o .'), { code: 2, stdout: /^2 decrypted/ })
  t.match(fs.readFileSync(path('key'), 'utf8'), key.export())
})

t.test('a key is revoked, and inspect confirms it without a secret', async (t) => {
  const { runCommand, path, key, revokedKeyId: id } = await setUpTree(t)
  for (const name of ['revoked.pub', id.toUpperCase(), fs.readFileSync(path('revoked.pub'), 'utf8').trim()]) {
    t.match(await runCommand(`inspect -R data --fail-if-key ${name}`), {
      code: 1,
      stderr: `z.ccr: It still opens with ${id}`,
    })
  }
  t.match(await runCommand(`inspect data/z.ccr --json --fail-if-key ${id}`), { code: 1, stdout: /KEY_FOUND/ })
  await runCommand('rekey data/z.ccr -k key --remove revoked.pub')
  t.match(await runCommand('rekey -R data -k key --remove revoked.pub'), {
    code: 0,
    stdout: /^2 rekeyed, 1 needed no change/,
  })
  t.match(await runCommand('inspect -R data --fail-if-key revoked.pub -q'), SILENT_SUCCESS)
  t.match(await runCommand('inspect -R data'), {
    code: 0,
    stdout: `data/z.ccr: 0 B, opens with ${await key.id()}\n3 inspected`,
  })
  t.match(await runCommand('verify -R data -k revoked.key'), { code: 3, stdout: /^0 verified/ })

  writeFileTree(path('data'), { 'old.bak': '', 'empty.ccr': '' })
  const inconclusiveResult = await runCommand('inspect -R data --fail-if-key revoked.pub')
  t.match(inconclusiveResult, { code: 4, stderr: /empty.ccr[^]*old.bak" is not a container/ })
})

t.test('import with one recipient fewer warns, and with -f removes the key', async (t) => {
  const { runCommand } = await setUpTree(t)
  const stderr = /^chunkcrypt: warning: A key that was not given \(\w{16}\) still opens 3 .*-f.*\n$/
  t.match(await runCommand('import src data -k key'), { code: 0, stdout: /3 up to date/, stderr })
  t.match(await runCommand('import src data -k key -f'), { code: 0, stdout: /^3 imported/, stderr: /^$/ })
  t.match(await runCommand('verify -R data -k revoked.key'), { code: 3, stdout: /^0 verified/ })
})

t.test('inspect shows when a dump was written, and a rekey does not change that', async (t) => {
  const { runCommand, run } = await setUpTree(t)
  const before = Date.now()
  await run(['encrypt', '-k', 'key', '-o', 'data/dump.enc'], { input: 'rows' })
  const after = Date.now()
  await runCommand('rekey -R data -k key --add revoked.pub')
  const [, time] = /^ {2}modified (.*)$/m.exec((await runCommand('inspect data/dump.enc -k revoked.key')).stdout)
  t.ok(Date.parse(time) >= before && Date.parse(time) <= after, time)
  t.match((await runCommand('inspect -R data -k key')).stdout, `data/dump.enc: 4 B, modified ${time}, opens with`)
})
