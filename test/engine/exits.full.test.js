// A process must be able to exit while its threads are running or blocked.
import { once } from 'node:events'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createPool, encrypt, encryptFile, generateKey } from '../../lib/index.js'
import { BIN, startProcess, startCli, createWorkspace } from '../support/cli.js'
import { flipBit, MiB, createSeededBytes, createTempDirectory, waitUntil } from '../support/common.js'

const DATA = createSeededBytes(9 * MiB)
t.setTimeout(300_000)

/** Returns whether every thread of the process `pid` is sleeping in a system call. */
function isBlocked(pid) {
  try {
    const readState = (thread) => fs.readFileSync(`/proc/${pid}/task/${thread}/status`, 'latin1')
    return fs.readdirSync(`/proc/${pid}/task`).every((thread) => readState(thread).includes('State:\tS'))
  } catch (error) {
    // A thread may exit after it is listed.
    if (['ENOENT', 'ESRCH'].includes(error.code)) return false
    throw error
  }
}

function createSparseFile(t, size) {
  const path = join(createTempDirectory(t), 'sparse')
  fs.writeFileSync(path, '')
  fs.truncateSync(path, size)
  return path
}

t.test('the command line exits on damage while its threads wait for an idle pipe or socket', async (t) => {
  const { directory, key } = createWorkspace(t)
  const container = await encrypt(Buffer.alloc(70 * MiB), { key, cipher: 'secretbox' })
  const input = flipBit(container, 69 * MiB).subarray(0, 69 * MiB + 70_000)
  const args = ['decrypt', '-k', 'key', '-o', 'out', '--threads', '3']
  const viaSocket = startCli(args, { cwd: directory, input: null })
  viaSocket.child.stdin.write(input)
  t.match(await viaSocket.done, { code: 4 })
  const viaPipe = startProcess('bash', ['-c', 'exec "$@" < <(cat 2>&-)', '-', process.execPath, BIN, ...args], {
    cwd: directory,
    input: null,
  })
  viaPipe.child.stdin.write(input)
  t.same(await once(viaPipe.child, 'exit'), [4, null])
})

t.test('a signal ends the command line while its output is full', async (t) => {
  const { directory } = createWorkspace(t)
  const path = createSparseFile(t, 1024 * MiB)
  const { child } = startCli(['encrypt', path, '-k', 'key', '-o', '-', '--threads', '2'], { cwd: directory })
  let received = 0
  child.stdout
    .removeAllListeners('data')
    .on('data', (buffer) => (received += buffer.length) > 200 * MiB && child.stdout.pause())
  await waitUntil(() => child.stdout.isPaused(), 120_000)
  await waitUntil(() => child.stdout.readableLength > 0 && isBlocked(child.pid), 120_000)
  child.kill('SIGTERM')
  t.same(await once(child, 'exit'), [null, 'SIGTERM'])
  child.stdout.destroy()
})

t.test('a process can close its pool and exit while a thread waits for an idle pipe', async (t) => {
  const code = `
    const { createPool, encryptFile, generateKey, nativeStatus } = await import('chunkcrypt')
    nativeStatus()
    const pool = createPool({ threads: 2 })
    await pool.ready()
    process.once('SIGUSR2', () => pool.close().then(() => process.exit(7)))
    await encryptFile({ fd: 0 }, process.argv[1], { key: generateKey(), pool })`
  const command = [process.execPath, '--input-type=module', '-e', code, join(createTempDirectory(t), 'out')]
  const { child } = startProcess('bash', ['-c', 'exec "$@" < <(cat 2>&-)', '-', ...command], { input: null })
  // Progress does not show when the input has been read, since the calling thread reports none while it waits for the pipe.
  await new Promise((resolve) => child.stdin.write(DATA.subarray(0, 8 * MiB + 70_000), resolve))
  await waitUntil(() => isBlocked(child.pid), 120_000)
  child.kill('SIGUSR2')
  t.same(await once(child, 'exit'), [7, null])
})

t.test('terminating a worker during native calls fails the job without crashing the process', async (t) => {
  const [warmUpPath, path] = [createSparseFile(t, 64 * MiB), createSparseFile(t, 64 * 1024 * MiB)]
  const sink = { fd: fs.openSync('/dev/null', 'w') }
  const pool = createPool({ threads: 2 })
  t.teardown(() => pool.close())
  for (let round = 0; round < 15; round++) {
    const [[worker]] = await Promise.all([once(process, 'worker'), pool.ready()])
    // The worker must have loaded koffi, which does not survive a termination while it loads.
    const { completed } = pool
    while (pool.completed === completed) await encryptFile(warmUpPath, sink, { key: generateKey(), pool })
    // The worker has its task by the first progress event. Terminating it sooner would only start a new one.
    let timer
    const onProgress = () => (timer ??= setTimeout(() => worker.terminate(), 50 + round))
    const job = encryptFile(path, sink, { key: generateKey(), pool, chunkSize: 512, onProgress })
    await t.rejects(job, { code: 'WORKER_FAILED' })
  }
})

t.test('a process keeps its exit code if it exits while a worker loads the native calls', async (t) => {
  const path = createSparseFile(t, 64 * 1024 * MiB)
  const code = `
    const { createPool, encryptFile, generateKey } = await import('chunkcrypt')
    const { openSync } = await import('node:fs')
    const pool = createPool({ threads: 4 })
    await pool.ready()
    let timer
    const onProgress = () => (timer ??= setTimeout(() => process.exit(7), Number(process.argv[2])))
    await encryptFile(process.argv[1], { fd: openSync('/dev/null', 'w') }, { key: generateKey(), pool, onProgress })`
  for (let delayMs = 0; delayMs < 60; delayMs += 3) {
    const { done } = startProcess(process.execPath, ['--input-type=module', '-e', code, path, `${delayMs}`])
    t.match(await done, { code: 7, stderr: /^$/ }, `after ${delayMs} ms`)
  }
})
