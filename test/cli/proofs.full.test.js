// `compare`, `verify --max-age`, `--allow-changed` and `--keep-paths`, and what an exact restore needs of the CLI.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { decrypt, encryptFile, parseKey } from '../../lib/index.js'
import { inspectTree, IS_ROOT, runShell, writeAttributeTree } from '../archive/attribute-tree.js'
import { createFaultOptions, parseJsonLines, writeFileTree } from '../support/backups.js'
import { BIN, createWorkspace, startProcess } from '../support/cli.js'
import { createSeededBytes, flipBit, MiB } from '../support/common.js'
import { installCondaPackages } from '../support/conda.js'
import { readFixture } from '../support/fixtures.js'

t.setTimeout(600_000)
const PORTABLE = { env: { CHUNKCRYPT_NATIVE: '0' } }
const HOUR_MS = 3_600_000

/** Its `run` takes the arguments as one string, and adds the key. */
function createKeyedWorkspace(t, files = {}) {
  const workspace = createWorkspace(t)
  writeFileTree(workspace.directory, files)
  return { ...workspace, run: (line, options) => workspace.run([...line.split(' '), '-k', 'key'], options) }
}

t.test('compare accepts a source and its restore, and names each difference', async (t) => {
  const { directory, run } = createKeyedWorkspace(t)
  writeAttributeTree(directory)
  await run('encrypt t')
  await run(`extract t.tar.ccr -C out${IS_ROOT ? ' --same-owner' : ''}`)
  t.same(inspectTree(join(directory, 'out')), inspectTree(directory))
  t.match(await run('compare t.tar.ccr'), { code: 0, stdout: /^\d+ compared, 0 differ, 0 failed\n$/ })
  t.match(await run('compare t.tar.ccr -C out -q'), { code: 0, stdout: /^$/, stderr: /^$/ })
  t.match(await run('compare t.tar.ccr', PORTABLE), { code: 1, stderr: /ACLs were not compared.*--no-xattrs/ })
  t.match(await run('compare t.tar.ccr -C none'), { code: 2, stderr: /"none" is not one/ })

  runShell('setfacl -m u:nobody:r denied && setfacl -k team/below', join(directory, 'out/t'))
  const stdout = /^t\/denied: differs in attributes\nt\/team\/below: differs in attributes\n\d+ compared, 2 differ/
  t.match(await run('compare t.tar.ccr -C out'), { code: 1, stdout })
  t.match(await run('compare t.tar.ccr t/team --no-xattrs -C out'), { code: 0 })
  t.match(parseJsonLines((await run('compare t.tar.ccr t/denied -C out --json')).stdout), [
    { ok: false, entries: 1, differences: [{ path: 't/denied', kinds: ['attributes'] }] },
  ])
})

t.test('--keep-paths keeps the names, and inspect shows the sources either way', async (t) => {
  const { directory, run } = createKeyedWorkspace(t, { 'etc/a': 'a', 'var/www/b': 'b' })
  const source = join(fs.realpathSync(directory), 'var/www')
  await run('encrypt etc var/www -o short.ccr')
  t.match((await run('inspect short.ccr')).stdout, `source   "${source}", stored as "www"\n`)
  await run('encrypt etc var/www --keep-paths -o long.ccr')
  t.equal(
    (await run('list long.ccr')).stdout,
    String(runShell('tar c --no-recursion etc etc/a var var/www var/www/b | tar t', directory)),
  )
  t.match((await run('inspect long.ccr')).stdout, `source   "${source}", stored as "var/www"\n`)
  t.match(await run('compare long.ccr'), { code: 0 })
})

t.test('the sources of very many inputs do not exceed the limit on metadata', async (t) => {
  const names = Array.from({ length: 300 }, (_, index) => `${'d'.repeat(200)}${index}/`)
  const { run } = createKeyedWorkspace(t, Object.fromEntries(names.map((name) => [name, ''])))
  t.match(await run(`encrypt ${names.join(' ')} -o all.ccr`), { code: 0 })
  const [{ metadata }] = parseJsonLines((await run('inspect all.ccr --json')).stdout)
  t.equal(metadata.user.sources.length + metadata.user.omittedSources, 300)
})

t.test('--max-age counts only the authenticated time of an intact backup', async (t) => {
  const { key, path, run } = createKeyedWorkspace(t, { 'old/': '', 'new/': '', 'empty/': '' })
  const write = (name, ageHours) =>
    encryptFile(Buffer.alloc(100), path(name), {
      key,
      metadata: ageHours === undefined ? {} : { modified: new Date(Date.now() - ageHours * HOUR_MS) },
    })
  await Promise.all([write('old/a.ccr', 50), write('old/b.ccr', 30), write('new/c.ccr', 1)])
  await Promise.all([write('old/undated.ccr'), write('old/future.ccr', -24)])
  t.match(await run('verify old/a.ccr new/c.ccr --max-age 26h'), { code: 0 })
  t.match(await run('verify -R old new --max-age 2d'), { code: 0 })
  const stderr = /future\.ccr" is dated .* in the future[^]*newest intact backup, "old\/b\.ccr", is dated/
  t.match(await run('verify -R new old --max-age 26h'), { code: 1, stderr })
  const startTime = Date.now()
  const tooOld = await run('verify old/a.ccr --max-age 36h')
  const checkTime = Date.parse(/--max-age requires (\S+) or later/.exec(tooOld.stderr)[1]) + 36 * HOUR_MS
  t.ok(startTime <= checkTime && checkTime <= Date.now(), 'the error states the exact cutoff')
  const { code, stdout } = await run('verify old/undated.ccr --max-age 1y --json')
  t.match([code, parseJsonLines(stdout).at(-1)], [1, { ok: false, code: 'TOO_OLD' }])
  t.match(await run('verify -R empty --max-age 1y'), { code: 1 })
  t.match(await run('verify new/c.ccr --max-age 26'), { code: 2 })
  const bytes = fs.readFileSync(path('new/c.ccr'))
  fs.writeFileSync(path('new/c.ccr'), flipBit(bytes, bytes.length - 20))
  t.match(await run('verify old/a.ccr new/c.ccr --max-age 26h'), { code: 4, stderr: /newest intact.*a\.ccr/ })
})

