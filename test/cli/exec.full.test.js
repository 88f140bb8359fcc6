import fs from 'node:fs'
import t from 'tap'
import { encodeBlock } from '../../lib/archive/tar/blocks.js'
import { decrypt, encrypt } from '../../lib/index.js'
import { writeFileTree, TEMPORARY_PATH_PATTERN, createFaultOptions } from '../support/backups.js'
import { startCli, createWorkspace } from '../support/cli.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes, waitUntil } from '../support/common.js'
import { COMMIT_ON_EOF_COMMAND, buildExecArgs, FILE_OUTPUT_FLAGS, WRITE_SCRIPT_PREFIX } from '../support/exec.js'

t.jobs = 2
t.setTimeout(600_000)
/** Writes some output, and then runs until it is terminated. */
const LONG_RUNNING_SCRIPT = `fs.writeFileSync('pid', String(process.pid)); process.stdout.on('error', () => {}); ${WRITE_SCRIPT_PREFIX}); setTimeout(() => {}, 60000)`

t.test('the command receives its arguments verbatim and inherits stdin, but no CHUNKCRYPT_ variables', async (t) => {
  const { run, key } = createWorkspace(t)
  const args = ['$HOME', 'a b; c', '-f', '--', '--json', '']
  const script = `console.log(JSON.stringify([process.argv.slice(1), fs.readFileSync(0, 'utf8'), process.env]))`
  const env = { CHUNKCRYPT_KEY: key.export(), CHUNKCRYPT_PASSWORD: 'made-up password', KEPT: 'yes' }
  const { bytes } = await run(buildExecArgs(['-k', 'key'], script, ...args), { env, input: 'input' })
  const [actualArgs, input, inheritedEnv] = JSON.parse(await decrypt(bytes, { key }))
  t.same([actualArgs, input, inheritedEnv.KEPT], [args, 'input', 'yes'])
  t.same(
    Object.keys(inheritedEnv).filter((name) => name.startsWith('CHUNKCRYPT')),
    [],
  )
})

for (const [ending, stderr] of [
  ['process.exit(3)', /exited with code 3/],
  [`process.kill(process.pid, 'SIGKILL')`, /ended by SIGKILL/],
  ['(fs.closeSync(1), setTimeout(() => process.exit(1), 200))', /exited with code 1/],
]) {
  t.test(`the output is discarded after ${ending}`, async (t) => {
    const { run, path, directory, key } = createWorkspace(t)
    const script = `${WRITE_SCRIPT_PREFIX}, () => ${ending})`
    fs.writeFileSync(path('out'), 'earlier')
    t.match(await run(buildExecArgs([...FILE_OUTPUT_FLAGS, '-f'], script)), { code: 1, stderr })
    t.equal(fs.readFileSync(path('out'), 'utf8'), 'earlier')
    t.same(fs.readdirSync(directory).sort(), ['key', 'out'])
    const piped = await run(buildExecArgs(['-k', 'key'], script))
    t.equal(piped.code, 1)
    // The output may stop between two frames, or inside one.
    await t.rejects(decrypt(piped.bytes, { key }), { code: /^(TRUNCATED|END_DAMAGED)$/ })
  })
}

t.test('empty output produces a warning', async (t) => {
  const { run } = createWorkspace(t)
  t.match(await run(buildExecArgs(FILE_OUTPUT_FLAGS, '0')), { code: 0, stderr: /warning: .* was empty/ })
  t.match(await run(['encrypt', '-k', 'key']), { code: 0, stderr: /warning: standard input was empty/ })
})

