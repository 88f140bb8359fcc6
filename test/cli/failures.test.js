import fs from 'node:fs'
import t from 'tap'
import { encrypt, generateKey } from '../../lib/index.js'
import { BIN, startProcess, startCli, createWorkspace } from '../support/cli.js'
import { flipBit, MiB, createSeededBytes, waitUntil } from '../support/common.js'

t.setTimeout(300_000)
const listNames = (directory) => fs.readdirSync(directory).sort()
const runShell = (script, cwd) => startProcess('sh', ['-c', script, 'sh', process.execPath, BIN], { cwd }).done

t.test('a wrong key and damage have different exit codes, and both preserve the old output', async (t) => {
  const { directory, key, path, run } = createWorkspace(t)
  const container = await encrypt(createSeededBytes(MiB), { key })
  const files = {
    good: container,
    bad: flipBit(container, 200_000),
    truncated: container.subarray(0, -16),
    text: 'hello',
    out: 'old',
  }
  for (const [name, bytes] of Object.entries({ ...files, other: generateKey().export() }))
    fs.writeFileSync(path(name), bytes)
  const namesBefore = listNames(directory)
  const runDecrypt = (...args) => run(['decrypt', '-fo', 'out', ...args])
  t.match(await runDecrypt('good', '-k', 'other'), { code: 3, stderr: new RegExp(`Wrong key.*${await key.id()}`) })
  t.match(await runDecrypt('good', '-k', 'key', '--context', 'x'), { code: 3, stderr: /context/ })
  t.match(await runDecrypt('bad', '-k', 'key'), { code: 4, stderr: /damaged \(plaintext bytes 196608-262143\)/ })
  t.match(await runDecrypt('truncated', '-k', 'key'), { code: 4, stderr: /truncated/ })
  t.match(await runDecrypt('text', '-k', 'key'), { code: 4, stderr: /not a chunkcrypt container/ })
  t.match(await runDecrypt('absent', '-k', 'key'), { code: 1, stderr: /no such file/ })
  t.same([listNames(directory), fs.readFileSync(path('out'), 'utf8')], [namesBefore, 'old'])
})

t.test('a full disk during a multithreaded write preserves the old output', async (t) => {
  const { directory, path } = createWorkspace(t)
  fs.writeFileSync(path('a'), '')
  fs.truncateSync(path('a'), 1024 * MiB)
  fs.writeFileSync(path('a.ccr'), 'old')
  const result = await runShell('ulimit -f 600000; "$@" encrypt a -k key -f --threads 3', directory)
  t.match(result, { code: 1, stderr: /Cannot write "a.ccr"/ })
  t.same([listNames(directory), fs.readFileSync(path('a.ccr'), 'utf8')], [['a', 'a.ccr', 'key'], 'old'])
  if (process.platform !== 'linux') return
  t.match(await runShell('"$@" encrypt key -k key -o - > /dev/full', directory), { code: 1, stderr: /disk is full/ })
  t.match(await runShell('"$@" keygen > /dev/full', directory), { code: 1, stderr: /disk is full/ })
})

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGALRM', 'SIGUSR2']) {
  t.test(`${signal} while waiting for a pipe`, async (t) => {
    const { directory } = createWorkspace(t)
    const { child, done } = startCli(['encrypt', '-k', 'key', '-o', 'out'], { cwd: directory, input: null })
    child.stdin.write(createSeededBytes(MiB))
    await waitUntil(() => listNames(directory).length === 2)
    child.kill(signal)
    t.same([(await done).signal, listNames(directory)], [signal, ['key']])
  })
}

t.test('SIGUSR1 does not start the inspector, and the command completes', async (t) => {
  const { directory } = createWorkspace(t)
  const options = { cwd: directory, input: null, node: ['--inspect-port=0'] }
  const { child, done } = startCli(['encrypt', '-qk', 'key', '-o', 'out'], options)
  child.stdin.write(createSeededBytes(MiB))
  await waitUntil(() => listNames(directory).length === 2)
  child.kill('SIGUSR1')
  child.stdin.end(createSeededBytes(8 * MiB))
  t.match(await done, { code: 0, stderr: /^$/ })
})

