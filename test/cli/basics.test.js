import assert from 'node:assert/strict'
import fs from 'node:fs'
import * as fc from 'fast-check'
import t from 'tap'
import { parseSize } from '../../lib/sizes.js'
import { decrypt, encrypt, password, readKeyFile } from '../../lib/index.js'
import { parseJsonLines } from '../support/backups.js'
import { BIN, startProcess, createWorkspace, SILENT_SUCCESS } from '../support/cli.js'
import { MINIMAL_ARGON2_COST, CIPHERS, MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { getFuzzSettings } from '../support/seeded.js'

t.setTimeout(300_000)

t.test('a file round-trips with its mtime and mode, and nothing is printed', async (t) => {
  const { path, run } = createWorkspace(t)
  const data = createSeededBytes(3 * MiB)
  fs.writeFileSync(path('a.mp4'), data)
  fs.chmodSync(path('a.mp4'), 0o4750)
  fs.utimesSync(path('a.mp4'), 1e9, 1e9)
  t.match(await run(['encrypt', 'a.mp4', '-k', 'key', '--chunk-size', '4k']), SILENT_SUCCESS)
  t.match(await run(['decrypt', 'a.mp4.ccr', '-k', 'key']), { code: 1, stderr: /already exists.*-f/ })
  fs.rmSync(path('a.mp4'))
  t.match(await run(['decrypt', 'a.mp4.ccr', '-k', 'key']), SILENT_SUCCESS)
  assertSameBytes(t, fs.readFileSync(path('a.mp4')), data)
  const { mode, mtimeMs } = fs.statSync(path('a.mp4'))
  t.same([mode & 0o7777, mtimeMs], [0o750, 1e12])

  t.match(await run(['verify', 'a.mp4.ccr', '-k', 'key']), { code: 0, stdout: 'a.mp4.ccr: OK' })
  const [infoWithoutKey] = parseJsonLines((await run(['inspect', 'a.mp4.ccr', '--json'])).stdout)
  t.match(infoWithoutKey, { chunkSize: 4096, size: data.length, authenticated: false, metadata: undefined })
  const [infoWithKey] = parseJsonLines((await run(['inspect', 'a.mp4.ccr', '--json', '-k', 'key'])).stdout)
  t.same(infoWithKey.metadata, { name: 'a.mp4', type: 'video/mp4', modified: '2001-09-09T01:46:40.000Z', mode: 0o750 })
})

t.test('pipes, redirects and ranges', async (t) => {
  const { directory, path, run } = createWorkspace(t)
  const data = createSeededBytes(2 * MiB + 3)
  for (const cipher of CIPHERS) {
    const sealed = await run(['encrypt', '-k', 'key', '--cipher', cipher, '--context', 'é'], { input: data })
    assertSameBytes(
      t,
      (await run(['decrypt', '-', '-k', 'key', '--context', 'é'], { input: sealed.bytes })).bytes,
      data,
    )
  }
  fs.writeFileSync(path('a'), data)
  const script = '"$@" encrypt -k key < a > a.ccr && "$@" decrypt -k key < a.ccr > b'
  await startProcess('sh', ['-c', script, 'sh', process.execPath, BIN], { cwd: directory }).done
  assertSameBytes(t, fs.readFileSync(path('b')), data)

  for (const [range, from, to] of [
    ['0-0', 0, 1],
    ['65535-65536', 65535, 65537],
    ['1m-', MiB],
    ['2m-9g', 2 * MiB],
  ]) {
    const args = ['decrypt', '-k', 'key', '--range', range]
    assertSameBytes(t, (await run([...args, 'a.ccr'])).bytes, data.subarray(from, to), range)
    assertSameBytes(
      t,
      (await run(args, { input: fs.readFileSync(path('a.ccr')) })).bytes,
      data.subarray(from, to),
      `${range} of a pipe`,
    )
  }
  t.match(await run(['decrypt', 'a.ccr', '-k', 'key', '--range', '3m-']), { code: 2, stderr: /only 2097155/ })
  t.match(await run(['encrypt', '-k', 'key'], { input: '' }), { code: 0, stderr: /warning: standard input was empty/ })
})

t.test('multiple files with unusual names are all processed, and the first failure sets the exit code', async (t) => {
  const { path, run } = createWorkspace(t)
  const names = ['-dash', 'sp ace', 'new\nline', '履歴 é', '$(x) "q"', 'n'.repeat(251)]
  for (const name of names) fs.writeFileSync(path(name), name)
  const { code, stdout } = await run(['encrypt', '-k', 'key', '--json', '--', 'absent', ...names])
  t.same(
    [code, parseJsonLines(stdout).map(({ input, ok }) => [input, ok])],
    [1, [['absent', false], ...names.map((name) => [name, true])]],
  )
  fs.mkdirSync(path('out'))
  t.equal((await run(['decrypt', '-k', 'key', '-o', 'out', '--', ...names.map((name) => `${name}.ccr`)])).code, 0)
  t.same(
    names.map((name) => fs.readFileSync(path(`out/${name}`), 'utf8')),
    names,
  )
  t.equal((await run(['verify', '-k', 'key', 'key', 'absent'])).code, 4)
})

t.test('metadata does not determine the output path, and its control characters are escaped', async (t) => {
  const { directory, key, path, run } = createWorkspace(t)
  fs.writeFileSync(
    path('a.ccr'),
    await encrypt('x', { key, metadata: { name: '../\x1b[2J\u202e', type: '\x9b', mode: 0o6777 } }),
  )
  await run(['decrypt', 'a.ccr', '-k', 'key'])
  t.same([fs.readdirSync(directory).sort(), fs.statSync(path('a')).mode & 0o7000], [['a', 'a.ccr', 'key'], 0])
  for (const json of [[], ['--json']]) {
    const { stdout } = await run(['inspect', 'a.ccr', '-k', 'key', ...json])
    t.match(stdout, '\\u001b[2J\\u202e')
    t.notMatch(stdout, /[^\n -~]/)
  }
})

t.test('keygen creates secret keys and key pairs, and does not overwrite a key file', async (t) => {
  const { path, run } = createWorkspace(t)
  await run(['keygen', '-o', 'new'])
  const text = fs.readFileSync(path('new'), 'utf8')
  t.equal(fs.statSync(path('new')).mode & 0o777, 0o600)
  t.match(await run(['keygen', '-o', 'new']), { code: 1 })
  t.equal(fs.readFileSync(path('new'), 'utf8'), text, 'a key is not replaced by accident')
  t.match((await run(['keygen'])).stdout, /^CCKEY1\w+\n$/)
  for (const kind of ['--pair', '--post-quantum']) {
    const publicKey = (await run(['keygen', kind, '-fo', 'pair'])).stdout.trim()
    const { bytes } = await run(['encrypt', '-r', publicKey], { input: 'hi' })
    t.equal(String(await decrypt(bytes, { key: await readKeyFile(path('pair')) })), 'hi')
    t.match(await run(['decrypt', '-r', publicKey], { input: bytes }), { code: 3, stderr: /private key/ })
  }
})

t.test('passwords from files and the environment, which flags override', async (t) => {
  const { key, path, run } = createWorkspace(t)
  const input = await encrypt('hi', { key: password(' café ', MINIMAL_ARGON2_COST) })
  const fileContents = [
    ' café ',
    ' café \n',
    '\ufeff café \r\n',
    ' cafe\u0301 \n',
    Buffer.from('\ufeff café \r\n', 'utf16le'),
  ]
  for (const text of fileContents) {
    fs.writeFileSync(path('pass'), text)
    t.match(await run(['decrypt', '--password-file', 'pass'], { input, env: { CHUNKCRYPT_PASSWORD: 'no' } }), {
      stdout: 'hi',
    })
  }
  fs.writeFileSync(path('pass'), Buffer.from(' café ', 'latin1'))
  t.match(await run(['decrypt', '--password-file', 'pass'], { input }), { code: 2, stderr: /UTF-8/ })
  t.match(await run(['decrypt'], { input, env: { CHUNKCRYPT_PASSWORD: ' café ', CHUNKCRYPT_KEY: key.export() } }), {
    stdout: 'hi',
  })
  t.match(await run(['decrypt', '-k', 'key'], { input, env: { CHUNKCRYPT_PASSWORD: ' café ' } }), { code: 3 })
  t.match(await run(['decrypt', '-p'], { input, detached: true }), { code: 2, stderr: /no terminal/ })
})

t.test('help lists every command', async (t) => {
  const { code, stdout } = await createWorkspace(t).run(['--help'])
  t.equal(code, 0)
  for (const name of 'keygen encrypt decrypt verify inspect rekey list extract import serve'.split(' '))
    t.match(stdout, `  ${name} `)
})

t.test('parseSize accepts unit suffixes and rejects malformed sizes', async (t) => {
  t.same(['512', '64k', '64KiB', '1.5 MB', '5gb'].map(parseSize), [512, 65536, 65536, 1.5 * MiB, 5 * 2 ** 30])
  t.same(['', 'k', '-1', '1e3', '0x10', '1,000', '0.5', '9999p', '1kk'].map(parseSize), Array(9).fill(undefined))
  const texts = fc.string({ unit: fc.constantFrom(...'0123456789.kKmgtpib -e'), maxLength: 20 })
  const property = fc.property(texts, (text) => {
    const size = parseSize(text)
    assert.ok(size === undefined || (Number.isSafeInteger(size) && size >= parseInt(text)))
  })
  await t.resolves(fc.assert(property, getFuzzSettings(5000)))
})

t.test('help describes -f per command, and hides it where it has no effect', async (t) => {
  const { run } = createWorkspace(t)
  t.match((await run(['serve', '--help'])).stdout, /--force +start without checking/)
  t.notMatch((await run(['verify', '--help'])).stdout, '--force')
  t.match(await run(['verify', 'key', '-k', 'key', '-f']), { code: 4 }, 'the flag is still accepted')
})

t.test('the help command exits with 0, unless its argument is not a command', async (t) => {
  const { run } = createWorkspace(t)
  const results = await Promise.all([run(['help', 'rekey']), run(['help', 'unknown'])])
  t.match(results, [{ code: 0, stdout: /^Usage: chunkcrypt rekey/ }, { code: 2 }])
})
