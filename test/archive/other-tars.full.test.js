import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import zlib from 'node:zlib'
import * as fc from 'fast-check'
import t from 'tap'
import { verifyContents } from '../../lib/archive/verify-contents.js'
import { writeFileTree, writeEdgeCaseTree, snapshotTree } from '../support/backups.js'
import { BIN, startProcess, createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'
import {
  key,
  COMPRESSIONS,
  extractToBuffer,
  extractToTempDirectory,
  generateFiles,
  listArchivePaths,
  encryptWithTestKey,
  packToBuffer,
} from './support.js'

t.setTimeout(900_000)
const KEY = ['-k', 'key']
const runTar = (cwd, args, input) => startProcess('tar', args, { cwd, input }).done

t.test('the system tar extracts a chunkcrypt archive', async (t) => {
  const { run, path, directory } = createWorkspace(t)
  writeEdgeCaseTree(path('tree'))
  execFileSync('mkfifo', [path('tree/pipe')])
  t.match(await run(['encrypt', 'tree', ...KEY]), { code: 0 })
  t.match(await run(['decrypt', 'tree.tar.ccr', ...KEY]), { code: 0 })
  fs.mkdirSync(path('out'))
  const { code, stderr } = await runTar(directory, ['-xpf', 'tree.tar', '-C', 'out'])
  t.equal(code, 0)
  t.same(
    stderr.split('\n').filter((line) => line && !line.includes('time stamp')),
    [],
  )
  t.strictSame(snapshotTree(path('out/tree')), snapshotTree(path('tree')))
  t.match(await run(['extract', 'tree.tar.ccr', '-C', 'ours', ...KEY]), { code: 0, stderr: /^$/ })
  t.strictSame(snapshotTree(path('ours/tree')), snapshotTree(path('tree')))
})

for (const format of [[], ['--format=pax']]) {
  t.test(`extract reads the output of the system tar ${format}`, async (t) => {
    const { run, path, directory } = createWorkspace(t)
    writeEdgeCaseTree(path('tree'))
    const { bytes } = await runTar(directory, [...format, '-cf', '-', '-C', 'tree', '.'])
    t.match(await run(['encrypt', '-o', 'a.ccr', ...KEY], { input: bytes }), { code: 0 })
    t.match(await run(['extract', 'a.ccr', '-C', 'out', ...KEY]), { code: 0, stderr: /^$/ })
    t.strictSame(snapshotTree(path('out')), snapshotTree(path('tree')))
    for (const name of ['large.bin', 'same.bin']) {
      t.match(await run(['extract', 'a.ccr', name, '-C', name, ...KEY]), { code: 0 })
      t.equal(snapshotTree(path(name))[`./${name}`].contents, snapshotTree(path('tree'))['./large.bin'].contents)
    }
  })
}

t.test('ustar names that are split in two are joined', async (t) => {
  const { run, path } = createWorkspace(t)
  const name = `${'a'.repeat(90)}/${'b'.repeat(90)}`
  writeFileTree(path('d'), { [name]: 'x' })
  await run(['encrypt', '--exec', '-o', 'a.ccr', ...KEY, '--', 'tar', '--format=ustar', '-cf', '-', `d/${name}`])
  t.equal((await run(['list', 'a.ccr', ...KEY])).stdout, `d/${name}\n`)
})

/** Runs `commandLine` and returns its stdout. Throws on failure. */
function runCommand(commandLine, cwd, input) {
  const [program, ...args] = commandLine.split(' ')
  return execFileSync(program, args, {
    cwd,
    input,
    maxBuffer: 2 ** 28,
    stdio: 'pipe',
    env: { ...process.env, LC_ALL: 'C.UTF-8' },
  })
}

/** Writes runs of bytes at these positions, with holes between them. */
function writeSparse(path, positions, size) {
  const fd = fs.openSync(path, 'w')
  for (const position of positions) fs.writeSync(fd, createSeededBytes(700, position), 0, 700, position)
  if (size !== undefined) fs.ftruncateSync(fd, size)
  fs.closeSync(fd)
}

const WRITERS = [
  'tar --format=gnu -S',
  'tar --format=oldgnu',
  'tar --format=gnu -V Monday -z',
  'tar --format=pax -S --sparse-version=0.0',
  'tar --format=pax -S --sparse-version=0.1',
  'tar --format=pax -S -V Monday',
  'tar --format=gnu -G',
  'bsdtar',
  'bsdtar --format=pax -z',
  'bsdtar --format=gnutar',
]

/** The lengths cluster where a name fills a field of the header, so that slashes fall on its edges. */
const part = fc
  .tuple(
    fc.constantFrom('a', 'b', ' ', '\\', '日', '\n', '-'),
    fc.constantFrom(1, 2, 7, 47, 48, 49, 54, 96, 97, 98, 99, 100, 153, 155),
  )
  .map(([letter, length]) => letter.padEnd(length, 'x'))
const item = fc.record({
  parts: fc.array(part, { minLength: 1, maxLength: 4 }),
  kind: fc.constantFrom('file', 'file', 'file', 'folder', 'symlink', 'hardlink', 'sparse'),
  size: fc.constantFrom(0, 1, 511, 512, 513, 1024, 70_000, 300_000),
  mode: fc.constantFrom(0o600, 0o644, 0o755, 0o444),
  time: fc.integer({ min: 1, max: 2 ** 32 }),
})
const trees = fc.array(item, { minLength: 4, maxLength: 25, size: 'max' })

function createItems(root, items) {
  let lastFile
  for (const [index, { parts, kind, size, mode, time }] of items.entries()) {
    const path = `${join(root, ...parts)}.${index}`
    fs.mkdirSync(kind === 'folder' ? path : join(path, '..'), { recursive: true })
    if (kind === 'symlink') fs.symlinkSync(parts.join('/'), path)
    else if (kind === 'hardlink' && lastFile) fs.linkSync(lastFile, path)
    else if (kind !== 'folder') {
      const runs = Array.from({ length: size % 37 }, (_, run) => (run + (index % 2)) * 16_384)
      if (kind === 'sparse') writeSparse(path, runs, index % 3 ? MiB : undefined)
      // Leading zeros look like the end marker to a reader at the wrong offset.
      else fs.writeFileSync(path, createSeededBytes(size, index).fill(0, 0, Math.min(size, 1024)))
      fs.chmodSync((lastFile = path), mode)
    }
    fs.lutimesSync(path, time, time)
  }
}

/** Runs `check` on `runs` seeded trees. Each tree is `t` in the directory passed to `check`. */
const checkRandomTrees = (t, runs, check) =>
  t.resolves(
    fc.assert(
      fc.asyncProperty(trees, async (items) => {
        const directory = createTempDirectory(t)
        createItems(join(directory, 't'), items)
        await check(directory, snapshotTree(join(directory, 't')))
      }),
      { ...getFuzzSettings(runs), endOnFailure: true },
    ),
  )

for (const writer of WRITERS) {
  t.test(`the output of "${writer}" round-trips`, (t) =>
    checkRandomTrees(t, 8, async (directory, expected) => {
      const container = await encryptWithTestKey(runCommand(`${writer} -cf - t`, directory))
      const { directory: outputDirectory, errors, warnings } = await extractToTempDirectory(t, container)
      t.strictSame([errors, warnings, snapshotTree(join(outputDirectory, 't'))], [[], [], expected])
      t.equal((await listArchivePaths(container)).length, Object.keys(expected).length)
      await t.resolves(verifyContents(container, { key }))
    }),
  )
}

for (const [kind, compress] of COMPRESSIONS) {
  t.test(`GNU tar and bsdtar extract a chunkcrypt archive and ignore its index (${kind})`, (t) =>
    checkRandomTrees(t, 12, async (directory, expected) => {
      const input = await packToBuffer(join(directory, 't'), { compress })
      for (const reader of ['tar', 'bsdtar']) {
        const cwd = createTempDirectory(t)
        const args = [
          '-xpf',
          '-',
          ...(compress ? [`--${kind}`] : []),
          ...(reader === 'tar' ? ['--warning=no-timestamp'] : []),
        ]
        const { code, stderr } = await startProcess(reader, args, { cwd, input, env: { LC_ALL: 'C.UTF-8' } }).done
        t.strictSame([code, stderr, fs.readdirSync(cwd), snapshotTree(join(cwd, 't'))], [0, '', ['t'], expected])
      }
    }),
  )
}

t.test('piping into tar succeeds for a large index', async (t) => {
  const { run, directory } = createWorkspace(t)
  writeFileTree(
    join(directory, 'd'),
    Object.fromEntries(Array.from({ length: 2500 }, (_, index) => [createSeededBytes(100, index).toString('hex'), ''])),
  )
  await run(['encrypt', 'd', ...KEY])
  await run(['encrypt', 'd', '--compress', ...KEY])
  await run(['encrypt', 'd', '--zstd', ...KEY])
  for (const [name, reader] of [
    ['d.tar.ccr', 'tar -t'],
    ['d.tar.ccr', 'tar -ti'],
    ['d.tar.ccr', 'bsdtar -tf -'],
    ['d.tar.gz.ccr', 'tar -tz'],
    ['d.tar.gz.ccr', 'gunzip | tar -t'],
    ['d.tar.gz.ccr', 'bsdtar -tf -'],
    ['d.tar.zst.ccr', 'tar -t --zstd'],
    ['d.tar.zst.ccr', 'zstd -d | tar -t'],
    ['d.tar.zst.ccr', 'bsdtar -tf -'],
  ]) {
    const line = `"$0" "$1" decrypt ${name} -k key -o - | ${reader} | wc -l`
    const result = await startProcess('bash', ['-o', 'pipefail', '-c', line, process.execPath, BIN], { cwd: directory })
      .done
    t.match(result, { code: 0, stdout: /^ *2501\n$/, stderr: /^$/ }, reader)
  }
})

t.test('the listing is correct after GNU tar appends or deletes an entry', async (t) => {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { ...generateFiles(3, (index) => createSeededBytes(40_000, index)), added: 'added' })
  const names = ['part-0', ...[0, 1, 2].map((index) => `part-0/file-${index}.txt`)]
  for (const [change, expected] of [
    ['-rf a.tar added', [...names, 'added']],
    [`--delete -f a.tar ${names[1]}`, names.toSpliced(1, 1)],
  ]) {
    fs.writeFileSync(join(directory, 'a.tar'), await packToBuffer(join(directory, 'part-0')))
    runCommand(`tar ${change}`, directory)
    const container = await encryptWithTestKey(fs.readFileSync(join(directory, 'a.tar')))
    t.same(await listArchivePaths(container), expected)
    assertSameBytes(t, await extractToBuffer(container, { paths: [names[2]] }), createSeededBytes(40_000, 1))
  }
})

