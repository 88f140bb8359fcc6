// Run as a child process with --expose-gc: reports the bytes retained per stalled upload or paused download.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { createVault, generateKey } from '../../../lib/index.js'
import { MiB, createSeededBytes } from '../common.js'
import { createGatedSource } from '../store-conformance/helpers.js'
import { openStore } from './open.js'

const [{ storeConfig, job, count }] = await once(process, 'message')
process.on('disconnect', () => process.exit())
const vault = createVault({ store: (await openStore(storeConfig)).store, key: generateKey() })
const bytes = createSeededBytes(10 * MiB)
await vault.put('a', bytes)

const JOBS = {
  async upload(id) {
    const { source, reached, release } = createGatedSource(bytes.subarray(0, 2.2 * MiB))
    const putting = vault.put(id, source)
    await Promise.race([reached, putting])
    return release
  },
  async download() {
    const { body } = await vault.openRange('a', ({ size }) => ({ start: 0, end: size - 1 }))
    for (let bytesRead = 0; bytesRead < 4 * MiB;) bytesRead += (await body.next()).value.length
    return body
  },
}

const idleJobs = []
/** Starts `jobCount` more jobs, and returns the memory usage once it has stopped decreasing. */
async function startJobsAndMeasure(jobCount) {
  for (let n = 0; n < jobCount; n++) idleJobs.push(await JOBS[job](`${idleJobs.length}`))
  for (let minUsage = Infinity; ;) {
    await sleep(1000)
    globalThis.gc()
    const { heapUsed, external } = process.memoryUsage()
    if (heapUsed + external > minUsage - MiB / 4) return heapUsed + external
    minUsage = heapUsed + external
  }
}

// The first jobs allocate shared resources, such as connections and pooled buffers.
const before = await startJobsAndMeasure(5)
process.send(((await startJobsAndMeasure(count)) - before) / count)
