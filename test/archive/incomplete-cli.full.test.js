// The exit codes for archives that lack data.

import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import t from 'tap'
import { decrypt, encrypt } from '../../lib/index.js'
import { createFaultOptions, writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createSeededBytes, MiB } from '../support/common.js'
import { buildIndexedTar } from './support.js'

t.setTimeout(300_000)

for (const flags of [[], ['--compress'], ['--zstd']]) {
  t.test(`decrypt writes all of an incomplete archive, and exits with 5 [${flags}]`, async (t) => {
    const { run, directory, path, key } = createWorkspace(t)
    writeFileTree(directory, { 'd/a': 'a', 'd/b': createSeededBytes(3 * MiB) })
    fs.mkdirSync(path('backups'))
    const shrink = createFaultOptions({ on: 'read', path: 'd/b$', after: 1, effect: 'truncate', victim: 'd/b' })
    t.match(await run(['encrypt', 'd', '--keep-going', '-k', 'key', '-o', 'backups/a.ccr', ...flags], shrink), {
      code: 5,
    })
    const container = fs.readFileSync(path('backups/a.ccr'))
    const plaintext = Buffer.from(await decrypt(container, { key }))
    for (const [output, args, options] of [
      ['file', ['backups/a.ccr', '-o', 'file']],
      ['piped', ['-o', 'piped'], { input: container }],
      ['salvaged', ['backups/a.ccr', '--salvage', '-o', 'salvaged']],
      ['tree/a', ['-R', 'backups', '-o', 'tree']],
      ['executed', ['backups/a.ccr', '--exec', '--', 'sh', '-c', 'cat > executed']],
    ]) {
      t.match(
        await run(['decrypt', '-k', 'key', ...args], options),
        { code: 5, stderr: /"d\/b" .* archive is incomplete/s },
        output,
      )
      t.ok(fs.readFileSync(path(output)).equals(plaintext), output)
    }
    t.match(await run(['decrypt', '-k', 'key', 'backups/a.ccr', '--range', '0-9', '-o', 'range']), { code: 0 })
  })
}

t.test('decrypt accepts a changed file with --allow-changed, and returns any other tar', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const problems = [{ name: 'a', kind: 'changed', reason: 'CHANGED' }]
  const tar = await buildIndexedTar([
    { name: 'a', body: 'mixed' },
    { name: 'b', problems },
  ])
  for (const [plaintext, mode, flags, expected] of [
    [tar, undefined, [], { code: 5 }],
    [tar, undefined, ['--allow-changed'], { code: 0, stderr: /"a" may be out of date/ }],
    [tar, 0o644, [], { code: 0, stderr: /^$/ }],
    [tar.subarray(0, 600), undefined, [], { code: 0, stderr: /^$/ }],
  ]) {
    fs.writeFileSync(path('a.ccr'), await encrypt(plaintext, { key, metadata: { name: 'a.tar', mode } }))
    t.match(await run(['decrypt', 'a.ccr', '-f', '-k', 'key', ...flags]), expected)
    t.match(
      await run(['decrypt', '-o', 'piped', '-f', '-k', 'key', ...flags], { input: fs.readFileSync(path('a.ccr')) }),
      expected,
    )
    t.ok(fs.readFileSync(path('a')).equals(plaintext))
  }
})

for (const format of ['pax', 'gnu']) {
  t.test(`a later volume of a GNU tar is refused (${format})`, async (t) => {
    const { run, directory, path, key } = createWorkspace(t)
    writeFileTree(directory, { 'd/a': createSeededBytes(150_000), 'd/b': 'whole' })
    const args = [`--format=${format}`, '-cM', '-L', '100', '-f', '1.tar', '-f', '2.tar', 'd/a', 'd/b']
    execFileSync('tar', args, { cwd: directory, stdio: 'pipe' })
    fs.writeFileSync(path('2.ccr'), await encrypt(fs.readFileSync(path('2.tar')), { key }))
    for (const command of [['list'], ['verify'], ['extract', '-C', 'out']])
      t.match(await run([...command, '2.ccr', '-k', 'key']), { code: 4, stderr: /earlier volume/ }, command[0])
    const entries = fs.readdirSync(path('out'), { recursive: true, withFileTypes: true })
    t.same(
      entries.filter((entry) => entry.isFile()).map(({ name }) => name),
      ['b'],
    )
  })
}