t.test('GNU tar deletes only the named entry, at every alignment of the last record', async (t) => {
  const directory = createTempDirectory(t)
  for (let fileCount = 60; fileCount < 100; fileCount += 3) {
    const files = Array.from({ length: fileCount }, (_, index) => [`t/${index}`, 'a'.repeat(index * 7)])
    writeFileTree(directory, Object.fromEntries(files))
    for (const compress of [false, true]) {
      const bytes = await packToBuffer(join(directory, 't'), { compress })
      fs.writeFileSync(join(directory, 'a.tar'), compress ? runCommand('gzip -d', directory, bytes) : bytes)
      runCommand('tar --delete -f a.tar t/0', directory)
      t.equal(String(runCommand('tar -tf a.tar', directory)).trim().split('\n').length, fileCount)
    }
  }
})

t.test('exclusions agree with GNU tar', async (t) => {
  const directory = createTempDirectory(t)
  const files = ['.a.log', 'a.log', 'a/b/c.log', 'a/b.txt', 'ab/b', 'b/a/b', 'b(1)/a+', 'x]/{a,b}']
  writeFileTree(join(directory, 't'), Object.fromEntries(files.map((name) => [name, ''])))
  const token = fc.constantFrom(
    '*',
    '*',
    '**',
    'a',
    'b',
    '/b',
    'a/',
    '.log',
    '.*',
    '[ab]',
    '(1)',
    '+',
    '{a,b}',
    ']',
    't/',
  )
  const patterns = fc.array(token, { minLength: 1, maxLength: 3 }).map((tokens) => tokens.join(''))
  // Here a pattern may end in a slash or have two in a row, and never leaves out the directory itself.
  const comparable = patterns.filter((pattern) => !/^\/|\/\/|\/$|^\*+$/.test(pattern))
  const property = fc.asyncProperty(comparable, async (pattern) => {
    const expected = await listArchivePaths(
      await encryptWithTestKey(runCommand(`tar --sort=name --exclude=${pattern} -cf - t`, directory)),
    )
    const actual = await listArchivePaths(
      await encryptWithTestKey(await packToBuffer(join(directory, 't'), { exclude: [pattern] })),
    )
    return expected.join() === actual.join()
  })
  await t.resolves(fc.assert(property, getFuzzSettings(150)))
})

