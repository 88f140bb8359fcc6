// One resumable upload with tus-js-client, into a vault and into @tus/file-store, which stores plaintext.

import { fork } from 'node:child_process'
import { once } from 'node:events'
import { createReadStream } from 'node:fs'
import { open, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { FileStore } from '@tus/file-store'
import { Server } from '@tus/server'
import { Upload } from 'tus-js-client'
import { tusStore } from '../lib/adapters/tus/index.js'
import { createVault, generateKey } from '../lib/index.js'
import { fileStore } from '../lib/stores/file.js'
import { checkFile, checkBuffers, MiB, writePlaintext } from './harness/plaintext.js'
import { withSuiteDirectory } from './harness/temp-directory.js'
import { computeMedian } from './harness/statistics.js'

const SCRIPT = fileURLToPath(import.meta.url)
const PEER = '@tus/file-store'
/** The peer acknowledges data that a power failure would lose. The second variant fsyncs first, as a vault does. */
const TOOLS = [PEER, `${PEER}, flushed`, 'chunkcrypt']

/**
 * Runs the server process. For each IPC message it verifies and removes the last upload, and replies with its usage.
 * @param {string} tool
 * @param {string} directory
 */
function runServer(tool, directory) {
  const vault = createVault({ store: fileStore(directory), key: generateKey() })
  const datastore = tool === 'chunkcrypt' ? tusStore(vault, { limit: Infinity }) : new FileStore({ directory })
  let path = ''
  const server = new Server({
    path: '/uploads',
    datastore,
    async onUploadFinish(request, { storage }) {
      path = String(storage?.path)
      if (tool.endsWith('flushed')) await open(path).then((file) => file.sync().finally(() => file.close()))
      return {}
    },
  }).listen(0, '127.0.0.1', () => process.send?.(server.address()))
  let startUsage = process.cpuUsage()
  process.on('disconnect', () => process.exit())
  process.on('message', async (/** @type {number} */ size) => {
    const { user, system } = process.cpuUsage(startUsage)
    const usage = { cpu: (user + system) / 1e6, peak: process.resourceUsage().maxRSS / 1024 }
    if (tool === 'chunkcrypt') {
      const file = await vault.open(path)
      await checkBuffers(file.pieces(), size, tool).finally(() => file.close())
      await vault.remove(path)
    } else await checkFile(path, size, tool).then(() => rm(path))
    startUsage = process.cpuUsage()
    process.send?.(usage)
  })
}

/**
 * Times the client from its first request to its success, so assembly is included. CPU and memory are the server's.
 * @param {{ quick?: boolean, size?: number, rounds?: number, chunkSize?: number, medium?: 'disk' | 'tmpfs' }} [options]
 */
export function run({
  quick = false,
  size = quick ? 64 * MiB : 256 * MiB,
  rounds = quick ? 1 : 5,
  chunkSize = Infinity,
  medium = 'disk',
} = {}) {
  return withSuiteDirectory(medium, async (resolvePath) => {
    await writePlaintext(resolvePath('input'), size)
    const contenders = await Promise.all(
      TOOLS.map(async (tool, index) => {
        const child = fork(SCRIPT, ['serve', tool, join(resolvePath('.'), String(index))])
        const [{ port }] = await once(child, 'message')
        /** @type {{ seconds: number, cpu: number, peak: number }[]} */
        const samples = []
        return { tool, child, endpoint: `http://127.0.0.1:${port}/uploads`, samples }
      }),
    )
    try {
      // Round 0 is a warm-up. The order rotates, because an upload is slowed by the disk writes of the one before it.
      for (let round = quick ? 1 : 0; round <= rounds; round++) {
        for (const index of contenders.keys()) {
          const { child, endpoint, samples } = contenders[(round + index) % contenders.length]
          const startTime = performance.now()
          await new Promise((onSuccess, onError) => {
            const input = /** @type {any} */ (createReadStream(resolvePath('input')))
            new Upload(input, { endpoint, chunkSize, retryDelays: null, onSuccess, onError }).start()
          })
          const seconds = (performance.now() - startTime) / 1000
          child.send(size)
          const [usage] = await once(child, 'message')
          if (round > 0) samples.push({ seconds, ...usage })
        }
      }
    } finally {
      for (const { child } of contenders) child.kill()
    }
    const rows = contenders.map(({ tool, samples }) => {
      const speeds = samples.map(({ seconds }) => size / MiB / seconds)
      const cpu = computeMedian(samples.map(({ cpu }) => cpu))
      return { tool, best: Math.max(...speeds), median: computeMedian(speeds), cpu, peak: samples[rounds - 1].peak }
    })
    return rows.map(({ tool, best, median, cpu, peak }) => ({
      tool,
      sizeMiB: size / MiB,
      bestMiBs: Math.round(best),
      medianMiBs: Math.round(median),
      bestRatio: Number((best / rows[0].best).toFixed(2)),
      medianRatio: Number((median / rows[0].median).toFixed(2)),
      cpuSeconds: Number(cpu.toFixed(2)),
      peakMiB: Math.round(peak),
    }))
  })
}

if (process.argv[1] === SCRIPT) {
  const [command, ...args] = process.argv.slice(2)
  if (command === 'serve') runServer(args[0], args[1])
  else console.table(await run({ quick: command === '--quick' }))
}
