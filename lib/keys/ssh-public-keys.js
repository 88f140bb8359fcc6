/** A line of a `.pub` file or of authorized_keys, as sshd(8) specifies it. A key that sshd rejects is not a reader. */

import { loadSodium } from '../crypto/node/libraries.js'
import { createPublicKey } from './random-keys.js'

/** @import { Key } from './key.js' */
/** @import { KeyLocation } from './ssh-keys.js' */

/** A line of authorized_keys is `[OPTIONS] TYPE BASE64 [COMMENT]`, and the options may hold quoted spaces. */
const PUBLIC_KEY_LINE =
  /^(?:((?:[^\s"]|"(?:\\.|[^"\\])*")+)\s+)??((?:ssh|ecdsa|sk)-[\w.@-]+)\s+(AAAA[\w+/=]+)(?:\s+(.*))?$/is
/** Bounds the cost of matching PUBLIC_KEY_LINE. OpenSSH's manual specifies a maximum line length of 8 KiB. */
const MAX_LINE_LENGTH = 16_384
/** An Ed25519 public key in SSH's wire format, as base64: the name of the type, and then 32 bytes. */
const ED25519_BLOB = /^AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}$/
export const ED25519_BYTES = 32

/** Options that restrict a login session, and do not affect whether the key is valid. */
const SESSION_OPTION =
  /^(restrict|(no-)?((agent|port|x11)-forwarding|pty|user-rc|(touch|verify)-required)|(command|environment|from|permitlisten|permitopen|tunnel)=".*")$/is
const OPTION = /(?:[^,"]|"(?:\\"|[^"])*")+/g
/** `YYYYMMDD[HHMM[SS]]`, in local time unless `Z` or `UTC` follows. */
const EXPIRY_OPTION = /^expiry-time="(\d{4})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(z|utc)?"$/i

/**
 * @param {string} option
 * @returns {string | undefined}
 */
function findExpiryProblem(option) {
  const [, year, month, day, hour = '00', minute = '00', second = '00', utc] = EXPIRY_OPTION.exec(option) ?? []
  const timestamp = `${year}-${month}-${day}T${hour}:${minute}:${second}${utc ? 'Z' : ''}`
  const expiryTime = year ? Date.parse(timestamp) : NaN
  if (Number.isNaN(expiryTime)) return 'has an invalid expiry-time. Use expiry-time="YYYYMMDD[HHMM[SS]][Z]"'
  if (Date.now() > expiryTime) return `expired at ${timestamp}. Remove that line, or change its expiry-time`
}

/**
 * @param {string} options The comma-separated text that precedes the key type.
 * @returns {string | undefined} Why the line names no reader, as the predicate of a message.
 */
function findOptionProblem(options) {
  for (const [option] of options.matchAll(OPTION)) {
    if (/^@?(cert-authority|revoked)$|^principals=/i.test(option)) {
      return 'names a certificate authority or a revoked key, and not a reader. Remove that line'
    }
    if (/^expiry-time\b/i.test(option)) {
      const problem = findExpiryProblem(option)
      if (problem) return problem
    } else if (!SESSION_OPTION.test(option)) {
      return 'has text before its key type that is not an option of authorized_keys. Remove that text, or the line'
    }
  }
}

/** @type {[RegExp, string][]} */
const INVALID_KEY_PATTERNS = [
  [
    /^[>\s"']*(ssh-|ecdsa-|sk-ssh|AAAA[BC]3Nza)/,
    'is a part of an SSH key. Copy it again, whole and on one line, as in "ssh-ed25519 AAAA..."',
  ],
  [
    /^(PuTTY-|---- BEGIN SSH2)/,
    'is an SSH key in the format of PuTTY or RFC 4716. Convert it to that of OpenSSH with puttygen or "ssh-keygen -i"',
  ],
]

export const USE_ED25519 = 'Only ssh-ed25519 keys work. Leave this one out, and use one from "ssh-keygen -t ed25519"'

/**
 * @param {string} type As SSH names it.
 * @returns {string} Why a key of that type cannot be used.
 */
export function describeUnsupportedType(type) {
  if (type.includes('-cert-')) return 'is an SSH certificate. Pass the public key that it certifies'
  if (type.startsWith('sk-')) return `is an SSH security key, which can sign but cannot decrypt. ${USE_ED25519}`
  const algorithm = /rsa|ecdsa|dss/.exec(type)?.[0].toUpperCase() ?? 'an unknown algorithm'
  return `is an SSH key that uses ${algorithm}. ${USE_ED25519}`
}

/**
 * Reads a line of a `.pub` file or of authorized_keys.
 * @param {string} line
 * @param {KeyLocation} location
 * @returns {Key | undefined} Undefined if the line is no SSH public key. One that cannot be used is an error.
 */
export function parseSshPublicKey(line, { createError }) {
  const parts = line.length <= MAX_LINE_LENGTH && PUBLIC_KEY_LINE.exec(line.replace(/^["'“](.*)["'”],?$/, '$1'))
  if (!parts) {
    const problem = INVALID_KEY_PATTERNS.find(([pattern]) => pattern.test(line))?.[1]
    if (problem) throw createError(problem)
    return undefined
  }
  const [, options = '', typeName, encoded, comment = ''] = parts
  const type = typeName.toLowerCase()
  if (type !== 'ssh-ed25519') throw createError(describeUnsupportedType(type))
  // Email quoting precedes the key type, like an option.
  const optionProblem = findOptionProblem(options.replace(/^>+/, ''))
  if (optionProblem) throw createError(optionProblem)
  // Concatenating files without a trailing newline makes the second key part of the first one's comment.
  if (/\sAAAA[\w+/]{40}|(age|ccpub)(pq)?1\w{58}/i.test(` ${comment} ${options.replace(/".*"/, '')}`)) {
    throw createError('has several keys on one line. Put each on its own')
  }
  const createMistypedError = () =>
    createError('is mistyped or truncated. Copy it again, whole, on one line and in its own letter case')
  if (!ED25519_BLOB.test(encoded)) throw createMistypedError()
  const blob = Uint8Array.fromBase64(encoded)
  return createPublicKey('x25519', {
    material: blob,
    text: () => `${type} ${encoded}`,
    ssh: { comment, getPublicKey: async () => blob.subarray(-ED25519_BYTES) },
    async convert() {
      const sodium = await loadSodium()
      try {
        return sodium.crypto_sign_ed25519_pk_to_curve25519(blob.subarray(-ED25519_BYTES))
      } catch {
        throw createMistypedError()
      }
    },
  })
}
