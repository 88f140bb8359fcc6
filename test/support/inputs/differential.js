// Compares every function that takes bytes with `stream.pipeline`, on generated sources.

import assert from 'node:assert/strict'
import { Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import * as fc from 'fast-check'
import { computeSha256 } from '../common.js'
import { getFuzzSettings } from '../seeded.js'
import { createDataArchive, createLibraryConsumers, DATA, FETCH_UPLOAD, keyLatency, NODE_UPLOADS } from './consumers.js'
import { playScript, scripts } from './scripts.js'

const OLD_CONTENT = Buffer.from('the old object')

async function runPipeline(script, input) {
  const buffers = []
  const sink = new Writable({ write: (buffer, _, done) => (buffers.push(buffer), done()) })
  const outcome = await playScript(script, input, (source) => pipeline(source, sink), 5)
  return { ...outcome, delivered: Buffer.concat(buffers) }
}

async function compareWithPipeline(t, script, name, { input, prepare }) {
  const expected = await runPipeline(script, input)
  // multer replaces a file only when its whole form has been parsed, and a single stream is no form.
  const { consume, output } = await prepare(t, name === 'multer' ? undefined : OLD_CONTENT)
  const readDigest = async () => computeSha256((await output()) ?? 'no output')
  const oldDigest = await readDigest()
  const { error, isStalled } = await playScript(script, input, consume, expected.isStalled ? 30 : 60_000)
  assert.ok(!isStalled || expected.isStalled, `${name} stalls, but pipeline settles`)
  if (script.isFaultFree) assert.ifError(error)
  // An extraction publishes each file on its own, so a complete one may precede the failure.
  if (error && name === 'extractArchive')
    return assert.ok([oldDigest, computeSha256(DATA)].includes(await readDigest()), `${name} leaves a partial file`)
  if (error) return assert.equal(await readDigest(), oldDigest, `${name} rejects, but has changed its output`)
  assert.ok(!expected.error || expected.isStalled, `${name} resolves, but pipeline rejects with ${expected.error}`)
  const isComplete = expected.delivered.equals(input)
  // A resumable upload publishes nothing until it has its declared size.
  if (name === 'tus' && !isComplete) return assert.equal(await readDigest(), oldDigest)
  assert.ok(isComplete || input === DATA, `${name} accepts a truncated container`)
  const expectedDigest = computeSha256(isComplete ? DATA : expected.delivered)
  assert.equal(await readDigest(), expectedDigest, `${name} stores other bytes than pipeline delivers`)
}

export function testAgainstPipeline(t, runCount) {
  t.test('a function rejects whenever pipeline does, and otherwise stores the bytes that it delivers', async (t) => {
    const library = createLibraryConsumers(await createDataArchive(t))
    const uploadsByKind = { 'web stream': FETCH_UPLOAD, generator: {} }
    const property = fc.asyncProperty(scripts, fc.constantFrom(0, 10), async (script, keyDelayMs) => {
      keyLatency.delayMs = keyDelayMs
      const consumers = Object.entries({ ...library, ...(uploadsByKind[script.kind] ?? NODE_UPLOADS) })
      await Promise.all(consumers.map((consumer) => compareWithPipeline(t, script, ...consumer)))
    })
    await t.resolves(fc.assert(property, getFuzzSettings(runCount)))
  })
}
