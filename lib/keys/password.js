import { argon2id } from '#argon2'
import { randomBytes } from '#primitives'
import { LRUCache } from '../lru-cache.js'
import { checkBoolean, checkInteger, checkOptions, checkText } from '../arguments.js'
import { concatBytes, copyBytes, encodeUtf8, toDataView } from '../bytes.js'
import { KEY_BYTES } from '../crypto/contract.js'
import { ChunkcryptError, getErrorMessage } from '../errors.js'
import { MAX_PASSWORD_SLOTS, openSlot, parsePasswordSlot, sealSlot, SLOT } from '../format/slots.js'
import { warnOnce } from '../warn.js'
import { checkUsable, Key } from './key.js'

/** @import { Argon2Input } from '../crypto/web/libraries.js' */
/** @import { Slot } from '../format/slots.js' */

/**
 * @typedef {object} PasswordOptions
 * @property {number} [memory] Argon2id memory in KiB, for writing. Default 262,144.
 * @property {number} [passes] For writing. Default 3.
 * @property {number} [maxMemory] The maximum KiB that a header may require. Default and upper limit: 1,048,576.
 * @property {number} [maxPasses] The maximum passes that a header may require. Default and upper limit: 16.
 * @property {boolean} [allowReplacementCharacter] Declares that a U+FFFD in the password is intentional. Otherwise such
 *   a password cannot encrypt, and decrypts with a warning.
 */

const MIN_MEMORY = 8
const MAX_MEMORY = 2 ** 20
const MAX_PASSES = 16
const MAX_PASSWORD_BYTES = 4096

/** @type {Promise<unknown>} */
let previousRun = Promise.resolve()

/**
 * Runs Argon2id. Runs are serialized per process, which bounds memory use under concurrent requests.
 * @param {Uint8Array} password
 * @param {{ memory: number, passes: number, salt: Uint8Array }} costs
 * @returns {Promise<Uint8Array>}
 */
function runArgon2(password, { memory, passes, salt }) {
  /** @type {Argon2Input} */
  const input = {
    password,
    salt: copyBytes(salt),
    memorySize: memory,
    iterations: passes,
    parallelism: 1,
    hashLength: KEY_BYTES,
    outputType: 'binary',
  }
  const run = previousRun.then(() => argon2id(input))
  previousRun = run.then(
    () => {},
    () => {},
  )
  return run.catch((cause) => {
    if (cause instanceof ChunkcryptError) throw cause
    const message = `Argon2 could not run with ${memory} KiB (${getErrorMessage(cause)}). Free some memory.`
    throw new ChunkcryptError('WORKER_FAILED', message, { cause })
  })
}

/**
 * @param {Slot[]} slots
 * @param {number} maxMemory
 * @param {number} maxPasses
 */
function checkCosts(slots, maxMemory, maxPasses) {
  if (slots.length > MAX_PASSWORD_SLOTS) {
    const message = `The container has ${slots.length} password slots, and at most ${MAX_PASSWORD_SLOTS} are tried.`
    throw new ChunkcryptError('LIMIT', `${message} Open it with a key.`)
  }
  for (const { memory, passes } of slots.map(parsePasswordSlot)) {
    if (memory >= MIN_MEMORY && memory <= maxMemory && passes >= 1 && passes <= maxPasses) continue
    throw new ChunkcryptError(
      'LIMIT',
      `The container asks for Argon2 with ${memory} KiB and ${passes} passes, but ${MIN_MEMORY} to ${maxMemory} KiB ` +
        `and 1 to ${maxPasses} passes are allowed. Check where it came from.`,
    )
  }
}

/**
 * Creates a key from a password. Reuse the object: it runs Argon2 once for all the files that it seals, and once for
 * each salt that it reads.
 * @param {string} text
 * @param {PasswordOptions} [options]
 * @returns {Key}
 */
export function password(text, options = {}) {
  const {
    memory = 262144,
    passes = 3,
    maxMemory = MAX_MEMORY,
    maxPasses = MAX_PASSES,
    allowReplacementCharacter = false,
  } = checkOptions(options, ['memory', 'passes', 'maxMemory', 'maxPasses', 'allowReplacementCharacter'])
  const material = encodeUtf8(checkText('text', text).normalize('NFC'))
  if (material.length > MAX_PASSWORD_BYTES) throw new RangeError(`"text" must have at most ${MAX_PASSWORD_BYTES} bytes`)
  checkBoolean('allowReplacementCharacter', allowReplacementCharacter)
  // Node replaces invalid UTF-8 in arguments and environment variables with U+FFFD, so distinct passwords can collide.
  // Such a password cannot seal new containers, but must still open existing ones.
  const isLossy = !allowReplacementCharacter && text.includes('\ufffd')
  checkInteger('maxMemory', maxMemory, MIN_MEMORY, MAX_MEMORY)
  checkInteger('maxPasses', maxPasses, 1, MAX_PASSES)
  // The start of each slot that this key makes: the memory, the passes and one Argon2 salt.
  const slotPrefix = concatBytes([new Uint8Array(8), randomBytes(16)])
  toDataView(slotPrefix).setUint32(0, checkInteger('memory', memory, MIN_MEMORY, MAX_MEMORY))
  toDataView(slotPrefix).setUint32(4, checkInteger('passes', passes, 1, MAX_PASSES))

  // The results of Argon2, by their costs and salt. An evicted one is not zeroed, because it may still be in use.
  /** @type {LRUCache<string, Promise<Uint8Array>>} */
  const secrets = new LRUCache({ max: 256 })

  /** @param {Uint8Array} body A slot's body, or its start. */
  function deriveSlotSecret(body) {
    checkUsable(key)
    const cacheKey = body.subarray(0, slotPrefix.length).toHex()
    let secret = secrets.get(cacheKey)
    if (!secret) {
      secret = runArgon2(material, parsePasswordSlot({ type: SLOT.password, body }))
      secrets.set(cacheKey, secret)
      secret.catch(() => secrets.delete(cacheKey))
    }
    return secret
  }

  const key = new Key('password', {
    slotType: SLOT.password,
    material,
    checkSlots: (slots) => checkCosts(slots, maxMemory, maxPasses),
    async wrap({ fileKey, binding }) {
      if (isLossy) {
        throw new ChunkcryptError(
          'INVALID_KEY',
          'The password holds U+FFFD, which stands for bytes that were not UTF-8, so other passwords would open the ' +
            'container too. Convert it to UTF-8, or set "allowReplacementCharacter" if the character is intentional.',
        )
      }
      const publicPart = concatBytes([slotPrefix, randomBytes(16)])
      return sealSlot({ type: SLOT.password, publicPart, secret: await deriveSlotSecret(slotPrefix) }, fileKey, binding)
    },
    async unwrap(slot, binding) {
      const fileKey = await openSlot(slot, await deriveSlotSecret(slot.body), binding)
      if (fileKey && isLossy) {
        warnOnce(
          'LOSSY_PASSWORD',
          'The password holds U+FFFD, which stands for bytes that were not UTF-8, so other passwords open the same files. ' +
            'Rekey them with a new password.',
        )
      }
      return fileKey
    },
    forget() {
      for (const secret of secrets.values()) secret.then((bytes) => bytes.fill(0)).catch(() => {})
      secrets.clear()
    },
  })
  return key
}
