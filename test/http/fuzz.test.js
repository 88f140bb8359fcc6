import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { acquireBody } from '../../lib/http/body.js'
import { HttpError } from '../../lib/http/http-error.js'
import { parseMultipart } from '../../lib/http/multipart.js'
import { parseHttpDate, parseRange, planResponse } from '../../lib/http/plan.js'
import { splitBytes } from '../support/common.js'
import { applyEdits, assertFuzzCases, generateEdits } from '../support/fuzz.js'

/** Adds a test that calls `checkInput` with one value of each arbitrary. */
const testProperty = (name, arbitraries, checkInput) =>
  t.test(name, (t) =>
    assertFuzzCases(t, fc.tuple(...arbitraries), { runCount: 600 }, (values) => checkInput(...values)),
  )

const DATE = 'Tue, 05 Mar 2024 10:20:30 GMT'
const position = fc.nat(70)
const spec = fc.oneof(
  fc.tuple(position, position).map(([first, span]) => ({ first, last: first + span })),
  position.map((first) => ({ first })),
  position.map((suffix) => ({ suffix })),
)
const formatSpec = ({ first = '', last = '', suffix }) => `${first}-${suffix ?? last}`

testProperty(
  'ranges cover exactly the requested bytes, and are sorted and non-adjacent',
  [fc.array(spec, { minLength: 1 }), fc.integer({ min: 1, max: 64 })],
  (specs, size) => {
    const offsets = [...Array(size).keys()]
    const isRequested = (offset) =>
      specs.some(({ first, last = size, suffix }) => offset >= (first ?? size - suffix) && offset <= last)
    const ranges = parseRange(`bytes=${specs.map(formatSpec).join(', ')}`, size)
    assert.deepEqual(
      ranges.flatMap(({ start, end }) => Array.from({ length: end - start + 1 }, (_, index) => start + index)),
      offsets.filter(isRequested),
    )
    assert(ranges.slice(1).every(({ start }, index) => start > ranges[index].end + 1))
  },
)

const tokens = ['-', '-', ',', ' ', '\t', '0', '1', '63', '9'.repeat(25), '"v1"', '"', 'W/', '*', '.', 'e', '=', DATE]
const tokenLists = fc.array(
  fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...tokens) }, fc.string({ unit: 'binary' })),
  {
    maxLength: 5,
  },
)
const randomText = tokenLists.map((parts) => parts.join(''))
const optionalText = fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, randomText)
const anyHeaders = fc.record({
  range: fc.oneof(randomText, spec.map(formatSpec)).map((text) => `bytes=${text}`),
  'if-range': optionalText,
  'if-match': optionalText,
  'if-none-match': optionalText,
  'if-modified-since': optionalText,
  'if-unmodified-since': optionalText,
})

testProperty(
  'arbitrary headers produce a self-consistent plan',
  [anyHeaders, fc.constantFrom(0, 1, 64, 2 ** 53 - 1), fc.boolean()],
  (requestHeaders, size, isHead) => {
    const request = { method: isHead ? 'HEAD' : 'GET', getHeader: (name) => requestHeaders[name] }
    const { status, headers, range } = planResponse(request, { size, etag: '"v1"', modified: new Date(DATE) })
    assert([200, 206, 304, 412, 416].includes(status))
    assert.equal(range !== undefined, status < 300 && size > 0 && !isHead)
    if (status === 200) assert.equal(headers['Content-Length'], String(size))
    if (status === 304)
      assert(/"v1"|^\*$/.test(requestHeaders['if-none-match']) || requestHeaders['if-modified-since'] === DATE)
    if (status === 206) assert([undefined, '"v1"', DATE].includes(requestHeaders['if-range']))
    if (status !== 412 && requestHeaders['if-match']) assert.match(requestHeaders['if-match'], /"v1"|^\*$/)
    if (!range) return
    const { start, end } = range
    assert(Number.isSafeInteger(start) && start >= 0 && start <= end && end < size)
    assert.equal(headers['Content-Length'], String(end - start + 1))
    assert.equal(headers['Content-Range'], status === 206 ? `bytes ${start}-${end}/${size}` : undefined)
  },
)

testProperty(
  'the three HTTP date formats parse to the same time',
  [fc.date({ min: new Date('2000-01-01'), max: new Date('2070-01-01'), noInvalidDate: true })],
  (date) => {
    const [weekday, day, month, year, time] = date.toUTCString().split(/,? /)
    const longDay = ['Sun', 'Mon', 'Tues', 'Wednes', 'Thurs', 'Fri', 'Satur'][date.getUTCDay()]
    for (const text of [
      date.toUTCString(),
      `${longDay}day, ${day}-${month}-${year.slice(2)} ${time} GMT`,
      `${weekday} ${month} ${day.replace(/^0/, ' ')} ${time} ${year}`,
    ]) {
      assert.equal(parseHttpDate(text), date.getTime() - date.getUTCMilliseconds())
    }
  },
)

testProperty(
  'a long, repetitive Range header is parsed within the limits',
  [fc.array(fc.constantFrom(...tokens), { minLength: 1, maxLength: 3 }), randomText],
  (unit, suffix) => {
    for (const { start, end } of parseRange(`bytes=${''.padEnd(16_000, unit.join(''))}${suffix}`, 64) ?? [])
      assert(start >= 0 && start <= end && end < 64)
  },
)

const headerName = fc.constantFrom('Content-Disposition', 'Content-Type', 'constructor', '__proto__', 'X', '', ' ')
const headerTokens = ['form-data', '; name=', '; filename=', "; filename*=utf-8''", ...'"\\%;/ \t\r\n\0\xe9a']
const headerValue = fc
  .tuple(fc.array(fc.constantFrom(...headerTokens), { maxLength: 6 }), fc.constantFrom(1, 1, 1, 2000))
  .map(([parts, repeatCount]) => parts.join('').repeat(repeatCount))

testProperty(
  'a form with arbitrary part headers yields all its parts intact, or a 400',
  [
    fc.array(fc.tuple(headerName, headerValue), { maxLength: 2 }),
    fc.oneof(fc.constant([]), generateEdits([...headerTokens, '\r\n', ':'])),
    fc.constantFrom(29, 1000, 65536),
  ],
  async (extraHeaders, edits, bufferLength) => {
    const lines = [['Content-Disposition', 'form-data; name="a"; filename="b"'], ...extraHeaders]
    const headers = applyEdits(Buffer.from(lines.map((line) => line.join(': ')).join('\r\n'), 'latin1'), edits)
    const lastPart = '--edge\r\nContent-Disposition: form-data; name="z"\r\n\r\nlast\r\n--edge--\r\n'
    const body = Buffer.from(`--edge\r\n${headers.toString('latin1')}\r\n\r\nfirst\r\n${lastPart}`, 'latin1')
    const contents = []
    try {
      for await (const { filename, content } of parseMultipart(acquireBody(splitBytes(body, bufferLength)), 'edge')) {
        assert.doesNotMatch(filename ?? '', /[/\\]/)
        contents.push(Buffer.concat(await Array.fromAsync(content)).toString('latin1'))
      }
    } catch (error) {
      return assert(error instanceof HttpError && error.status === 400, error)
    }
    const contentStart = body.indexOf('\r\n\r\n') + 4
    assert.deepEqual(contents, [body.toString('latin1', contentStart, body.length - lastPart.length - 2), 'last'])
  },
)
