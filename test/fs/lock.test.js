import fs from 'node:fs'
import { join } from 'node:path'
import FakeTimers from '@sinonjs/fake-timers'
import t from 'tap'
import { generateKey, inspect, rekey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createSystemError, waitForLockRetry, runWithDiskInterceptor } from '../support/rekey/faults.js'
import {
  ONLY_NEW_KEY_OPENS,
  ONLY_OLD_KEY_OPENS,
  createContainerFile,
  NEW_KEY,
  OLD_KEY,
  getDecryptOutcomes,
  startPausedRekey,
  startRekey,
} from '../support/rekey/setup.js'

t.setTimeout(600_000)
const key = OLD_KEY

function findClaim({ directory, listOrphans }) {
  const lock = join(
    directory,
    listOrphans().find((name) => name.endsWith('.lock')),
  )
  return { lock, name: fs.readdirSync(lock)[0] }
}

t.test("a live rekey keeps its lock, regardless of the claim's mtime", async (t) => {
  const file = await createContainerFile(t)
  const { child, resume } = await startPausedRekey(t, file.path, { at: 'write ccr' })
  const { lock, name } = findClaim(file)
  if (process.platform === 'linux') {
    child.kill('SIGSTOP')
    fs.utimesSync(join(lock, name), 0, 0)
  }
  // Each lock attempt advances the fake clock by four seconds.
  const clock = FakeTimers.install({ toFake: ['performance'] })
  const advanceClock = ({ name, run }) => (name === 'writeFile lock' && clock.tick(4000), run())
  const competingRekey = runWithDiskInterceptor(advanceClock, () =>
    rekey(file.path, { key, add: generateKey() }),
  ).finally(() => clock.uninstall())
  await t.rejects(competingRekey, { code: 'LOCKED', message: new RegExp(`process ${child.pid}\\b`) })
  if (process.platform === 'linux') child.kill('SIGCONT')
  t.equal(await resume(), 0)
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
})

t.test('a second rekey waits for the lock, and applies to the result of the first', async (t) => {
  const file = await createContainerFile(t)
  const thirdKey = generateKey()
  const { resume } = await startPausedRekey(t, file.path, { at: 'write ccr' }, { add: NEW_KEY })
  // With a frozen clock, the wait for the lock cannot time out while the first rekey flushes.
  const clock = FakeTimers.install({ toFake: ['performance'] })
  t.teardown(() => clock.uninstall())
  const abortController = new AbortController()
  const aborted = await waitForLockRetry(() => rekey(file.path, { key, to: thirdKey, signal: abortController.signal }))
  abortController.abort(new Error('enough'))
  await t.rejects(aborted.outcome, /enough/)
  const { outcome } = await waitForLockRetry(() => rekey(file.path, { key, add: thirdKey }))
  await Promise.all([resume(), outcome])
  t.same([await getDecryptOutcomes(file, [OLD_KEY, NEW_KEY, thirdKey]), file.listOrphans()], [[true, true, true], []])
})

t.test('concurrent rekeys in one process lose no updates', async (t) => {
  const file = await createContainerFile(t, { size: 0 })
  const keys = Array.from({ length: 10 }, generateKey)
  await Promise.all(keys.map((add) => rekey(file.path, { key, add })))
  t.equal((await inspect(file.path)).slots.length, 11)
})

t.test('pid reuse does not keep a stale lock alive', async (t) => {
  const file = await createContainerFile(t)
  await startRekey(file.path, { at: 'write journal' }).done
  const { lock, name } = findClaim(file)
  const reused = join(lock, name.replace(/-\d+-/, `-${process.pid}-`))
  fs.renameSync(join(lock, name), reused)
  if (process.platform !== 'linux') fs.utimesSync(reused, 0, 0)
  await rekey(file.path, { key, to: NEW_KEY })
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
})

t.test("another machine's lock is held until its heartbeat times out, and its owner then writes nothing", async (t) => {
  const file = await createContainerFile(t)
  const { resume, done } = await startPausedRekey(t, file.path, { at: 'sync journal' }, { add: generateKey().export() })
  const { lock, name } = findClaim(file)
  const remoteClaim = join(lock, '0'.repeat(16) + name.slice(16))
  fs.renameSync(join(lock, name), remoteClaim)
  const { outcome } = await waitForLockRetry(() => rekey(file.path, { key, to: NEW_KEY }))
  t.same(await getDecryptOutcomes(file), ONLY_OLD_KEY_OPENS)
  fs.utimesSync(remoteClaim, new Date(), new Date(Date.now() - 60_000))
  await outcome
  t.equal(await resume(), 1)
  t.match((await done).stderr, /LOCKED/)
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
})

t.test('an object can be removed when creating the lock fails with ENOSPC', async (t) => {
  const file = await createContainerFile(t)
  const simulateFullDisk = ({ call, run }) =>
    call === 'mkdir' ? Promise.reject(createSystemError('ENOSPC', call)) : run()
  await runWithDiskInterceptor(simulateFullDisk, () => fileStore(file.directory).remove('a'))
  t.same(fs.readdirSync(file.directory), [])
})

t.test("a killed rekey's journal has the file's owner and mode, and the owner can recover it", async (t) => {
  const file = await createContainerFile(t)
  const isRoot = process.geteuid?.() === 0
  if (isRoot) for (const path of [file.directory, file.path]) fs.chownSync(path, 65534, 65534)
  fs.chmodSync(file.path, 0o640)
  await startRekey(file.path, { at: 'write ccr', tear: true }).done
  const journal = file.listOrphans().find((name) => name.endsWith('.journal'))
  const [journalStats, containerStats] = [join(file.directory, journal), file.path].map((path) => fs.statSync(path))
  t.same(
    [journalStats.mode, journalStats.uid, journalStats.gid],
    [containerStats.mode, containerStats.uid, containerStats.gid],
  )
  if (isRoot) process.seteuid(65534)
  await rekey(file.path, { key, to: NEW_KEY }).finally(() => isRoot && process.seteuid(0))
  t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
})
