// Distinguishes the descriptors that the CLI inherited from those that Node opened. It needs Linux's /proc.

import { ChunkcryptError } from '../errors.js'
import { checkDescriptorPath, getDescriptorState, readLinkTarget } from '../fs/descriptors.js'

const SHELL_PATTERN = /\/((ba|da|a|z|k|mk)?sh|fish|busybox)$/

/**
 * Node replaces a closed standard descriptor with /dev/null, opened for reading and writing. Node and Python open it
 * the same way to discard a child's output, but a shell opens it write-only. So the parent process decides.
 */
function wasStdoutClosed() {
  if (!getDescriptorState(1)?.isReadWrite || readLinkTarget('/proc/self/fd/1') !== '/dev/null') return false
  const parentExecutable = readLinkTarget(`/proc/${process.ppid}/exe`)
  const parentStdout = readLinkTarget(`/proc/${process.ppid}/fd/1`)
  if (parentExecutable === undefined || parentStdout === '/dev/null') return false
  return parentStdout === undefined || SHELL_PATTERN.test(parentExecutable)
}

export function checkStdoutOpen() {
  if (!wasStdoutClosed()) return
  throw new ChunkcryptError('IO_FAILED', 'Cannot write to standard output: it is closed. Nothing was done.')
}

/**
 * Checks every descriptor path before the command opens a file, which could take the number of a closed descriptor.
 * @param {unknown[]} values Arguments and flag values.
 */
export function checkDescriptorPaths(values) {
  for (const value of values) if (checkDescriptorPath(String(value)) === 1) checkStdoutOpen()
}
