import { randomBytes, sha256 } from '#primitives'
import { LRUCache } from '../lru-cache.js'
import { raceAbort } from '../abort.js'
import { checkObject, checkText, rejectMisspelledOptions, createTypeError } from '../arguments.js'
import { concatBytes, copyBytes, areBytesEqual, encodeUtf8 } from '../bytes.js'
import { KEY_BYTES } from '../crypto/contract.js'
import { checkTimeout } from '../durations.js'
import { ChunkcryptError, getErrorMessage, quote } from '../errors.js'
import { parseServiceSlot, SLOT } from '../format/slots.js'
import { Key } from './key.js'

/** @import { Duration } from '../durations.js' */

/** @typedef {{ binding: Uint8Array, signal: AbortSignal }} ServiceCall Pass `binding` to the service as associated data. */

/**
 * @typedef {object} KeyServiceOptions
 * @property {string} name Stored unencrypted, to identify the slot. At most 255 bytes.
 * @property {(fileKey: Uint8Array, call: ServiceCall) => Uint8Array | Promise<Uint8Array>} wrap
 * @property {(wrapped: Uint8Array, call: ServiceCall) => Uint8Array | null | Promise<Uint8Array | null>} unwrap
 *   Returns null if the service rejects the bytes as not its own, and throws if the service does not respond.
 * @property {Duration} [cacheTime] The TTL of an unwrapped key. Default `'5m'`; 0 disables the cache.
 * @property {Duration} [timeout] The timeout of each call. Default `'30s'`.
 */

const DEFAULT_CACHE_TIME_MS = 300_000
const MAX_BODY_BYTES = 0xffff

/** Matches possible secrets in an error message: a long run of base64 or hex, or a list of bytes. */
const SECRET_PATTERN = /[\w+/=%\\-]{24,}|(?:\b[0-9a-f]{1,3}[,:\s]+){8,}[0-9a-f]*/gi

/**
 * Returns a redacted copy of `error`. An HTTP client's error may contain its whole request, with the file key and a
 * token, and errors get logged. So only the diagnostic fields are copied.
 * @param {any} error
 * @param {number} depth
 * @returns {Error}
 */
function redactError(error, depth = 0) {
  const cause = error?.cause && depth < 3 ? { cause: redactError(error.cause, depth + 1) } : undefined
  const copy = new Error(getErrorMessage(error).replace(SECRET_PATTERN, '...'), cause)
  for (const field of ['name', 'code', 'status', 'statusCode']) {
    if (['string', 'number'].includes(typeof error?.[field])) Object.assign(copy, { [field]: error[field] })
  }
  return copy
}

/**
 * Creates a key that is backed by an external service, such as a KMS.
 * @param {KeyServiceOptions} options
 * @returns {Key}
 */
