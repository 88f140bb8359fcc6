// Identifies the process that owns a lock claim (see lock.js) or a temporary file, and checks whether it is alive. The
// owner is encoded in the file name, so it is known as soon as the file exists. The name is HOST-PID-START-INSTANCE-COUNT:
//
//     HOST      is equal for processes that share a pid namespace, such as those of one machine or container
//     PID       is the owner's process id
//     START     is the process start time, which detects pid reuse
//     INSTANCE  distinguishes the instances of this module in one process, since each worker thread has its own
//     COUNT     is the claim's sequence number within the instance

import { readFileSync, readlinkSync } from 'node:fs'
import { hostname } from 'node:os'
import { randomBytes, sha256 } from '#primitives'
import { encodeUtf8 } from '../bytes.js'
import { hasCode } from '../errors.js'

export const CLAIM_NAME_PATTERN = /^[0-9a-f]{16}-[1-9]\d*-\d+-[0-9a-f]{16}-\d+$/

/** Heartbeat timeout for an owner on another machine or in another container, whose process cannot be queried. */
export const REMOTE_HEARTBEAT_TIMEOUT_MS = 30_000
/** Heartbeat timeout for an owner whose pid is in use, when the system cannot report the process start time. */
const UNVERIFIED_HEARTBEAT_TIMEOUT_MS = 10 * 60_000

/** @param {() => string} read */
function readOrEmpty(read) {
  try {
    return read()
  } catch {
    return ''
  }
}

/**
 * Reads a process's status from /proc. On systems other than Linux, the fields are empty.
 * @param {number | 'self'} pid
 * @returns {{ pid: number, state?: string, start?: string }}
 */
function readProcessStatus(pid) {
  const text = readOrEmpty(() => readFileSync(`/proc/${pid}/stat`, 'latin1'))
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ')
  return { pid: parseInt(text), state: fields[0], start: fields[19] }
}

async function computeIdentity() {
  const bootId = readOrEmpty(() => readFileSync('/proc/sys/kernel/random/boot_id', 'latin1'))
  const namespace = readOrEmpty(() => readlinkSync('/proc/self/ns/pid'))
  const hostId = (await sha256(encodeUtf8(`${hostname()} ${bootId} ${namespace}`))).subarray(0, 8).toHex()
  const status = readProcessStatus('self')
  return { hostId, start: (status.pid === process.pid && status.start) || '0', instanceId: randomBytes(8).toHex() }
}

/** @type {ReturnType<typeof computeIdentity> | undefined} */
let identity
let claimCount = 0

/**
 * The claims that this module instance is using. Any other claim with its instance id is stale: its removal failed.
 * @type {Set<string>}
 */
export const activeClaims = new Set()

/** @returns {Promise<string>} A unique claim name. */
export async function createClaimName() {
  const { hostId, start, instanceId } = await (identity ??= computeIdentity())
  return [hostId, process.pid, start, instanceId, ++claimCount].join('-')
}

/**
 * Returns how long `claim` may go without a heartbeat before its owner is considered dead.
 * @param {string} claim
 * @returns {Promise<number>} Milliseconds: 0 if it is known to be dead, and Infinity if it is known to be alive.
 */
export async function getHeartbeatTimeout(claim) {
  const ownIdentity = await (identity ??= computeIdentity())
  const [hostId, pid, start, instanceId] = claim.split('-')
  if (instanceId === ownIdentity.instanceId) return activeClaims.has(claim) ? Infinity : 0
  if (hostId !== ownIdentity.hostId) return REMOTE_HEARTBEAT_TIMEOUT_MS
  try {
    process.kill(Number(pid), 0)
  } catch (error) {
    if (!hasCode(error, 'EPERM')) return 0
  }
  const status = readProcessStatus(Number(pid))
  if (!status.start || start === '0' || ownIdentity.start === '0') return UNVERIFIED_HEARTBEAT_TIMEOUT_MS
  return status.start === start && status.state !== 'Z' ? Infinity : 0
}
