import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import * as chunkcrypt from '../../lib/index.js'
import { startProcess } from '../support/cli.js'
import {
  matchArgumentError,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  splitBytes,
  runTransform,
  waitUntil,
} from '../support/common.js'

const { createEncryptStream, createPool, decrypt, encrypt, encryptFile, generateKey } = chunkcrypt
const key = generateKey()
const LIB = JSON.stringify(new URL('../../lib/index.js', import.meta.url))
const workers = []
t.setTimeout(300_000)
process.on('worker', (worker) => workers.push(worker))

t.test('small inputs start no worker, and large ones do', async (t) => {
  const pool = createPool({ threads: 2 })
  await decrypt(await encrypt(createSeededBytes(MiB), { key, pool }), { key, pool })
  await runTransform(splitBytes(createSeededBytes(MiB), 1000), createEncryptStream({ key, pool }))
  await encrypt(Buffer.alloc(130), { key })
  t.equal(workers.length, 0)
  await encrypt(Buffer.alloc(33 * MiB), { key, pool, cipher: 'secretbox' })
  await waitUntil(() => pool.workers === 1)
  await pool.close()
  t.same([pool.workers, workers[0].threadId], [0, -1])
  t.equal(String(await decrypt(await encrypt('after', { key, pool }), { key, pool })), 'after')
})

t.test('on two threads, aes-gcm starts a worker for a file from 512 MiB', async (t) => {
  const directory = createTempDirectory(t)
  const [input, output] = [join(directory, 'in'), join(directory, 'out')]
  await using pool = createPool({ threads: 2 })
  writeFileSync(input, '')
  truncateSync(input, 512 * MiB)
  const controller = new AbortController()
  const options = { key, pool, signal: controller.signal, onProgress: () => controller.abort() }
  await t.rejects(encryptFile(input, output, options), { name: 'AbortError' })
  await waitUntil(() => pool.workers === 1)
})

t.test('one thread means no workers', async (t) => {
  const pool = createPool({ threads: 1 })
  await pool.ready()
  t.same([pool.threads, pool.workers], [1, 0])
  t.throws(() => createPool({ threads: 0 }), matchArgumentError('"threads"', RangeError))
})

t.test('the pool does not keep a process alive, and importing adds no listener', async (t) => {
  const code = `
    const listeners = () => process.eventNames().map((name) => [String(name), process.listenerCount(name)]).join()
    const before = listeners()
    const { createPool, encrypt, generateKey } = await import(${LIB})
    for (const entry of ['express', 'stores/file']) await import('chunkcrypt/' + entry)
    const after = listeners()
    const pool = createPool({ threads: 3 })
    await pool.ready()
    await encrypt(Buffer.alloc(8 << 20), { key: generateKey(), pool, cipher: 'secretbox' })
    process.on('exit', () => console.log(pool.completed > 0, pool.workers, before === after))`
  const { stdout } = await startProcess(process.execPath, ['--input-type=module', '-e', code]).done
  t.equal(stdout, 'true 2 true\n', 'it ended with its workers still running')
})

const data = createSeededBytes(6 * MiB)
const jobs = {
  bytes: (options) => encrypt(data, { ...options, cipher: 'secretbox' }),
  async stream(options) {
    const { bytes, error } = await runTransform(
      splitBytes(data, MiB),
      createEncryptStream({ ...options, cipher: 'secretbox' }),
    )
    if (error) throw error
    return bytes
  },
  async file(options, t) {
    const directory = createTempDirectory(t)
    writeFileSync(join(directory, 'in'), data)
    await encryptFile(join(directory, 'in'), join(directory, 'out'), options).catch((error) => {
      t.same(readdirSync(directory), ['in'], 'no output remains')
      throw error
    })
    return readFileSync(join(directory, 'out'))
  },
}

for (const [name, job] of Object.entries(jobs)) {
  t.test(`${name}: a dead worker fails the job, and the next job gets new workers`, async (t) => {
    const pool = createPool({ threads: 2 })
    await pool.ready()
    const worker = workers.at(-1)
    // Terminates the worker as its first task is posted.
    const { postMessage } = MessagePort.prototype
    MessagePort.prototype.postMessage = function (message, ...args) {
      if (message?.taskId === undefined) return postMessage.call(this, message, ...args)
      MessagePort.prototype.postMessage = postMessage
      worker.terminate()
    }
    await t.rejects(job({ key, pool }, t), { code: 'WORKER_FAILED' })
    await waitUntil(() => pool.workers === 0)
    await pool.ready()
    const { completed } = pool
    // On a busy machine, the calling thread can finish a file before the worker has joined in.
    let sealed
    await waitUntil(async () => (sealed = await job({ key, pool }, t)) && pool.completed > completed)
    assertSameBytes(t, await decrypt(sealed, { key }), data)
    await pool.close()
  })
}

t.test('closing a pool during a job lets the job finish', async (t) => {
  const pool = createPool({ threads: 2 })
  await pool.ready()
  const stream = createEncryptStream({ key, pool, cipher: 'secretbox' })
  const output = stream.toArray()
  await new Promise((resolve) => stream.write(data, resolve))
  const closed = pool.close()
  stream.end(data)
  await closed
  t.ok(pool.completed > 0)
  assertSameBytes(t, await decrypt(Buffer.concat(await output), { key }), Buffer.concat([data, data]))
})

t.test('a worker that dies mid-file fails the job, and leaves no output', async (t) => {
  const pool = createPool({ threads: 2 })
  await pool.ready()
  const directory = createTempDirectory(t)
  writeFileSync(join(directory, 'in'), '')
  truncateSync(join(directory, 'in'), 4096 * MiB)
  const worker = workers.at(-1)
  let terminated
  const onProgress = ({ done }) => done > 16 * MiB && (terminated ??= worker.terminate())
  const job = encryptFile(join(directory, 'in'), join(directory, 'out'), { key, pool, onProgress })
  await t.rejects(job, { code: 'WORKER_FAILED' })
  t.same(readdirSync(directory), ['in'])
})
