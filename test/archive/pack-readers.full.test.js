// Other programs read what the writer adds to a plain tar, and git agrees about ignore files.

import { execFileSync, spawnSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { encodeHeader } from '../../lib/archive/tar/encode-entry.js'
import { decrypt, parseKey } from '../../lib/index.js'
import { writeFileTree } from '../support/backups.js'
import { computeSha256, MiB, createSeededBytes, createTempDirectory } from '../support/common.js'
import { readFixture } from '../support/fixtures.js'
import {
  generateFiles,
  listArchivePaths,
  createCompressibleBytes,
  encryptWithTestKey,
  packToBuffer,
} from './support.js'

t.setTimeout(300_000)
const run = (command, args, options) => spawnSync(command, args, { encoding: 'utf8', ...options })
const PYTHON_COUNT = 'import sys, tarfile; print(sum(1 for _ in tarfile.open(sys.argv[1], sys.argv[2])))'

for (const name of ['attributes.tar', 'attributes.tar.gz']) {
  t.test(`other tars read ${name}, and one that drops the ACL grants no more`, async (t) => {
    const root = createTempDirectory(t)
    const { entries, digests } = JSON.parse(readFixture('archives/attributes.json'))
    const archive = join(root, name)
    fs.writeFileSync(
      archive,
      await decrypt(readFixture(`archives/${name}.ccr`), { key: parseKey(String(readFixture('archives/key'))) }),
    )
    for (const tar of ['tar', 'bsdtar']) {
      const outputDirectory = join(root, tar)
      fs.mkdirSync(outputDirectory)
      t.match(
        run(tar, ['-xpf', archive, '--no-acls', '--exclude', 'null', '-C', outputDirectory]),
        { status: 0, stderr: /^$/ },
        tar,
      )
      t.same(fs.readdirSync(outputDirectory), ['tree'])
      for (const [file, expectedDigest] of Object.entries(digests))
        t.equal(computeSha256(fs.readFileSync(join(outputDirectory, 'tree', file))), expectedDigest)
      t.equal(fs.statSync(join(outputDirectory, 'tree/shared')).mode & 0o777, 0o600)
    }
    t.match(run('python3', ['-c', PYTHON_COUNT, archive, 'r']), { status: 0, stdout: `${entries.length}\n` })
  })
}

t.test('other tars restore sparse files under long names, and under names that are not UTF-8', async (t) => {
  const root = createTempDirectory(t)
  const names = ['n'.repeat(200), Buffer.from('naïve').toString('latin1'), 'caf\xe9']
  const toRawPath = (directory, name) => Buffer.from(`${root}/${directory}/${name}`, 'latin1')
  writeFileTree(root, { 'd/': '', 'tar/': '', 'bsdtar/': '' })
  for (const name of names) {
    fs.writeFileSync(toRawPath('d', name), createSeededBytes(5000))
    fs.truncateSync(toRawPath('d', name), MiB)
  }
  const input = await packToBuffer(join(root, 'd'))
  t.ok(input.length < MiB)
  for (const tar of ['tar', 'bsdtar']) {
    const options = { input, env: { ...process.env, LC_ALL: 'C.UTF-8' } }
    t.match(run(tar, ['-xf', '-', '-C', join(root, tar)], options), { status: 0, stderr: /^$/ }, tar)
    for (const name of names)
      t.ok(fs.readFileSync(toRawPath(`${tar}/d`, name)).equals(fs.readFileSync(toRawPath('d', name))))
  }
})

t.test('other tars keep names that differ only in Unicode normalization', async (t) => {
  const root = createTempDirectory(t)
  const [composed, decomposed] = ['caf\u00e9', 'cafe\u0301']
  const files = { [composed]: 'NFC', [decomposed]: 'NFD', [`${decomposed}.sparse`]: 'sparse' }
  writeFileTree(root, { 'd/': '', 'tar/': '', 'bsdtar/': '' })
  writeFileTree(join(root, 'd'), files)
  fs.truncateSync(join(root, 'd', `${decomposed}.sparse`), MiB)
  fs.symlinkSync(decomposed, join(root, 'd/symlink'))
  fs.linkSync(join(root, 'd', decomposed), join(root, 'd/hardlink'))
  const computeDigests = (directory) =>
    fs.readdirSync(directory).map((name) => [name, computeSha256(fs.readFileSync(join(directory, name)))])
  const options = { input: await packToBuffer(join(root, 'd')), env: { ...process.env, LC_ALL: 'C.UTF-8' } }
  for (const tar of ['tar', 'bsdtar']) {
    t.match(run(tar, ['-xf', '-', '-C', join(root, tar)], options), { status: 0, stderr: /^$/ }, tar)
    t.same(computeDigests(join(root, tar, 'd')), computeDigests(join(root, 'd')), tar)
  }
})

t.test('other tars skip a sparse file with more than 8 GiB of data', async (t) => {
  const archive = join(createTempDirectory(t), 'huge.tar')
  const GiB = 2 ** 30
  const fields = { type: 'file', mode: 0o600, mtime: 0, target: '', user: '', group: '' }
  const header = encodeHeader({ ...fields, name: 'huge', size: 20 * GiB, runs: [GiB, 9 * GiB] })
  fs.writeFileSync(archive, header)
  fs.truncateSync(archive, header.length + 9 * GiB)
  fs.appendFileSync(archive, Buffer.concat([encodeHeader({ ...fields, name: 'after', size: 0 })], 1536))
  for (const tar of ['tar', 'bsdtar']) {
    t.match(run(tar, ['-tvf', archive]), { status: 0, stdout: / 21474836480 .* huge\n.* after\n$/ }, tar)
  }
  t.match(run('python3', ['-c', PYTHON_COUNT, archive, 'r']), { stdout: '2\n' })
})

t.test("Python's streaming tarfile reads a compressed archive completely or raises ReadError", async (t) => {
  for (const [count, contents] of [
    [3, 'small'],
    [2000, ''],
    [2000, createCompressibleBytes(512)],
    [2000, createCompressibleBytes(300)],
  ]) {
    const root = createTempDirectory(t)
    writeFileTree(
      join(root, 'd'),
      generateFiles(count, () => contents),
    )
    const archive = join(root, 'd.tar.gz')
    fs.writeFileSync(archive, await packToBuffer(join(root, 'd'), { compress: { level: 1 } }))
    const expectedCount = `${1 + count + Math.ceil(count / 50)}\n`
    t.match(run('python3', ['-c', PYTHON_COUNT, archive, 'r:gz']), { status: 0, stdout: expectedCount })
    const { status, stdout, stderr } = run('python3', ['-c', PYTHON_COUNT, archive, 'r|gz'])
    t.ok(status === 0 ? stdout === expectedCount : /ReadError/.test(stderr), `${status}: ${stdout}`)
  }
})

t.test('ignore files exclude the same files as git', async (t) => {
  const ASCII_RULES = 'a b/ /c *.x !a !b/ !*.x a/b **/c b/** !c * !*/ [ab].x a/*'.split(' ')
  // Git matches bytes, and does not normalize Unicode. The last byte of "\u00e0" is a space in Latin-1.
  const BYTE_RULES =
    '? ?? !? !?? ?.x ??.x [\u00e9] [\u00e9]? [!a].x ![!a][!a] [\u00e0-\u00ff]* \u00e9 e\u0301 !e\u0301 \u00e0 ?/c ??/c'
  const directories = ['', 'a/', 'b/', 'a/b/', 'b/a/', 'a/b/a/', 'a/b/b/', '\u00fc/']
  const fileNames = ['c', 'a.x', 'd.x', 'e', '\u00e9', 'e\u0301', '\u00e9.x', '\u00e0', '\u65e5']
  const files = directories.flatMap((directory) => fileNames.map((name) => directory + name))
  for (let seed = 0; seed < 80; seed++) {
    const RULES = seed < 40 ? ASCII_RULES : BYTE_RULES.split(' ')
    const root = join(createTempDirectory(t), 'd')
    writeFileTree(root, Object.fromEntries(files.map((name) => [name, ''])))
    for (const [index, directory] of directories.slice(0, 4).entries()) {
      const rules = [...createSeededBytes(3, 4 * seed + index)].map((byte) => RULES[byte % RULES.length])
      fs.writeFileSync(join(root, directory, '.gitignore'), rules.join('\n'))
    }
    fs.symlinkSync('../../.gitignore', join(root, 'b/a/.gitignore'))
    const names = await listArchivePaths(
      await encryptWithTestKey(await packToBuffer(root, { ignoreFiles: ['.gitignore'] })),
    )
    const runGit = (...args) => execFileSync('git', args, { cwd: root, encoding: 'utf8', stdio: 'pipe' })
    runGit('init', '-q')
    const expected = runGit('ls-files', '-z', '--others', '--exclude-per-directory=.gitignore').split('\0')
    t.same(
      files.filter((name) => names.includes(`d/${name}`)),
      files.filter((name) => expected.includes(name)),
      `seed ${seed}`,
    )
  }
})
