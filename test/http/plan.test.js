import t from 'tap'
import { planResponse } from '../../lib/http/plan.js'

const FILE = { size: 1000, etag: '"v1"', modified: new Date('2024-03-05T10:20:30.456Z') }
const [BEFORE, AT, AFTER] = [29, 30, 31].map((second) => `Tue, 05 Mar 2024 10:20:${second} GMT`)
const HUGE = '9'.repeat(400)

const planRequest = (headers, { method = 'GET', ...file } = {}) =>
  planResponse({ method, getHeader: (name) => headers[name] }, { ...FILE, ...file })

t.test('ranges', async (t) => {
  const expectedRanges = {
    '0-1': '0-1',
    '5-': '5-999',
    '990-5000': '990-999',
    [`5-${HUGE}`]: '5-999',
    '999-999': '999-999',
    '007-010': '7-10',
    '-10': '990-999',
    '-5000': '0-999',
    [`-${HUGE}`]: '0-999',
    '10-19, 0-9': '0-19',
    '0-500,20-30,-600': '0-999',
    ',0-9,,5000-': '0-9',
  }
  for (const [requested, expected] of Object.entries(expectedRanges)) {
    const [start, end] = expected.split('-').map(Number)
    const headers = { 'Content-Range': `bytes ${expected}/1000`, 'Content-Length': String(end - start + 1) }
    t.hasStrict(
      planRequest({ range: `bytes=${requested}` }),
      { status: 206, headers, range: { start, end } },
      requested.slice(0, 20),
    )
  }
  for (const requested of ['1000-', '1000-2000', '-0', `${HUGE}-`, '1000-,-0']) {
    const { status, headers, range } = planRequest({ range: `bytes=${requested}` })
    t.strictSame([status, headers['Content-Range'], range], [416, 'bytes */1000', undefined], requested.slice(0, 20))
  }
  const ignored = ['', '-', ',', '5', '9-5', 'a-b', '1-2-3', '1 - 2', '+1-2', '1e1-', '0x1-', '0-1,x', '0-1,5-6']
  for (const range of [...ignored.map((spec) => `bytes=${spec}`), 'items=0-1', 'bytes 0-1', '0-1']) {
    t.hasStrict(planRequest({ range }), { status: 200, range: { start: 0, end: 999 } }, range)
  }
  t.equal(planRequest({ range: 'Bytes=0-1' }).status, 206, 'the unit is case-insensitive')
  t.same(planRequest({ range: 'bytes=-2' }, { size: 2 ** 40 }).range, { start: 2 ** 40 - 2, end: 2 ** 40 - 1 })
})

t.test('HEAD and an empty file ignore Range, and have no body', async (t) => {
  const headers = { 'Accept-Ranges': 'bytes', ETag: '"v1"', 'Last-Modified': AT }
  const range = 'bytes=0-1'
  t.strictSame(planRequest({ range }, { method: 'HEAD' }), {
    status: 200,
    headers: { ...headers, 'Content-Length': '1000' },
  })
  t.strictSame(planRequest({ range }, { size: 0 }), { status: 200, headers: { ...headers, 'Content-Length': '0' } })
})

t.test('conditions, in the order of the RFC', async (t) => {
  const range = 'bytes=0-1'
  for (const [status, headers] of [
    [200, { 'if-match': '"a,b", "v1"' }],
    [200, { 'if-match': '*' }],
    [412, { 'if-match': 'W/"v1"' }],
    [412, { 'if-match': 'v1' }],
    [412, { 'if-match': '"v0"', 'if-none-match': '"v1"' }],
    [200, { 'if-match': '"v1"', 'if-unmodified-since': BEFORE }],
    [412, { 'if-unmodified-since': BEFORE }],
    [200, { 'if-unmodified-since': AT }],
    [200, { 'if-unmodified-since': 'version 1' }],
    [304, { 'if-none-match': '"v0", W/"v1"', range }],
    [304, { 'if-none-match': '*' }],
    [200, { 'if-none-match': '"v0"', 'if-modified-since': AFTER }],
    [304, { 'if-modified-since': AT }],
    [304, { 'if-modified-since': 'Tuesday, 05-Mar-24 10:20:30 GMT' }],
    [304, { 'if-modified-since': 'Tue Mar  5 10:20:30 2024' }],
    [200, { 'if-modified-since': 'Tue Mar  5 10:20:29 2024' }],
    [200, { 'if-modified-since': BEFORE }],
    [200, { 'if-modified-since': '2030' }],
    [206, { range, 'if-range': '"v1"' }],
    [206, { range, 'if-range': AT }],
    [200, { range, 'if-range': 'W/"v1"' }],
    [200, { range, 'if-range': '"v0"' }],
    [200, { range, 'if-range': AFTER }],
    [200, { range, 'if-range': '' }],
    [200, { range: 'bytes=5000-', 'if-range': BEFORE }],
  ]) {
    t.equal(planRequest(headers).status, status, JSON.stringify(headers))
  }
  t.equal(planRequest({ range, 'if-none-match': '*' }, { method: 'POST' }).status, 200, 'a POST gets the whole file')
})

t.test('a file with no validators meets no condition', async (t) => {
  const bare = { etag: undefined, modified: undefined }
  const headers = { range: 'bytes=0-1', 'if-range': AT, 'if-modified-since': AFTER }
  t.strictSame(planRequest(headers, bare).headers, { 'Accept-Ranges': 'bytes', 'Content-Length': '1000' })
})
