// Small files that a worker of the pool reads ahead of the calling thread.

import fs from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { packFolders } from '../../lib/archive/index.js'
import { ReadAhead } from '../../lib/archive/packing/read-ahead.js'
import { getPoolWorkers } from '../../lib/engine/pool.js'
import { loadNativeFiles } from '../../lib/native/files.js'
import { writeFileTree } from '../support/backups.js'
import { assertSameBytes, createSeededBytes, createTempDirectory } from '../support/common.js'
import { generateFiles, packToBuffer } from './support.js'

t.setTimeout(300_000)
const root = join(createTempDirectory(t), 'd')
// The larger files exceed a batch's memory, or the size of a small file.
const getSize = (index) => (index % 1000 === 0 ? 300_000 : index > 5000 && index < 5050 ? 200_000 : index % 700)
writeFileTree(
  root,
  generateFiles(14_000, (index) => createSeededBytes(getSize(index), index)),
)
const resolvePath = (index) => join(root, `part-${Math.floor(index / 50)}/file-${index}.txt`)
for (let index = 7; index < 14_000; index += 311) {
  fs.linkSync(resolvePath(index), `${resolvePath(index)}.link`)
  loadNativeFiles().setXattr(resolvePath(index + 1), 'user.a', Buffer.from('b'))
}
const options = { leaveOut: [resolvePath(4999), resolvePath(4950), resolvePath(9000)] }

const workers = getPoolWorkers()
const keepAliveTimer = setInterval(() => {}, 1000)
t.teardown(() => clearInterval(keepAliveTimer))

function override(t, object, name, value) {
  Object.defineProperty(object, name, { value, configurable: true })
  t.teardown(() => delete object[name])
}

/** Packs with a running worker, and lets the event loop deliver its results. */
async function packWithWorker() {
  await workers.start()
  const buffers = []
  for await (const bytes of packFolders(root, options)) buffers.push(await sleep(5, bytes))
  return Buffer.concat(buffers)
}

let expected
t.test('without a worker, the calling thread reads every file', async (t) => {
  override(t, workers, 'hasCapacity', false)
  expected = await packToBuffer(root, options)
  t.ok(expected.length > 14_000 * 1536)
})

t.test('the tar is identical when a worker reads ahead', async (t) => {
  const getCalls = t.capture(ReadAhead.prototype, 'takeFile', ReadAhead.prototype.takeFile)
  assertSameBytes(t, await packWithWorker(), expected)
  const takenCount = getCalls().filter(({ returned }) => returned).length
  t.ok(takenCount > 500, `${takenCount} files came from the worker`)
})

t.test('the tar is identical when the worker fails', async (t) => {
  let taskCount = 0
  override(t, workers, 'runTask', () => (taskCount++, Promise.reject(new Error('The worker died'))))
  assertSameBytes(t, await packWithWorker(), expected)
  t.ok(taskCount > 0)
})
