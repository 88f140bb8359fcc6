import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { serve } from '../../../lib/adapters/express/index.js'
import { generateKey } from '../../../lib/index.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes } from '../../support/common.js'
import { collectResponse, createDiskVault, listen, EXPRESS_VERSIONS } from './support.js'

const CHUNK_BYTES = 65536
const DATA = createSeededBytes(20 * CHUNK_BYTES + 100)

for (const [version, express] of EXPRESS_VERSIONS) {
  async function setUp(t, options) {
    const disk = createDiskVault(t)
    await disk.vault.put('a.mp4', DATA, { metadata: { name: 'secret name.mp4' } })
    const errors = []
    const onError = (error) => errors.push(error.code)
    const app = express().use(serve(disk.vault, { onError, ...options }))
    return { ...disk, ...(await listen(t, app)), app, errors, path: join(disk.directory, 'a.mp4.ccr') }
  }

  t.test(`${version}: a wrong key is a 500 with no details`, async (t) => {
    const { get, send, errors } = await setUp(t, { key: generateKey(), maxAge: '1d' })
    const { status, headers, body } = await get('/a.mp4')
    t.equal(status, 500)
    t.match(String(body), /<pre>Error: Internal Server Error<\/pre>/)
    t.notMatch(JSON.stringify(headers), /etag|secret|max-age/)
    t.equal((await send('/a.mp4', { method: 'HEAD' })).status, 500)
    t.equal((await get('/a.mp4', { 'if-none-match': '*' })).status, 500)
    t.same(errors, ['WRONG_KEY', 'WRONG_KEY', 'WRONG_KEY'])
  })

  t.test(`${version}: damage`, async (t) => {
    const { get, errors, path } = await setUp(t)
    const intact = readFileSync(path)
    const getFrameOffset = (index) => intact.length - 116 - (20 - index) * (CHUNK_BYTES + 16)
    for (const corrupted of [
      flipBit(intact, getFrameOffset(0) - 1),
      flipBit(intact, getFrameOffset(0)),
      flipBit(intact, -1),
      intact.subarray(0, -200),
    ]) {
      writeFileSync(path, corrupted)
      t.equal((await get('/a.mp4')).status, 500, 'a corrupt header, first frame or last frame is a 500')
    }
    t.equal(errors.splice(0).length, 4)

    writeFileSync(path, flipBit(intact, getFrameOffset(10) + 5))
    for (const start of [0, 10 * CHUNK_BYTES - 3]) {
      const truncated = await get('/a.mp4', { range: `bytes=${start}-` })
      t.has(truncated, { status: 206, complete: false }, 'later corruption closes the connection')
      assertSameBytes(t, truncated.body, DATA.subarray(start, 10 * CHUNK_BYTES), 'just before the damaged chunk')
      t.same(errors.splice(0), ['CHUNK_DAMAGED'])
    }
    t.equal((await get('/a.mp4', { range: `bytes=${10 * CHUNK_BYTES + 9}-` })).status, 500)
    assertSameBytes(
      t,
      (await get('/a.mp4', { range: `bytes=${11 * CHUNK_BYTES}-` })).body,
      DATA.subarray(11 * CHUNK_BYTES),
    )
  })

  t.test(`${version}: a file replaced during a download is not mixed in`, async (t) => {
    const { respond, vault } = await setUp(t)
    const old = createSeededBytes(24 * MiB, 'old')
    await vault.put('big', old)
    const response = await respond('/big')
    await vault.put('big', createSeededBytes(24 * MiB, 'new'))
    assertSameBytes(t, (await collectResponse(response)).body, old)
  })
}

t.test('buffers that middleware retains from a response are not freed', async (t) => {
  const { vault } = createDiskVault(t)
  await vault.put('a.mp4', DATA)
  const retained = []
  const app = EXPRESS_VERSIONS[1][1]().use((_req, res, next) => {
    for (const name of ['write', 'end']) {
      const original = res[name]
      res[name] = (buffer, ...args) => (retained.push(buffer), original.call(res, buffer, ...args))
    }
    next()
  })
  const { get } = await listen(t, app.use(serve(vault)))
  assertSameBytes(t, (await get('/a.mp4')).body, DATA)
  assertSameBytes(t, Buffer.concat(retained), DATA)
})
