import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, encryptFile, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { createTempDirectory } from '../support/common.js'

const key = generateKey()
const spawnShell = (script) => spawn('sh', ['-c', script])

t.test("a child's output is not published if the child fails", async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  const directory = createTempDirectory(t)
  await vault.put('a', spawnShell('printf complete').stdout)
  for (const [script, message] of [
    ['printf partial; exit 3', /exit code 3/],
    ['printf partial; exec >&-; sleep 0.1; exit 4', /exit code 4/],
    ['printf partial; kill -9 $$', /signal SIGKILL/],
  ]) {
    const expected = { code: 'TRUNCATED', message }
    await t.rejects(vault.put('a', spawnShell(script).stdout), expected)
    await t.rejects(encryptFile(spawnShell(script).stdout, join(directory, 'a.ccr'), { key }), expected)
  }
  const missingProgram = spawn(join(directory, 'missing')).on('error', () => {})
  await t.rejects(vault.put('a', missingProgram.stdout), { code: 'TRUNCATED' })
  t.equal(String(await (await vault.open('a')).read()), 'complete')
  t.same(fs.readdirSync(directory), [])
})

t.test('a call that waits for a child to exit can be aborted', async (t) => {
  const child = spawnShell('exec >&-; read line')
  t.teardown(() => child.stdin.end())
  const controller = new AbortController()
  const call = createVault({ store: memoryStore(), key }).put('a', child.stdout, { signal: controller.signal })
  await once(child.stdout, 'close')
  controller.abort()
  await t.rejects(call, { name: 'AbortError' })
})

t.test('a generator over the output accepts any exit code', async (t) => {
  async function* readOutput() {
    yield* spawnShell('printf text; exit 1').stdout
  }
  t.match(await createVault({ store: memoryStore(), key }).put('a', readOutput()), { size: 4 })
})

t.test("a child's extra pipe is checked like its stdout, and its stderr is not", async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  const spawnWithExtraPipe = (script) => spawn('sh', ['-c', script], { stdio: ['ignore', 'ignore', 'ignore', 'pipe'] })
  await vault.put('a', spawnWithExtraPipe('printf complete >&3').stdio[3])
  await t.rejects(vault.put('a', spawnWithExtraPipe('printf partial >&3; exit 3').stdio[3]), { code: 'TRUNCATED' })
  t.equal(String(await vault.get('a')), 'complete')
  t.match(await vault.put('log', spawnShell('printf text >&2; exit 1').stderr), { size: 4 })
})
