// A call advances the position of a caller's descriptor, so a retry with it would read only the remainder of the file,
// or append to partial output. Concurrent calls would each read a part of the file, or interleave their output.

import fs from 'node:fs'
import { raceAbort } from '../abort.js'
import { ChunkcryptError, quote } from '../errors.js'
import { getDescriptorState } from './descriptors.js'

/** @import { Stats } from 'node:fs' */

/** @typedef {{ fd: number, name: string, stats: Stats }} OpenFile */

/** @param {Stats} stats */
const getIdentityWithBirthtime = (stats) => `${stats.dev}:${stats.ino}:${stats.birthtimeMs}`

/** @type {Map<number, { identity: string, isActive: () => boolean }>} For each descriptor number: the call that uses it. */
const positionLocks = new Map()

/**
 * Throws if a running call uses the position of `fd`.
 * @param {OpenFile} file A regular file or a named pipe.
 * @param {'BODY_CONSUMED' | 'IO_FAILED'} code
 * @param {() => boolean} [isActive] Returns false if this call has stopped without releasing the lock.
 * @returns {() => void} Releases the lock.
 */
export function lockPosition({ fd, name, stats }, code, isActive = () => true) {
  const lock = { identity: getIdentityWithBirthtime(stats), isActive }
  const existingLock = positionLocks.get(fd)
  if (existingLock?.identity === lock.identity && existingLock.isActive()) {
    const message = `${quote(name)} is in use by another call. Wait for that call, or open a separate descriptor for each.`
    throw new ChunkcryptError(code, message)
  }
  positionLocks.set(fd, lock)
  return () => void (positionLocks.get(fd) === lock && positionLocks.delete(fd))
}

/**
 * For each descriptor number: its file, the position at which the last call left it, and whether that was the file's end.
 * @type {Map<number, { identity: string, position: number, isAtEnd: boolean }>}
 */
const lastReads = new Map()

/**
 * Throws BODY_CONSUMED if an earlier call has advanced `fd`, unless that call read to the end and the file has since grown.
 * It also throws if a running call uses `fd`.
 * @param {OpenFile} file A regular file.
 * @param {() => number} getBytesRead How many bytes this call has read so far.
 * @param {number} [start] The position at which this call starts reading.
 * @returns {() => void} Records the position. Call it when reading has stopped.
 */
export function acquireDescriptor({ fd, name, stats }, getBytesRead, start = getDescriptorState(fd)?.position ?? 0) {
  const identity = getIdentityWithBirthtime(stats)
  const lastRead = lastReads.get(fd)
  if (lastRead?.identity === identity && start >= lastRead.position && !(lastRead.isAtEnd && stats.size > start)) {
    const message = `${quote(name)} has already been read up to byte ${start}, by an earlier call. Open the file again.`
    throw new ChunkcryptError('BODY_CONSUMED', message)
  }
  // An abandoned call never releases its lock. A lower position belongs to a descriptor that was reopened with this number.
  const isActive = () => (getDescriptorState(fd)?.position ?? Infinity) >= start + getBytesRead()
  const unlockPosition = lockPosition({ fd, name, stats }, 'BODY_CONSUMED', isActive)
  lastReads.delete(fd)
  return () => {
    unlockPosition()
    const position = getDescriptorState(fd)?.position ?? 0
    if (position > start) lastReads.set(fd, { identity, position, isAtEnd: position >= fs.fstatSync(fd).size })
  }
}

/** @type {Map<string, Promise<unknown>>} For each descriptor and its file: resolves when all queued calls have settled. */
const outputQueues = new Map()

/**
 * Runs `writeContent` after every earlier call that writes to the same descriptor, so that their outputs do not interleave.
 * @template Result
 * @param {OpenFile} file
 * @param {AbortSignal | undefined} signal Aborts the wait.
 * @param {() => Promise<Result>} writeContent
 * @returns {Promise<Result>}
 */
function enqueueOutput({ fd, stats }, signal, writeContent) {
  const queueKey = `${fd}:${stats.dev}:${stats.ino}`
  const earlierCalls = outputQueues.get(queueKey)
  const result = raceAbort(earlierCalls, signal).then(writeContent)
  const allCalls = Promise.allSettled([earlierCalls, result]).then(() => {
    if (outputQueues.get(queueKey) === allCalls) outputQueues.delete(queueKey)
  })
  outputQueues.set(queueKey, allCalls)
  return result
}

