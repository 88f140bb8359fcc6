// AES-256-GCM that fills the caller's buffer, through the OpenSSL that Node exports. `node:crypto` runs the same code,
// but returns each result in new memory, which costs about as much again as the cipher.
//
// Each chunk gets its own context, which is freed (and so zeroed) before the call returns. That costs a microsecond, and
// guarantees that no copy of a key outlives a call and that the caller has nothing to close.

import { createCipheriv, randomBytes } from 'node:crypto'
import { bindNative, getByteLength } from './bind.js'

/** @import { Linker } from './bind.js' */

/**
 * A frame is a chunk's ciphertext followed by its tag. The two must not overlap in memory.
 * @typedef {object} NativeGcm
 * @property {(key: Uint8Array, nonce: Uint8Array, chunk: Uint8Array, frame: Uint8Array) => void} seal Fills `frame`.
 * @property {(key: Uint8Array, nonce: Uint8Array, frame: Uint8Array, chunk: Uint8Array) => boolean} open Fills `chunk` and
 *   returns true if the tag verifies. Otherwise it zeroes `chunk`.
 */

// The C calls rely on these sizes, so they are defined next to their checks.
const KEY_BYTES = 32
const NONCE_BYTES = 12
const TAG_BYTES = 16
const MAX_INT = 2 ** 31 - 1
const EVP_CTRL_AEAD_GET_TAG = 0x10
const EVP_CTRL_AEAD_SET_TAG = 0x11
const DECRYPT = 0
const ENCRYPT = 1

/**
 * A detached buffer has the length zero, so it fails these checks too.
 * @param {Uint8Array} key
 * @param {Uint8Array} nonce
 * @param {Uint8Array} chunk
 * @param {Uint8Array} frame
 * @returns {number} The length of the chunk.
 */
function checkLengths(key, nonce, chunk, frame) {
  const length = getByteLength(chunk)
  if (getByteLength(key) !== KEY_BYTES) throw new RangeError(`The key must have ${KEY_BYTES} bytes.`)
  if (getByteLength(nonce) !== NONCE_BYTES) throw new RangeError(`The nonce must have ${NONCE_BYTES} bytes.`)
  if (length > MAX_INT) throw new RangeError(`A chunk must have at most ${MAX_INT} bytes.`)
  if (getByteLength(frame) !== length + TAG_BYTES) {
    throw new RangeError(`A frame must be ${TAG_BYTES} bytes longer than its chunk.`)
  }
  return length
}

/**
 * @param {Linker} linker
 * @returns {NativeGcm}
 */
export function linkGcm({ declare }) {
  const fetchCipher = declare('void *EVP_CIPHER_fetch(void *library, const char *name, const char *properties)')
  const createContext = declare('void *EVP_CIPHER_CTX_new()')
  const freeContext = declare('void EVP_CIPHER_CTX_free(void *context)')
  const control = declare('int EVP_CIPHER_CTX_ctrl(void *context, int command, int length, void *bytes)')
  const init = declare(
    'int EVP_CipherInit_ex(void *context, void *cipher, void *engine, void *key, void *iv, int mode)',
  )
  const update = declare('int EVP_CipherUpdate(void *context, void *output, void *written, void *input, int length)')
  const finalize = declare('int EVP_CipherFinal_ex(void *context, void *output, void *written)')
  const clearErrors = declare('void ERR_clear_error()')

  /** @param {unknown} succeeded */
  function checkSuccess(succeeded) {
    if (succeeded) return
    // `node:crypto` shares this thread's OpenSSL error queue, and would report these errors as its own.
    clearErrors()
    throw new Error('OpenSSL failed to run AES-256-GCM.')
  }

  const algorithm = fetchCipher(null, 'AES-256-GCM', null)
  checkSuccess(algorithm)
  const written = new Int32Array(1)
  const tag = new Uint8Array(TAG_BYTES)
  // V8 allocates small typed arrays on its heap and must move each one off-heap for C. Reusing this one is cheaper.
  const iv = new Uint8Array(NONCE_BYTES)
  // GCM finalization writes nothing, but OpenSSL requires a one-block output buffer.
  const unusedBlock = new Uint8Array(16)

  /**
   * @param {unknown} context
   * @param {Uint8Array} input
   * @param {Uint8Array} output
   * @param {number} length
   */
  function transform(context, input, output, length) {
    // An empty array may become a null pointer, which GCM interprets differently.
    if (length > 0) checkSuccess(update(context, output, written, input, length) === 1 && written[0] === length)
  }

  return {
    seal(key, nonce, chunk, frame) {
      const length = checkLengths(key, nonce, chunk, frame)
      iv.set(nonce)
      const context = createContext()
      try {
        checkSuccess(context && init(context, algorithm, null, key, iv, ENCRYPT) === 1)
        transform(context, chunk, frame, length)
        checkSuccess(finalize(context, unusedBlock, written) === 1)
        checkSuccess(control(context, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) === 1)
        frame.set(tag, length)
      } finally {
        freeContext(context)
      }
    },

    open(key, nonce, frame, chunk) {
      const length = checkLengths(key, nonce, chunk, frame)
      iv.set(nonce)
      const context = createContext()
      let isAuthentic = false
      try {
        checkSuccess(context && init(context, algorithm, null, key, iv, DECRYPT) === 1)
        transform(context, frame, chunk, length)
        tag.set(frame.subarray(length))
        checkSuccess(control(context, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) === 1)
        isAuthentic = finalize(context, unusedBlock, written) === 1
        return isAuthentic
      } finally {
        freeContext(context)
        if (!isAuthentic) {
          // OpenSSL writes the plaintext before it checks the tag.
          chunk.fill(0)
          clearErrors()
        }
      }
    },
  }
}

/**
 * Throws unless `gcm` seals as `node:crypto` does, opens its own output, and rejects a forged tag.
 * @param {NativeGcm} gcm
 * @returns {NativeGcm}
 */
export function selfTestGcm(gcm) {
  const key = randomBytes(KEY_BYTES)
  // OpenSSL has separate code paths for long inputs, whole blocks and trailing bytes.
  for (const length of [0, 2048 + 16 + 5]) {
    const [nonce, chunk] = [randomBytes(NONCE_BYTES), randomBytes(length)]
    const reference = createCipheriv('aes-256-gcm', key, nonce)
    const expected = Buffer.concat([reference.update(chunk), reference.final(), reference.getAuthTag()])
    const [frame, opened] = [Buffer.alloc(expected.length), Buffer.alloc(length)]

    gcm.seal(key, nonce, chunk, frame)
    const matchesReference = frame.equals(expected) && gcm.open(key, nonce, frame, opened) && opened.equals(chunk)
    frame[frame.length - 1] ^= 1
    const rejectsForgery = !gcm.open(key, nonce, frame, opened) && opened.equals(Buffer.alloc(length))
    if (!matchesReference || !rejectsForgery)
      throw new Error('the native cipher failed its self-test against node:crypto')
  }
  key.fill(0)
  return gcm
}

export const nativeGcm = bindNative((linker) => selfTestGcm(linkGcm(linker)))
