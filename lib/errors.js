/**
 * @typedef {'NOT_A_CONTAINER' | 'TRUNCATED' | 'UNSUPPORTED' | 'HEADER_DAMAGED' | 'CHUNK_DAMAGED' | 'END_DAMAGED'
 *   | 'WRONG_KEY' | 'WRONG_CONTEXT' | 'BAD_SIGNATURE' | 'LIMIT' | 'INVALID_KEY' | 'KEY_SERVICE_FAILED'
 *   | 'NOT_FOUND' | 'INVALID_ID' | 'CHANGED' | 'TOO_LARGE' | 'STORE_FAILED' | 'BODY_CONSUMED' | 'FORBIDDEN'
 *   | 'IO_FAILED' | 'EXISTS' | 'SAME_FILE' | 'LOCKED' | 'WORKER_FAILED' | 'BAD_ARCHIVE' | 'COMMAND_FAILED'
 *   | 'EMPTY_INPUT' | 'KEY_FOUND' | 'NOT_REMOVABLE' | 'INCOMPLETE'} ErrorCode
 */

/** @typedef {{ start: number, end: number }} ByteRange Both ends are inclusive. */

/**
 * The default HTTP status of each code. Every other code is a fault of the server or of its data, and has 500.
 * @type {Partial<Record<ErrorCode, number>>}
 */
const STATUS_BY_CODE = {
  INVALID_ID: 400,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  EXISTS: 409,
  CHANGED: 409,
  TOO_LARGE: 413,
  KEY_SERVICE_FAILED: 503,
  LOCKED: 503,
}

/** Every failure of ours. `code` is stable; the message says what happened, then what to try, and holds no secret. */
export class ChunkcryptError extends Error {
  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {{ cause?: unknown, status?: number, index?: number, range?: ByteRange, damaged?: ByteRange[],
   *   missingFrom?: number }} [details]
   */
  constructor(code, message, { cause, status, index, range, damaged, missingFrom } = {}) {
    super(message, cause === undefined ? undefined : { cause })
    this.name = 'ChunkcryptError'
    this.code = code
    /** The HTTP status for a request that fails with this error. */
    this.status = status ?? STATUS_BY_CODE[code] ?? 500
    /** The index of the damaged chunk. */
    if (index !== undefined) this.index = index
    /** The plaintext bytes that the damaged chunk held. */
    if (range !== undefined) this.range = range
    /** From `verify`: every range of the plaintext that is lost. */
    if (damaged !== undefined) this.damaged = damaged
    /** From `verify`, if the container's end is lost: the first plaintext byte of which nothing is known. */
    if (missingFrom !== undefined) this.missingFrom = missingFrom
  }
}

/**
 * Whether an error, ours or the system's, has one of these codes.
 * @param {unknown} error
 * @param {...string} codes
 * @returns {boolean}
 */
export function hasCode(error, ...codes) {
  return codes.includes(/** @type {{ code: string } | undefined} */ (error)?.code ?? '')
}

/**
 * Whether `error` or one of its causes reports a lack of file descriptors or memory, so that a retry may succeed.
 * @param {any} error
 * @returns {boolean}
 */
export const isResourceExhausted = (error) =>
  hasCode(error, 'EMFILE', 'ENFILE', 'ENOMEM', 'EAGAIN') ||
  (error?.cause !== undefined && isResourceExhausted(error.cause))

/**
 * @param {unknown} error
 * @returns {string}
 */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error)
}

/**
 * Quotes untrusted text for a message, so that it cannot act on a terminal or forge a log line.
 * @param {string} text
 * @returns {string}
 */
export function quote(text) {
  return escapeControls(JSON.stringify(text))
}

/**
 * Escapes control characters and those that reorder text.
 * @param {string} text
 * @returns {string}
 */
export function escapeControls(text) {
  return text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/**
 * Signatures of what other tools make of a container, or write instead of one. Each character of a pattern matches a byte.
 * @type {[RegExp, string][]}
 */
export const TOOL_OUTPUT_HINTS = [
  [
    /^\x89CCR(\n|\r\r|\r\n.\r)/s,
    'Its line endings were converted by a text-mode copy (FTP, Git or an editor). Copy it again as binary.',
  ],
  [
    /^(\xff\xfe)?..C\0C\0R\0|^(\xef\xbb\xbf)?(\?|[\xc2-\xef][\x80-\xbf]{1,2})CCR/s,
    'It was re-encoded as text, which the ">" and "|" of Windows PowerShell do. Encrypt it again, with -o FILE.',
  ],
  [/^\x89CCR(\r(\n.?)?)?$/s, 'It ends after a few bytes. Copy it again.'],
  [/^\tCCR/, 'A 7-bit transfer stripped the top bit of its bytes. Copy it again as binary.'],
  [/^(age-encryption\.org\/|-----BEGIN AGE )/, 'It is an age file. Decrypt it with age.'],
  [/^iUNDUg0KGg/, 'It is a container in base64. Decode it first.'],
  [/^RCLONE\0\0/, 'It is an rclone crypt file. Decrypt it with rclone.'],
  [/^Salted__/, 'It was made by "openssl enc". Decrypt it with openssl.'],
  [/^-----BEGIN PGP /, 'It is an OpenPGP message. Decrypt it with gpg.'],
  [/^(# chunkcrypt|CCKEY1|CCPRIV|ccpub)/, 'It is a key file. Pass it as the key.'],
]

/**
 * Invalid key texts that come from files and other tools, with their diagnostics.
 * @type {[RegExp, string][]}
 */
export const KEY_FILE_HINTS = [
  [
    /^(cc|age)[a-z-]*1\w{58}.*(cc(key|pub|priv)(pq)?1|age[1-]|ssh-)/i,
    'has several keys on one line. Put each on its own',
  ],
  [
    /^(AGE-PLUGIN-|age1(?!pq1)[a-z][a-z0-9-]{0,20}1\w{8})/i,
    'needs an age plugin, which chunkcrypt cannot run. Pass a key from "age-keygen"',
  ],
  [/^(age-encryption\.org\/|-----BEGIN AGE )/, 'is encrypted with age. Decrypt it first: -k <(age -d FILE)'],
  [
    /^-----BEGIN /i,
    'is a PEM or PGP key, and not an Ed25519 private key. Make one for chunkcrypt with "chunkcrypt keygen"',
  ],
  [/^[0-9a-f]{16}$/i, 'looks like a key id, which only names a key. Pass the key itself'],
  [/^(0x)?[0-9a-f]{32,}$/i, 'is in hex, but a secret key has exactly 64 digits. Copy it again'],
  [/^.?CCR$/, 'is an encrypted file. Check the order of the arguments'],
  [
    /^(\.{0,2}\/|~|[a-z]:\\)|\.(key|txt|pub)$/i,
    'looks like a path. Pass the text of the key, or read the file with readKeyFile() or -k',
  ],
  [/[\0-\b\ufffd]/, 'is not text. If it is a key of 32 raw bytes, pass them as 64 hex digits'],
]