t.test('usage errors are reported before the command runs', async (t) => {
  const { run, directory } = createWorkspace(t)
  for (const args of [[], ['--'], ['dump', '-f'], ['file', '--', 'dump'], ['--remove-source', '--', 'dump']]) {
    t.match(await run(['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, ...args]), { code: 2 }, args.join(' '))
  }
  const result = await run([
    'encrypt',
    '--exec',
    '--json',
    ...FILE_OUTPUT_FLAGS,
    '--',
    'no-such-dump --password=hunter2',
  ])
  t.match(result, { code: 1, stderr: /no such program/, stdout: /COMMAND_FAILED/ })
  t.notMatch(result.stdout + result.stderr, /hunter2/)
  t.match(await run(buildExecArgs(['-k', 'key', '-o', 'key', '-f'], `fs.writeFileSync('ran', '')`)), { code: 2 })
  t.same(fs.readdirSync(directory), ['key'])
})

// The command shares the CLI's standard error, so `done` settles only after the command has exited too.
for (const [effect, expected, scriptPrefix = ''] of [
  ['ENOSPC', { code: 1, stderr: /disk is full/ }, `process.on('SIGTERM', () => {});`],
  ['SIGINT', { signal: 'SIGINT' }],
]) {
  t.test(`${effect} stops the command`, async (t) => {
    const { run, directory } = createWorkspace(t)
    t.match(
      await run(
        buildExecArgs(FILE_OUTPUT_FLAGS, scriptPrefix + LONG_RUNNING_SCRIPT),
        createFaultOptions({ on: 'write', path: TEMPORARY_PATH_PATTERN, after: 1, effect }),
      ),
      expected,
    )
    t.same(fs.readdirSync(directory).sort(), ['key', 'pid'])
  })
}

t.test('SIGTERM stops the command', async (t) => {
  const { directory, path } = createWorkspace(t)
  const { child, done } = startCli(buildExecArgs(FILE_OUTPUT_FLAGS, LONG_RUNNING_SCRIPT), { cwd: directory })
  await waitUntil(() => fs.existsSync(path('pid')))
  child.kill()
  t.match(await done, { signal: 'SIGTERM' })
  t.same(fs.readdirSync(directory).sort(), ['key', 'pid'])
})

/**
 * A pipeline to which `bash` does not forward signals. Its first command creates `ready`, and both run until terminated.
 */
const PIPELINE = ['bash', '-c', '(trap "" PIPE; echo start; : > ready; exec sleep 600) | (cat; exec sleep 600)']

t.test('SIGTERM stops every command of a pipeline', async (t) => {
  const { directory, path } = createWorkspace(t)
  const { child, done } = startCli(['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, '--', ...PIPELINE], { cwd: directory })
  await waitUntil(() => fs.existsSync(path('ready')))
  child.kill()
  t.match(await done, { signal: 'SIGTERM' })
})

t.test('after SIGTERM, exit code 0 does not finalize the container, and a surviving process is killed', async (t) => {
  const { directory, path, key } = createWorkspace(t)
  const script = 'trap "exit 0" TERM; echo part; (trap "" TERM; : > ready; exec sleep 600 > /dev/null) & wait'
  const { child, done } = startCli(['encrypt', '--exec', '-k', 'key', '--', 'bash', '-c', script], { cwd: directory })
  await waitUntil(() => fs.existsSync(path('ready')))
  child.kill()
  const { signal, bytes } = await done
  t.equal(signal, 'SIGTERM')
  await t.rejects(decrypt(bytes, { key }), { code: /^(NOT_A_CONTAINER|TRUNCATED|END_DAMAGED)$/ })
})

t.test('a failure stops every command of a pipeline, even one that ignores SIGTERM', async (t) => {
  const { run } = createWorkspace(t)
  const command = ['bash', '-c', `(trap "" TERM PIPE; head -c ${3 * MiB} /dev/zero; exec sleep 600) | cat`]
  const fault = createFaultOptions({ on: 'write', path: TEMPORARY_PATH_PATTERN, after: 1, effect: 'ENOSPC' })
  t.match(await run(['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, '--', ...command], fault), {
    code: 1,
    stderr: /disk is full/,
  })
})

t.test('--fail-if-empty preserves the old output', async (t) => {
  const { run, path, directory } = createWorkspace(t)
  writeFileTree(directory, { out: 'earlier', nothing: '', 'unmounted/': '' })
  for (const compress of [[], ['--compress']]) {
    const flags = [...FILE_OUTPUT_FLAGS, '-f', '--fail-if-empty', '--json', ...compress]
    for (const args of [
      buildExecArgs(flags, '0'),
      ...['-', 'nothing', 'unmounted'].map((name) => ['encrypt', name, ...flags]),
    ]) {
      t.match(await run(args), { code: 1, stdout: /EMPTY_INPUT/ }, args.join(' '))
    }
  }
  t.equal(fs.readFileSync(path('out'), 'utf8'), 'earlier')
  t.match(await run(['encrypt', '-k', 'key', '--fail-if-empty']), { code: 1, stdout: /^$/ })
  t.match(await run(buildExecArgs([...FILE_OUTPUT_FLAGS, '-f', '--fail-if-empty'], 'console.log()')), {
    code: 0,
    stderr: /^$/,
  })
})

async function setUpRestore(t) {
  const testWorkspace = createWorkspace(t)
  const plain = createSeededBytes(3 * MiB)
  const container = await encrypt(plain, { key: testWorkspace.key })
  writeFileTree(testWorkspace.directory, {
    good: container,
    bad: flipBit(container, -1000),
    truncated: container.subarray(0, 2 * MiB),
    early: flipBit(container, 100_000),
  })
  const restore = (name, command, flags = ['-k', 'key']) =>
    testWorkspace.run(['decrypt', name, ...flags, '--exec', '--', ...command])
  return { ...testWorkspace, plain, container, restore, fileExists: (name) => fs.existsSync(testWorkspace.path(name)) }
}

t.test('decrypt --exec pipes plaintext to a command, and fails if the command fails', async (t) => {
  const { restore, path, plain, key } = await setUpRestore(t)
  t.match(await restore('good', COMMIT_ON_EOF_COMMAND), { code: 0, stderr: /^$/ })
  assertSameBytes(t, fs.readFileSync(path('committed')), plain)
  fs.writeFileSync(path('empty'), await encrypt('', { key }))
  t.match(await restore('empty', ['wc', '-c'], ['-k', 'key', '--json']), { stdout: /^ *0\n$/, stderr: /"ok":true/ })
  t.match(await restore('good', ['sh', '-c', 'cat > /dev/null; exit 7']), { code: 1, stderr: /exited with code 7/ })
  t.match(await restore('good', ['sh', '-c', 'exit 7']), { code: 1, stderr: /exited with code 7/ })
  t.match(await restore('good', ['true']), { code: 1, stderr: /before it had read all/ })
  t.match(await restore('good', ['no-such-restore']), { code: 1, stderr: /no such program/ })
})

t.test('decrypt --exec never sends EOF after partial plaintext', async (t) => {
  const { restore, fileExists, directory, container } = await setUpRestore(t)
  t.match(await restore('good', COMMIT_ON_EOF_COMMAND, ['-k', 'key', '--context', 'other']), { code: 3 })
  t.notOk(fileExists('started'))
  for (const name of ['bad', 'truncated', 'early']) t.match(await restore(name, COMMIT_ON_EOF_COMMAND), { code: 4 })
  fs.rmSync(`${directory}/pending`, { force: true })
  const { child, done } = startCli(['decrypt', '-k', 'key', '--exec', '--', ...COMMIT_ON_EOF_COMMAND], {
    cwd: directory,
    input: null,
  })
  child.stdin.write(container.subarray(0, 2 * MiB))
  await waitUntil(() => fileExists('pending'))
  child.kill()
  t.match(await done, { signal: 'SIGTERM' })
  t.notOk(fileExists('committed'))
})

/** Starts a pipeline whose parent exits. It commits at EOF, and holds the CLI's standard error open until it ends. */
const ORPHAN_SCRIPT = 'exec 3<&0; (cat <&3 | (cat > pending; mv pending committed) &); exec 0<&- 3<&-'

for (const [cause, script, expected] of [
  ['the container is truncated', 'sleep 60', { code: 4 }],
  ['the command exits early', 'until test -s pending; do sleep 0.05; done', { code: 1, stderr: /before it had read/ }],
]) {
  t.test(`orphaned descendants read no EOF if ${cause}`, { skip: process.platform !== 'linux' }, async (t) => {
    const { fileExists, directory, path, container } = await setUpRestore(t)
    const command = ['sh', '-c', `${ORPHAN_SCRIPT}; echo $PPID > supervisor; ${script}`]
    const { child, done } = startCli(['decrypt', '-k', 'key', '--exec', '--', ...command], {
      cwd: directory,
      input: null,
    })
    child.stdin.write(container.subarray(0, 2 * MiB))
    await waitUntil(() => fileExists('pending') && fileExists('supervisor') && fs.statSync(path('supervisor')).size > 0)
    if (expected.code === 1)
      await waitUntil(() => !fs.existsSync(`/proc/${Number(fs.readFileSync(path('supervisor')))}`))
    child.stdin.end(expected.code === 1 ? container.subarray(2 * MiB) : undefined)
    t.match(await done, expected)
    t.notOk(fileExists('committed'))
  })
}

t.test('a daemon that a successful command has started is not killed', async (t) => {
  const { restore, fileExists, path } = await setUpRestore(t)
  const daemon = 'for _ in $(seq 1200); do test -e request && exec touch response; sleep 0.05; done'
  t.match(await restore('good', ['sh', '-c', `(${daemon}) > /dev/null 2>&1 & cat > /dev/null`]), { code: 0 })
  fs.writeFileSync(path('request'), '')
  await t.resolves(waitUntil(() => fileExists('response')))
})

t.test('usage errors are reported before decrypt runs the command', async (t) => {
  const { run, fileExists } = await setUpRestore(t)
  for (const line of [
    'good touch ran',
    'good --',
    'good bad -- touch ran',
    'good -o x -- touch ran',
    '-R . -- touch ran',
  ]) {
    t.match(await run(['decrypt', '-k', 'key', '--exec', ...line.split(' ')]), { code: 2 }, line)
  }
  t.match(await run(['decrypt', '-k', 'key', '--exec', '--salvage', 'bad', '--', 'touch', 'ran']), { code: 2 })
  t.notOk(fileExists('ran'))
})

t.test('the command receives variables that a shell would alter or drop', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const env = { 'app.profile': 'a b', IFS: 'x', PWD: '/absent', NODE_NO_WARNINGS: '1' }
  const args = ['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, '--', 'printenv', ...Object.keys(env)]
  t.match(await run(args, { env }), { code: 0 })
  t.equal(String(Buffer.from(await decrypt(fs.readFileSync(path('out')), { key }))), 'a b\nx\n/absent\n1\n')
})

t.test('a command whose supervisor is killed fails', { skip: process.platform !== 'linux' }, async (t) => {
  const { run, path } = createWorkspace(t)
  const args = ['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, '--', 'sh', '-c', 'echo part; kill -40 $PPID']
  t.match(await run(args), { code: 1, stderr: /was ended by a real-time signal/ })
  t.notOk(fs.existsSync(path('out')))
})

t.test('a command that a real-time signal kills fails', { skip: process.platform !== 'linux' }, async (t) => {
  const { run, path, key } = createWorkspace(t)
  const failure = { code: 1, stderr: /"sh" was ended by a real-time signal/ }
  t.match(await run(['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, '--', 'sh', '-c', 'echo part; kill -40 $$']), failure)
  t.notOk(fs.existsSync(path('out')))
  const input = await encrypt(createSeededBytes(1000), { key })
  const args = ['decrypt', '-k', 'key', '--exec', '--', 'sh', '-c', 'cat > /dev/null; kill -64 $$']
  t.match(await run(args, { input }), failure)
})

for (const flags of [[], ['--zstd'], ['--compress']]) {
  t.test(`verify -R fails a truncated tar from a command or pipe, but not a file, with flags [${flags}]`, async (t) => {
    const { run, path } = createWorkspace(t)
    const input = Buffer.concat([encodeBlock('0', 'a', { size: 8192 }), Buffer.alloc(4096, 1)])
    fs.writeFileSync(path('part'), input)
    fs.mkdirSync(path('tree'))
    const encryptArgs = ['encrypt', '-k', 'key', ...flags, '-o']
    await run([...encryptArgs, 'tree/command.ccr', '--exec', '--', 'cat', 'part'])
    await run([...encryptArgs, 'tree/pipe.ccr'], { input })
    await run([...encryptArgs, 'tree/file.ccr', 'part'])
    const result = await run(['verify', '-R', 'tree', '-k', 'key'])
    t.match(result, { code: 4, stderr: /warning: In "file"/ })
    t.match(result.stdout + result.stderr, /1 verified .* 2 failed/)
  })
}