t.test('a sparse file keeps its holes, and -O writes them as zeros', async (t) => {
  const directory = createTempDirectory(t)
  writeSparse(
    join(directory, 'disk.img'),
    Array.from({ length: 90 }, (_, index) => (index + 1) * 2 ** 17),
    16 * MiB,
  )
  for (const writer of WRITERS.filter((line) => / -S|^bsdtar$/.test(line))) {
    const container = await encryptWithTestKey(runCommand(`${writer} -cf - disk.img`, directory))
    const { size, blocks } = fs.statSync(join((await extractToTempDirectory(t, container)).directory, 'disk.img'))
    t.ok(size === 16 * MiB && blocks * 512 < 8 * MiB, writer)
    assertSameBytes(t, await extractToBuffer(container), fs.readFileSync(join(directory, 'disk.img')))
  }
})

t.test('verify checks a tar whose first header has no magic number', async (t) => {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { 't/a': createSeededBytes(100_000) })
  const verifyPlaintext = async (plaintext) => verifyContents(await encryptWithTestKey(plaintext), { key })
  for (const writer of ['tar --label=weekly', 'tar --format=v7', 'bsdtar --format=v7']) {
    const tar = runCommand(`${writer} -cf - t`, directory)
    await t.resolves(verifyPlaintext(tar), writer)
    await t.rejects(verifyPlaintext(tar.subarray(0, 50_000)), { code: 'BAD_ARCHIVE', message: /truncated/ }, writer)
    await t.rejects(
      verifyPlaintext(Buffer.concat([tar, tar])),
      { code: 'BAD_ARCHIVE', message: /after the end/ },
      writer,
    )
  }
  for (const length of [200, 5000])
    await t.resolves(verifyPlaintext(Buffer.alloc(length, '1')), `${length} octal digits are not a tar`)
})

t.test('extract reads the v7 format and zstd compression', async (t) => {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { 't/a': createSeededBytes(MiB), 't/empty/': '' })
  for (const writer of [
    'tar --format=v7',
    'bsdtar --format=v7',
    ...(zlib.zstdCompressSync ? ['tar --zstd', 'bsdtar --zstd'] : []),
  ]) {
    const { directory: outputDirectory, errors } = await extractToTempDirectory(
      t,
      await encryptWithTestKey(runCommand(`${writer} -cf - t`, directory)),
    )
    t.strictSame([errors, snapshotTree(join(outputDirectory, 't'))], [[], snapshotTree(join(directory, 't'))], writer)
  }
})
