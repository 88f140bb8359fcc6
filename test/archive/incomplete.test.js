// How `list` and `extract` report files that an archive records as changed or omitted.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import { parseJsonLines, listTreePaths, writeFileTree, createFaultOptions } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, createTempDirectory } from '../support/common.js'
import {
  COMPRESSIONS,
  extractToBuffer,
  extractToTempDirectory,
  buildIndexedTar,
  key,
  listArchivePaths,
  createOneShotStream,
  encryptWithTestKey,
} from './support.js'

t.setTimeout(120_000)
const PROBLEMS = [
  { name: 'd/shrunk', kind: 'padded', reason: 'CHANGED' },
  { name: 'd/gone', kind: 'missing', reason: 'ENOENT' },
  { name: 'd/locked', kind: 'unlisted', reason: 'EACCES' },
]
const ITEMS = [
  { name: 'd', type: 'folder', mode: 0o755 },
  { name: 'd/shrunk', body: 'half\0\0\0\0' },
  { name: 'd/same', type: 'hardlink', target: 'd/shrunk' },
  { name: 'd/whole', body: 'whole', problems: PROBLEMS },
]
const summarizeErrors = ({ errors }) => errors.map(({ path, code }) => `${code} ${path}`)

for (const [kind, compress] of COMPRESSIONS) {
  t.test(`extract reports only the selected incomplete files, for every source type (${kind})`, async (t) => {
    const container = await encryptWithTestKey(await buildIndexedTar(ITEMS, compress))
    for (const [source, options] of [
      [() => container],
      [() => createOneShotStream(container)],
      [() => container, { salvage: true }],
    ]) {
      const extract = (selection) => extractToTempDirectory(t, source(), { ...options, ...selection })
      const fullResult = await extract()
      t.same(summarizeErrors(fullResult), ['INCOMPLETE d/shrunk', 'INCOMPLETE d/gone', 'INCOMPLETE d/locked'])
      t.same([listTreePaths(join(fullResult.directory, 'd')), fullResult.warnings], [['same', 'shrunk', 'whole'], []])
      t.same(summarizeErrors(await extract({ paths: ['d/whole'] })), [])
      t.same(summarizeErrors(await extract({ paths: ['d/gone'] })), ['INCOMPLETE d/gone'])
      t.same(summarizeErrors(await extract({ paths: ['d/locked/inside'] })), ['INCOMPLETE d/locked'])
      t.same(summarizeErrors(await extract({ exclude: ['gone', 'locked'] })), ['INCOMPLETE d/shrunk'])
    }
  })
}

const container = await encryptWithTestKey(await buildIndexedTar(ITEMS))

/** Extracts with `overwrite` over `names`, which contain "good". Returns the contents of each file afterwards. */
async function extractOverGoodFiles(t, source, names, options) {
  const directory = createTempDirectory(t)
  writeFileTree(directory, Object.fromEntries(names.map((name) => [`d/${name}`, 'good'])))
  const [codes, warnings] = [new Set(), []]
  const listeners = { onError: ({ code }) => codes.add(code), onWarning: (message) => warnings.push(message) }
  const result = await extractArchive(source, directory, { key, overwrite: true, ...listeners, ...options }).catch(
    listeners.onError,
  )
  const readEntry = (name) => [name, fs.readFileSync(join(directory, 'd', name), 'latin1').slice(0, 8)]
  const contents = Object.fromEntries(fs.readdirSync(join(directory, 'd')).map(readEntry))
  return { contents, codes: [...codes], warnings, result }
}

for (const [kind, compress] of COMPRESSIONS) {
  t.test(`an incomplete entry never replaces a file, for every source type (${kind})`, async (t) => {
    const changed = { name: 'd/changed', kind: 'changed', reason: 'CHANGED' }
    const archive = await encryptWithTestKey(
      await buildIndexedTar(
        [
          ...ITEMS.slice(0, 3),
          { name: 'd/changed', body: 'mixed'.repeat(60_000) },
          { name: 'd/first', body: 'first' },
          { name: 'd/link', type: 'hardlink', target: 'd/first' },
          { ...ITEMS[3], problems: [...PROBLEMS, changed] },
        ],
        compress,
      ),
    )
    const names = ['shrunk', 'same', 'changed', 'first', 'link', 'whole']
    for (const createSource of [() => archive, () => createOneShotStream(archive)]) {
      for (const options of [{}, { salvage: true }, { paths: ['d'] }]) {
        const { contents, codes, warnings, result } = await extractOverGoodFiles(t, createSource(), names, options)
        t.same(contents, {
          shrunk: 'good',
          same: 'good',
          changed: 'good',
          first: 'first',
          link: 'first',
          whole: 'whole',
        })
        t.same([codes, warnings.length, result], [['INCOMPLETE'], 3, { entries: 4, size: 10 }])
      }
    }
    const { contents } = await extractOverGoodFiles(t, archive, ['same'], { paths: ['d/same'] })
    t.same(contents, { same: 'good' }, 'a hard link without its original')
  })
}

