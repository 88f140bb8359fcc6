import fs from 'node:fs'
import t from 'tap'
import { encrypt, generateKey } from '../../lib/index.js'
import { parseJsonLines, TEMPORARY_PATH_PATTERN, createFaultOptions } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { CIPHERS, flipBit, MiB, createSeededBytes, assertSameBytes } from '../support/common.js'

t.jobs = 2
t.setTimeout(300_000)
const KEY_FLAGS = ['-k', 'key']
const CHUNK_SIZE = 65536
const FRAME_SIZE = CHUNK_SIZE + 16
const SIZE = 48 * CHUNK_SIZE + 100
const PLAINTEXT = createSeededBytes(SIZE)

/** `corrupt` receives the container, and a function that returns the offset of a chunk's frame. */
async function setUp(t, corrupt, cipher) {
  const testWorkspace = createWorkspace(t)
  const container = await encrypt(PLAINTEXT, { key: testWorkspace.key, cipher })
  const headerSize = container.length - SIZE - 49 * 16
  fs.writeFileSync(
    testWorkspace.path('a.ccr'),
    corrupt(container, (index) => headerSize + index * FRAME_SIZE),
  )
  return testWorkspace
}

const getChunkRange = (first, last) => ({ start: first * CHUNK_SIZE, end: (last + 1) * CHUNK_SIZE - 1 })
const corruptScatteredChunks = (container, getFrameOffset) =>
  [0, 15, 16, 17, 40].reduce((bytes, index) => flipBit(bytes, getFrameOffset(index) + 9), container)

const CASES = [
  ...CIPHERS.map((cipher) => ({
    name: `scattered damage (${cipher})`,
    cipher,
    corrupt: corruptScatteredChunks,
    damaged: [getChunkRange(0, 0), getChunkRange(15, 17), getChunkRange(40, 40)],
    size: SIZE,
  })),
  {
    name: 'a run of zeroed sectors',
    corrupt: (container, getFrameOffset) => container.fill(0, getFrameOffset(3) + 5, getFrameOffset(3) + MiB),
    damaged: [getChunkRange(3, 18)],
    size: SIZE,
  },
  {
    name: 'truncation between frames',
    corrupt: (container, getFrameOffset) => container.subarray(0, getFrameOffset(20)),
    damaged: [],
    missingFrom: 20 * CHUNK_SIZE,
    size: 20 * CHUNK_SIZE,
  },
  {
    name: 'damage, and truncation inside a frame',
    corrupt: (container, getFrameOffset) =>
      flipBit(container, getFrameOffset(2)).subarray(0, getFrameOffset(20) + 1016),
    damaged: [getChunkRange(2, 2), { start: 20 * CHUNK_SIZE, end: 20 * CHUNK_SIZE + 999 }],
    missingFrom: 20 * CHUNK_SIZE,
    size: 20 * CHUNK_SIZE + 1000,
  },
  {
    name: 'a damaged last frame',
    corrupt: (container) => flipBit(container, -1),
    damaged: [{ start: 48 * CHUNK_SIZE, end: SIZE - 1 }],
    missingFrom: 48 * CHUNK_SIZE,
    size: SIZE,
  },
  {
    name: 'a header alone',
    corrupt: (container, getFrameOffset) => container.subarray(0, getFrameOffset(0)),
    damaged: [],
    missingFrom: 0,
    size: 0,
  },
]

for (const { name, cipher, corrupt, damaged, missingFrom, size } of CASES) {
  t.test(name, async (t) => {
    const { run, path } = await setUp(t, corrupt, cipher)
    const verifyResult = await run(['verify', 'a.ccr', '--json', ...KEY_FLAGS])
    const [report] = parseJsonLines(verifyResult.stdout)
    t.strictSame([verifyResult.code, report.ok, report.damaged, report.missingFrom], [4, false, damaged, missingFrom])
    const expected = Buffer.from(PLAINTEXT.subarray(0, size))
    for (const { start, end } of damaged) expected.fill(0, start, end + 1)
    const salvageResult = await run(['decrypt', '--salvage', 'a.ccr', ...KEY_FLAGS])
    t.equal(salvageResult.code, 4)
    for (const { start, end } of damaged) t.match(salvageResult.stderr, `plaintext bytes ${start}-${end}\n`)
    if (missingFrom !== undefined) t.match(salvageResult.stderr, `from plaintext byte ${missingFrom} on`)
    assertSameBytes(t, fs.readFileSync(path('a')), expected)
    const piped = await run(['decrypt', '--salvage', ...KEY_FLAGS], { input: fs.readFileSync(path('a.ccr')) })
    t.equal(piped.code, 4)
    assertSameBytes(t, piped.bytes, expected)
  })
}

t.test('an intact container passes verification alongside a damaged one', async (t) => {
  const { run, path, key } = await setUp(t, corruptScatteredChunks)
  fs.writeFileSync(path('b.ccr'), await encrypt(PLAINTEXT, { key }))
  t.match(await run(['verify', 'a.ccr', 'b.ccr', ...KEY_FLAGS]), {
    code: 4,
    stdout: /^b.ccr: OK\n$/,
    stderr: /0-65535/,
  })
  t.match(await run(['decrypt', '--salvage', 'b.ccr', ...KEY_FLAGS]), { code: 0, stderr: /^$/ })
  assertSameBytes(t, fs.readFileSync(path('b')), PLAINTEXT)
})

t.test('nothing is written if the header does not open, or on a full disk', async (t) => {
  const { run, path, directory } = await setUp(t, corruptScatteredChunks)
  const salvage = (args, options) => run(['decrypt', '--salvage', 'a.ccr', ...args], options)
  t.match(await salvage([], { env: { CHUNKCRYPT_KEY: generateKey().export() } }), { code: 3 })
  t.match(
    await salvage(
      KEY_FLAGS,
      createFaultOptions({ on: 'write', path: TEMPORARY_PATH_PATTERN, after: 1, effect: 'ENOSPC' }),
    ),
    {
      code: 1,
    },
  )
  fs.writeFileSync(path('a.ccr'), flipBit(fs.readFileSync(path('a.ccr')), 20))
  t.match(await salvage(KEY_FLAGS), { code: 4 })
  t.same(fs.readdirSync(directory).sort(), ['a.ccr', 'key'])
})

t.test('an unreadable sector loses one chunk', async (t) => {
  const { run } = await setUp(t, (container) => container)
  const fault = createFaultOptions({ on: 'read', path: 'a.ccr', byte: 20.5 * FRAME_SIZE, effect: 'EIO' })
  const { code, stdout, stderr } = await run(['verify', 'a.ccr', '--json', ...KEY_FLAGS], fault)
  t.strictSame([code, parseJsonLines(stdout)[0].damaged], [4, [getChunkRange(20, 20)]])
  t.match(stderr, /disk cannot read parts/)
})

t.test('--salvage -f does not replace an existing file', async (t) => {
  const { run, path } = await setUp(t, corruptScatteredChunks)
  fs.writeFileSync(path('a'), PLAINTEXT)
  t.match(await run(['decrypt', 'a.ccr', ...KEY_FLAGS, '--salvage', '-f']), { code: 2, stderr: /never replaces/ })
  assertSameBytes(t, fs.readFileSync(path('a')), PLAINTEXT)
})
