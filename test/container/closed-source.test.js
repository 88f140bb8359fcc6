// A job can fail or be aborted while it reads ahead. Its closed source must then make no further system call: the
// descriptor's number may belong to another file, and an unhandled EBADF would end the process.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createTempDirectory } from '../support/common.js'

// descriptor-source.js promisifies fs.fstat when it loads.
const getFstatCalls = t.capture(fs, 'fstat', fs.fstat)
const getReadCalls = t.capture(fs, 'read', fs.read)
const { DescriptorSource } = await import('../../lib/container/descriptor-source.js')

/** Returns a source for a descriptor that the caller owns, as for `{ fd }`. */
function openSource(t) {
  const name = join(createTempDirectory(t), 'file')
  fs.writeFileSync(name, 'the plaintext')
  const fd = fs.openSync(name)
  t.teardown(() => fs.closeSync(fd))
  return new DescriptorSource({ fd, name, stats: fs.fstatSync(fd) }, {})
}

const OPERATIONS = {
  checkUnchanged: (source) => source.checkUnchanged(),
  readStart: (source) => source.readStart(),
  readAll: (source) => Array.fromAsync(source.readAll()),
  read: async (source) => Array.fromAsync((await source.read({})).body),
}

for (const [name, runOperation] of Object.entries(OPERATIONS)) {
  t.test(`${name} rejects without a system call once the source is closed`, async (t) => {
    const source = openSource(t)
    await source.close()
    // Each call clears the recorded calls.
    const getSystemCalls = () => [...getFstatCalls(), ...getReadCalls()].filter(({ args }) => args[0] === source.fd)
    getSystemCalls()
    await t.rejects(runOperation(source), { message: 'The file is closed.' })
    t.same(getSystemCalls(), [])
  })
}
