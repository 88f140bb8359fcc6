// A child process that writes one large object to a store, reads it back, and sends its peak RSS to the parent.
import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createVault, generateKey } from '../../lib/index.js'
import { openStore } from '../../test/support/stores/open.js'

const BUFFER_SIZE = 64 * 1024

/** On Linux, `maxRSS` starts from the size of the parent at the fork. */
function getPeakRssKiB() {
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))?.[1])
}

const [{ storeConfig, size }] = await once(process, 'message')
const { store, close } = await openStore(storeConfig)
const vault = createVault({ store, key: generateKey() })
const [sent, received] = [createHash('sha256'), createHash('sha256')]

// Newly allocated, distinct buffers, as from a socket or a file.
async function* generateBuffers() {
  const pattern = randomBytes(BUFFER_SIZE)
  for (let offset = 0; offset < size; offset += BUFFER_SIZE) {
    const buffer = Buffer.from(pattern)
    buffer.writeDoubleBE(offset)
    sent.update(buffer)
    yield buffer
  }
}

await vault.put('large', generateBuffers())
const file = await vault.open('large')
for await (const buffer of file.createReadStream()) received.update(buffer)
await file.close()
await close()
if (!sent.digest().equals(received.digest()))
  throw new Error(`${storeConfig.kind} returned bytes with a different SHA-256`)
process.send?.({ peakMiB: Math.round(getPeakRssKiB() / 1024) })
process.disconnect?.()
