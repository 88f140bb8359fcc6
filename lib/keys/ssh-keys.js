/**
 * OpenSSH's Ed25519 keys, read as X25519 keys. The conversion needs libsodium, which loads asynchronously, so a key
 * keeps its SSH form and is converted when it is first used.
 */

import { areBytesEqual, concatBytes, copyBytes, decodeText, encodeUtf8 } from '../bytes.js'
import { loadSodium } from '../crypto/node/libraries.js'
import { ChunkcryptError } from '../errors.js'
import { createLockedKey } from './key.js'
import { createPrivateKey } from './random-keys.js'
import { describeUnsupportedType, ED25519_BYTES, parseSshPublicKey, USE_ED25519 } from './ssh-public-keys.js'

/** @import { Key, KeyUnlocker } from './key.js' */

/** @typedef {{ line: string, number: number }} Line */

/**
 * The location in a key file that is being parsed.
 * @typedef {object} KeyLocation
 * @property {string} name Names the file and the line, as the subject of a message.
 * @property {KeyUnlocker} [unlocker] Obtains the passphrase of an encrypted key.
 * @property {(problem: string) => ChunkcryptError} createError Creates an INVALID_KEY error for that location.
 */

const PRIVATE_KEY_START = /-----BEGIN ((?:OPENSSH |ENCRYPTED )?PRIVATE KEY)-----/
const OPENSSH_MAGIC = 'openssh-key-v1\0'
/** In PKCS #8, the algorithm identifier of Ed25519 and the header of the octet string that holds the seed. */
const PKCS8_SEED_PREFIX = Uint8Array.fromHex('300506032b657004220420')

/** bcrypt blocks the thread, and a damaged count could do so for months. `ssh-keygen -a` defaults to under 100. */
const MAX_BCRYPT_ROUNDS = 65_535
/** The same for PBKDF2, whose count is 2,048 in OpenSSL and 600,000 in OWASP's advice. */
const MAX_PKCS8_COST = 10_000_000

/** @param {KeyLocation} location */
const createDamagedError = ({ createError }) => createError('is an SSH private key that is damaged. Copy it again')

/** @param {KeyLocation} location */
const createPassphraseError = ({ name }) =>
  new ChunkcryptError('WRONG_KEY', `${name} does not open with that passphrase. Try again.`)

/** @type {(label: string, bytes: Uint8Array) => string} */
const encodePem = (label, bytes) =>
  `-----BEGIN ${label}-----\n${bytes.toBase64().replace(/.{1,64}/g, '$&\n')}-----END ${label}-----`

const importCiphers = () => import('../crypto/node/ssh-ciphers.js')

/**
 * Creates a reader of SSH's wire format (RFC 4251), which throws if `bytes` is truncated.
 * @param {Uint8Array} bytes
 * @param {KeyLocation} location
 */
function createWireReader(bytes, location) {
  let offset = 0
  function readBytes(length = bytes.length - offset) {
    if (offset + length > bytes.length) throw createDamagedError(location)
    return bytes.subarray(offset, (offset += length))
  }
  const readUint32 = () => readBytes(4).reduce((value, byte) => value * 256 + byte, 0)
  const readString = () => readBytes(readUint32())
  return { readBytes, readUint32, readString, readText: () => decodeText(readString()) }
}

/**
 * Encodes each field as a string of SSH's wire format.
 * @param {...(string | Uint8Array)} fields
 */
const encodeStrings = (...fields) =>
  concatBytes(
    fields
      .map((field) => (typeof field === 'string' ? encodeUtf8(field) : field))
      .flatMap((bytes) => [Uint8Array.fromHex(bytes.length.toString(16).padStart(8, '0')), bytes]),
  )

/** @type {(seed: Uint8Array, publicKey: Uint8Array, comment: string) => Uint8Array} Unencrypted. */
function encodeOpenSshKey(seed, publicKey, comment) {
  const fields = encodeStrings('ssh-ed25519', publicKey, concatBytes([seed, publicKey]), comment)
  const padding = Uint8Array.from({ length: -fields.length & 7 }, (_, index) => index + 1)
  return concatBytes([
    encodeUtf8(OPENSSH_MAGIC),
    encodeStrings('none', 'none', ''),
    Uint8Array.of(0, 0, 0, 1),
    encodeStrings(encodeStrings('ssh-ed25519', publicKey), concatBytes([new Uint8Array(8), fields, padding])),
  ])
}