t.test('a pipe that fails before the record of incomplete files replaces nothing', async (t) => {
  const items = [...ITEMS.slice(0, 2), { name: 'd/large', body: createSeededBytes(300_000) }, ITEMS[3]]
  const truncated = (await encryptWithTestKey(await buildIndexedTar(items))).subarray(0, 200_000)
  const { contents, warnings } = await extractOverGoodFiles(t, createOneShotStream(truncated), ['shrunk'])
  t.same(contents, { shrunk: 'good' })
  t.match(warnings, [/Not replaced.*shrunk/])
})

t.test('a salvage replaces a file only if its record of incomplete files is intact', async (t) => {
  const large = { name: 'd/large', body: createSeededBytes(300_000) }
  const items = [
    ...ITEMS.slice(0, 3),
    { name: 'd/first', body: 'first' },
    large,
    { ...large, name: 'd/next' },
    ITEMS[3],
  ]
  const archive = await encryptWithTestKey(await buildIndexedTar(items))
  const corruptAt = (offset) => Buffer.from(archive).fill(0, offset, offset + 16)
  const names = ['shrunk', 'same', 'first']
  for (const [description, damaged, expectedFirst] of [
    ['the page is damaged', corruptAt(archive.length - 2000), 'good'],
    ['the end is missing', archive.subarray(0, 200_000), 'good'],
    ['only an entry header is damaged', corruptAt(305_000), 'first'],
  ]) {
    for (const source of [damaged, createOneShotStream(damaged)]) {
      const { contents, warnings } = await extractOverGoodFiles(t, source, names, { salvage: true })
      t.has(contents, { shrunk: 'good', same: 'good', first: expectedFirst }, description)
      t.match(warnings.join('\n'), /shrunk" is not replaced/)
    }
  }
})

t.test('a hard link to an incomplete file is incomplete too', async (t) => {
  t.same(summarizeErrors(await extractToTempDirectory(t, container, { paths: ['d/same'] })), ['INCOMPLETE d/same'])
  const problems = [PROBLEMS[0], { ...PROBLEMS[0], name: 'd/same' }]
  const underBothNames = await encryptWithTestKey(
    await buildIndexedTar([...ITEMS.slice(0, 3), { name: 'd/whole', problems }]),
  )
  t.same(summarizeErrors(await extractToTempDirectory(t, underBothNames, { paths: ['d/same'] })), ['INCOMPLETE d/same'])
})

t.test('without onError, all entries are restored before the error is thrown', async (t) => {
  const directory = createTempDirectory(t)
  await t.rejects(extractArchive(container, directory, { key }), { code: 'INCOMPLETE', message: /"d\/shrunk"/ })
  t.same(listTreePaths(join(directory, 'd')), ['same', 'shrunk', 'whole'])
  await t.rejects(extractToBuffer(container, { paths: ['d/shrunk'] }), { code: 'INCOMPLETE' })
})

t.test('list warns about incomplete files, and a missing path is still NOT_FOUND', async (t) => {
  for (const source of [container, createOneShotStream(container)]) {
    const warnings = []
    t.equal((await listArchivePaths(source, { onWarning: (message) => warnings.push(message) })).length, 4)
    t.match(warnings, { length: 3, 0: /"d\/shrunk" is incomplete/, 1: /"d\/gone" is missing/ })
  }
  await t.rejects(listArchivePaths(container, { paths: ['d/gone'] }), { code: 'NOT_FOUND' })
})

t.test('a file that shrank during the backup makes extract exit with 5, unless something else failed', async (t) => {
  const { run, directory } = createWorkspace(t)
  writeFileTree(directory, { 'd/a': 'a', 'd/b': createSeededBytes(3 * MiB) })
  const shrink = createFaultOptions({ on: 'read', path: 'd/b$', after: 1, effect: 'truncate', victim: 'd/b' })
  t.match(await run(['encrypt', 'd', '--keep-going', '-k', 'key'], shrink), { code: 5 })
  const runOnArchive = (command, ...args) => run([command, 'd.tar.ccr', '-k', 'key', ...args])
  t.match(await runOnArchive('list'), { code: 0, stderr: /"d\/b" is incomplete/ })
  const { code, stdout, stderr } = await runOnArchive('extract', '-C', 'out', '--json')
  t.match([code, stderr], [5, /"d\/b" is incomplete/])
  t.match(parseJsonLines(stdout), [
    { input: 'd/b', code: 'INCOMPLETE' },
    { ok: false, failed: 1 },
  ])
  t.equal(fs.statSync(join(directory, 'out/d/b')).size, 3 * MiB)
  t.match(await runOnArchive('extract', '-C', 'out'), { code: 1, stderr: /already exists/ })
  // The last entry's problem is in a page of its own, after the entry.
  writeFileTree(directory, { 'd/a': 'corrupt', 'd/b': 'good' })
  t.match(await runOnArchive('extract', '-f'), { code: 5, stderr: /"d\/b" is not replaced/ })
  t.same(
    ['d/a', 'd/b'].map((name) => fs.readFileSync(join(directory, name), 'latin1')),
    ['a', 'good'],
  )
  t.match(await runOnArchive('verify'), { code: 5, stderr: /"d\/b" is incomplete/ })
})
