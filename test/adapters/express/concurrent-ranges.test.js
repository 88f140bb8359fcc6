import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import express from 'express'
import t from 'tap'
import { serve } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'

const FILE_BYTES = 2 * 2 ** 20
const RANGE_LENGTHS = [4096, 65_536, 2 ** 20]

t.test('concurrent ranges are exact, and see a replacement or a removal by another vault at once', async (t) => {
  const [directory, key] = [t.testdir(), generateKey()]
  const [reader, writer] = [0, 1].map(() => createVault({ store: fileStore(directory), key }))
  const server = express().use(serve(reader)).listen(0, '127.0.0.1')
  t.teardown(() => server.close().closeAllConnections())
  await once(server, 'listening')
  const ranges = Array.from({ length: 21 }, (_, index) => [index * 40_001, index * 40_001 + RANGE_LENGTHS[index % 3]])
  const requestRanges = () =>
    Promise.all(
      ranges.map(async ([start, end]) => {
        const headers = { Range: `bytes=${start}-${end - 1}` }
        const response = await fetch(`http://127.0.0.1:${server.address().port}/a`, { headers })
        return { status: response.status, body: await response.bytes(), start, end }
      }),
    )

  for (let versionIndex = 0; versionIndex < 3; versionIndex++) {
    const content = randomBytes(FILE_BYTES)
    await writer.put('a', content)
    for (const cacheState of ['outdated', 'current']) {
      const responses = await requestRanges()
      t.ok(
        responses.every(({ status, body, start, end }) => status === 206 && content.subarray(start, end).equals(body)),
        `version ${versionIndex}, ${cacheState} cache`,
      )
    }
  }
  await writer.remove('a')
  t.strictSame(new Set((await requestRanges()).map(({ status }) => status)), new Set([404]))
})