t.test('--allow-changed accepts a file that grew, and no file that is lost', async (t) => {
  const { path, run } = createKeyedWorkspace(t, { 'd/log': createSeededBytes(MiB), 'd/z': 'z', 'all/': '' })
  const createFault = (effect) => createFaultOptions({ on: 'read', path: 'd/log$', effect, victim: 'd/log' })
  const warned = { code: 0, stderr: /"d\/log" may be out of date/ }
  t.match(await run('encrypt d -o all/a.ccr --allow-changed', createFault('append')), warned)
  for (const command of ['verify all/a.ccr', 'verify -R all', 'extract all/a.ccr -C out -f']) {
    writeFileTree(path('out'), { 'd/log': 'earlier' })
    t.match(await run(command), { code: 5 }, command)
    t.match(await run(`${command} --allow-changed`), warned, command)
  }
  t.equal(fs.statSync(path('out/d/log')).size, MiB)
  t.match(await run('compare all/a.ccr -C out --allow-changed'), warned)

  t.match(await run('encrypt d -o lost.ccr', createFault('append')), { code: 1, stderr: /add --allow-changed/ })
  for (const effect of ['EIO', 'truncate']) {
    writeFileTree(path('d'), { log: createSeededBytes(MiB) })
    t.match(await run('encrypt d -o lost.ccr -f --allow-changed', createFault(effect)), { code: 1 })
    writeFileTree(path('d'), { log: createSeededBytes(MiB) })
    t.match(await run('encrypt d -o lost.ccr -f --allow-changed --keep-going', createFault(effect)), { code: 5 })
    for (const command of ['verify lost.ccr', `extract lost.ccr -C ${effect}`])
      t.match(await run(`${command} --allow-changed`), { code: 5 }, `${command} after ${effect}`)
  }
})

t.test('a file and a tree keep their times, rounded down without native calls', async (t) => {
  const { directory, path, run } = createKeyedWorkspace(t, { 'd/f': 'data' })
  runShell('touch -d @1700000000.999999999 d/f', directory)
  await run('encrypt d/f -o f.ccr', PORTABLE)
  await run('import d store')
  for (const [name, options, maxDeficit] of [
    ['native', {}, 0n],
    ['portable', PORTABLE, 1000n],
  ]) {
    await run(`decrypt f.ccr -o ${name}`, options)
    await run(`decrypt -R store -o ${name}-tree`, options)
    for (const output of [name, `${name}-tree/f`]) {
      const deficit = 1_700_000_000_999_999_999n - fs.statSync(path(output), { bigint: true }).mtimeNs
      t.ok(deficit >= 0n && deficit <= maxDeficit, `${output} is ${deficit} ns early`)
    }
  }
})

t.test('a file that is a mount point is left intact, and the error says so', async (t) => {
  const { directory, path, run } = createKeyedWorkspace(t, { 'd/f': 'new', host: 'old', 'out/d/f': '' })
  await run('encrypt d d/f')
  for (const command of ['decrypt d/f.ccr -o out/d/f -f', 'encrypt d/f -o out/d/f -f', 'extract d.tar.ccr -C out -f']) {
    const script = `mount --bind host out/d/f && exec "$0" "$1" ${command} -k key`
    const { done } = startProcess('unshare', ['-rm', 'sh', '-c', script, process.execPath, BIN], { cwd: directory })
    t.match(await done, { code: 1, stderr: /"out\/d\/f": it is a mount point/ }, command)
    t.same([fs.readFileSync(path('host'), 'utf8'), fs.readdirSync(path('out/d'))], ['old', ['f']])
  }
})

t.test('GNU tar and bsdtar 3.8 restore times, links, a lone default ACL and odd attribute names', async (t) => {
  const { path, run, key } = createKeyedWorkspace(t)
  const tar = await decrypt(readFixture('archives/exact.tar.gz.ccr'), {
    key: parseKey(String(readFixture('archives/key'))),
  })
  await encryptFile(tar, path('fixture.ccr'), { key })
  await run('extract fixture.ccr')
  await run('encrypt srv/exact -o new.ccr --exclude negative')
  await run('decrypt new.ccr -o new.tar')
  const describe =
    'stat -c "%n %a %h %.9Y" fraction link inherits; getfattr -n user.50% whole; getfattr -n user.a=b whole'
  for (const [index, program] of [
    'tar',
    join(installCondaPackages('bsdtar', ['libarchive>=3.8']), 'bsdtar'),
  ].entries()) {
    runShell(`mkdir ${index} && "${program}" --acls --xattrs -xpf new.tar -C ${index}`, path(''))
    t.equal(String(runShell(describe, path(`${index}/exact`))), String(runShell(describe, path('srv/exact'))), program)
  }
})
