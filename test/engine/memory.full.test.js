// The memory that stalled streams retain. Each measurement runs two full garbage collections.
import { PassThrough } from 'node:stream'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import t from 'tap'
import { createEncryptStream, createPool, createVault, decrypt, encrypt, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { MiB, createSeededBytes, assertSameBytes, createTempDirectory, waitUntil } from '../support/common.js'

const DATA = createSeededBytes(12 * MiB + 5)
const key = generateKey()
t.setTimeout(300_000)

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

/** Returns a function that measures the growth of reachable ArrayBuffer bytes since this call. */
function watchBuffers() {
  const getRetainedBytes = () => (collectGarbage(), collectGarbage(), process.memoryUsage().arrayBuffers)
  const before = getRetainedBytes()
  return () => getRetainedBytes() - before
}

t.test('an upload whose source has stalled holds about one chunk', async (t) => {
  const vault = createVault({ store: fileStore(createTempDirectory(t)), key, pool: createPool({ threads: 1 }) })
  const getGrowth = watchBuffers()
  const sources = Array.from({ length: 20 }, () => new PassThrough())
  const stored = sources.map((source, id) => vault.put(String(id), source))
  await Promise.all(
    sources.map((source) => new Promise((resolve) => source.write(Buffer.alloc(2 * MiB + 100), resolve))),
  )
  await t.resolves(waitUntil(() => getGrowth() < sources.length * 80_000))
  for (const source of sources) source.end()
  t.same(new Set((await Promise.all(stored)).map(({ size }) => size)), new Set([2 * MiB + 100]))
})

t.test('streams whose readers have stalled share one budget, and do not stop another', async (t) => {
  const options = { key, pool: createPool({ threads: 1 }) }
  const getGrowth = watchBuffers()
  const streams = Array.from({ length: 200 }, () => createEncryptStream(options).end(DATA))
  // Without backpressure, the streams would finish no later than this job, which starts after them.
  assertSameBytes(t, await decrypt(await encrypt(DATA, options), options), DATA)
  t.ok(getGrowth() < 32 * MiB + streams.length * 3 * 65536, `${getGrowth()} bytes`)
  assertSameBytes(t, await decrypt(Buffer.concat(await streams.at(-1).toArray()), options), DATA)
  for (const stream of streams) stream.destroy()
})
