// Overwriting never replaces an input, or an output of the same run, through another spelling of its path.

import fs from 'node:fs'
import { dirname, join } from 'node:path'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import { OutputGuard } from '../../lib/container/output-guard.js'
import { encryptWithTestKey, key, packToBuffer } from '../archive/support.js'
import { createTempDirectory } from '../support/common.js'
import { mockCaseInsensitiveFs, mockInodePerSpelling } from '../support/stores/platform-mocks.js'

const FILE_NAME_PAIRS = [
  ['README', 'readme'],
  ['É', 'é'],
]
const NAME_PAIRS = [...FILE_NAME_PAIRS, ['Docs/file', 'docs/file']]

function writeFile(path, contents) {
  fs.mkdirSync(dirname(path), { recursive: true })
  fs.writeFileSync(path, contents)
}

function createOutputDirectory(t, isCaseInsensitive) {
  const directory = fs.realpathSync(createTempDirectory(t))
  if (isCaseInsensitive) {
    mockCaseInsensitiveFs(t, directory)
    mockInodePerSpelling(t, directory)
  }
  return directory
}

async function createArchive(t, names) {
  const source = join(createTempDirectory(t), 'site')
  for (const name of names) writeFile(join(source, name), name)
  return encryptWithTestKey(await packToBuffer(source))
}

for (const names of NAME_PAIRS) {
  t.test(`OutputGuard refuses ${names[1]} as an alias of an output or input`, async (t) => {
    const directory = createOutputDirectory(t, true)
    const [first, second] = names.map((name) => join(directory, name))
    const failOnWrite = async () => t.fail('The alias was written.')
    const guard = new OutputGuard([])
    await guard.write(first, async () => writeFile(first, 'first'))
    await t.rejects(guard.write(second, failOnWrite), { code: 'SAME_FILE', message: /output of another input/ })
    await t.rejects(new OutputGuard([first]).write(second, failOnWrite), { code: 'SAME_FILE', message: /an input/ })
  })
}

// Entering a directory makes a native call, which the mock does not cover.
for (const names of FILE_NAME_PAIRS) {
  t.test(`extractArchive refuses ${names[1]} as an alias of an earlier entry`, async (t) => {
    const archive = await createArchive(t, names)
    const directory = createOutputDirectory(t, true)
    writeFile(join(directory, 'site', names[0]), 'outdated')
    const codes = []
    const onError = ({ code }) => void codes.push(code)
    await extractArchive(archive, directory, { key, overwrite: true, onError })
    t.same(codes, ['SAME_FILE'])
    t.equal(fs.readFileSync(join(directory, 'site', names[0]), 'utf8'), names[0])
  })
}

t.test('extractArchive refuses an alias in a new directory', async (t) => {
  const archive = await createArchive(t, NAME_PAIRS[0])
  const directory = createOutputDirectory(t, true)
  await t.rejects(extractArchive(archive, directory, { key, overwrite: true }), { code: 'SAME_FILE' })
  t.equal(fs.readFileSync(join(directory, 'site/README'), 'utf8'), 'README')
})

t.test('both spellings are replaced on a case-sensitive file system', async (t) => {
  const names = NAME_PAIRS.flat()
  const archive = await createArchive(t, names)
  const directory = createOutputDirectory(t, false)
  const paths = names.map((name) => join(directory, 'site', name))
  const readContents = () => paths.map((path) => fs.readFileSync(path, 'utf8'))
  await extractArchive(archive, directory, { key, overwrite: true })

  const guard = new OutputGuard([])
  for (const path of paths) await guard.write(path, async () => writeFile(path, path))
  t.same(readContents(), paths)

  await extractArchive(archive, directory, { key, overwrite: true })
  t.same(readContents(), names)
})
