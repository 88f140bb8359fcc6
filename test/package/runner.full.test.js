import fs from 'node:fs'
import { delimiter, join } from 'node:path'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { ROOT } from '../support/suite.js'

const PASSES = `t.test('fine', async (t) => { t.ok(1); t.ok(2); t.ok(3) })`
const FILES = {
  'tests are counted, and not their assertions or groups': [
    `${PASSES}; t.test('a group', async (t) => { t.ok(1); ${PASSES}; ${PASSES} })`,
    '3 passed, 0 failed',
  ],
  'a failure counts once, whatever it prints': [
    `t.test('a group', async (t) => { ${PASSES}; t.test('bad', async (t) => { t.equal('# Subtest: a\\nok 1\\n', 'b'); t.fail() }) })`,
    '1 passed, 1 failed',
  ],
  'a skipped test fails': [`${PASSES}; t.skip('later', async (t) => t.ok(1))`, '1 passed, 1 failed'],
  'a test that asserts nothing fails': [`${PASSES}; t.test('empty', async () => {})`, '1 passed, 1 failed'],
  'a crash fails': [
    `await ${PASSES}; t.test('dies', async () => process.kill(process.pid, 'SIGKILL'))`,
    '1 passed, 1 failed',
  ],
  'an uncaught exception fails': [
    `${PASSES}; t.test('strays', async (t) => { t.ok(1); await new Promise((done) => { setTimeout(done, 9); setTimeout(() => missing) }) })`,
    /^[12] passed, [12] failed$/,
  ],
  'an unhandled rejection fails': [
    `${PASSES}; t.test('strays', async (t) => { t.ok(1); Promise.reject(new Error()); await new Promise(setImmediate) })`,
    /^[12] passed, [12] failed$/,
  ],
  'a process warning fails': [`${PASSES}; process.emitWarning('w')`, '1 passed, 1 failed'],
  'a warning that the test listens for does not': [
    `${PASSES}; process.once('warning', () => {}).emitWarning('w')`,
    '1 passed, 0 failed',
  ],
  "a child process's warning fails": [
    `import { startProcess } from ${JSON.stringify(import.meta.resolve('../support/cli.js'))}
     ${PASSES}; await startProcess(process.execPath, ['-e', 'process.emitWarning("w")']).done`,
    '1 passed, 1 failed',
  ],
  'a bad exit code fails': [`${PASSES}; process.on('exit', () => (process.exitCode = 3))`, '1 passed, 1 failed'],
}

for (const [name, [source, lastLine]] of Object.entries(FILES)) {
  t.test(name, async (t) => {
    const file = join(createTempDirectory(t), 'a.mjs')
    fs.writeFileSync(file, `import t from ${JSON.stringify(import.meta.resolve('tap'))}\n${source}`)
    const runner = `import { reportTotals, runFiles } from './test/support/suite.js'; reportTotals(await runFiles([process.argv[1]]))`
    const { code, stdout } = await startProcess(process.execPath, ['--input-type=module', '-e', runner, file], {
      cwd: ROOT,
    }).done
    t.match(stdout.trimEnd().split('\n').at(-1), lastLine)
    t.equal(code, String(lastLine).endsWith(' 0 failed') ? 0 : 1)
  })
}

t.test('.ci/run counts each test once, and a failure without native calls', async (t) => {
  // Stubs of npm and node, whose suites have 10 and 5 tests.
  const bin = createTempDirectory(t)
  const programs = {
    npm: `case $* in test) echo '10 passed, 0 failed';; 'test --'*) eval "$PORTABLE_RUN";; *test:full*) echo '5 passed, 0 failed';; esac`,
    node: 'true',
  }
  for (const [name, body] of Object.entries(programs))
    fs.writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 })
  async function runCi(PORTABLE_RUN) {
    const env = { PATH: bin + delimiter + process.env.PATH, PORTABLE_RUN }
    const { code, stdout } = await startProcess('bash', [join(ROOT, '.ci/run')], { env }).done
    return [stdout.trimEnd().split('\n').at(-1), code]
  }
  t.same(await runCi(`echo '10 passed, 0 failed'`), ['15 passed, 0 failed', 0])
  t.same(await runCi(`echo '9 passed, 1 failed'; exit 1`), ['15 passed, 1 failed', 1])
  t.same(await runCi('exit 1'), ['15 passed, 1 failed', 1])
})
