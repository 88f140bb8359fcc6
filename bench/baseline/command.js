// node command.js encrypt|decrypt INPUT OUTPUT, where "-" is a standard stream, which must be blocking. Linux only.
// Each thread takes the next batch index from a shared counter. Reads and writes of a standard stream run in batch order.

import { createRequire } from 'node:module'
import { CHUNK_BYTES, FRAME_BYTES, openFrame, sealChunk, widenPipe } from './native.js'

// An `import` of a built-in module reads all its exports, and so loads what Node would otherwise load lazily.
const require = createRequire(import.meta.url)
const { openSync, readSync, writeSync } = /** @type {typeof import('node:fs')} */ (require('node:fs'))
const { availableParallelism } = /** @type {typeof import('node:os')} */ (require('node:os'))
const { Worker, workerData } = /** @type {typeof import('node:worker_threads')} */ (require('node:worker_threads'))

const [STDIN, STDOUT] = [0, 1]
const [NEXT_BATCH, READ_SEQUENCE, WRITE_SEQUENCE] = [0, 1, 2]
const CHUNKS_PER_BATCH = 4

/** @param {{ sealing: boolean, from: number, to: number, counters: Int32Array }} job */
function processBatches({ sealing, from, to, counters }) {
  const [transform, inputUnit, outputUnit] = sealing
    ? [sealChunk, CHUNK_BYTES, FRAME_BYTES]
    : [openFrame, FRAME_BYTES, CHUNK_BYTES]
  const input = Buffer.allocUnsafeSlow(CHUNKS_PER_BATCH * inputUnit)
  const output = Buffer.allocUnsafeSlow(CHUNKS_PER_BATCH * outputUnit)

  /** @type {(sequence: number, batch: number, step: () => number) => number} */
  function runInOrder(sequence, batch, step) {
    for (let current; (current = Atomics.load(counters, sequence)) !== batch;) Atomics.wait(counters, sequence, current)
    const count = step()
    Atomics.add(counters, sequence, 1)
    Atomics.notify(counters, sequence)
    return count
  }

  function fillFromPipe() {
    let filled = 0
    for (let count = 1; count > 0 && filled < input.length; filled += count) {
      count = readSync(from, input, filled, input.length - filled, null)
    }
    return filled
  }

  for (let length = input.length; length === input.length;) {
    const batch = Atomics.add(counters, NEXT_BATCH, 1)
    length =
      from === STDIN
        ? runInOrder(READ_SEQUENCE, batch, fillFromPipe)
        : readSync(from, input, 0, input.length, batch * input.length)

    let outputLength = 0
    for (let offset = 0, index = batch * CHUNKS_PER_BATCH; offset < length; offset += inputUnit, index++) {
      outputLength += transform(
        index,
        input.subarray(offset, Math.min(offset + inputUnit, length)),
        output.subarray(outputLength),
      )
    }

    if (to === STDOUT) runInOrder(WRITE_SEQUENCE, batch, () => writeSync(to, output, 0, outputLength))
    else writeSync(to, output, 0, outputLength, batch * output.length)
  }
}

if (workerData) processBatches(workerData)
else {
  const [direction, from, to] = process.argv.slice(2)
  const job = {
    sealing: direction === 'encrypt',
    from: from === '-' ? STDIN : openSync(from, 'r'),
    to: to === '-' ? STDOUT : openSync(to, 'w'),
    counters: new Int32Array(new SharedArrayBuffer(12)),
  }
  widenPipe(job.from)
  widenPipe(job.to)
  // A worker that shares our standard output would make it non-blocking.
  for (let threads = 1; threads < Math.min(availableParallelism(), 4); threads++) {
    new Worker(new URL(import.meta.url), { workerData: job, stdout: true, stderr: true })
  }
  processBatches(job)
}
