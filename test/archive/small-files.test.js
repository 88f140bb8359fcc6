// Small files that the pool's workers create.

import fs from 'node:fs'
import { join } from 'node:path'
import FakeTimers from '@sinonjs/fake-timers'
import t from 'tap'
import { extractArchive } from '../../lib/archive/index.js'
import { removeUnfinishedFiles } from '../../lib/fs/output-file.js'
import { createPool } from '../../lib/index.js'
import { listTreePaths, buildRawTar } from '../support/backups.js'
import { createSeededBytes, createTempDirectory } from '../support/common.js'
import { extractToTempDirectory, key, generateFiles, encryptWithTestKey } from './support.js'

t.setTimeout(600_000)
const MODES = [0o644, 0o600, 0o666]
const BYTES = createSeededBytes(1000)
const FILES = Object.entries(generateFiles(600, (index) => BYTES.subarray(index, index + (index % 300))))

/** Returns regular files mixed with duplicate names, hard links, and names that the file system rejects. */
function createEdgeCaseEntries(prefix) {
  return FILES.flatMap(([name, body], index) => {
    const path = prefix + name
    const file = { path, body, mode: MODES[index % 3] }
    if (index % 100 === 10) return [{ path, body: 'earlier' }, file]
    if (index % 100 === 20) return [file, { path: `${path}.link`, type: 'Link', linkpath: path }]
    if (index % 100 !== 30) return [file]
    return [file, { path: '././@LongLink', type: 'NextFileHasLongPath', body: path + 'n'.repeat(300) }, { path: 'x' }]
  })
}

const findMismatchedFiles = (directory) =>
  FILES.filter(([name, body], index) => {
    const { mode, mtimeMs, nlink } = fs.statSync(join(directory, name))
    const hasExpectedStats =
      (mode & 0o777) === MODES[index % 3] && nlink === (index % 100 === 20 ? 2 : 1) && mtimeMs === 1e12
    return !hasExpectedStats || !body.equals(fs.readFileSync(join(directory, name)))
  })

/** Returns a pool with one running worker. Calls `onTask` for each batch sent to it. */
async function startPool(t, onTask) {
  const pool = createPool({ threads: 2 })
  t.teardown(() => pool.close())
  const started = new Promise((resolve) => process.once('worker', resolve))
  await pool.ready()
  const worker = await started
  const { postMessage } = MessagePort.prototype
  MessagePort.prototype.postMessage = function (message, ...args) {
    postMessage.call(this, message, ...args)
    if (message?.task?.files) onTask(worker, message.task.files)
  }
  t.teardown(() => (MessagePort.prototype.postMessage = postMessage))
  return pool
}

/** Blocks this thread until the worker has started a batch, so that the following code runs during that batch. */
function waitForBatchStart([[path]]) {
  for (const deadline = Date.now() + 30_000; !fs.existsSync(path) && Date.now() < deadline;) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.2)
  }
}

for (const prefix of ['d/', '']) {
  t.test(`workers restore files correctly and report failures (prefix "${prefix}")`, async (t) => {
    let sentFileCount = 0
    const pool = await startPool(t, (_, files) => (sentFileCount += files.length))
    const { directory, errors, entries } = await extractToTempDirectory(
      t,
      await encryptWithTestKey(buildRawTar(createEdgeCaseEntries(prefix))),
      {
        pool,
      },
    )
    t.ok(sentFileCount > 50, `${sentFileCount} files went to the worker`)
    t.same([entries, errors.length, errors.every(({ message }) => /name is too long/.test(message))], [612, 6, true])
    t.same(findMismatchedFiles(join(directory, prefix)), [])
    t.equal(listTreePaths(join(directory, prefix)).length, 618, 'no temporary files remain')
  })
}

t.test('a worker that terminates during a batch loses no file', async (t) => {
  let termination
  const pool = await startPool(t, (worker, files) => {
    if (termination) return
    waitForBatchStart(files)
    termination = worker.terminate()
  })
  const { directory, errors, entries } = await extractToTempDirectory(
    t,
    await encryptWithTestKey(buildRawTar(createEdgeCaseEntries('d/'))),
    { pool },
  )
  t.same([await termination, entries, errors.length, findMismatchedFiles(join(directory, 'd'))], [1, 612, 6, []])
})

t.test('workers stop writing on abort, so staged directories can be removed immediately', async (t) => {
  const controller = new AbortController()
  const directory = createTempDirectory(t)
  // With a frozen clock, the staged directory is not published early because of its age.
  const clock = FakeTimers.install({ toFake: ['performance'] })
  t.teardown(() => clock.uninstall())
  let namesAfterCleanup
  const pool = await startPool(t, (_, files) => {
    waitForBatchStart(files)
    // The clean-up waits only one second for the worker to stop, so that timeout is extended.
    const { wait } = Atomics
    const { restore } = t.capture(Atomics, 'wait', (array, index, value) => wait(array, index, value, 60_000))
    // This is what the command does on a signal.
    controller.abort()
    removeUnfinishedFiles()
    restore()
    namesAfterCleanup ??= listTreePaths(directory)
  })
  const archive = await encryptWithTestKey(buildRawTar(FILES.map(([name, body]) => ({ path: `d/${name}`, body }))))
  await t.rejects(extractArchive(archive, directory, { key, pool, signal: controller.signal }), { name: 'AbortError' })
  t.same([namesAfterCleanup.filter((name) => name.includes('.tmp')), listTreePaths(directory)], [[], namesAfterCleanup])
})
