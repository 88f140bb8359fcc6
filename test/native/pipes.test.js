import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { loadNativeFiles } from '../../lib/native/files.js'
import { nativePipes } from '../../lib/native/pipes.js'
import { MiB, createTempDirectory } from '../support/common.js'

t.test('a pipe grows to 1 MiB, and is ready exactly when a call would not block', async (t) => {
  const pipes = nativePipes.load()
  if (!pipes) return t.type(nativePipes.getUnavailableReason(), 'string')
  const path = join(createTempDirectory(t), 'pipe')
  loadNativeFiles().makeNode(path, 'fifo', 0o600)
  const fd = fs.openSync(path, fs.constants.O_RDWR | fs.constants.O_NONBLOCK)
  t.teardown(() => fs.closeSync(fd))
  const getReadiness = () => ['read', 'write'].map((action) => pipes.waitUntilReady(fd, action, 0))
  t.same(getReadiness(), [false, true])
  pipes.growBuffer(fd)
  t.equal(fs.writeSync(fd, Buffer.alloc(2 * MiB)), MiB)
  t.same(getReadiness(), [true, false])
})