/**
 * @param {Uint8Array} source Holds the seed. It is zeroed.
 * @param {{ seed: Uint8Array, publicKey?: Uint8Array, comment?: string }} fields The seed must derive `publicKey`.
 * @param {KeyLocation} location
 * @returns {Key}
 */
function createSshPrivateKey(source, { seed, publicKey: expectedPublicKey, comment = '' }, location) {
  const material = copyBytes(seed)
  source.fill(0)
  if (material.length !== ED25519_BYTES) throw createDamagedError(location)
  async function deriveKeys() {
    const sodium = await loadSodium()
    const { publicKey, privateKey } = sodium.crypto_sign_seed_keypair(material)
    const x25519Key = sodium.crypto_sign_ed25519_sk_to_curve25519(privateKey)
    privateKey.fill(0)
    if (expectedPublicKey && !areBytesEqual(publicKey, expectedPublicKey)) throw createDamagedError(location)
    return { publicKey, x25519Key }
  }
  return createPrivateKey('x25519', {
    material,
    text: () =>
      expectedPublicKey
        ? encodePem('OPENSSH PRIVATE KEY', encodeOpenSshKey(material, expectedPublicKey, comment))
        : encodePem('PRIVATE KEY', concatBytes([Uint8Array.fromHex('302e020100'), PKCS8_SEED_PREFIX, material])),
    convert: async () => (await deriveKeys()).x25519Key,
    ssh: {
      comment,
      getPublicKey: () => deriveKeys().then(({ publicKey, x25519Key }) => (x25519Key.fill(0), publicKey)),
    },
  })
}

/**
 * Reads a private key in OpenSSH's format (PROTOCOL.key).
 * @param {Uint8Array} bytes
 * @param {KeyLocation} location
 * @returns {Key}
 */
function parseOpenSshKey(bytes, location) {
  const reader = createWireReader(bytes, location)
  if (decodeText(reader.readBytes(OPENSSH_MAGIC.length)) !== OPENSSH_MAGIC) throw createDamagedError(location)
  const [cipher, kdf, kdfOptions] = [reader.readText(), reader.readText(), reader.readString()]
  const [keyCount, publicBlob] = [reader.readUint32(), copyBytes(reader.readString())]
  const type = createWireReader(publicBlob, location).readText()
  if (keyCount !== 1) throw createDamagedError(location)
  if (type !== 'ssh-ed25519') throw location.createError(describeUnsupportedType(type))
  const section = reader.readString()

  /** @type {(plaintext: Uint8Array | undefined, createCheckError: typeof createDamagedError) => Key} */
  function parseSection(plaintext, createCheckError) {
    const fields = plaintext && createWireReader(plaintext, location)
    if (!fields || fields.readUint32() !== fields.readUint32()) throw createCheckError(location)
    const [, , keyPair, comment] = [fields.readText(), fields.readString(), fields.readString(), fields.readText()]
    const [seed, publicKey] = [keyPair.subarray(0, ED25519_BYTES), publicBlob.subarray(-ED25519_BYTES)]
    return createSshPrivateKey(plaintext, { seed, publicKey, comment }, location)
  }
  if (cipher === 'none') return parseSection(section, createDamagedError)

  if (kdf !== 'bcrypt') throw createDamagedError(location)
  const kdfReader = createWireReader(kdfOptions, location)
  const [salt, rounds, tag] = [kdfReader.readString(), kdfReader.readUint32(), reader.readBytes()]
  if (rounds > MAX_BCRYPT_ROUNDS) {
    throw location.createError(`has ${rounds} KDF rounds, and the limit is ${MAX_BCRYPT_ROUNDS}. Check for damage`)
  }
  /** @param {string} passphrase */
  async function decrypt(passphrase) {
    const { OPENSSH_CIPHERS, decryptOpenSshSection } = await importCiphers()
    if (!OPENSSH_CIPHERS.has(cipher)) {
      throw location.createError('has an unknown cipher. Change it with "ssh-keygen -p -Z aes256-ctr -f FILE"')
    }
    const plaintext = decryptOpenSshSection({ cipher, salt, rounds, ciphertext: section, tag }, passphrase)
    const key = parseSection(plaintext, createPassphraseError)
    await key.id()
    return [key]
  }
  const publicKey = parseSshPublicKey(`${type} ${publicBlob.toBase64()}`, location)
  return createLockedKey({ name: location.name, publicKey, decrypt }, location.unlocker)
}

