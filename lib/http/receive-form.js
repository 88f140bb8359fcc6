/** `uploadForm` without a framework: parses a form, collects its fields, and stores all of its files or none. */

import * as contentDisposition from 'content-disposition'
import { checkInteger } from '../arguments.js'
import { concatBytes, decodeText, encodeUtf8 } from '../bytes.js'
import { quote } from '../errors.js'
import { trackVaultActivity } from '../vault/state.js'
import { acquireBody, checkBodyIsWholeFile, isFormRequest, parseContentLength, verifyBody, verifyPart } from './body.js'
import { Form } from './form.js'
import { HttpError } from './http-error.js'
import { UNKNOWN_TYPE } from './media-type.js'
import { createMalformedFormError, parseMultipart } from './multipart.js'
import { checkVault, parseSizeOption } from './options.js'
import { createReceiver } from './receive.js'
import { RECEIVE_OPTIONS, UploadRules } from './upload-rules.js'

/** @import { InputReader } from '../container/input-reader.js' */
/** @import { StoredFile, Vault } from '../vault/vault.js' */
/** @import { Part } from './multipart.js' */
/** @import { PlannedRequest } from './plan.js' */
/** @import { Incoming } from './receive.js' */
/** @import { AccessOptions, ReceiveOptions } from './types.js' */

/** @typedef {Record<string, string | string[]>} FormFields It has no prototype. A repeated name has an array. */

/** @typedef {{ fieldname: string, originalname: string, mimetype: string }} PartAttributes As the client sent them. */
/** @typedef {PartAttributes & { fields: FormFields }} FormPart `fields` has the fields that precede the file. */
/** @typedef {PartAttributes & StoredFile} StoredFormFile */
/** @typedef {{ files: StoredFormFile[], fields: FormFields }} StoredForm */

/**
 * @typedef {object} FormLimits
 * @property {number} [minFiles] Default 1, because `authorize` is not called for a form with no file.
 * @property {number} [maxFiles] Default 100.
 * @property {number} [maxFields] Default 1,000.
 * @property {number | string} [maxFieldBytes] The total size of the fields' names and values. Default `'1mb'`.
 */

/** @typedef {Omit<Incoming, 'open'> & { open: () => { boundary: string, body: InputReader } }} IncomingForm */

export const FORM_OPTIONS = [...RECEIVE_OPTIONS, 'minFiles', 'maxFiles', 'maxFields', 'maxFieldBytes']
export const FORM_METHODS = ['POST', 'PUT', 'PATCH']

/** RFC 2046 allows 70 characters, and some clients send more. */
const BOUNDARY_PATTERN = /^[ -~]{1,200}$/

/** @type {(header: string) => Record<string, string | undefined>} Content-Disposition has the same syntax. */
const parseTypeParameters = (header) => contentDisposition.parse(header).parameters

/** @type {(part: Part) => boolean} RFC 7578, section 4.2, makes a file's `filename` optional. */
const isFilePart = ({ filename, type = '' }) =>
  filename !== undefined || type.split(';', 1)[0].trim().toLowerCase() === UNKNOWN_TYPE

/** @type {(limit: number, unit: string) => HttpError} */
const createFormLimitError = (limit, unit) =>
  new HttpError('TOO_LARGE', `The form exceeds the limit of ${limit} ${unit}, so nothing was stored.`)

/**
 * Parses the headers of a form's request. Throws if the body is anything else.
 * @param {PlannedRequest} request
 * @returns {{ boundary: string, length?: number }}
 */
export function parseFormHeaders(request) {
  const type = request.getHeader('content-type') ?? ''
  if (!isFormRequest(type)) {
    const message =
      'uploadForm() takes multipart/form-data. Send a FormData, or set enctype on the <form>. For a raw body, use upload().'
    throw new HttpError('UNSUPPORTED', message, { status: 415 })
  }
  checkBodyIsWholeFile(request)
  const { boundary = '' } = parseTypeParameters(type)
  if (!BOUNDARY_PATTERN.test(boundary))
    throw createMalformedFormError('Content-Type has no valid boundary. With a FormData body, do not set that header')
  return { boundary, length: parseContentLength(request) }
}

/**
 * @param {Part} part
 * @param {Uint8Array[]} buffers
 * @returns {string}
 */
function decodeField({ name, type = '' }, buffers) {
  const { charset = 'utf-8' } = parseTypeParameters(type)
  const bytes = concatBytes(buffers)
  // In "utf-16" a BOM selects the byte order, and is not content (RFC 2781). TextDecoder always assumes little-endian.
  const isUtf16 = charset.toLowerCase() === 'utf-16'
  const encoding = isUtf16 && bytes[0] === 0xfe && bytes[1] === 0xff ? 'utf-16be' : charset
  try {
    return decodeText(bytes, { encoding, fatal: true, ignoreBOM: !isUtf16 })
  } catch {
    throw createMalformedFormError(`the field ${quote(name)} has no filename, and is not text in ${quote(charset)}`)
  }
}

