// Splits a multipart/form-data body into its parts, and reads the request only as fast as they are consumed.
//
// It uses Dicer, the lower layer of @fastify/busboy. The upper layer silently skips a part with malformed headers, and
// ends an over-limit part normally. Dicer also ends the last part of a truncated body normally, after an 'error' event.
// So the end of a part's stream is ignored: a part ends when the next one begins, or when the request has ended after the
// closing boundary. A FramingScanner checks each buffer before Dicer receives it. It also supplies the headers, because
// Dicer drops those of an empty part whose blank line is the CRLF of the next boundary, as RFC 2046 allows.

import * as contentDisposition from 'content-disposition'
import { quote } from '../errors.js'
import { createTruncatedBodyError, decodeUtf8Filename, getBodyError } from './body.js'
import { parseLeadingValue } from './header-syntax.js'
import { HttpError } from './http-error.js'

/** @import { Readable } from 'node:stream' */
/** @import { InputReader } from '../container/input-reader.js' */

/**
 * @typedef {object} Part
 * @property {string} name
 * @property {string} [filename]
 * @property {string} [type]
 * @property {(name: string) => string | undefined} getHeader `name` is in lowercase.
 * @property {AsyncGenerator<Uint8Array>} content Read it to its end before the next part. It throws only HttpErrors.
 */

/** The maximum size of a part's headers, and of the text before the first boundary or after the last. */
const MAX_FRAMING_BYTES = 16 * 1024

/** @param {string} reason */
export const createMalformedFormError = (reason) =>
  new HttpError('UNSUPPORTED', `The form is malformed, so nothing was stored: ${reason}.`, { status: 400 })

const createFramingLimitError = () =>
  createMalformedFormError(`a part's headers, or the text outside the parts, exceed ${MAX_FRAMING_BYTES} bytes`)

/**
 * @param {string} text A part's header lines.
 * @returns {Part['getHeader']} Returns the first value of a repeated header.
 */
export function createHeaderGetter(text) {
  const headers = new Map()
  for (const line of text.replace(/\r\n(?=[ \t])/g, '').split('\r\n')) {
    const [name] = line.split(':', 1)
    headers.getOrInsert(name.toLowerCase(), line.slice(name.length + 1).trim())
  }
  return (name) => headers.get(name)
}

/** @param {Part['getHeader']} getHeader Its values are decoded as Latin-1. */
export function parsePartDisposition(getHeader) {
  const disposition = decodeUtf8Filename(getHeader('content-disposition') ?? '')
  // Browsers send a quote as %22, and a backslash as it is. Other clients escape both with a backslash.
  const multipart = parseLeadingValue(disposition.replaceAll('\\', '_')) !== undefined
  const { type, parameters } = contentDisposition.parse(disposition, { multipart })
  return { parameters, isFormData: Boolean(multipart || parseLeadingValue(disposition)) && type === 'form-data' }
}

/**
 * Detects a part that holds files, but would be treated as a field.
 * @param {string} name
 * @param {Record<string, string | undefined>} parameters Of the part's Content-Disposition.
 * @param {string} [type]
 * @returns {string | undefined} The reason why the form is malformed.
 */
export function findFileAsFieldError(name, parameters, type = '') {
  // RFC 7578, section 4.2, forbids these parameters.
  if (parameters.filename === undefined && Object.keys(parameters).some((key) => key.startsWith('filename*')))
    return `the filename* of the part ${quote(name)} cannot be decoded. Send filename="..." in UTF-8`
  // Section 4.3 deprecates this encoding of several files, which curl sends for `-F name=@a,b`.
  if (/^multipart\/mixed\b/i.test(type))
    return `the part ${quote(name)} nests other parts. Send each file as its own part`
}

/**
 * @param {string} text The header lines, decoded as Latin-1.
 * @returns {Omit<Part, 'content'>}
 */
