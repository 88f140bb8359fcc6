import t from 'tap'
import { startProcess } from '../support/cli.js'

const LIBRARY = JSON.stringify(new URL('../../lib/index.js', import.meta.url))

// Node uses sockets for a child's standard streams, and unlike a pipe, a socket cannot be reopened.
t.test('workers start while a write to a socket on standard output is waiting', async (t) => {
  const program = `
    import { createPool, encryptFile, generateKey } from ${LIBRARY}
    import { setTimeout as sleep } from 'node:timers/promises'
    async function* zeros() { for (let count = 0; count < 16; count++) yield Buffer.alloc(1 << 19) }
    const job = encryptFile(zeros(), { fd: 1 }, { key: generateKey() })
    // Node creates a write request only for bytes that the socket did not accept at once.
    while (!process.getActiveResourcesInfo().some((type) => type.endsWith('WriteWrap'))) await sleep(10)
    const pool = createPool({ threads: 2 })
    await pool.ready()
    console.error('workers:', pool.workers)
    await job`
  const { child, done } = startProcess(process.execPath, ['--input-type=module', '-e', program])
  child.stdout.pause()
  child.stderr.once('data', () => child.stdout.resume())
  const { code, stderr, bytes } = await done
  t.same([code, stderr], [0, 'workers: 1\n'])
  t.ok(bytes.length > 8 << 20)
})
