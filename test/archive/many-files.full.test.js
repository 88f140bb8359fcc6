import fs from 'node:fs'
import t from 'tap'
import { decrypt, password } from '../../lib/index.js'
import { writeFileTree, snapshotTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'

t.setTimeout(1_800_000)
const FILE_COUNT = 10_000
const PASSWORD = 'a made-up password'
const DERIVATION_LOGGER = `import { subscribe } from 'node:diagnostics_channel'
subscribe('chunkcrypt:argon2', () => console.error('derived'))`

const { run, path } = createWorkspace(t)
const names = Array.from({ length: FILE_COUNT }, (_, index) => `many/${index}`)
writeFileTree(path('.'), {
  ...Object.fromEntries(names.map((name) => [name, name])),
  'counter.mjs': DERIVATION_LOGGER,
  'each/': '',
})

async function runWithOneDerivation(t, args) {
  const result = await run(args, { node: ['--import', './counter.mjs'], env: { CHUNKCRYPT_PASSWORD: PASSWORD } })
  t.same([result.code, result.stderr], [0, 'derived\n'], args[0])
  return result
}

async function checkDirectory(t, directory) {
  t.equal(fs.readdirSync(path(directory)).length, FILE_COUNT)
  const key = password(PASSWORD)
  const actual = []
  for (const index of names.keys()) {
    actual.push(String(await decrypt(fs.readFileSync(path(`${directory}/${index}.ccr`)), { key })))
  }
  t.same(actual, names)
}

t.test('encrypting 10,000 inputs in one command derives the key once', async (t) => {
  await runWithOneDerivation(t, ['encrypt', '-o', 'each', ...names])
  await checkDirectory(t, 'each')
})

t.test('importing 10,000 files derives the key once per run', async (t) => {
  await runWithOneDerivation(t, ['import', 'many', 'data'])
  await checkDirectory(t, 'data')
  t.match((await runWithOneDerivation(t, ['import', 'many', 'data'])).stdout, `${FILE_COUNT} up to date`)
})

t.test('archiving and extracting 10,000 files derives the key once per command', async (t) => {
  await runWithOneDerivation(t, ['encrypt', 'many'])
  await runWithOneDerivation(t, ['extract', 'many.tar.ccr', '-C', 'out'])
  t.strictSame(snapshotTree(path('out/many')), snapshotTree(path('many')))
})