function parsePartHeaders(text) {
  if (text.length > MAX_FRAMING_BYTES) throw createFramingLimitError()
  const getHeader = createHeaderGetter(text)
  const { parameters, isFormData } = parsePartDisposition(getHeader)
  if (!isFormData || parameters.name === undefined)
    throw createMalformedFormError('each part needs a header such as Content-Disposition: form-data; name="a"')
  const contentType = getHeader('content-type')
  const reason = parameters.filename === undefined && findFileAsFieldError(parameters.name, parameters, contentType)
  if (reason) throw createMalformedFormError(reason)
  return {
    name: parameters.name,
    // RFC 7578, section 4.2: a directory in the name must not be used.
    filename: parameters.filename?.split(/[/\\]/).at(-1),
    type: contentType,
    getHeader,
  }
}

/**
 * @param {InputReader} body
 * @param {string} boundary
 * @returns {AsyncGenerator<Part>} Ends only if the whole form has been read. It throws only HttpErrors.
 */
export async function* parseMultipart(body, boundary) {
  const [{ Dicer }, { FramingScanner }] = await Promise.all([
    import('@fastify/busboy'),
    import('./multipart-framing.js'),
  ])
  /** @type {string[]} Those of the current part, and of the parts after it. */
  const pendingHeaders = []
  const scanner = new FramingScanner(boundary, (text) => pendingHeaders.push(text))
  // With no high-water mark, each write is parsed synchronously. `parseNextBuffer` provides the backpressure.
  const options = { boundary, partHwm: Number.MAX_SAFE_INTEGER, maxHeaderSize: Infinity, maxHeaderPairs: Infinity }
  const parser = new Dicer(options)
  /** @type {Readable[]} The current part, and those that have begun after it. */
  const pendingParts = []
  parser.on('part', (stream) => pendingParts.push(stream.on('error', () => {})))
  /** @type {Promise<boolean>} Without one, Dicer emits 'error' and then 'finish'. */
  const hasClosingBoundary = new Promise((resolve) =>
    parser.on('error', () => resolve(false)).on('finish', () => resolve(true)),
  )
  /** @type {Uint8Array[]} Any content of the last part that Dicer emits after the request has ended. */
  const finalBuffers = []
  let hasEnded = false
  let framingBytes = 0

  async function parseNextBuffer() {
    // The margin is for the boundary. `parsePartHeaders` applies the exact limit.
    if (framingBytes > 2 * MAX_FRAMING_BYTES) throw createFramingLimitError()
    const { done, value } = await body.next().catch(() => Promise.reject(getBodyError(body, 'uploadForm()')))
    if (done) {
      // Dicer may accept the closing boundary only now, and emits 'finish' only after the last part's stream is consumed.
      pendingParts[0]?.on('data', (buffer) => finalBuffers.push(buffer))
      parser.end()
      if (!(await hasClosingBoundary)) throw createTruncatedBodyError()
      hasEnded = true
    } else if (value.length > 0) {
      const reason = scanner.findError(value)
      if (reason) throw createMalformedFormError(reason)
      framingBytes += value.length
      // Dicer would treat a closing boundary as content if anything but CRLF followed it.
      if (value.length > scanner.epilogueLength) parser.write(value.subarray(0, value.length - scanner.epilogueLength))
    }
  }

  const isPartComplete = () => hasEnded || pendingParts.length > 1

  /** @param {Readable} stream */
  async function* readContent(stream) {
    for (;;) {
      for (let buffer; (buffer = stream.read());) {
        framingBytes = 0
        yield buffer
      }
      if (isPartComplete()) return yield* finalBuffers
      await parseNextBuffer()
    }
  }

  while (!hasEnded && pendingParts.length === 0) await parseNextBuffer()
  for (; pendingParts.length > 0; pendingParts.shift()) {
    while (pendingHeaders.length === 0 && !isPartComplete()) await parseNextBuffer()
    framingBytes = 0
    yield { ...parsePartHeaders(pendingHeaders.shift() ?? ''), content: readContent(pendingParts[0]) }
  }
}
