// Detects the content that multer's parser, busboy, discards without an error.
//
// The body is reassembled from the callbacks of busboy's private boundary search, and checked as `uploadForm` checks it.
// multer first calls a storage engine for a form's first accepted file, so the audit starts earlier, when the request is
// piped to the parser. It starts at that file only for a request that Node's HTTP/1 server has not announced.

import { subscribe } from 'node:diagnostics_channel'
import { quote } from '../../errors.js'
import { isFormRequest } from '../../http/body.js'
import { FramingScanner } from '../../http/multipart-framing.js'
import { createHeaderGetter, findFileAsFieldError, parsePartDisposition } from '../../http/multipart.js'

/** @import { Readable, Writable } from 'node:stream' */
/** @import { Request } from './types.js' */

/** busboy reports the value of such a field as undefined. */
const UNDECODED_FIELD_REASON = "multer cannot decode a field's charset. Send the fields in UTF-8"
const MERGED_PART_REASON =
  'multer has merged an empty part with the next part. Send a blank line and a CRLF after the headers of an empty part'

/**
 * RFC 2046 lets an empty part omit its blank line. busboy then reports the next part, headers included, as that part's
 * content. Before the audit starts, those headers are the only evidence.
 */
const MERGED_PART_PATTERN = /^(?:content-[\w-]+:.*\r\n)*content-disposition:[ \t]*form-data;/i
/** The length of the content prefix that is tested against `MERGED_PART_PATTERN`. */
const MERGED_PART_PREFIX_BYTES = 512

/**
 * The streams of the files whose headers the audit has checked, and the getters of those headers.
 * @type {WeakMap<Readable, (name: string) => string | undefined>}
 */
export const auditedStreams = new WeakMap()

const createStrictDecoder = () => new TextDecoder('utf-8', { fatal: true })

/**
 * The streams of the files whose name busboy has already decoded from `filename*`.
 * @type {WeakSet<Readable>}
 */
export const streamsWithDecodedName = new WeakSet()

/**
 * Checks the fields that precede the audit.
 * @param {unknown} body multer's `req.body`, which nests the fields whose names have brackets.
 * @returns {string | undefined} The reason why the form is malformed.
 */
export function findFieldError(body) {
  const values = new Set(Object.values(body ?? {}))
  for (const value of values) {
    if (value === undefined) return UNDECODED_FIELD_REASON
    if (typeof value === 'string' && MERGED_PART_PATTERN.test(value.slice(0, MERGED_PART_PREFIX_BYTES)))
      return MERGED_PART_REASON
    if (Array.isArray(value) || (value && Object.getPrototypeOf(value) === null))
      for (const item of Object.values(value)) values.add(item)
  }
}

/**
 * Checks a file whose headers precede the audit.
 * @param {Readable} stream It must have a "readable" listener, so that a "data" listener does not start the flow.
 * @param {(reason: string) => unknown} onMalformed Called before `stream` ends.
 */
export function watchForMergedPart(stream, onMalformed) {
  if (auditedStreams.has(stream)) return
  let prefix = ''
  stream.on('data', function checkPrefix(/** @type {Buffer} */ buffer) {
    prefix += buffer.toString('latin1', 0, MERGED_PART_PREFIX_BYTES - prefix.length)
    const isMerged = MERGED_PART_PATTERN.test(prefix)
    if (isMerged || prefix.length === MERGED_PART_PREFIX_BYTES) stream.off('data', checkPrefix)
    if (isMerged) onMalformed(MERGED_PART_REASON)
  })
}

/**
 * @param {Request} req
 * @returns {Writable | undefined} The busboy parser that the request is piped into, identified by a private field.
 */
export const findParser = (req) =>
  req._readableState?.pipes?.find((/** @type {object} */ destination) => '_fileEndsLeft' in destination)

/** @type {WeakMap<Writable, () => string | undefined>} */
const audits = new WeakMap()

/**
 * Starts the audit of `parser`, unless it has started.
 * @param {Writable} parser
 * @returns {() => string | undefined} Returns the reason why the form is malformed. Call it when the parser has ended.
 */
export const auditParser = (parser) => audits.getOrInsertComputed(parser, startAudit)

/**
 * The number of bytes written to each parser whose request had been read before it was piped.
 * @type {WeakMap<Writable, { byteCount: number }>}
 */
const lateParsers = new WeakMap()

/** @param {Writable} parser */
function trackLateParser(parser) {
  const counter = { byteCount: 0 }
  lateParsers.set(parser, counter)
  const write = parser._write.bind(parser)
  parser._write = (buffer, encoding, callback) => {
    counter.byteCount += buffer.length
    write(buffer, encoding, callback)
  }
}

/**
 * Whether other middleware has decoded the body as text, or consumed its start. busboy would discard the rest of that
 * part as a preamble. Only Content-Length proves that the bytes were returned with `unshift`.
 * @param {Request} req
 * @param {Writable} parser It must have ended.
 */
export function isBodyConsumed(req, parser) {
  if (req.readableEncoding) return true
  const counter = lateParsers.get(parser)
  return counter !== undefined && counter.byteCount !== Number(req.headers['content-length'])
}

