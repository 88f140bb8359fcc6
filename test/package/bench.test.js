import { spawnSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import t from 'tap'
import { executeCommand, buildPipelineCommand } from '../../bench/harness/children.js'
import { baselineProgram, timeRoundTrip } from '../../bench/harness/commands.js'
import { runRounds } from '../../bench/harness/rounds.js'
import { checkFile, isPlaintext, KiB, MiB, createPlaintext, writePlaintext } from '../../bench/harness/plaintext.js'
import { computeQuantile, computeSpread } from '../../bench/harness/statistics.js'
import { formatNumber, formatSize } from '../../bench/report/format.js'
import { writePages } from '../../bench/report/pages.js'
import { formatComponentTables, fillMarkers, computeRatio, formatRowsTable } from '../../bench/report/tables.js'
import { flipBit, createTempDirectory } from '../support/common.js'

const createRow = (tool, speed, more) => ({ work: 'encrypt', tool, samples: { speed }, ...more })
const createMissingRow = (tool) => ({ work: 'encrypt', tool, missing: true, samples: {} })
const parseCells = (markdown) =>
  markdown.split('\n').map((line) =>
    line
      .slice(2, -2)
      .split(' | ')
      .map((cell) => cell.trim()),
  )

t.test('statistics', async (t) => {
  t.same(computeSpread([100, 9, 20]), { median: 20, min: 9, max: 100 })
  t.same(computeSpread([4, 1, 2, 3]), { median: 2.5, min: 1, max: 4 })
  t.equal(computeQuantile([...Array(101).keys()], 0.99), 99)
  t.throws(() => computeSpread([]), RangeError)
})

t.test('a contest rotates the order, drops the warm-up and names what is missing', async (t) => {
  let runOrder = ''
  const createContender = (tool, more) => ({
    tool,
    run: async () => ({ encrypt: { speed: (runOrder += tool).length } }),
    ...more,
  })
  const rows = await runRounds(
    [
      createContender('a'),
      createContender('b'),
      createContender('c', { rounds: 1 }),
      createContender('d', { missing: true }),
    ],
    { rounds: 3 },
  )
  t.equal(runOrder, 'abc' + 'bca' + 'ab' + 'ba')
  t.same(JSON.parse(JSON.stringify(rows)), [
    createRow('a', [6, 7, 10]),
    createRow('b', [4, 8, 9]),
    createRow('c', [5]),
    createMissingRow('d'),
  ])
})

t.test('the check of an output notices a wrong, misplaced or absent byte', async (t) => {
  const [path, size] = [join(createTempDirectory(t), 'plain'), 2 * MiB + 5]
  await writePlaintext(path, size)
  await t.resolves(checkFile(path, size, 'tool'))
  t.ok(readFileSync(path).equals(createPlaintext(size)))
  await t.rejects(checkFile(path, size + 1, 'tool'), /tool produced incorrect output/)
  writeFileSync(path, flipBit(createPlaintext(size), -1))
  await t.rejects(checkFile(path, size, 'tool'), /tool produced incorrect output/)
  t.notOk(isPlaintext(createPlaintext(64 * KiB), MiB))
})

t.test('ratios', async (t) => {
  t.same(computeRatio(createRow('us', [12, 15, 18]), createRow('peer', [10, 10, 12])), {
    median: 1.5,
    min: 1.2,
    max: 1.5,
    best: 1.5,
  })
  const createTimings = (ms) => ({ samples: { ms } })
  t.equal(computeRatio(createTimings([10, 40]), createTimings([5, 10])).best, 2, 'the best time is the minimum')
  t.equal(computeRatio(createRow('us', [1]), createMissingRow('gone')), undefined)
})

t.test('tables', async (t) => {
  t.same([1234.5, 12.345, 0.012345].map(formatNumber), ['1,235', '12.3', '0.0123'])
  t.same([130, 20_000, 64 * KiB, 4096 * MiB].map(formatSize), ['130 B', '20 KB', '64 KiB', '4 GiB'])
  t.same(
    parseCells(
      formatRowsTable([createRow('chunkcrypt', [3, 1, 2]), createRow('a|b', [1]), createMissingRow('age')]),
    ).toSpliced(1, 1),
    [
      ['Work', 'With', 'MiB/s', 'Rounds', 'Ours over it'],
      ['encrypt', 'chunkcrypt', '2 (1 to 3)', '3', ''],
      ['encrypt', 'a\\|b', '1', '1', '2.00, best 3.00'],
      ['encrypt', 'age', 'missing', '0', ''],
    ],
  )
  const shapes = formatComponentTables([{ store: 'file', ratio: computeSpread([1, 2, 3]) }, { peakMiB: 80 }])
  t.same(
    shapes.split('\n\n').map((part) => parseCells(part).toSpliced(1, 1).flat()),
    [
      ['store', 'ratio', 'file', '2 (1 to 3)'],
      ['peakMiB', '80'],
    ],
  )
})

t.test('markers', async (t) => {
  const fill = (page) => fillMarkers(page, (name) => `$& ${name}`)
  const filled = 'before\n<!-- bench:a -->\n$& a\n<!-- /bench -->\nafter'
  t.equal(fill('before\n<!-- bench:a -->old<!-- /bench -->\nafter'), filled)
  t.equal(fill(filled), filled)
  t.equal(fill(`<!-- bench:open -->${filled}`), `<!-- bench:open -->${filled}`, 'an unclosed marker takes no prose')
})

t.test('the pages show what has been measured', async (t) => {
  const directory = createTempDirectory(t)
  const machine = {
    processor: 'Z80',
    cores: 2,
    memoryGiB: 1,
    system: 'CP/M',
    node: '26',
    openssl: '3',
    peers: { age: 'missing' },
  }
  const result = (rows) => ({ date: '2000-01-01', seconds: 1, machine, rows })
  const createLargeRow = (tool, speed, direction = 'encrypt') => createRow(tool, speed, { work: `${direction}, 1 GiB` })
  const createTimeRow = (tool, ms) => ({ work: 'encrypt', tool, samples: { ms } })
  const createArchiveRows = (measure, peerMs, ourMs) => [
    { measure, tool: 'tar | age', median: peerMs },
    { measure, tool: 'chunkcrypt', median: ourMs, peakMiB: 90, sizeRatio: 1 },
  ]
  const results = {
    cli: result([
      createLargeRow('chunkcrypt', [100, 120, 60]),
      createLargeRow('age', [80, 80, 80]),
      createLargeRow('cp', [200]),
      createLargeRow('baseline', [160]),
      createLargeRow('portable', [88]),
      createLargeRow('chunkcrypt', [30], 'decrypt'),
      createLargeRow('age', [60], 'decrypt'),
    ]),
    'start-up': result([createTimeRow('chunkcrypt', [200]), createTimeRow('node -e 0', [50])]),
    zstd: result([...createArchiveRows('archive logs', 100, 200), ...createArchiveRows('extract logs', 300, 100)]),
  }
  await writePages(results, pathToFileURL(`${directory}/`))
  const [readme, page] = ['README.md', 'docs/performance.md'].map((name) =>
    readFileSync(join(directory, name), 'utf8').replace(/ +/g, ' '),
  )
  const largeFileCells = '| 1 GiB, file to file | age | 1.25 (0.75 to 1.50) | 0.50 |'
  t.match(page, `${largeFileCells} 100/30 MiB/s | 1.10 | 2.00 |\n`)
  t.match(page, '| 1 GiB, file to file | cp | 0.50 | |')
  t.match(page, 'age missing')
  t.match(page, '<!-- bench:stores -->\nNot measured.')
  t.match(readme, `${largeFileCells}\n`)
  t.match(readme, '| node -e 0 | 0.25 | |\n', 'a ratio of times becomes a ratio of speeds')
  t.match(readme, '| Archive of logs | tar \\| age | 0.50 | 3.00 |\n')
  t.notMatch(readme, '| cp |')
  t.notMatch(readme + page, /NaN|undefined/)
})

t.test('the committed pages match the saved results', async (t) => {
  const directory = createTempDirectory(t)
  const readSource = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8')
  await writePages(JSON.parse(readSource('bench/results/results.json')), pathToFileURL(`${directory}/`))
  for (const page of ['README.md', 'docs/performance.md']) {
    t.equal(readFileSync(join(directory, page), 'utf8'), readSource(page), `"npm run bench -- --report" keeps ${page}`)
  }
})

t.test('the baseline command returns its input, from files and from pipes', async (t) => {
  const directory = createTempDirectory(t)
  const [resolvePath, size] = [(name) => join(directory, name), 2 * MiB + 5]
  await writePlaintext(resolvePath('plain'), size)
  await t.resolves(timeRoundTrip(baselineProgram, { resolvePath, size }))
  await executeCommand(
    buildPipelineCommand(
      [['cat', resolvePath('sealed')], baselineProgram.decrypt('-', '-'), ['cat']],
      resolvePath('piped'),
    ),
  )
  await t.resolves(checkFile(resolvePath('piped'), size, 'pipes'))
})

t.test('an unknown suite is refused before anything runs', async (t) => {
  const script = fileURLToPath(new URL('../../bench/index.js', import.meta.url))
  const { status, stdout, stderr } = spawnSync(process.execPath, [script, '--quick', 'cli', 'nope'], {
    encoding: 'utf8',
  })
  t.same([status, stdout], [2, ''])
  t.match(stderr, 'There is no suite "nope"')
})
