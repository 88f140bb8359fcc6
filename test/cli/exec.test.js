// The main guarantee of `--exec`: partial data is never treated as complete. exec.full.test.js covers signals,
// pipelines and usage errors.

import fs from 'node:fs'
import t from 'tap'
import { decrypt, encrypt } from '../../lib/index.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { COMMIT_ON_EOF_COMMAND, buildExecArgs, FILE_OUTPUT_FLAGS, WRITE_SCRIPT_PREFIX } from '../support/exec.js'

t.test('the output of a command that succeeds is kept', async (t) => {
  const { run, path, key } = createWorkspace(t)
  t.match(await run(buildExecArgs(FILE_OUTPUT_FLAGS, `console.error('note'); ${WRITE_SCRIPT_PREFIX})`)), {
    code: 0,
    stderr: /^note\n$/,
  })
  assertSameBytes(t, await decrypt(fs.readFileSync(path('out')), { key }), Buffer.alloc(3 * MiB, 7))
})

t.test('the output of a command that fails replaces nothing', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('out'), 'earlier')
  const result = await run(['encrypt', '--exec', ...FILE_OUTPUT_FLAGS, '-f', '--', 'sh', '-c', 'echo part; exit 3'])
  t.match(result, { code: 1, stderr: /exited with code 3/ })
  t.equal(fs.readFileSync(path('out'), 'utf8'), 'earlier')
})

t.test('the command reads EOF only if the container is intact', async (t) => {
  const { run, path, key } = createWorkspace(t)
  const plaintext = createSeededBytes(MiB)
  const container = await encrypt(plaintext, { key })
  const restore = (input) => run(['decrypt', '-k', 'key', '--exec', '--', ...COMMIT_ON_EOF_COMMAND], { input })
  t.match(await restore(container.subarray(0, -1000)), { code: 4 })
  t.notOk(fs.existsSync(path('committed')))
  t.match(await restore(container), { code: 0 })
  assertSameBytes(t, fs.readFileSync(path('committed')), plaintext)
})

t.test('a command that leaves buffered input unread fails', { skip: process.platform !== 'linux' }, async (t) => {
  const { run, key } = createWorkspace(t)
  const input = await encrypt(createSeededBytes(1000), { key })
  const args = ['decrypt', '-k', 'key', '--exec', '--', 'sh', '-c', 'head -c 10 > /dev/null']
  t.match(await run(args, { input }), { code: 1, stderr: /exited before it had read all of the plaintext/ })
})
