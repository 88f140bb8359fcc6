// The worker thread's entry point. Each task includes its keys, which are zeroed when it ends.

import { parentPort } from 'node:worker_threads'
import { freeBackingBuffer } from '../crypto/node/memory.js'
import { FrameCipher } from '../format/frame-cipher.js'
import { setLoadGuard } from '../native/bind.js'
import { connectBlocking } from './blocking-calls.js'
import { DescriptorLoop } from './descriptor-loop.js'
import { withExitLock } from './exit-lock.js'

/** @import { FrameKeys } from '../format/frame-cipher.js' */
/** @import { BatchTask } from './batch.js' */
/** @import { DescriptorJob, Outcome } from './descriptor-loop.js' */

const importPiscina = () => import('piscina')
/** @type {ReturnType<typeof importPiscina> | undefined} */
let piscina

/**
 * @template T
 * @param {FrameKeys} keys
 * @param {(frames: FrameCipher) => T | Promise<T>} use
 * @returns {Promise<T>}
 */
async function withCipher(keys, use) {
  const signatures = keys.signed ? await import('../format/signatures.js') : undefined
  const frames = new FrameCipher(keys, signatures?.addSignatures)
  try {
    await frames.load()
    return await use(frames)
  } finally {
    frames.destroy()
  }
}

/** @param {BatchTask} task */
export async function runBatch({ keys, run, input }) {
  const result = await withCipher(keys, async (frames) => {
    const output = Buffer.allocUnsafeSlow(frames.getOutputLength(run, input.length))
    return { damaged: await frames.process(run, input, output), output }
  })
  freeBackingBuffer(input)
  // A job between descriptors never needs piscina in the worker, so it is imported only here.
  const { move, transferableSymbol, valueSymbol } = await (piscina ??= importPiscina())
  return move(/** @type {any} */ ({ [valueSymbol]: result, [transferableSymbol]: [result.output.buffer] }))
}

/**
 * @param {{ keys: FrameKeys, job: DescriptorJob, retiredFlag: Int32Array }} task
 * @returns {Promise<Outcome>}
 */
export function joinJob({ keys, job, retiredFlag }) {
  const shouldContinue = () => Atomics.load(retiredFlag, 0) === 0
  return withCipher(keys, (frames) => new DescriptorLoop(job, frames, connectBlocking(job)).run(shouldContinue))
}

/** piscina loads a default export when a worker starts. */
export default runBatch

setLoadGuard(withExitLock)
parentPort?.postMessage('loaded')
