import fs from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import t from 'tap'
import { OutputResolver } from '../../lib/cli/paths.js'
import { writeOutput } from '../../lib/fs/output-file.js'
import { writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'

function setUpResolver(t) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  writeFileTree(directory, { a: 'a', b: 'b', key: 'key', patterns: 'patterns', 'sub/old': 'old' })
  fs.linkSync(path('b'), path('hard-link'))
  for (const [name, target] of Object.entries({
    'to-a': 'a',
    dangling: 'sub/new',
    'to-sub': 'sub',
    'to-old': 'sub/old',
  }))
    fs.symlinkSync(target, path(name))
  const flags = { key: [path('key')], excludeFrom: [path('patterns')], force: true }
  const outputs = new OutputResolver([path('a'), path('b')], flags, { getDefaultName: String })
  const writeFile = (name, afterPublish) =>
    outputs.write(path(name), async (destination, options) => {
      await setImmediate()
      await writeOutput(destination, options, ({ write }) => write(Buffer.from(name)))
      afterPublish?.()
    })
  return { writeFile, readFile: (name) => fs.readFileSync(path(name), 'utf8') }
}

t.test('an output does not replace an input under any name', async (t) => {
  const { writeFile } = setUpResolver(t)
  for (const name of ['a', 'to-a', 'hard-link', 'key', 'patterns'])
    await t.rejects(writeFile(name), { code: 'SAME_FILE', message: /also an input/ }, name)
})

t.test('an output does not replace an earlier or concurrent output under any name', async (t) => {
  for (const [first, second] of [
    ['sub/new', 'dangling'],
    ['dangling', 'sub/new'],
    ['dangling', 'to-sub/new'],
    ['sub/old', 'to-old'],
    ['to-old', 'to-sub/old'],
  ]) {
    const { writeFile, readFile } = setUpResolver(t)
    const concurrent = setUpResolver(t)
    const expected = { code: 'SAME_FILE', message: /output of another input/ }
    await writeFile(first)
    await t.rejects(writeFile(second), expected)
    t.equal(readFile(second), first)

    const results = await Promise.allSettled([first, second].map((name) => concurrent.writeFile(name)))
    t.same(results.map(({ reason }) => reason?.code).sort(), ['SAME_FILE', undefined])
  }
})

t.test('an output is protected even if its job failed after publishing it', async (t) => {
  const { writeFile } = setUpResolver(t)
  const throwError = () => JSON.parse('')
  await t.rejects(writeFile('sub/old', throwError), SyntaxError)
  await t.rejects(writeFile('to-old'), { code: 'SAME_FILE' })
})

t.test('a range is not written under the name of the complete file', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('report'), 'complete content')
  t.match(await run(['encrypt', 'report', '-k', 'key']), { code: 0 })
  const result = await run(['decrypt', 'report.ccr', '-k', 'key', '--range', '0-3', '-o', '.', '-f'])
  t.match(result, { code: 2, stderr: /--range needs a file name/ })
  t.equal(fs.readFileSync(path('report'), 'utf8'), 'complete content')
})
