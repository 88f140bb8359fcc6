// Runs a parser on generated inputs, with limits on the time and memory of each case.

import assert from 'node:assert/strict'
import { Worker } from 'node:worker_threads'
import * as fc from 'fast-check'
import rootTest from 'tap'
import { ChunkcryptError } from '../../lib/errors.js'
import { MiB } from './common.js'
import { getFuzzSettings } from './seeded.js'

/** CPU time does not depend on the machine's load. A case normally takes a few milliseconds. */
const MAX_CPU_MS = 3000
const MAX_MEMORY_GROWTH_BYTES = 128 * MiB
const HANG_TIMEOUT_MS = 30_000

/** Kills the process unless each message with a case is followed by another. A timer could not interrupt a busy loop. */
const WATCHDOG_SOURCE = `
  let timer
  process.getBuiltinModule('node:worker_threads').parentPort.on('message', (input) => {
    clearTimeout(timer)
    if (input) timer = setTimeout(() => {
      process.getBuiltinModule('node:fs').writeSync(2, 'Timed out after ${HANG_TIMEOUT_MS} ms on input: ' + input + '\\n')
      process.kill(process.pid, 'SIGKILL')
    }, ${HANG_TIMEOUT_MS})
  })`
const watchdog = new Worker(WATCHDOG_SOURCE, { eval: true, execArgv: [] })
watchdog.unref()
// The watchdog replaces tap's timeouts, which would limit FUZZ_RUNS.
rootTest.setTimeout(0)

/** The peak RSS misses a buffer that is never written, and `arrayBuffers` misses one that is already freed. */
function measureUsage() {
  const { userCPUTime, maxRSS } = process.resourceUsage()
  return { cpuMs: userCPUTime / 1000, peakBytes: maxRSS * 1024, bufferBytes: process.memoryUsage().arrayBuffers }
}

/** Calls `checkInput(input)`, and throws if it exceeds a limit. */
export async function runWithinLimits(checkInput, input) {
  watchdog.postMessage(fc.stringify(input).slice(0, 4000))
  const before = measureUsage()
  try {
    await checkInput(input)
  } finally {
    watchdog.postMessage(undefined)
  }
  const after = measureUsage()
  const cpuMs = after.cpuMs - before.cpuMs
  const growthBytes = Math.max(after.peakBytes - before.peakBytes, after.bufferBytes - before.bufferBytes)
  assert(cpuMs <= MAX_CPU_MS, `The case used ${cpuMs} ms of CPU time. The limit is ${MAX_CPU_MS} ms.`)
  assert(growthBytes <= MAX_MEMORY_GROWTH_BYTES, `The case allocated ${growthBytes} bytes.`)
}

/** Asserts that `checkInput` passes within the limits for `runCount` values: `examples`, and then those of `arbitrary`. */
export function assertFuzzCases(t, arbitrary, { runCount, examples = [] }, checkInput) {
  t.setTimeout(0)
  const property = fc.asyncProperty(arbitrary, (input) => runWithinLimits(checkInput, input))
  return t.resolves(fc.assert(property, { ...getFuzzSettings(runCount), examples: examples.map((input) => [input]) }))
}

/** Returns the result of `operation`, or undefined if it throws a ChunkcryptError with one of `codes`. */
export async function allowErrorCodes(codes, operation) {
  try {
    return await operation()
  } catch (error) {
    if (error instanceof ChunkcryptError && codes.includes(error.code)) return undefined
    throw error
  }
}

const BOUNDARY_BYTES = ['00', '01', '7f', '80', 'ff', '00000000', '7fffffff', 'ffffffff', 'ffffffffffffffff']

/** Generates edits for `applyEdits`. They insert boundary values, random bytes, and the Latin-1 strings in `tokens`. */
export function generateEdits(tokens = []) {
  const dictionary = [...BOUNDARY_BYTES.map((hex) => Buffer.from(hex, 'hex').toString('latin1')), ...tokens]
  const text = fc.oneof(
    { weight: 3, arbitrary: fc.constantFrom(...dictionary) },
    fc.uint8Array({ minLength: 1, maxLength: 4 }).map((bytes) => Buffer.from(bytes).toString('latin1')),
  )
  const kind = fc.constantFrom(...Array(6).fill('overwrite'), 'insert', 'insert', 'delete', 'truncate')
  return fc.array(fc.record({ kind, offset: fc.noBias(fc.nat(2 ** 24)), text }), { minLength: 1, maxLength: 4 })
}

/** Returns an edited copy of `original`. Each `offset` is taken modulo the length. */
export function applyEdits(original, edits) {
  return edits.reduce((bytes, { kind, offset, text }) => {
    const start = offset % (bytes.length + 1)
    const end = { insert: start, truncate: bytes.length }[kind] ?? start + text.length
    const inserted = Buffer.from(kind === 'overwrite' || kind === 'insert' ? text : '', 'latin1')
    return Buffer.concat([bytes.subarray(0, start), inserted, bytes.subarray(end)])
  }, original)
}

/** Generates JSON values, biased towards those that a missing type check or range check lets through. */
export const anyJsonValue = fc.oneof(
  {
    weight: 2,
    arbitrary: fc.constantFrom(null, true, false, '', '0', '__proto__', [], {}, [[]], [null], { length: 2 }),
  },
  { weight: 2, arbitrary: fc.constantFrom(-1, 0, 1, 1.5, 512, 4096, 2 ** 31, 2 ** 32, 2 ** 53 - 1, 1e300) },
  fc.jsonValue({ maxDepth: 2 }),
)
