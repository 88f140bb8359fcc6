import fs from 'node:fs'
import { basename } from 'node:path'
import { waitUntil } from '../common.js'

const PATH_CALLS = ['mkdir', 'rmdir', 'writeFile', 'link', 'unlink', 'rename', 'rm']
const probe = await fs.promises.open(new URL(import.meta.url))
const FileHandle = Object.getPrototypeOf(probe)
await probe.close()

const getFileKind = (path) =>
  /\.(lock|journal|tmp|ccr)(?=$|[/\\][^/\\]+$)/.exec(path)?.[1] ?? (basename(path) && 'directory')

export const createSystemError = (code, syscall) => Object.assign(new Error(`${code}: ${syscall}`), { code, syscall })

/**
 * Wraps every file system call that mutates the disk in `around`, which receives the step's `name`, such as "write
 * journal", and `run`, which makes the call. For a write, `run(count)` writes only `count` bytes.
 * @returns {() => void} Restores the original functions.
 */
export function interceptDisk(around) {
  const restorers = []
  const paths = new Map()
  function patchMethod(object, name, wrap) {
    const original = object[name]
    object[name] = wrap(original)
    restorers.push(() => (object[name] = original))
  }
  const runStep = async (call, path, run, length) =>
    around({ name: `${call} ${getFileKind(String(path))}`, call, path, length, run })

  for (const call of PATH_CALLS) {
    patchMethod(
      fs.promises,
      call,
      (original) =>
        (path, ...rest) =>
          runStep(call, path, () => original(path, ...rest)),
    )
  }
  patchMethod(fs.promises, 'open', (original) => async (path, flags, mode) => {
    const run = () => original(path, flags, mode)
    const writes = typeof flags === 'number' ? flags & fs.constants.O_RDWR : /[w+]/.test(flags ?? '')
    const handle = await (writes ? runStep('open', path, run) : run())
    paths.set(handle.fd, path)
    return handle
  })
  patchMethod(
    FileHandle,
    'sync',
    (original) =>
      function () {
        return runStep('sync', paths.get(this.fd), () => original.call(this))
      },
  )
  patchMethod(
    FileHandle,
    'write',
    (original) =>
      function (bytes, offset, length, position) {
        const run = (count = length) => original.call(this, bytes, offset, count, position)
        return runStep('write', paths.get(this.fd), run, length)
      },
  )
  patchMethod(fs, 'write', () => (fd, bytes, offset, length, position, done) => {
    const run = async (count = length) => fs.writeSync(fd, bytes, offset, count, position)
    runStep('write', paths.get(fd), run, length).then((count) => done(null, count), done)
  })
  for (const call of ['fchown', 'fchmod']) {
    patchMethod(fs, call, () => (fd, ...rest) => {
      const done = rest.pop()
      runStep(call, paths.get(fd), async () => fs[`${call}Sync`](fd, ...rest)).then(() => done(null), done)
    })
  }
  return () => restorers.forEach((restore) => restore())
}

/** Runs `work` with `interceptDisk(around)` in effect. */
export async function runWithDiskInterceptor(around, work) {
  const restore = interceptDisk(around)
  try {
    return await work()
  } finally {
    restore()
  }
}

/** Starts `work`, and resolves once it has failed to acquire the lock and has retried. */
export async function waitForLockRetry(work) {
  let lockAttempts = 0
  let outcome
  const countAttempt = ({ name, run }) => ((lockAttempts += name === 'writeFile lock'), run())
  await runWithDiskInterceptor(countAttempt, () => ((outcome = work()), waitUntil(() => lockAttempts >= 3)))
  return { outcome }
}
