// The native calls on arm64 and with musl. Each result is checked by this machine's own programs.

import fs from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { inspectTree, runShell, writeAttributeTree } from '../archive/attribute-tree.js'
import { BIN, createWorkspace, startProcess } from '../support/cli.js'
import { assertSameBytes, createSeededBytes, createTempDirectory, flipBit, MiB } from '../support/common.js'
import { installArm64Node, installMuslNode } from '../support/other-nodes.js'
import { countTests } from '../support/suite.js'

t.setTimeout(1_800_000)
const resolveTestPath = (name) => fileURLToPath(new URL(name, import.meta.url))
/** Loads the native calls, which a small job would otherwise not use. */
const LOAD_NATIVE = `data:text/javascript,import { nativeStatus } from '${import.meta.resolve('../../lib/native/status.js')}'; if (!nativeStatus().native) process.exit(9)`
const PORTABLE = { env: { CHUNKCRYPT_NATIVE: '0' } }
/** The other files start `process.execPath`, which runs only through the emulator or the loader. */
const UNIT_TESTS = fs
  .readdirSync(import.meta.dirname)
  .filter((name) => name.endsWith('.test.js') && !/^(paths|platforms)\./.test(name))
  .map((name) => new URL(name, import.meta.url))

const source = createTempDirectory(t)
writeAttributeTree(source)
// With this many files, the reader of small files is used too.
runShell('mkdir t/many; for index in {1..150}; do echo $index > t/many/$index; done', source)
const original = inspectTree(source)

for (const [platform, install, expectedPlatform] of [
  ['arm64', installArm64Node, 'arm64 glibc'],
  ['musl', installMuslNode, 'x64 musl'],
]) {
  const { command, env } = install()
  const runNode = (args, options) =>
    startProcess(command[0], [...command.slice(1), ...args], {
      env: { ...env, NODE_EXTRA_CA_CERTS: '', TAP_TIMEOUT: '600' },
      ...options,
    }).done

  t.test(`${platform}: the native cipher is used, and seals, opens and rejects as the portable one does`, async (t) => {
    const code = `process.arch + (/musl.libc/.test(fs.readFileSync('/proc/self/maps')) ? ' musl' : ' glibc')`
    t.equal((await runNode(['-p', code])).stdout.trim(), expectedPlatform)
    const [native, portable] = await Promise.all([
      runNode([resolveTestPath('sweep.js')]),
      startProcess(process.execPath, [resolveTestPath('sweep.js')], PORTABLE).done,
    ])
    t.same(JSON.parse(native.stdout), { status: { native: true }, digest: JSON.parse(portable.stdout).digest })
  })

  t.test(`${platform}: the unit tests of the native calls pass`, async (t) => {
    const imports = UNIT_TESTS.map((url) => `import '${url}'`).join('\n')
    const { code, stdout, stderr } = await runNode(['--input-type=module', '-e', imports])
    const { passed, failed } = countTests(stdout)
    t.same({ code, failed }, { code: 0, failed: 0 }, { diagnostic: code !== 0, stdout, stderr })
    t.ok(passed > UNIT_TESTS.length)
  })

  t.test(`${platform}: a job runs between pipes, and stops at a damaged chunk`, async (t) => {
    const { run, directory } = createWorkspace(t)
    const plaintext = createSeededBytes(4 * MiB + 1)
    const runBetweenPipes = (name, input) => {
      const args = [
        '-o',
        'pipefail',
        '-c',
        'cat | "$@" | cat',
        '-',
        ...command,
        '--import',
        LOAD_NATIVE,
        BIN,
        name,
        '-k',
        'key',
      ]
      return startProcess('bash', args, { env, input, cwd: directory }).done
    }
    const { bytes: container } = await runBetweenPipes('encrypt', plaintext)
    assertSameBytes(t, (await run(['decrypt', '-k', 'key'], { input: container, ...PORTABLE })).bytes, plaintext)
    const { code, bytes, stderr } = await runBetweenPipes('decrypt', flipBit(container, 3 * MiB))
    t.ok(code === 4 && bytes.length > 2 * MiB && bytes.length < 3 * MiB, `${code}, ${bytes.length} bytes: ${stderr}`)
    assertSameBytes(t, bytes, plaintext.subarray(0, bytes.length))
  })

  t.test(`${platform}: holes, ACLs, attributes and devices are stored and restored`, async (t) => {
    const { run, path, directory } = createWorkspace(t)
    const runCli = (...args) => runNode([BIN, ...args, '-k', 'key'], { cwd: directory })
    t.match(await runCli('encrypt', join(source, 't'), '-o', 't.tar.ccr'), { code: 0, stderr: /^$/ })
    t.ok(fs.statSync(path('t.tar.ccr')).size < MiB, 'holes are not stored')
    await run(['decrypt', 't.tar.ccr', '-k', 'key'])
    runShell("mkdir by-tar; tar --acls --xattrs --xattrs-include='*' -xpf t.tar -C by-tar", directory)
    t.same(inspectTree(path('by-tar')), original)
    const ownerFlags = process.getuid() === 0 ? ['--same-owner'] : []
    t.match(await runCli('extract', 't.tar.ccr', '-C', 'restored', ...ownerFlags), { code: 0, stderr: /^$/ })
    t.same(inspectTree(path('restored')), original)
  })
}
