/** The serving tests that every adapter must pass with default options. The service worker runs them too. */

import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as contentDisposition from 'content-disposition'
import { collectResponse, createDiskVault } from '../../adapters/express/support.js'
import { flipBit, MiB, createSeededBytes, assertSameBytes, waitUntil } from '../../support/common.js'

export const CHUNK_BYTES = 65536
export const DATA = createSeededBytes(20 * CHUNK_BYTES + 100)

/** Flips a bit in frame `index` of DATA's container. */
export const corruptDataFrame = (container, index) =>
  flipBit(container, container.length - 116 - (20 - index) * (CHUNK_BYTES + 16))

/**
 * @param {import('tap').Test} t
 * @param {{ name: string, start: (t, vault, { key, store }) => Promise<object> }} adapter See `adapters.js`.
 */
export function testServing(t, adapter) {
  function test(name, run) {
    t.test(`${adapter.name}: ${name}`, async (t) => {
      const disk = createDiskVault(t)
      const { vault, key, store, directory } = disk
      await vault.put('a.mp4', DATA, { metadata: { type: 'video/mp4' } })
      const client = await adapter.start(t, vault, { key, store })
      await run(t, { ...disk, ...client, path: join(directory, 'a.mp4.ccr') })
    })
  }

  test('whole files and ranges', async (t, { get, send, vault }) => {
    const whole = await get('/media/a.mp4?x=/..')
    assertSameBytes(t, whole.body, DATA)
    t.has(whole.headers, {
      'accept-ranges': 'bytes',
      'content-length': String(DATA.length),
      'content-type': 'video/mp4',
      'x-content-type-options': 'nosniff',
      etag: (await vault.open('a.mp4')).etag,
    })
    const last = DATA.length - 1
    for (const [range, start, end] of [
      ['0-1', 0, 1],
      ['65535-700000', 65535, 700000],
      ['1000000-', 1000000, last],
      ['-5', last - 4, last],
      ['-99999999', 0, last],
      ['10-19,0-9', 0, 19],
    ]) {
      const part = await get('/media/a.mp4', { range: `bytes=${range}` })
      t.has(part, { status: 206, headers: { 'content-range': `bytes ${start}-${end}/${DATA.length}` } }, range)
      assertSameBytes(t, part.body, DATA.subarray(start, end + 1))
    }
    const head = await send('/media/a.mp4', { method: 'HEAD', headers: { range: 'bytes=0-1' } })
    t.has(head, { status: 200, headers: { 'content-length': String(DATA.length) } })
    await vault.put('a b/é', '')
    t.has(await get('/media/a%20b/%C3%A9', { range: 'bytes=0-' }), { status: 200, headers: { 'content-length': '0' } })
  })

  test('conditions', async (t, { get }) => {
    const { etag, 'last-modified': modified } = (await get('/media/a.mp4', { range: 'bytes=0-1' })).headers
    for (const [status, length, headers] of [
      [304, 0, { 'if-none-match': etag }],
      [304, 0, { 'if-modified-since': modified }],
      [412, 0, { 'if-match': '"other"' }],
      [416, 0, { range: `bytes=${DATA.length}-` }],
      [206, 2, { range: 'bytes=0-1', 'if-range': etag }],
      [200, DATA.length, { range: 'bytes=0-1', 'if-range': '"other"' }],
    ]) {
      const response = await get('/media/a.mp4', headers)
      t.same(
        [response.status, response.complete, response.body.length],
        [status, true, length],
        JSON.stringify(headers),
      )
    }
  })

  test('missing files, invalid paths and unsupported methods', async (t, { get, send }) => {
    t.equal((await get('/media/none')).status, 404)
    t.equal((await get('/media/a.mp4.ccr')).status, 404)
    for (const path of ['%ff', 'a%00']) t.equal((await get(`/media/${path}`)).status, 400, path)
    const expected = adapter.isPlugin ? { status: 404 } : { status: 405, headers: { allow: 'GET, HEAD' } }
    t.has(await send('/media/a.mp4', { method: 'DELETE' }), expected)
  })

  test('types and names from untrusted metadata', async (t, { get, vault }) => {
    const getServedHeaders = async (metadata) => {
      await vault.put('a', 'x', { metadata })
      return (await get('/media/a')).headers
    }
    for (const [type, expectedType, policy] of [
      ['video/webm;codecs=vp8,opus', 'video/webm'],
      ['video/webm; codecs="vp8,opus"', 'video/webm; codecs="vp8,opus"'],
      ['image/svg+xml', 'image/svg+xml', 'sandbox'],
      ['image/png, text/html', 'application/octet-stream', 'sandbox'],
      ['a/b\r\nSet-Cookie: c=d', 'application/octet-stream', 'sandbox'],
    ]) {
      const headers = await getServedHeaders({ type })
      t.same(
        [headers['content-type'], headers['content-security-policy']],
        [expectedType, policy],
        JSON.stringify(type),
      )
    }
    for (const [name, expectedName = name] of [
      ['résumé 履歴書 🎉.pdf'],
      ['é.pdf'],
      ['a"; b=%41.txt'],
      ['../..\\a\r\nb\u202e.txt', 'a__b_.txt'],
      ['\ud800.txt', '\ufffd.txt'],
      [`${'語'.repeat(20_000)}.txt`, `${'語'.repeat(251)}.txt`],
    ]) {
      const header = (await getServedHeaders({ name }))['content-disposition']
      t.match(header, /^inline; [ -~]+$/)
      t.equal(contentDisposition.parse(header).parameters.filename, expectedName)
    }
    t.equal((await getServedHeaders({ name: 'directory/' }))['content-disposition'], 'inline')
  })

  test('corruption is a 500 before the headers are sent, and aborts the body afterwards', async (t, { get, path }) => {
    t.capture(console, 'error')
    const intact = readFileSync(path)
    for (const corrupted of [
      flipBit(intact, 60),
      corruptDataFrame(intact, 0),
      flipBit(intact, -1),
      intact.subarray(0, -200),
    ]) {
      writeFileSync(path, corrupted)
      t.ok([403, 500].includes((await get('/media/a.mp4')).status))
    }
    writeFileSync(path, corruptDataFrame(intact, 10))
    for (const start of [0, 10 * CHUNK_BYTES - 3]) {
      const truncated = await get('/media/a.mp4', { range: `bytes=${start}-` })
      t.has(truncated, { status: 206, complete: false })
      t.ok(truncated.body.length <= 10 * CHUNK_BYTES - start, 'no byte of the damaged chunk is sent')
      assertSameBytes(t, truncated.body, DATA.subarray(start, start + truncated.body.length))
    }
    t.equal((await get('/media/a.mp4', { range: `bytes=${10 * CHUNK_BYTES + 9}-` })).status, 500)
    assertSameBytes(
      t,
      (await get('/media/a.mp4', { range: `bytes=${11 * CHUNK_BYTES}-` })).body,
      DATA.subarray(11 * CHUNK_BYTES),
    )
  })

  test('a seek costs one read, and the cache is never stale', async (t, { get, send, vault, reads }) => {
    let { etag } = (await get('/media/a.mp4')).headers
    reads.length = 0
    await get('/media/a.mp4', { range: 'bytes=200000-200099' })
    t.same(
      reads.map(({ length }) => length),
      [CHUNK_BYTES + 16],
    )
    for (const sendRequest of [
      () => get('/media/a.mp4', { 'if-none-match': etag }),
      () => get('/media/a.mp4', { 'if-range': etag, range: 'bytes=0-1' }),
      () => send('/media/a.mp4', { method: 'HEAD' }),
    ]) {
      await vault.put('a.mp4', 'new')
      const { status, headers } = await sendRequest()
      t.same([status, headers['content-length']], [200, '3'])
      t.not(headers.etag, etag)
      etag = headers.etag
    }
    await vault.put('a.mp4', 'longer now')
    t.equal(String((await get('/media/a.mp4', { range: 'bytes=7-' })).body), 'now', 'not a 416 by the old size')
    await vault.remove('a.mp4')
    t.equal((await get('/media/a.mp4')).status, 404)
  })

  test('a file replaced during a download is not mixed in', async (t, { respond, vault }) => {
    const old = createSeededBytes(16 * MiB, 'old')
    await vault.put('big', old)
    const response = await respond('/media/big')
    await vault.put('big', createSeededBytes(16 * MiB, 'new'))
    const { body, complete } = await collectResponse(response)
    assertSameBytes(t, body, complete ? old : old.subarray(0, body.length))
  })

  test('a cancelled download frees its read', async (t, { respond, vault, openReads }) => {
    await vault.put('big', createSeededBytes(24 * MiB))
    const response = await respond('/media/big')
    response.destroy()
    await t.resolves(waitUntil(() => openReads.size === 0))
  })
}