t.test('a failure does not wait for an idle input pipe, and a closed output pipe exits silently', async (t) => {
  const { directory, key, path } = createWorkspace(t)
  const container = await encrypt(createSeededBytes(8 * MiB), { key })
  const waiting = startCli(['decrypt', '-k', 'key'], { cwd: directory, input: null })
  waiting.child.stdin.write(flipBit(container, 1000).subarray(0, 100_000))
  t.match(await waiting.done, { code: 4, stdout: /^$/ })

  fs.writeFileSync(path('a.ccr'), container)
  const { child, done } = startCli(['decrypt', 'a.ccr', '-k', 'key', '-o', '-'], { cwd: directory })
  child.stdout.once('data', () => child.stdout.destroy())
  t.match(await done, { signal: 'SIGPIPE', stderr: /^$/ })
})

t.test('no output replaces an input, a key or another output', async (t) => {
  const { directory, path, run } = createWorkspace(t)
  for (const name of ['x', 'out']) fs.mkdirSync(path(name))
  for (const name of ['a', 'a.ccr', 'x/a']) fs.writeFileSync(path(name), name)
  const keyText = fs.readFileSync(path('key'), 'utf8')
  for (const args of [
    ['a', '-o', 'a'],
    ['a', '-o', './x/../a'],
    ['a', '-o', 'key'],
    ['a', 'a.ccr'],
    ['a', 'x/a', '-o', 'out'],
  ]) {
    t.match(await run(['encrypt', '-f', '-k', 'key', ...args]), { code: 2, stderr: /also an input|already the output/ })
  }
  t.match(await runShell('"$@" encrypt -k key -f -o a < a', directory), { code: 2 })
  t.match(await runShell('"$@" encrypt -k key a -o - >> a', directory), { code: 2 })
  t.same(
    ['a', 'a.ccr', 'key'].map((name) => fs.readFileSync(path(name), 'utf8')),
    ['a', 'a.ccr', keyText],
  )
})

t.test('usage errors exit with 2, and print no secret', async (t) => {
  const { key, run } = createWorkspace(t)
  const invalidArgs = [
    [],
    ['frobnicate'],
    ['encrypt'],
    ['encrypt', '-k', 'key', '--cipher', 'des'],
    ['encrypt', '-k', 'key', '--chunk-size', '17m'],
    ['encrypt', '-k', 'key', '--threads', '0'],
    ['encrypt', '-k', 'key', '--context', ''],
    ['encrypt', '-k', 'key', '-', '-'],
    ['encrypt', '-k', key.export()],
    ['encrypt', '-r', key.export()],
    ['encrypt', '--password=hunter2'],
    ['decrypt', '-k', 'key', 'key'],
    ['decrypt', '-k', 'key', '--range', '9-1'],
    [key.export()],
  ]
  for (const args of invalidArgs) {
    const { code, stdout, stderr } = await run(args)
    t.same([code, stdout], [2, ''], stderr.split('\n')[0])
    t.notOk(stderr.includes(key.export()) || stderr.includes('hunter2'))
  }
})

t.test('an age or SSH key passed instead of a name is redacted', async (t) => {
  const { run } = createWorkspace(t)
  const secret = 'QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L'
  const ssh = `-----BEGIN OPENSSH PRIVATE KEY-----\n${secret}\n${secret}==\n-----END OPENSSH PRIVATE KEY-----`
  const ageFile = `# created: today\nAGE-SECRET-KEY-1${secret}`
  for (const text of [ageFile, `AGE-SECRET-KEY-PQ-1${secret}`, ssh]) {
    const asInput = await run(['verify', '-k', 'key', '--json', '--', text])
    t.match(JSON.parse(asInput.stdout), { code: 'NOT_FOUND' })
    const asCommand = await run([text])
    t.equal(asCommand.code, 2)
    t.notMatch(asInput.stdout + asInput.stderr + asCommand.stderr, secret)
  }
})

t.test('inspect reads standard input from its current position, and rejects a pipe', async (t) => {
  const { directory, key, path } = createWorkspace(t)
  fs.writeFileSync(path('a'), Buffer.concat([Buffer.from('junk'), await encrypt('hello', { key })]))
  const { stdout } = await runShell('{ dd bs=4 count=1 of=/dev/null; "$@" inspect - -k key --json; } < a', directory)
  t.match(JSON.parse(stdout), { ok: true, size: 5 })
  t.match(await runShell('cat a | "$@" inspect -', directory), { code: 1, stderr: /Cannot seek in .*standard input/ })
})