/** @param {any} message */
function auditWhenPiped({ request }) {
  if (!isFormRequest(request.headers['content-type'])) return
  // `pipe` adds its "data" listener after it has recorded the destination, and before any bytes flow.
  request.on('newListener', (/** @type {string} */ event) => {
    const parser = event === 'data' && findParser(request)
    // The parser may belong to another storage engine or library. The audit only observes it, unless it is the first
    // listener for one of these events, without which busboy skips the part.
    if (!parser || parser.listenerCount('file') === 0 || parser.listenerCount('field') === 0) return
    if (request.readableDidRead && !audits.has(parser)) trackLateParser(parser)
    auditParser(parser)
  })
}

let isSubscribed = false

/** Audits each later form of this process from its first byte. */
export function enableEarlyAudit() {
  if (!isSubscribed) subscribe('http.server.request.start', auditWhenPiped)
  isSubscribed = true
}

/** @param {any} parser A busboy 1 multipart parser. */
function startAudit(parser) {
  const { _bparser: search, _fileStream: firstStream } = parser
  // After an asynchronous `fileFilter`, the parser may have passed the closing boundary, and have dropped its search.
  if (!search?._cb) return () => undefined
  const { _cb: parseSegment, _needle: delimiter } = search
  let partHeaders = ''
  const scanner = new FramingScanner(delimiter.toString('latin1', '\r\n--'.length), (text) => (partHeaders = text))
  /** @type {string | undefined} */
  let reason
  let isInPreamble = search.matches === 0
  /** The scanner must start in the preamble, in a file's content or at a boundary. */
  let isScanning = isInPreamble || Boolean(firstStream)
  let isFirstSegment = true
  let deliveredCount = 0
  /** Receives the bytes outside files, so that a U+FFFD from busboy's decoder can be told from one that was sent. */
  let fieldDecoder = createStrictDecoder()
  let hasInvalidUtf8 = false

  /** @param {Uint8Array} bytes */
  function validateUtf8(bytes) {
    try {
      fieldDecoder.decode(bytes, { stream: true })
    } catch {
      hasInvalidUtf8 = true
    }
  }

  /** @param {Uint8Array} bytes */
  function scanBytes(bytes) {
    if (isScanning) reason ??= scanner.findError(bytes)
  }

  // The callback that is in progress cannot be intercepted, and passes the rest of its segment to this stream.
  if (firstStream) {
    const push = firstStream.push.bind(firstStream)
    firstStream.push = (/** @type {Buffer | null} */ buffer) => {
      if (isFirstSegment) scanBytes(buffer ?? delimiter)
      return push(buffer)
    }
  }

  /** @type {(isMatch: boolean, data: Buffer | undefined, start: number, end: number, isDataSafe: boolean) => void} */
  search._cb = (isMatch, data, start, end, isDataSafe) => {
    isFirstSegment = false
    if (data) scanBytes(data.subarray(start, end))
    if (isScanning && !parser._fileStream) {
      if (data) validateUtf8(data.subarray(start, end))
      if (isMatch) validateUtf8(delimiter)
    }
    isScanning ||= isMatch
    if (isMatch) scanBytes(delimiter)
    if (parser._complete) return
    const [wasInFile, previousCount] = [Boolean(parser._fileStream), deliveredCount]
    parseSegment(isMatch, data, start, end, isDataSafe)
    if (isMatch) [fieldDecoder, hasInvalidUtf8] = [createStrictDecoder(), false]
    if (isMatch && !isInPreamble && !wasInFile && deliveredCount === previousCount)
      reason ??= 'each part needs a header such as Content-Disposition: form-data; name="a"'
    isInPreamble &&= !isMatch
  }

  const write = parser._write.bind(parser)
  /** @type {(buffer: Buffer, encoding: string, callback: () => void) => void} */
  parser._write = (buffer, encoding, callback) => {
    if (parser._complete) search.push(buffer)
    write(buffer, encoding, callback)
  }

  parser.on('field', (name = '', /** @type {string | undefined} */ value, { mimeType = '' }) => {
    deliveredCount++
    const { parameters } = parsePartDisposition(createHeaderGetter(partHeaders))
    reason ??= value === undefined ? UNDECODED_FIELD_REASON : findFileAsFieldError(name, parameters, mimeType)
    if (hasInvalidUtf8 && value?.includes('\ufffd'))
      reason ??= `the field ${quote(name)} has no filename, and is not text in UTF-8`
  })
  // multer's own listener calls the storage engine.
  parser.prependListener('file', (name = '', /** @type {Readable} */ stream, { filename = '' }) => {
    deliveredCount++
    if (partHeaders) auditedStreams.set(stream, createHeaderGetter(partHeaders))
    if (/;\s*filename\*=/i.test(partHeaders)) streamsWithDecodedName.add(stream)
    // For a file input that was left empty, a browser sends an empty part with an empty filename.
    if (filename) return
    stream.once('end', () => {
      if (stream.readableDidRead) reason ??= `the file in the part ${quote(name)} has no filename`
    })
  })
  return () => reason
}
