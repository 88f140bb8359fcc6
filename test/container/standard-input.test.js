// Node replaces `process.stdin` with an empty stream if descriptor 0 is a block device, a directory or a datagram socket.

import { execFileSync } from 'node:child_process'
import { closeSync, openSync } from 'node:fs'
import t from 'tap'
import { createTempDirectory } from '../support/common.js'

const INDEX_URL = new URL('../../lib/index.js', import.meta.url)
const CALLS = {
  encryptFile: 'encryptFile(process.stdin, null, { key })',
  createEncryptStream: 'pipeline(process.stdin, createEncryptStream({ key }), (output) => output.toArray())',
}

/** Runs `call` in a child process, and returns "resolved" or the code of its error. */
function runWithStdin(call, stdin) {
  const script = `
    import { pipeline } from 'node:stream/promises'
    import { createEncryptStream, encryptFile, generateKey } from '${INDEX_URL}'
    const key = generateKey()
    process.stdout.write(await ${call}.then(() => 'resolved', (error) => error.code))`
  const options = { stdio: [stdin, 'pipe', 'inherit'], encoding: 'utf8' }
  return execFileSync(process.execPath, ['--input-type=module', '--eval', script], options)
}

for (const [name, call] of Object.entries(CALLS)) {
  t.test(`${name} rejects process.stdin if Node does not read descriptor 0`, async (t) => {
    const directoryFd = openSync(createTempDirectory(t))
    t.teardown(() => closeSync(directoryFd))
    t.equal(runWithStdin(call, directoryFd), 'UNSUPPORTED')
  })

  t.test(`${name} accepts process.stdin if descriptor 0 is empty`, async (t) => {
    for (const stdin of ['pipe', 'ignore']) t.equal(runWithStdin(call, stdin), 'resolved', stdin)
  })
}
