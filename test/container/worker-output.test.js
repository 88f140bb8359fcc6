// The stdout of a worker thread is complete only if the worker exits with 0.

import { Worker } from 'node:worker_threads'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { readObject } from '../support/common.js'

const vault = createVault({ store: memoryStore(), key: generateKey() })

/** Starts a worker that writes to its stdout, and then runs `code`. */
const startWorker = (code) =>
  new Worker(`process.stdout.write('output'); ${code}`, { eval: true, stdout: true, execArgv: [] }).on(
    'error',
    () => {},
  )

t.test('the output of a successful worker is encrypted', async (t) => {
  await vault.put('complete', startWorker('').stdout)
  t.equal(String(await readObject(vault, 'complete')), 'output')
})

t.test('the output of a failed worker is TRUNCATED', async (t) => {
  const expected = { code: 'TRUNCATED', message: /worker thread that failed with exit code/ }
  for (const code of ['throw new Error()', 'process.exit(3)', 'process.stdout.end(() => process.exit(3))'])
    await t.rejects(vault.put('failed', startWorker(code).stdout), expected, code)
  const worker = startWorker('setInterval(() => {}, 1000)')
  worker.once('online', () => worker.terminate())
  await t.rejects(vault.put('failed', worker.stdout), expected, 'terminated')
  t.equal(await vault.exists('failed'), false)
})
