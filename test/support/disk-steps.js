// Calls a listener before each file system call. As a preload, it sends the signal in SIGNAL_AT_STEP.
import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'

const probe = await fs.promises.open(process.execPath)
const FileHandle = Object.getPrototypeOf(probe)
await probe.close()

let onStep = () => {}

/** `listener(name)` may throw to fail the step, or return 'short' to cause a short read or write. */
export const setStepListener = (listener = () => {}) => void (onStep = listener)

const getTransferLength = (length, action) => (action === 'short' ? Math.ceil(length / 3) : length)

for (const [owner, names] of [
  [fs.promises, ['open', 'rename', 'link']],
  [FileHandle, ['chmod', 'sync', 'datasync', 'stat']],
]) {
  for (const name of names) {
    const original = owner[name]
    owner[name] = async function (...args) {
      await onStep(name)
      return original.apply(this, args)
    }
  }
}

const { write } = FileHandle
FileHandle.write = async function (bytes, offset, length, ...rest) {
  return write.call(this, bytes, offset, getTransferLength(length, await onStep('write')), ...rest)
}

for (const name of ['read', 'write']) {
  const original = fs[name]
  fs[name] = async (fd, bytes, offset, length, position, callback) => {
    try {
      original(fd, bytes, offset, getTransferLength(length, await onStep(name)), position, callback)
    } catch (error) {
      callback(error)
    }
  }
}
syncBuiltinESMExports()

if (process.env.SIGNAL_AT_STEP) {
  const [signal, step] = process.env.SIGNAL_AT_STEP.split(':')
  let stepCount = 0
  setStepListener(() => {
    if (++stepCount !== Number(step)) return
    process.kill(process.pid, signal)
    return new Promise((resolve) => setTimeout(resolve, 60_000))
  })
}