/** @type {Map<number, { identity: string, position: number }>} For each descriptor number: where a failed call's output ends. */
const partialOutputs = new Map()

/**
 * Runs `writeContent`. Rejects with IO_FAILED instead if a running call writes to `file`, or if its position is still at
 * the end of a failed call's output. Calls may share a pipe or a file with O_APPEND, so those are queued instead.
 * @template Result
 * @param {OpenFile} file
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<Result>} writeContent No write may be pending when it settles.
 * @returns {Promise<Result>}
 */
export async function withOutputDescriptor(file, signal, writeContent) {
  const { fd, name, stats } = file
  // A terminal or /dev/null stores nothing.
  if (stats.isCharacterDevice()) return writeContent()
  const state = stats.isFile() ? getDescriptorState(fd) : undefined
  if (!state || state.isAppending) return enqueueOutput(file, signal, writeContent)
  const identity = getIdentityWithBirthtime(stats)
  const partialOutput = partialOutputs.get(fd)
  // The size is irrelevant: truncation keeps the position, so the output would follow a run of zero bytes.
  if (partialOutput?.identity === identity && partialOutput.position === state.position) {
    const message = `A failed call has written partial output to ${quote(name)}, up to byte ${state.position}.`
    throw new ChunkcryptError('IO_FAILED', `${message} Open the file again with the flag "w", or pass its path.`)
  }
  const unlockPosition = lockPosition(file, 'IO_FAILED')
  partialOutputs.delete(fd)
  try {
    return await writeContent()
  } catch (error) {
    const position = getDescriptorState(fd)?.position ?? 0
    if (position > state.position) partialOutputs.set(fd, { identity, position })
    throw error
  } finally {
    unlockPosition()
  }
}

const MAX_USED_PIPES = 1024

/** @type {Set<string>} The most recently read anonymous pipes and sockets, as /proc names them: "pipe:[inode]". */
const usedPipes = new Set()

/**
 * Throws BODY_CONSUMED if `fd` is an anonymous pipe or a socket that an earlier call has read. A named pipe or a terminal
 * can deliver a new input, so it is accepted.
 * @param {{ fd: number, name: string }} file
 * @returns {(() => void) | undefined} Marks the pipe as used. Call it before the first read.
 */
export function acquirePipe({ fd, name }) {
  let identity = ''
  try {
    identity = fs.readlinkSync(`/proc/self/fd/${fd}`)
  } catch {
    // Only Linux identifies anonymous pipes.
  }
  if (!/^(pipe|socket):/.test(identity)) return undefined
  function checkPipeUnused() {
    if (!usedPipes.has(identity)) return
    throw new ChunkcryptError('BODY_CONSUMED', `${quote(name)} is a pipe that an earlier call has already read.`)
  }
  checkPipeUnused()
  let isAcquired = false
  return () => {
    if (isAcquired) return
    // A concurrent call may have started reading since the first check.
    checkPipeUnused()
    isAcquired = true
    const [oldest] = usedPipes.add(identity)
    if (usedPipes.size > MAX_USED_PIPES) usedPipes.delete(oldest)
  }
}

/** @type {Map<number, string>} For each descriptor number: the named pipe that a failed or running call has read. */
const unfinishedNamedPipes = new Map()

/**
 * Throws BODY_CONSUMED if a call that did not succeed has read a named pipe through `fd`. A descriptor that was reopened
 * with the same number is refused too, because nothing distinguishes it. It also throws if a running call uses `fd`.
 * @param {OpenFile} file
 * @returns {{ onFirstRead: () => void, onSuccess: () => void, onClose: () => void }}
 */
export function acquireNamedPipe({ fd, name, stats }) {
  const identity = getIdentityWithBirthtime(stats)
  if (unfinishedNamedPipes.get(fd) === identity) {
    const message = `${quote(name)} is a named pipe that a running or failed call has already read. For a new input, pass its path.`
    throw new ChunkcryptError('BODY_CONSUMED', message)
  }
  return {
    onFirstRead: () => void unfinishedNamedPipes.set(fd, identity),
    onSuccess: () => void unfinishedNamedPipes.delete(fd),
    onClose: lockPosition({ fd, name, stats }, 'BODY_CONSUMED'),
  }
}
