import assert from 'node:assert/strict'
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import * as fc from 'fast-check'
import t from 'tap'
import { serve } from '../../../lib/adapters/express/index.js'
import { computeSha256, createSeededBytes, createTempDirectory } from '../../support/common.js'
import { createDiskVault, listen, EXPRESS_VERSIONS } from './support.js'

const SIZES = { 'empty.bin': 0, 'one.png': 1, 'exact.pdf': 1024, 'dir/é x.mp4': 3000 }
const TIME = new Date('2024-03-05T10:20:30Z')
const [BEFORE, AT, AFTER] = [-1000, 0, 1000].map((shift) => new Date(Number(TIME) + shift).toUTCString())
const TAG = '"tag"'

const position = fc.oneof(fc.constantFrom(0, 1, 511, 512, 1023, 1024, 2999, 3000, 1e15), fc.nat(3200))
const spec = fc.oneof(
  fc.tuple(position, position).map(([first, span]) => `${first}-${first + span}`),
  position.map((first) => `${first}-`),
  position.map((suffix) => `-${suffix}`),
)
const makeOptional = (arbitrary, weight) =>
  fc.oneof({ weight, arbitrary: fc.constant(undefined) }, { weight: 3, arbitrary })
const tags = fc.constantFrom(TAG, `W/${TAG}`, '"other"', `"other", ${TAG}`, '*')
const dates = fc.constantFrom(BEFORE, AT, AFTER, 'never')
const requests = fc.record({
  id: fc.constantFrom(...Object.keys(SIZES), 'dir/é x.mp4'),
  method: fc.constantFrom('GET', 'GET', 'GET', 'GET', 'HEAD'),
  headers: fc.record({
    range: makeOptional(
      fc.oneof(
        { weight: 9, arbitrary: fc.array(spec, { minLength: 1, maxLength: 3 }).map((specs) => `bytes=${specs}`) },
        fc.constantFrom('items=0-1', 'bytes', '0-1'),
      ),
      1,
    ),
    'if-range': makeOptional(fc.constantFrom(TAG, `W/${TAG}`, '"other"', BEFORE, AT, AFTER), 9),
    'if-match': makeOptional(tags, 18),
    'if-none-match': makeOptional(tags, 18),
    'if-modified-since': makeOptional(dates, 18),
    'if-unmodified-since': makeOptional(dates, 18),
  }),
})

/** Where `send` departs from RFC 9110, returns equivalent headers for which `send` responds as the RFC requires. */
function normalizeHeaders({ id, method, headers: requestHeaders }) {
  const headers = { ...requestHeaders }
  // 14.2: Range is for GET alone. 14.1.2: an empty file has no range that a 206 could describe.
  if (method === 'HEAD' || SIZES[id] === 0) delete headers.range
  // 14.1.2: a suffix longer than the file is the whole file.
  headers.range &&= headers.range.replace(/(?<=[=,]-)\d+/g, (suffix) => Math.min(suffix, SIZES[id]))
  // 13.1.5: If-Range needs a strong tag or the exact date.
  if ([`W/${TAG}`, AFTER].includes(headers['if-range'])) delete headers.range
  // 13.1.1: If-Match compares strongly.
  if (headers['if-match'] === `W/${TAG}`) headers['if-match'] = '"other"'
  // 13.1.3: If-None-Match overrides If-Modified-Since.
  if (headers['if-none-match']) delete headers['if-modified-since']
  return headers
}

function summarizeResponse({ status, headers, body }) {
  if (status >= 300) return { status, range: headers['content-range'] }
  const names = ['content-range', 'content-length', 'content-type', 'accept-ranges', 'last-modified']
  return { status, body: computeSha256(body), headers: names.map((name) => headers[name]) }
}

for (const [version, express] of EXPRESS_VERSIONS) {
  t.test(`${version}: serve() agrees with express.static, except where the RFC says otherwise`, async (t) => {
    const { vault, directory } = createDiskVault(t, { chunkSize: 512 })
    const plain = createTempDirectory(t)
    const etags = {}
    for (const [id, size] of Object.entries(SIZES)) {
      mkdirSync(dirname(join(plain, id)), { recursive: true })
      writeFileSync(join(plain, id), createSeededBytes(size, id))
      await vault.put(id, createSeededBytes(size, id))
      for (const path of [join(plain, id), join(directory, `${id}.ccr`)]) utimesSync(path, TIME, TIME)
      etags[id] = (await vault.open(id)).etag
    }
    const app = express()
      .use('/encrypted', serve(vault, { fallthrough: false }))
      .use('/static', express.static(plain, { fallthrough: false, setHeaders: (res) => res.set('ETag', TAG) }))
    const { send } = await listen(t, app)
    const fetchSummary = async (path, method, requestHeaders = {}, tag = TAG) => {
      const present = Object.entries(requestHeaders).filter(([, value]) => value !== undefined)
      const headers = Object.fromEntries(present.map(([name, value]) => [name, value.replace(TAG, tag)]))
      return summarizeResponse(await send(path, { method, headers }))
    }

    const seenStatuses = new Set()
    const parityProperty = fc.asyncProperty(requests, async (request) => {
      const { id, method, headers } = request
      const actual = await fetchSummary(`/encrypted/${encodeURI(id)}`, method, headers, etags[id])
      assert.deepEqual(actual, await fetchSummary(`/static/${encodeURI(id)}`, method, normalizeHeaders(request)))
      seenStatuses.add(actual.status)
    })
    await fc.assert(parityProperty, { seed: 7233, numRuns: 600 })
    t.same([...seenStatuses].sort(), [200, 206, 304, 412, 416])

    const paths = ['/none', '/%', '/%00', '/one.png/', '/.a', '/dir/']
    for (const path of [...paths, '/one.png?a=%', `/${'a'.repeat(300)}`]) {
      t.same(await fetchSummary(`/encrypted${path}`), await fetchSummary(`/static${path}`), path.slice(0, 30))
    }
  })
}
