import fs from 'node:fs'
import t from 'tap'
import { BIN, createWorkspace, startProcess } from '../support/cli.js'
import { createSeededBytes } from '../support/common.js'

t.setTimeout(600_000)

const { directory, path, run } = createWorkspace(t)
const plaintext = createSeededBytes(3000)
fs.mkdirSync(path('tree'))
fs.writeFileSync(path('tree/a'), plaintext)
await run(['encrypt', 'tree', '-k', 'key', '-o', 'tree.ccr'])
await run(['encrypt', 'tree/a', '-k', 'key', '-o', 'a.ccr'])

/** `script` runs the CLI as "$@". */
const runShell = (script, shell = 'bash') =>
  startProcess(shell, ['-c', `${script}; exit $?`, shell, process.execPath, BIN], { cwd: directory }).done

t.test('a short write of the last output to standard output is a failure', async (t) => {
  for (const command of ['extract tree.ccr -k key -O', 'inspect a.ccr --json', 'completion bash', '--help']) {
    fs.writeFileSync(path('out'), Buffer.alloc(1020))
    const result = await runShell(`ulimit -f 1; "$@" ${command} >> out`)
    t.match(result, { code: 1, stderr: /^chunkcrypt: Cannot write to standard output: EFBIG/ }, command)
  }
  t.match(await runShell('"$@" extract tree.ccr -k key -O > out'), { code: 0 })
  t.ok(fs.readFileSync(path('out')).equals(plaintext))
})

t.test('a failed flush of standard output is a failure, unless the file system has no fsync', async (t) => {
  const expectedByCode = {
    EDQUOT: { code: 1, stderr: /^chunkcrypt: Cannot write to standard output: EDQUOT\n$/ },
    EINVAL: { code: 0, stderr: /^$/ },
  }
  for (const [code, expected] of Object.entries(expectedByCode)) {
    fs.writeFileSync(
      path('fail-fsync.cjs'),
      `require('node:fs').fsyncSync = () => { throw Object.assign(new Error('${code}'), { code: '${code}' }) }`,
    )
    for (const command of ['encrypt tree --zstd -o -', 'decrypt a.ccr -o -', 'extract tree.ccr -O'])
      t.match(await runShell(`"$1" -r ./fail-fsync.cjs "$2" ${command} -k key > out`), expected, `${code}: ${command}`)
  }
})

t.test('a command exits if standard error is a file that cannot be flushed', async (t) => {
  // On Linux, fsync fails with EBADF for such a descriptor.
  const O_PATH = 0o10000000
  fs.writeFileSync(path('log'), '')
  const fd = fs.openSync(path('log'), O_PATH)
  t.teardown(() => fs.closeSync(fd))
  const options = { stdio: ['ignore', 'ignore', fd], timeout: 60_000, killSignal: 'SIGKILL' }
  t.match(await run(['encrypt', 'tree', '-k', 'key', '-o', 'logged.ccr'], options), { code: 0 })
})

t.test('data for a closed standard output is a failure, and data for /dev/null is not', async (t) => {
  const decryptCommand = 'decrypt a.ccr -k key -o -'
  const expected = { code: 1, stderr: /standard output: it is closed/ }
  for (const command of [decryptCommand, 'encrypt -k key < tree/a', 'extract tree.ccr -k key -O', 'keygen'])
    t.match(await runShell(`"$@" ${command} >&-`), expected, command)
  t.match(await runShell(`"$@" ${decryptCommand} >&-`, 'sh'), expected)
  t.match(await runShell(`"$@" ${decryptCommand} > /dev/null`), { code: 0 })
  t.match(await runShell(`exec 1<> /dev/null; "$@" ${decryptCommand}`), { code: 0 })
  t.match(await run(decryptCommand.split(' '), { stdio: 'ignore' }), { code: 0 })
  t.match(await runShell('"$@" decrypt a.ccr -k key -o copy >&-'), { code: 0 })
})

t.test('a descriptor path is usable only if the descriptor was inherited', async (t) => {
  const expected = { code: 1, stderr: /was not passed to this process/ }
  for (let fd = 3; fd <= 22; fd++)
    t.match(await run(['decrypt', 'a.ccr', '-k', 'key', '-fo', `/dev/fd/${fd}`]), expected, `descriptor ${fd}`)
  t.match(await run(['encrypt', '/dev/fd/7', '-k', 'key', '-o', 'unused']), expected)
  t.match(await run(['verify', 'a.ccr', '-k', '/proc/self/fd/7']), expected)
  const result = await runShell('"$@" decrypt <(cat a.ccr) -k <(cat key) -o /dev/fd/5 5>&1 | cat')
  t.ok(result.bytes.equals(plaintext))
})
