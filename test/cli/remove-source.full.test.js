import fs from 'node:fs'
import t from 'tap'
import { decrypt, generateKeyPair } from '../../lib/index.js'
import { parseJsonLines, writeFileTree, TEMPORARY_PATH_PATTERN, createFaultOptions } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'

t.jobs = 2
t.setTimeout(300_000)
const REMOVE_SOURCE_ARGS = ['encrypt', '--remove-source']
const PAIRS = { x25519: await generateKeyPair(), xwing: await generateKeyPair({ postQuantum: true }) }
const BYTES = createSeededBytes(300_000)

for (const [kind, pair] of [['secret'], ...Object.entries(PAIRS)]) {
  const keyFlags = pair ? ['-r', pair.publicKey.export()] : ['-k', 'key']

  t.test(`sources are removed once their outputs are verified (${kind})`, async (t) => {
    const { run, path, directory, key } = createWorkspace(t)
    const files = { empty: Buffer.alloc(0), large: createSeededBytes(3 * MiB + 1), small: BYTES }
    writeFileTree(directory, files)
    const { code, stdout } = await run([
      ...REMOVE_SOURCE_ARGS,
      ...Object.keys(files),
      ...keyFlags,
      '--context',
      'c',
      '--json',
    ])
    t.equal(code, 0)
    t.same(
      parseJsonLines(stdout).map(({ removed }) => removed),
      [true, true, true],
    )
    t.same(fs.readdirSync(directory).sort(), ['empty.ccr', 'key', 'large.ccr', 'small.ccr'])
    for (const [name, bytes] of Object.entries(files)) {
      const container = fs.readFileSync(path(`${name}.ccr`))
      assertSameBytes(t, await decrypt(container, { key: pair?.privateKey ?? key, context: 'c' }), bytes)
    }
  })

  t.test(`the source is kept if its output fails verification (${kind})`, async (t) => {
    const { run, path, directory } = createWorkspace(t)
    writeFileTree(directory, { a: BYTES })
    const fault = createFaultOptions({ on: 'open', path: '^a\\.ccr$', effect: 'flip', victim: 'a.ccr' })
    t.match(await run([...REMOVE_SOURCE_ARGS, 'a', ...keyFlags], fault), {
      code: 1,
      stderr: /"a" is kept.*failed its check/,
    })
    assertSameBytes(t, fs.readFileSync(path('a')), BYTES)
  })
}

for (const [fault, expected] of [
  [
    { on: 'write', path: TEMPORARY_PATH_PATTERN, after: 1, effect: 'ENOSPC' },
    { code: 1, stderr: /disk is full/ },
  ],
  [
    { on: 'fsync', path: TEMPORARY_PATH_PATTERN, effect: 'EIO' },
    { code: 1, stderr: /Cannot write/ },
  ],
  [
    { on: 'fsync', path: '^\\.$', effect: 'EIO' },
    { code: 1, stderr: /Cannot write/ },
  ],
  [
    { on: 'read', path: '^a$', effect: 'EIO' },
    { code: 1, stderr: /Cannot read "a"/ },
  ],
  [
    { on: 'read', path: 'a\\.ccr$', effect: 'EIO' },
    { code: 1, stderr: /"a" is kept/ },
  ],
  [{ on: 'read', path: 'a\\.ccr$', effect: 'SIGINT' }, { signal: 'SIGINT' }],
  [{ on: 'read', path: 'a\\.ccr$', effect: 'SIGKILL' }, { signal: 'SIGKILL' }],
  ...['append', 'flip', 'replace', 'touch'].map((effect) => [
    { on: 'read', path: 'a\\.ccr$', effect, victim: 'a' },
    { code: 1, stderr: /"a" changed after it was opened, so it is kept/ },
  ]),
]) {
  t.test(`${fault.effect} at ${fault.on} of ${fault.path} keeps the source`, async (t) => {
    const { run, path, directory } = createWorkspace(t)
    writeFileTree(directory, { a: BYTES })
    t.match(await run([...REMOVE_SOURCE_ARGS, 'a', '-k', 'key'], createFaultOptions(fault)), expected)
    assertSameBytes(t, fs.readFileSync(path('a')).subarray(0, 1000), BYTES.subarray(0, 1000))
  })
}

t.test('--remove-source is rejected for unsafe inputs and outputs', async (t) => {
  const { run, path, directory } = createWorkspace(t)
  writeFileTree(directory, { a: 'a', 'd/b': 'b' })
  fs.symlinkSync('a', path('link'))
  for (const args of [
    [],
    ['d', 'link', 'key'],
    ['a', '-o', '-'],
    ['a', '-o', '/dev/null'],
    ['a', '-f', '-o', 'link'],
  ]) {
    t.match(await run([...REMOVE_SOURCE_ARGS, '-k', 'key', ...args]), { code: 2, stdout: /^$/ }, args.join(' '))
  }
  t.same(fs.readdirSync(directory).sort(), ['a', 'd', 'key', 'link'])
  t.equal(fs.readFileSync(path('a'), 'utf8'), 'a')
})

t.test('other hard links produce a warning', async (t) => {
  const { run, path, directory } = createWorkspace(t)
  writeFileTree(directory, { a: 'a' })
  fs.linkSync(path('a'), path('b'))
  t.match(await run([...REMOVE_SOURCE_ARGS, 'a', '-k', 'key']), { code: 0, stderr: /still hold its plaintext/ })
  t.same(fs.readdirSync(directory).sort(), ['a.ccr', 'b', 'key'])
})

t.test('an output does not replace another input, even with -f', async (t) => {
  const { run, path, directory, key } = createWorkspace(t)
  writeFileTree(directory, { a: 'first', 'a.ccr': 'second' })
  const result = await run([...REMOVE_SOURCE_ARGS, 'a', 'a.ccr', '-f', '-k', 'key'])
  t.match(result, { code: 2, stderr: /"a.ccr" is also an input/ })
  t.equal(fs.readFileSync(path('a'), 'utf8'), 'first')
  assertSameBytes(t, await decrypt(fs.readFileSync(path('a.ccr.ccr')), { key }), Buffer.from('second'))
})
