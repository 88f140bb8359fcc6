import { once } from 'node:events'
import { connect } from 'node:net'
import t from 'tap'
import { serve } from '../../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../../support/common.js'
import { collectResponse, createDiskVault, listen, EXPRESS_VERSIONS } from './support.js'

const BIG = createSeededBytes(24 * MiB)
t.setTimeout(300_000)

for (const [version, express] of EXPRESS_VERSIONS) {
  t.test(`${version}: a paused download buffers little, does not block other requests, and can resume`, async (t) => {
    const { vault } = createDiskVault(t)
    await vault.put('big', BIG)
    const responses = []
    const app = express().use((req, res, next) => next(void responses.push(res)), serve(vault))
    const { respond, get } = await listen(t, app)
    const paused = await respond('/big')
    await waitUntil(() => responses[0].writableNeedDrain)
    for (let offset = 0; offset < 50; offset++) {
      assertSameBytes(t, (await get('/big', { range: `bytes=${offset}-99` })).body, BIG.subarray(offset, 100))
    }
    t.ok(responses[0].writableLength < MiB && !responses[0].writableEnded)
    assertSameBytes(t, (await collectResponse(paused)).body, BIG)
  })

  t.test(`${version}: cancellation aborts a pending store read`, async (t) => {
    const signals = []
    const read = (id, { signal }) =>
      once(signals[signals.push(signal) - 1], 'abort').then(() => signal.throwIfAborted())
    const vault = createVault({ store: { ...memoryStore(), read }, key: generateKey() })
    const errors = []
    const { port } = await listen(t, express().use(serve(vault, { onError: (error) => errors.push(error) })))
    const socket = connect(port, '127.0.0.1')
    socket.write('GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(20))
    await waitUntil(() => signals.length > 0)
    socket.destroy()
    await waitUntil(() => signals[0].aborted)
    t.equal(signals.length, 1, 'queued pipelined requests opened no file')
    t.same(errors, [])
  })

  t.test(`${version}: pipelined requests get their responses in order`, async (t) => {
    const { vault } = createDiskVault(t)
    for (const id of ['a', 'b']) await vault.put(id, `<${id}>`)
    const { port } = await listen(t, express().use(serve(vault)))
    const socket = connect(port, '127.0.0.1')
    const formatRequest = (id, connection) =>
      `GET /${id} HTTP/1.1\r\nHost: localhost\r\nConnection: ${connection}\r\n\r\n`
    socket.write(formatRequest('a', 'keep-alive') + formatRequest('b', 'keep-alive') + formatRequest('a', 'close'))
    t.same(String(Buffer.concat(await socket.toArray())).match(/<.>/g), ['<a>', '<b>', '<a>'])
  })
}
