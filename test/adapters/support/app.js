import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { corruptDataFrame, DATA } from '../../http/support/serving.js'
import { MiB, assertSameBytes, waitUntil } from '../../support/common.js'

/** Tests a running app that has GET and PUT under `/media/`, on a file store in an empty directory. */
export async function checkMediaRoutes(t, { send, get, begin, respond, directory }, { sendsLength = true } = {}) {
  const put = (id, body, headers) => send(`/media/${id}`, { method: 'PUT', body, headers })
  for (const type of ['application/json', 'text/plain', 'video/webm']) {
    const { status, headers, body } = await put('a%20b', DATA, { 'content-type': type })
    t.has({ status, ...JSON.parse(body) }, { status: 201, id: 'a b', size: DATA.length, etag: headers.etag }, type)
  }
  const whole = await get('/media/a%20b', { 'accept-encoding': 'gzip' })
  assertSameBytes(t, whole.body, DATA)
  const headers = { 'content-type': 'video/webm', ...(sendsLength && { 'content-length': String(DATA.length) }) }
  t.has(whole.headers, { ...headers, 'cache-control': 'private, max-age=0, no-transform' })
  t.has(await send('/media/a%20b', { method: 'HEAD' }), { status: 200, headers })
  const part = await get('/media/a%20b', { range: 'bytes=70000-70009' })
  t.has(part, { status: 206, headers: { 'content-range': `bytes 70000-70009/${DATA.length}` } })
  assertSameBytes(t, part.body, DATA.subarray(70000, 70010))
  t.equal((await get('/media/a%20b', { 'if-none-match': whole.headers.etag })).status, 304)
  t.equal((await get('/media/none')).status, 404)
  t.equal((await put('a%20b', 'x', { 'if-none-match': '*' })).status, 412)
  ;(await respond('/media/a%20b')).destroy()

  const abortedRequest = begin('/media/a%20b', { method: 'PUT', headers: { 'content-length': 2 * MiB } })
  abortedRequest.write(DATA)
  await waitUntil(() => readdirSync(directory).length > 1)
  abortedRequest.destroy()
  await waitUntil(() => readdirSync(directory).length === 1)
  t.equal((await get('/media/a%20b')).headers.etag, whole.headers.etag, 'an aborted upload changes nothing')

  const path = join(directory, 'a b.ccr')
  writeFileSync(path, corruptDataFrame(readFileSync(path), 10))
  t.has(await get('/media/a%20b'), { status: 200, complete: false }, 'corruption aborts a download')
}
