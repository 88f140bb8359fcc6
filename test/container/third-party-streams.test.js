// Streams from other libraries as sources, and sources that are piped into the encrypting Transform.

import { once } from 'node:events'
import fs from 'node:fs'
import { join } from 'node:path'
import { PassThrough, Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setImmediate } from 'node:timers/promises'
import { Minipass } from 'minipass'
import readableStream3 from 'readable-stream'
import streamx from 'streamx'
import t from 'tap'
import { createEncryptStream, encryptFile, generateKey } from '../../lib/index.js'
import { createSeededBytes, createTempDirectory } from '../support/common.js'

const key = generateKey()
const DATA = createSeededBytes(100_000)
const CONSUMED_ERROR = { code: 'BODY_CONSUMED' }
const STREAM_CLASSES = {
  minipass: Minipass,
  streamx: streamx.PassThrough,
  'readable-stream 3': readableStream3.PassThrough,
}
const noop = () => {}
const encryptSource = (source) => encryptFile(source, null, { key })

function writeTwiceAndEnd(stream) {
  stream.write(DATA)
  stream.end(DATA)
}

for (const [name, Stream] of Object.entries(STREAM_CLASSES)) {
  t.test(`${name}: a stream is read whole, or rejected if another reader has taken bytes`, async (t) => {
    const unread = new Stream()
    writeTwiceAndEnd(unread)
    t.same(await encryptSource(unread), { size: 2 * DATA.length })

    const flowing = new Stream().on('data', noop)
    flowing.write(DATA)
    await setImmediate()
    const flowingResult = t.rejects(encryptSource(flowing), CONSUMED_ERROR, 'has flowed')
    flowing.end(DATA)
    await flowingResult

    const ended = new Stream().on('data', noop)
    await Promise.all([once(ended, 'end'), ended.end(DATA)])
    await t.rejects(encryptSource(ended), CONSUMED_ERROR, 'has ended')

    for (const attachReader of [
      (stream) => stream.on('data', noop),
      (stream) => stream.pipe(new PassThrough().resume()),
    ]) {
      const stream = new Stream()
      const outcome = encryptSource(stream).then(
        ({ size }) => size,
        ({ code }) => code,
      )
      attachReader(stream)
      writeTwiceAndEnd(stream)
      t.ok([2 * DATA.length, CONSUMED_ERROR.code].includes(await outcome), 'gets another reader during the call')
    }
  })
}

/** Like sharp with an invalid image: it emits 'error' without being destroyed, and then ends. */
const createFailingSource = () =>
  new Readable({
    read() {
      this.emit('error', new Error('unsupported image format'))
      this.push(null)
    },
  }).on('error', noop)

t.test('createEncryptStream writes no last frame if a piped source ends after an error or a truncation', async (t) => {
  await t.rejects(buffer(createFailingSource().pipe(createEncryptStream({ key }))), {
    message: 'unsupported image format',
  })
  for (const [properties, code] of [
    [{ truncated: true }, 'TOO_LARGE'],
    [{ rstCode: 8 }, 'TRUNCATED'],
  ]) {
    const source = Object.assign(Readable.from([DATA]), properties)
    await t.rejects(pipeline(source, createEncryptStream({ key }), buffer), { code })
  }
  const unobserved = createFailingSource().pipe(createEncryptStream({ key })).resume()
  await new Promise((resolve) => unobserved.on('close', resolve))
  t.notOk(unobserved.readableEnded, 'without an error listener, it closes and does not throw')
})

t.test('createEncryptStream fails if a piped file is rewritten', async (t) => {
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, DATA)
  fs.utimesSync(path, 0, 0)
  const source = fs.createReadStream(path).once('data', () => fs.writeFileSync(path, Buffer.alloc(DATA.length)))
  await t.rejects(pipeline(source, createEncryptStream({ key }), buffer), { code: 'CHANGED' })
})
