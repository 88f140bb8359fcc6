// A source that fails without being destroyed, or that was used before, must never be stored as a clean, short input.

import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import fs from 'node:fs'
import { join } from 'node:path'
import { Duplex, Readable } from 'node:stream'
import t from 'tap'
import { compress, packFolders } from '../../lib/archive/index.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { assertSameBytes, createTempDirectory } from '../support/common.js'
import { createLibraryConsumers, DATA, keyLatency } from '../support/inputs/consumers.js'

const CONSUMED_ERROR = { code: 'BODY_CONSUMED' }
const OLD_CONTENT = Buffer.from('the old object')
const { put, encryptFile } = createLibraryConsumers()
keyLatency.delayMs = 30

/** Like sharp with an invalid image: it emits 'error', ends, and emits 'close' by hand. */
const createFailedTransform = () =>
  new Duplex({
    read() {
      setImmediate(() => {
        this.emit('error', new Error('unsupported image format'))
        this.push(null)
        this.on('end', () => this.emit('close'))
      })
    },
  })

async function* generateData() {
  yield DATA
}

function createReusedSources() {
  const generator = generateData()
  return {
    compress: compress(DATA),
    'an async generator': generateData(),
    'a synchronous iterator': [DATA].values(),
    'an iterable around a generator': {
      async *[Symbol.asyncIterator]() {
        yield* generator
      },
    },
    'a Node stream': Readable.from([DATA]),
    'an empty Node stream': Readable.from([]),
    'a web stream': ReadableStream.from([DATA]),
  }
}

for (const [name, { prepare }] of Object.entries({ put, encryptFile })) {
  t.test(`${name} keeps the old object if a stream emits an error and then ends`, async (t) => {
    const { consume, output } = await prepare(t, OLD_CONTENT)
    const stream = createFailedTransform()
    await t.rejects(consume(stream), { message: 'unsupported image format' })
    await t.rejects(consume(stream), CONSUMED_ERROR, 'and so does a retry')
    const drained = createFailedTransform().on('error', () => {})
    await new Promise((resolve) => drained.resume().on('end', resolve))
    await t.rejects(consume(drained), CONSUMED_ERROR, 'or a call after its end')
    assertSameBytes(t, await output(), OLD_CONTENT)
  })

  t.test(`${name} refuses a range iterator that the caller has finished or closed`, async (t) => {
    const { consume, output } = await prepare(t, OLD_CONTENT)
    const vault = createVault({ store: memoryStore(), key: generateKey() })
    await vault.put('source', DATA)
    await using file = await vault.open('source')
    const openBody = async () => (await vault.openRange('source', () => ({ start: 0 }))).body
    for (const openIterator of [() => file.pieces(), openBody]) {
      const [finished, closed] = [await openIterator(), await openIterator()]
      await Array.fromAsync(finished)
      await closed.next()
      await closed.return()
      await t.rejects(consume(finished), CONSUMED_ERROR)
      await t.rejects(consume(closed), CONSUMED_ERROR)
    }
    assertSameBytes(t, await output(), OLD_CONTENT)
    await consume(await openBody())
    assertSameBytes(t, await output(), DATA)
  })

  t.test(`${name} refuses a source that an earlier call has read or closed`, async (t) => {
    const checks = [false, true].flatMap((failsFirst) =>
      Object.entries(createReusedSources()).map(async ([kind, source]) => {
        const { consume, output } = await prepare(t, OLD_CONTENT)
        if (failsFirst) await t.rejects(consume(source, { signal: AbortSignal.abort() }), { name: 'AbortError' })
        else await consume(source)
        const stored = await output()
        await t.rejects(consume(source), CONSUMED_ERROR, kind)
        assertSameBytes(t, await output(), stored)
      }),
    )
    await Promise.all(checks)
  })

  t.test(`${name} reads a reusable source again in full, and accepts a new empty generator`, async (t) => {
    const { consume, output } = await prepare(t)
    for (const source of [[DATA], new Blob([DATA]), { [Symbol.asyncIterator]: generateData }]) {
      await consume(source)
      await consume(source)
      assertSameBytes(t, await output(), DATA)
    }
    await consume((async function* () {})())
    t.equal((await output()).length, 0)
  })

  t.test(`${name} stores the whole archive when it is retried with the result of packFolders`, async (t) => {
    const { consume, output } = await prepare(t)
    const directory = createTempDirectory(t)
    fs.writeFileSync(join(directory, 'file'), DATA)
    const archive = packFolders(directory)
    await t.rejects(consume(archive, { signal: AbortSignal.abort() }), { name: 'AbortError' })
    for (let attempt = 0; attempt < 2; attempt++) {
      await consume(archive)
      t.ok(Buffer.from(await output()).includes(DATA))
    }
  })

  t.test(`${name} stores the output of a child that exits before the key is ready`, async (t) => {
    const { consume, output } = await prepare(t)
    const child = spawn('echo', ['hello'])
    const exited = once(child, 'exit')
    async function* readOutput() {
      yield* child.stdout
      await exited
    }
    await consume(readOutput())
    t.equal(String(await output()), 'hello\n')
  })

  t.test(`${name} rejects another library's stream whose iterator hides a failure`, async (t) => {
    const { consume, output } = await prepare(t, OLD_CONTENT)
    for (const [fail, expectedError] of [
      [(stream) => stream.emit('error', new Error('failed')), { message: 'failed' }],
      [(stream) => (stream.destroyed = true), { code: 'TRUNCATED' }],
    ]) {
      const stream = Object.assign(new EventEmitter(), { [Symbol.asyncIterator]: generateData })
      const pending = consume(stream)
      fail(stream)
      await t.rejects(pending, expectedError)
    }
    assertSameBytes(t, await output(), OLD_CONTENT)
  })
}
