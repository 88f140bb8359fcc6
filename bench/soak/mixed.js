// Mixed uploads, range requests and aborts, with every byte verified. It fails on an error, an incorrect byte, a leftover
// file or a leaked file descriptor.

import { randomBytes, randomInt } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync } from 'node:fs'
import http from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { runAutocannon } from '../harness/http-load.js'
import { startServer } from './child.js'

/** @import { LoadRequest } from '../harness/http-load.js' */
/** @import { Usage } from './server.js' */

const MiB = 2 ** 20
const FILE_COUNT = 24
const FILE_BYTES = 4 * MiB + 12_345
const REQUEST_TIMEOUT_MS = 120_000
const MAX_LOGGED_ERRORS = 10
const BOUNDARY = '_form_boundary_'
/** autocannon cannot abort a request in mid-body, so this fraction of the connections uses node:http to do that. */
const ABORTING_FRACTION = 0.18
/** Each autocannon run is limited by request count, because a run with a duration abandons its last requests unverified. */
const REQUESTS_PER_CONNECTION = 25

/**
 * Each upload is a slice of this text, and its file name is the slice's offset, so a response identifies its expected
 * body. It is ASCII, because autocannon decodes bodies as UTF-8.
 */
const SOURCE = randomBytes(2 * FILE_BYTES).toString('base64')
const counts = { seeks: 0, downloads: 0, uploads: 0, cancels: 0, checkedBytes: 0, wrongBodies: 0, errors: 0 }

/** @param {unknown} error */
function recordError(error) {
  if (counts.errors++ < MAX_LOGGED_ERRORS) console.error(error)
}

/**
 * Returns a PUT or a multipart POST of a random slice of SOURCE.
 * @param {number} file
 * @returns {LoadRequest & { body: Buffer }}
 */
function createUpload(file) {
  const offset = randomInt(FILE_BYTES)
  const content = SOURCE.slice(offset, offset + FILE_BYTES)
  const disposition = `form-data; name="file"; filename="${offset}"`
  const isForm = randomInt(2) === 0
  return {
    method: isForm ? 'POST' : 'PUT',
    path: `/${file}`,
    headers: isForm
      ? { 'Content-Type': `multipart/form-data; boundary=${BOUNDARY}` }
      : { 'Content-Disposition': disposition },
    body: Buffer.from(
      isForm
        ? `--${BOUNDARY}\r\nContent-Disposition: ${disposition}\r\n\r\n${content}\r\n--${BOUNDARY}--\r\n`
        : content,
    ),
    onResponse({ status }) {
      if (status === 201) counts.uploads++
      else recordError(new Error(`Upload: expected status 201, received ${status}`))
    },
  }
}

/**
 * Compares `body` with the uploaded bytes from offset `start`, and updates `counts`.
 * @param {string} body
 * @param {number} start
 * @param {string | null | undefined} disposition The response's Content-Disposition header.
 * @returns {boolean} Whether they match.
 */
function verifyBody(body, start, disposition) {
  const offset = Number(/\d+/.exec(disposition ?? '')) + start
  const isCorrect = body === SOURCE.slice(offset, offset + body.length)
  if (isCorrect) counts.checkedBytes += body.length
  else counts.wrongBodies++
  return isCorrect
}

/**
 * @param {number} file
 * @param {{ start: number, length: number }} [range] Default: the whole file.
 * @returns {LoadRequest}
 */
function createDownload(file, range) {
  const { start, length } = range ?? { start: 0, length: FILE_BYTES }
  const [expectedStatus, expectedLength] = [range ? 206 : 200, Math.min(length, FILE_BYTES - start)]
  return {
    path: `/${file}`,
    headers: range && { Range: `bytes=${start}-${start + length - 1}` },
    onResponse({ status, headers, body }) {
      if (status === expectedStatus && !verifyBody(body, start, headers.get('Content-Disposition'))) return
      if (status === expectedStatus && body.length === expectedLength) counts[range ? 'seeks' : 'downloads']++
      else {
        const expected = `status ${expectedStatus} and ${expectedLength} bytes`
        recordError(new Error(`Download: expected ${expected}, received ${status} and ${body.length}`))
      }
    },
  }
}

/** Returns 4% uploads, 4% whole downloads, and otherwise ranges of up to 1 MiB. */
function createRandomRequest() {
  const [file, percentile] = [randomInt(FILE_COUNT), randomInt(100)]
  if (percentile < 4) return createUpload(file)
  if (percentile < 8) return createDownload(file)
  return createDownload(file, { start: randomInt(FILE_BYTES), length: randomInt(1, 2 ** randomInt(1, 21)) })
}

/**
 * @param {string} url
 * @param {{ connections: number, amount: number }} options
 * @param {() => LoadRequest} createRequest
 */
async function sendRequests(url, options, createRequest) {
  const { failedCount } = await runAutocannon({ url, timeout: REQUEST_TIMEOUT_MS / 1000, ...options }, createRequest)
  for (let i = 0; i < failedCount; i++) recordError(new Error('A request ended without a complete response'))
}

