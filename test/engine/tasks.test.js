import t from 'tap'
import { createPool, getPoolWorkers } from '../../lib/engine/pool.js'

const TASKS = new URL('./task-module.js', import.meta.url)
const pool = createPool({ threads: 2 })
const workers = getPoolWorkers(pool)
t.teardown(() => pool.close())

t.test("another layer's function runs on the pool, once a worker has capacity", async (t) => {
  t.equal(workers.hasCapacity, false)
  await pool.ready()
  t.equal(workers.hasCapacity, true)
  const bytes = Uint8Array.of(1, 2, 3)
  t.same([...(await workers.runTask(TASKS, 'double', bytes, [bytes.buffer]))], [2, 4, 6])
  t.equal(bytes.length, 0, 'the input was transferred')
})

for (const name of ['exit', 'raise']) {
  t.test(`a task that ends by "${name}" is an error, and the tasks queued after it settle`, async (t) => {
    await pool.ready()
    const tasks = [workers.runTask(TASKS, name)]
    while (workers.hasCapacity) tasks.push(workers.runTask(TASKS, 'double', []))
    const [first] = await Promise.allSettled(tasks)
    t.equal(first.reason.code, 'WORKER_FAILED')
    t.equal(workers.hasCapacity, false)
  })
}
