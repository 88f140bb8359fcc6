// Generated sources. A script is a list of events with their timing, and can be replayed on any number of new sources.

import { PassThrough, Readable } from 'node:stream'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import * as fc from 'fast-check'
import { splitBytes } from '../common.js'

const SEGMENT_COUNT = 3

/** How each step is scheduled after the previous one. */
const SCHEDULERS = {
  sync: (run) => run(),
  microtask: queueMicrotask,
  tick: process.nextTick,
  immediate: setImmediate,
  timer: (run) => setTimeout(run, 1),
}

export const SOURCE_ERROR = new Error('The source failed.')

const timing = fc.constantFrom(...Object.keys(SCHEDULERS))
const fault = fc.record({
  event: fc.constantFrom('end', 'emitError', 'destroyWithError', 'destroy', 'emitClose', 'emitEnd'),
  timing,
  index: fc.nat(SEGMENT_COUNT + 1),
})

/** A complete transfer, into which up to two other events are inserted. */
export const scripts = fc
  .record({
    kind: fc.constantFrom('Readable', 'lazy Readable', 'PassThrough', 'generator', 'web stream'),
    options: fc.record({ autoDestroy: fc.boolean(), emitClose: fc.boolean() }),
    timings: fc.array(timing, { minLength: SEGMENT_COUNT + 1, maxLength: SEGMENT_COUNT + 1 }),
    faults: fc.array(fault, { maxLength: 2 }),
  })
  .map(({ timings, faults, ...script }) => {
    const steps = timings.map((timing, index) => ({ event: index < SEGMENT_COUNT ? 'data' : 'end', timing }))
    for (const { index, ...step } of faults) steps.splice(index, 0, step)
    // The iterator inside a generator decides by its own timing whether to read data that follows an 'end' event.
    if (script.kind === 'generator') for (const step of steps) if (step.event === 'emitEnd') step.event = 'end'
    return { ...script, steps, isFaultFree: faults.length === 0 }
  })

function runSteps([step, ...laterSteps], handleEvent, onDone) {
  if (!step) return onDone()
  SCHEDULERS[step.timing](() => {
    handleEvent(step.event)
    runSteps(laterSteps, handleEvent, onDone)
  })
}

function createNodeSource({ kind, options }, segments, play) {
  let [hasStarted, hasEnded] = [false, false]
  const stream = kind === 'PassThrough' ? new PassThrough(options) : new Readable({ ...options, read: start })
  const push = (value) => (kind !== 'PassThrough' ? stream.push(value) : value ? stream.write(value) : stream.end())
  const handlers = {
    data: () => hasEnded || push(segments.shift()),
    end: () => hasEnded || ((hasEnded = true), push(null)),
    emitError: () => stream.emit('error', SOURCE_ERROR),
    destroyWithError: () => stream.destroy(SOURCE_ERROR),
    destroy: () => stream.destroy(),
    emitClose: () => stream.emit('close'),
    emitEnd: () => stream.emit('end'),
  }
  function start() {
    if (hasStarted) return
    hasStarted = true
    play((event) => handlers[event]())
  }
  // An application's logger. It also keeps an event after the consumer has finished from ending the process.
  stream.on('error', () => {})
  async function* wrapStream() {
    yield* stream
  }
  return {
    source: kind === 'generator' ? wrapStream() : stream,
    start: kind === 'lazy Readable' ? () => {} : start,
    abort: (error) => stream.destroy(error).emit('error', error),
  }
}

function createWebSource(_, segments, play) {
  let controller
  let isOpen = true
  const source = new ReadableStream({
    start: (value) => void (controller = value),
    cancel: () => void (isOpen = false),
  })
  function handleEvent(event) {
    if (!isOpen) return
    if (event === 'data') return controller.enqueue(segments.shift())
    isOpen = false
    if (/end/i.test(event)) controller.close()
    else controller.error(SOURCE_ERROR)
  }
  return { source, start: () => play(handleEvent), abort: (error) => controller.error(error) }
}

/**
 * Passes a new source of `bytes` to `consume`, and plays `script` on it. If `consume` is still pending `timeout`
 * milliseconds after the last event, the source fails, and a rejection is reported as `isStalled`.
 * @returns {Promise<{ error?: unknown, isStalled?: boolean }>}
 */
export async function playScript(script, bytes, consume, timeout) {
  const segments = [...splitBytes(bytes, Math.ceil(bytes.length / SEGMENT_COUNT))]
  const played = Promise.withResolvers()
  const createSource = script.kind === 'web stream' ? createWebSource : createNodeSource
  const { source, start, abort } = createSource(script, segments, (handleEvent) =>
    runSteps(script.steps, handleEvent, played.resolve),
  )
  let isStalled = false
  const outcome = consume(source).then(
    () => ({}),
    (error) => ({ error, isStalled }),
  )
  start()
  const timer = new AbortController()
  played.promise
    .then(() => sleep(timeout, undefined, { signal: timer.signal }))
    .then(() => nextTurn(undefined, { signal: timer.signal }))
    .then(
      () => ((isStalled = true), abort(new Error('The source has stalled.'))),
      () => {},
    )
  return outcome.finally(() => timer.abort())
}