/**
 * @template Req
 * @param {Vault} vault
 * @param {AccessOptions<Req> & ReceiveOptions<[req: Req, file: FormPart]> & FormLimits} options
 * @returns {(incoming: IncomingForm, req: Req) => Promise<StoredForm>} Rejects as the function of `createReceiver` does,
 *   after the rollback.
 */
export function createFormReceiver(vault, options) {
  const rules = new UploadRules(options, checkVault(vault))
  const receive = createReceiver(vault, options, rules)
  const minFiles = checkInteger('minFiles', options.minFiles ?? 1, 0)
  const maxFiles = checkInteger('maxFiles', options.maxFiles ?? 100, minFiles)
  const maxFields = checkInteger('maxFields', options.maxFields ?? 1000, 0)
  const maxFieldBytes = parseSizeOption('maxFieldBytes', options.maxFieldBytes ?? '1mb')

  /**
   * @param {IncomingForm} incoming
   * @param {Req} req
   * @param {Form} form
   * @returns {Promise<StoredForm>}
   */
  async function receiveParts(incoming, req, form) {
    const { body: requestBody, boundary } = incoming.open()
    /** @type {StoredForm} */
    const { files, fields } = { files: [], fields: Object.create(null) }
    let fieldCount = 0
    let fieldBytes = 0

    /** @param {number} length */
    function countFieldBytes(length) {
      if ((fieldBytes += length) > maxFieldBytes) throw createFormLimitError(maxFieldBytes, 'bytes of fields')
    }

    /** @type {(part: Part, body: InputReader) => Promise<void>} */
    async function receiveField(part, body) {
      countFieldBytes(encodeUtf8(part.name).length)
      const buffers = []
      for await (const buffer of body) {
        countFieldBytes(buffer.length)
        buffers.push(buffer)
      }
      const [previous, value] = [fields[part.name], decodeField(part, buffers)]
      fields[part.name] = previous === undefined ? value : [previous, value].flat()
    }

    /** @type {(part: Part, body: InputReader) => Promise<void>} */
    async function receiveFile({ name: fieldname, filename: originalname = '', type }, body) {
      if (files.length === maxFiles) throw createFormLimitError(maxFiles, 'files')
      const attributes = { fieldname, originalname, mimetype: type ?? UNKNOWN_TYPE }
      const open = () => ({ name: originalname, type, body })
      const file = await form.add((form) => receive({ ...incoming, open, form }, req, { ...attributes, fields }))
      files.push({ ...attributes, ...file })
    }

    for await (const part of parseMultipart(verifyBody(requestBody, incoming), boundary)) {
      const body = verifyPart(acquireBody(part.content), part)
      const isFile = isFilePart(part)
      // For a file input that was left empty, a browser sends an empty part with an empty filename. Node's
      // FormData omits that filename when it forwards the form.
      if (isFile && (part.filename || (await body.peek(1)).length > 0)) await receiveFile(part, body)
      else if (++fieldCount > maxFields) throw createFormLimitError(maxFields, 'fields')
      else if (!isFile) await receiveField(part, body)
    }
    // A file that precedes the last part may have been written before the signal aborted.
    if (incoming.signal.reason instanceof HttpError) throw incoming.signal.reason
    if (files.length < minFiles) {
      const message = `The form has ${files.length} files and needs at least ${minFiles}, so nothing was stored.`
      throw new HttpError('UNSUPPORTED', message, { status: 400 })
    }
    return { files, fields }
  }

  /** @type {(incoming: IncomingForm, req: Req) => Promise<StoredForm>} */
  async function receiveForm(incoming, req) {
    rules.access.recordArrival(req)
    const form = new Form((error) => rules.classifyError(error, req))
    const stored = await receiveParts(incoming, req, form).catch(async (error) => {
      form.abort(error)
      throw (await form.waitForOutcome())?.publicError
    })
    await form.commit()
    return stored
  }

  return (incoming, req) => trackVaultActivity(vault, receiveForm(incoming, req))
}

/**
 * @param {StoredFile | StoredForm} stored
 * @returns {Record<string, string>} The response's ETag header. A form has one only if it has exactly one file.
 */
export function getEtagHeader(stored) {
  const files = 'files' in stored ? stored.files : [stored]
  return files.length === 1 ? { ETag: files[0].etag } : {}
}
