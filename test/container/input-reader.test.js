// InputReader's conformance suite: every kind of source against every function that takes bytes. A source is read in full,
// or the call fails with the cause and publishes nothing. Add new entry points to test/support/inputs/consumers.js.

import { PassThrough } from 'node:stream'
import t from 'tap'
import { compress, listArchive } from '../../lib/archive/index.js'
import { computeSha256 } from '../support/common.js'
import { NODE_STREAMS, OTHER_SOURCES, WEB_SOURCES } from '../support/inputs/sources.js'
import {
  createDataArchive,
  DATA,
  FETCH_UPLOAD,
  createLibraryConsumers,
  NODE_UPLOADS,
} from '../support/inputs/consumers.js'

const LIBRARY = createLibraryConsumers(await createDataArchive(t))

/**
 * An upload reports only TRUNCATED to its client. With no length to verify, it also rejects a partly read stream.
 */
function getExpectedUploadError({ fails, isPeeked }) {
  if (isPeeked || fails?.code === 'BODY_CONSUMED') return { code: 'BODY_CONSUMED' }
  return fails && { code: 'TRUNCATED' }
}

function testConsumers(consumers, sources, getExpectedError) {
  for (const [name, { input, prepare }] of Object.entries(consumers)) {
    t.test(name, async (t) => {
      for (const [kind, source] of Object.entries(sources)) {
        const { consume, output } = await prepare(t)
        const expectedError = getExpectedError(source)
        const pending = source.provide(t, input, consume)
        await (expectedError ? t.rejects(pending, expectedError, `${kind} is rejected`) : pending)
        const bytes = await output()
        t.equal(
          bytes && computeSha256(bytes),
          expectedError ? undefined : computeSha256(DATA),
          `the output published from ${kind}`,
        )
      }
    })
  }
}

t.test('a partly read web stream is accepted only as a container, whose header proves its start', async (t) => {
  for (const [name, { input, prepare }] of Object.entries(LIBRARY)) {
    const { consume, output } = await prepare(t)
    const stream = ReadableStream.from([Buffer.from('a header'), input])
    const reader = stream.getReader()
    await reader.read()
    reader.releaseLock()
    if (input === DATA) await t.rejects(consume(stream), { code: 'BODY_CONSUMED' }, name)
    else t.equal(await consume(stream).then(output).then(computeSha256), computeSha256(DATA), name)
  }
})

testConsumers(LIBRARY, { ...NODE_STREAMS, ...WEB_SOURCES, ...OTHER_SOURCES }, ({ fails }) => fails)
testConsumers(NODE_UPLOADS, NODE_STREAMS, getExpectedUploadError)
testConsumers(FETCH_UPLOAD, WEB_SOURCES, getExpectedUploadError)

async function assertClosesSource(t, abandon) {
  const closed = []
  const stream = new PassThrough()
  const iterator = { next: () => new Promise(() => {}), return: async () => closed.push('iterator') }
  await abandon(stream)
  await abandon(new ReadableStream({ cancel: () => void closed.push('web stream') }))
  await abandon({ [Symbol.asyncIterator]: () => iterator })
  t.same([stream.destroyed, closed], [true, ['web stream', 'iterator']])
}

// compress throws for an invalid option before it acquires its source.
for (const [name, { prepare }] of Object.entries(LIBRARY).filter(([name]) => name !== 'compress')) {
  t.test(`${name} closes its source if it fails before the first read`, async (t) => {
    const { consume } = await prepare(t)
    await assertClosesSource(t, (source) => t.rejects(consume(source, { misspelt: true }), /no option "misspelt"/))
  })
}

for (const generate of [compress, listArchive]) {
  t.test(`${generate.name} closes its source if it is stopped before the first read`, (t) =>
    assertClosesSource(t, (source) => generate(source, {})[Symbol.asyncIterator]().return()),
  )
}
