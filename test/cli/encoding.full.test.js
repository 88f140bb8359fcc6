// Node decodes invalid UTF-8 as U+FFFD, so only a shell can pass such bytes to the CLI.
import fs from 'node:fs'
import t from 'tap'
import { encrypt, password } from '../../lib/index.js'
import { BIN, startProcess, createWorkspace } from '../support/cli.js'
import { MINIMAL_ARGON2_COST } from '../support/common.js'

t.jobs = 2
t.setTimeout(300_000)
const REPLACEMENT_TEXT = '\ufffd'.repeat(7)

/** In the line, `cc` is the CLI, and `$word` is a word in CP1251. */
function setUp(t) {
  const testWorkspace = createWorkspace(t)
  fs.writeFileSync(testWorkspace.path('a'), 'data')
  const prelude = String.raw`node=$1 bin=$2; cc() { "$node" "$bin" "$@"; }; word=$(printf '\360\356\354\340\370\352\340')`
  const shell = (line) =>
    startProcess('sh', ['-c', `${prelude}; ${line}`, 'sh', process.execPath, BIN], { cwd: testWorkspace.directory })
  return {
    ...testWorkspace,
    shell: (line) => shell(line).done,
    listNames: () => fs.readdirSync(testWorkspace.directory).sort(),
  }
}

t.test('a password or context that is not valid UTF-8 is rejected for encryption', async (t) => {
  const { shell, listNames, path } = setUp(t)
  fs.mkdirSync(path('tree'))
  for (const command of ['encrypt a', 'import tree data']) {
    const getExpectedRejection = (kind) => ({ code: 2, stderr: `The ${kind} is not valid UTF-8` })
    t.match(await shell(`export CHUNKCRYPT_PASSWORD=$word; cc ${command}`), getExpectedRejection('password'))
    t.match(await shell(`cc ${command} -k key --context=$word`), getExpectedRejection('context'))
  }
  t.same(listNames(), ['a', 'key', 'tree'])
})

t.test('a container with such a password or context opens with a warning, and can be rekeyed', async (t) => {
  const { shell, path, key } = setUp(t)
  fs.writeFileSync(
    path('old.ccr'),
    await encrypt('old', {
      key: password(REPLACEMENT_TEXT, { ...MINIMAL_ARGON2_COST, allowReplacementCharacter: true }),
    }),
  )
  fs.writeFileSync(path('bound.ccr'), await encrypt('bound', { key, context: REPLACEMENT_TEXT }))
  const runWithPassword = (line) => shell(`export CHUNKCRYPT_PASSWORD=$word; cc ${line}`)
  t.match(await runWithPassword('decrypt old.ccr -o -'), { code: 0, stdout: 'old', stderr: /warning: .*UTF-8.*rekey/ })
  t.match(await runWithPassword('rekey old.ccr --reencrypt'), { code: 2, stderr: /not valid UTF-8/ })
  t.match(await runWithPassword('rekey old.ccr --reencrypt --to key'), { code: 0 })
  t.match(await shell('cc decrypt old.ccr -k key -o -'), { code: 0, stdout: 'old', stderr: /^$/ })
  const bound = await shell('cc decrypt bound.ccr -k key -o - --context $word')
  t.match(bound, { code: 0, stdout: 'bound', stderr: /warning: The context is not valid UTF-8/ })
})

t.test('an argument that is not valid UTF-8 is not used as a file name or passed to a command', async (t) => {
  const { shell, listNames } = setUp(t)
  for (const line of [
    'encrypt a -k key -o $word',
    'encrypt a -k key -o$word',
    'keygen --output=$word',
    'encrypt $word -k key',
    'encrypt --exec -k key -o out -- touch $word',
  ]) {
    t.match(await shell(`cc ${line}`), { code: 2, stderr: /Argument \d+ is not valid UTF-8/ }, line)
  }
  t.same(listNames(), ['a', 'key'])
})

t.test('a file with U+FFFD in its name remains readable', async (t) => {
  const { shell, run, path } = setUp(t)
  t.match(await run(['encrypt', 'a', '-k', 'key', '-o', path('b')]), { code: 0 })
  fs.renameSync(path('b'), path(REPLACEMENT_TEXT))
  t.match(await run(['decrypt', REPLACEMENT_TEXT, '-k', 'key', '-o', '-']), { code: 0, stdout: 'data' })
  t.match(await shell('cc decrypt $word -k key -o -'), { code: 0, stdout: 'data', stderr: /Rename that file/ })
  t.match(await shell('cc encrypt a -k key -f -o $word'), { code: 2 }, 'other bytes do not replace it')
})

t.test('"-" as a key or password path is rejected with a hint to use /dev/stdin, which works', async (t) => {
  const { shell, run } = setUp(t)
  t.match(await shell('cat key | cc encrypt a -k /dev/stdin'), { code: 0 })
  for (const flags of ['-k -', '-r -', '--password-file -', '-k key --add -', '-k key --remove -']) {
    const args = ['rekey', 'a.ccr', '--reencrypt', ...flags.split(' ')]
    t.match(await run(args), { code: 2, stderr: /use \/dev\/stdin/ }, flags)
  }
})