/**
 * Reads a PrivateKeyInfo of PKCS #8. Only the seed is read, because encoders disagree on the optional fields after it.
 * @param {Uint8Array} der
 * @param {KeyLocation} location
 * @returns {Key}
 */
function parsePkcs8Key(der, location) {
  // The length of the outer sequence takes one byte, or two if the first is 0x81. The version takes three.
  const headerLength = der[1] > 0x80 ? der[1] - 0x80 + 2 : 2
  const reader = createWireReader(der.subarray(headerLength + 3), location)
  if (!areBytesEqual(reader.readBytes(PKCS8_SEED_PREFIX.length), PKCS8_SEED_PREFIX)) {
    throw location.createError(`is a PEM private key of another algorithm than Ed25519. ${USE_ED25519}`)
  }
  return createSshPrivateKey(der, { seed: reader.readBytes(ED25519_BYTES) }, location)
}

/**
 * Decodes the body of a PEM block. An environment variable or a form may have converted its line endings into spaces,
 * or into a literal backslash and "n".
 * @param {string} line The line on which the block starts.
 * @param {string} label
 * @param {Line[]} remainingLines In reverse order. The consumed lines are removed.
 * @param {KeyLocation} location
 * @returns {Uint8Array}
 */
function decodePem(line, label, remainingLines, location) {
  const { createError } = location
  const [startMarker, endMarker] = [`-----BEGIN ${label}-----`, `-----END ${label}-----`]
  const block = [line]
  while (!block[block.length - 1].includes(endMarker)) {
    const next = remainingLines.pop()
    if (!next) throw createError('starts an SSH private key that is truncated. Copy it again, with its END line')
    block.push(next.line)
  }
  const text = block.join('')
  const [start, end] = [text.indexOf(startMarker), text.indexOf(endMarker)]
  if (/#|\sAAAA|\w{58}/.test(text.slice(0, start)) || /\w{20}|BEGIN/.test(text.slice(end))) {
    throw createError('has several keys on one line. Put each on its own')
  }
  try {
    return Uint8Array.fromBase64(text.slice(start + startMarker.length, end).replace(/\\[rn]|[\s>]/g, ''))
  } catch {
    throw createDamagedError(location)
  }
}

/**
 * Reads the SSH key that starts on a line of a key file.
 * @param {string} line
 * @param {Line[]} remainingLines In reverse order. The consumed lines are removed.
 * @param {KeyLocation} location
 * @returns {Key | undefined} Undefined if the line starts no SSH key. One that cannot be used is an error.
 */
export function parseSshKey(line, remainingLines, location) {
  const label = PRIVATE_KEY_START.exec(line)?.[1]
  if (!label) return parseSshPublicKey(line, location)
  const bytes = decodePem(line, label, remainingLines, location)
  if (label === 'OPENSSH PRIVATE KEY') return parseOpenSshKey(bytes, location)
  if (label === 'PRIVATE KEY') return parsePkcs8Key(bytes, location)
  /** @param {string} passphrase */
  async function decrypt(passphrase) {
    const { decryptPkcs8, getPkcs8Cost } = await importCiphers()
    const cost = getPkcs8Cost(bytes)
    if (Number.isNaN(cost)) throw createDamagedError(location)
    if (cost > MAX_PKCS8_COST)
      throw location.createError(`has ${cost} KDF rounds, and the limit is ${MAX_PKCS8_COST}. Check for damage`)
    const der = decryptPkcs8(bytes, passphrase)
    if (!der) throw createPassphraseError(location)
    return [parsePkcs8Key(der, location)]
  }
  return createLockedKey({ name: location.name, decrypt }, location.unlocker)
}