/**
 * @param {string} url
 * @param {http.RequestOptions} options
 */
function startRequest(url, options) {
  const request = http.request(url, { agent: false, ...options }).on('error', () => {})
  return request.setTimeout(REQUEST_TIMEOUT_MS, () =>
    request.destroy(new Error(`No response within ${REQUEST_TIMEOUT_MS} ms`)),
  )
}

/**
 * Sends a random prefix of an upload, and destroys the connection.
 * @param {string} url
 */
async function abortUpload(url) {
  const { method, path, headers, body } = createUpload(randomInt(FILE_COUNT))
  const request = startRequest(url, { method, path, headers })
  request.write(body.subarray(0, randomInt(1, FILE_BYTES)), () => request.destroy())
  await new Promise((resolve) => request.on('close', resolve))
  counts.cancels++
}

/**
 * Verifies the first buffer of a range, and destroys the connection.
 * @param {string} url
 */
async function abortDownload(url) {
  const start = randomInt(FILE_BYTES)
  const request = startRequest(url, { path: `/${randomInt(FILE_COUNT)}`, headers: { Range: `bytes=${start}-` } })
  try {
    const [response] = await once(request.end(), 'response')
    if (response.statusCode !== 206) throw new Error(`Download: expected status 206, received ${response.statusCode}`)
    const [buffer] = await once(response, 'data')
    if (verifyBody(buffer.toString('latin1'), start, response.headers['content-disposition'])) counts.cancels++
  } finally {
    request.destroy()
  }
}

/**
 * Keeps `connections` connections busy until `deadline`, with at least one for aborted and one for complete requests.
 * @param {string} url
 * @param {{ connections: number, deadline: number }} options `deadline` is a `Date.now()` value.
 */
async function generateLoad(url, { connections, deadline }) {
  const abortingCount = Math.ceil(connections * ABORTING_FRACTION)
  const completingCount = Math.max(1, connections - abortingCount)
  async function sendCompleteRequests() {
    const options = { connections: completingCount, amount: completingCount * REQUESTS_PER_CONNECTION }
    while (Date.now() < deadline) await sendRequests(url, options, createRandomRequest)
  }
  async function sendAbortedRequests() {
    while (Date.now() < deadline) await (randomInt(6) === 0 ? abortUpload(url) : abortDownload(url)).catch(recordError)
  }
  await Promise.all([sendCompleteRequests(), ...Array.from({ length: abortingCount }, sendAbortedRequests)])
}

const COLUMNS = ['time', 'requests', 'errors', 'wrong', 'RSS MiB', 'held MiB', 'descriptors']
const printRow = (/** @type {unknown[]} */ cells) => console.log(cells.map((cell) => `${cell}`.padStart(12)).join(''))

/**
 * @param {string} time
 * @param {Usage} usage
 */
function printUsage(time, { rss, held, descriptors, failures }) {
  const { seeks, downloads, uploads, cancels, errors, wrongBodies } = counts
  const memory = [rss, held].map((bytes) => (bytes / MiB).toFixed(1))
  printRow([time, seeks + downloads + uploads + cancels, errors + failures, wrongBodies, ...memory, descriptors])
}

/** @param {{ minutes: number, connections: number }} scale */
export async function runMixedLoad({ minutes, connections }) {
  const { directory, getUsage, stop, port } = await startServer()
  const url = `http://127.0.0.1:${port}`

  // Before the first sample, so that the server's lazy initialization is part of the baseline.
  let nextFile = 0
  await sendRequests(url, { connections: FILE_COUNT, amount: FILE_COUNT }, () => createUpload(nextFile++))
  await sleep(1000)
  printRow(COLUMNS)
  const before = await getUsage({ collect: true })
  printUsage('before', before)

  const startTime = Date.now()
  const printSample = async () => printUsage(`${Math.round((Date.now() - startTime) / 1000)} s`, await getUsage())
  const sampler = setInterval(printSample, Math.max(3000, minutes * 3000))
  await generateLoad(url, { connections, deadline: startTime + minutes * 60_000 })
  clearInterval(sampler)

  const countStrayFiles = () => readdirSync(directory).length - FILE_COUNT
  let after = before
  for (let attempts = 0; attempts < 30; attempts++) {
    await sleep(1000)
    after = await getUsage({ collect: true })
    if (attempts > 0 && after.descriptors <= before.descriptors && countStrayFiles() === 0) break
  }
  printUsage('after', after)
  const failureCounts = {
    errors: counts.errors + after.failures,
    wrongBodies: counts.wrongBodies,
    strayFiles: countStrayFiles(),
    leakedDescriptors: Math.max(0, after.descriptors - before.descriptors),
  }
  stop()
  return { minutes, connections, ...counts, ...failureCounts, ok: !Object.values(failureCounts).some(Boolean) }
}