export function keyService(options) {
  // Other names are allowed: the methods may keep their client on `this`.
  const {
    name,
    cacheTime: cacheTimeOption = DEFAULT_CACHE_TIME_MS,
    timeout: timeoutOption = 30_000,
  } = checkObject('options', options)
  rejectMisspelledOptions(options, ['name', 'wrap', 'unwrap', 'cacheTime', 'timeout'])
  const nameBytes = encodeUtf8(checkText('name', name))
  if (nameBytes.length > 255) throw new RangeError(`"name" must have at most 255 bytes, but has ${nameBytes.length}`)
  for (const method of /** @type {const} */ (['wrap', 'unwrap'])) {
    if (typeof options[method] !== 'function') throw createTypeError(method, 'a function', options[method])
  }
  const cacheTime = checkTimeout('cacheTime', cacheTimeOption, 0)
  const timeout = checkTimeout('timeout', timeoutOption)

  /**
   * Without `cause`, the service has responded with an invalid result. That is not temporary, so it is not a 503.
   * @type {(problem: string, cause?: Error) => ChunkcryptError}
   */
  const createServiceError = (problem, cause) =>
    new ChunkcryptError(
      'KEY_SERVICE_FAILED',
      `The key service ${quote(name)} ${problem}.`,
      cause ? { cause } : { status: 500 },
    )

  /** @type {(method: 'wrap' | 'unwrap', bytes: Uint8Array, binding: Uint8Array) => Promise<unknown>} */
  async function callService(method, bytes, binding) {
    const timeoutController = new AbortController()
    const timer = setTimeout(() => timeoutController.abort(new Error(`No response within ${timeout} ms`)), timeout)
    try {
      const result = options[method](bytes, { binding: copyBytes(binding), signal: timeoutController.signal })
      return await raceAbort(Promise.resolve(result), timeoutController.signal)
    } catch (cause) {
      const timeoutSuffix = timeoutController.signal.aborted ? ` within ${timeout} ms` : ''
      throw createServiceError(
        `failed to ${method} a file key${timeoutSuffix}. Check that it is up and that access is allowed, then try again`,
        redactError(cause),
      )
    } finally {
      clearTimeout(timer)
    }
  }

  /** @type {(wrapped: Uint8Array, binding: Uint8Array) => Promise<Uint8Array | null>} */
  async function unwrap(wrapped, binding) {
    const fileKey = await callService('unwrap', copyBytes(wrapped), binding)
    if (fileKey === null) return null
    if (fileKey instanceof Uint8Array && fileKey.length === KEY_BYTES) return copyBytes(fileKey)
    throw createServiceError(`returned a value other than ${KEY_BYTES} bytes or null. Check its "unwrap"`)
  }

  /**
   * The unwrap results for the slots of each container, and their expiry time, keyed by the container's binding.
   * @type {LRUCache<string, { results: Map<string, Promise<Uint8Array | null>>, expires: number }>}
   */
  const cache = new LRUCache({
    max: 1000,
    ttl: Math.max(cacheTime, 1),
    ttlAutopurge: true,
    // The zeroing runs after every pending awaiter of the result has copied it.
    dispose: ({ results }) => results.forEach((result) => result.then((fileKey) => fileKey?.fill(0)).catch(() => {})),
  })

  return new Key('service', {
    slotType: SLOT.service,
    material: randomBytes(KEY_BYTES),
    matches: (slot) => areBytesEqual(parseServiceSlot(slot).name, nameBytes),
    async wrap({ fileKey, binding }) {
      const fileKeyCopy = copyBytes(fileKey)
      try {
        const wrapped = await callService('wrap', fileKeyCopy, binding)
        const maxWrappedBytes = MAX_BODY_BYTES - 1 - nameBytes.length
        if (!(wrapped instanceof Uint8Array) || wrapped.length === 0 || wrapped.length > maxWrappedBytes) {
          throw createServiceError(`returned a value other than 1 to ${maxWrappedBytes} bytes. Check its "wrap"`)
        }
        return { type: SLOT.service, body: concatBytes([Uint8Array.of(nameBytes.length), nameBytes, wrapped]) }
      } finally {
        fileKeyCopy.fill(0)
      }
    },
    async unwrap(slot, binding) {
      const { wrapped } = parseServiceSlot(slot)
      if (cacheTime === 0) return unwrap(wrapped, binding)
      const slotHash = (await sha256(wrapped)).toHex()
      let entry = cache.get(binding.toHex())
      if (!entry) cache.set(binding.toHex(), (entry = { results: new Map(), expires: performance.now() + cacheTime }))
      const { results } = entry
      const result = results.get(slotHash) ?? unwrap(wrapped, binding)
      results.set(slotHash, result)
      let fileKey = null
      try {
        return (fileKey = await result.then((bytes) => bytes && copyBytes(bytes)))
      } finally {
        if (!fileKey) results.delete(slotHash)
        if (results.size === 0) cache.delete(binding.toHex())
      }
    },
    handleIncorrectKey(binding) {
      cache.delete(binding.toHex())
      return createServiceError(
        'returned a key that does not open this container. Check its "unwrap", and the context if there is one. ' +
          'If both are right, someone has altered the header',
      )
    },
    getRemainingCacheTime(binding) {
      const expires = cache.get(binding.toHex())?.expires
      if (expires === undefined) return Infinity
      return Math.max(0, expires + Math.max(0, DEFAULT_CACHE_TIME_MS - cacheTime) - performance.now())
    },
    forget: () => cache.clear(),
  })
}
