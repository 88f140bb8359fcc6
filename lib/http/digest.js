// The headers in which a client declares a digest of a body, or of a form's part.

import { areBytesEqual } from '../bytes.js'
import { createMd5Hasher, createSha512Hasher, HASHER_FACTORIES } from '../crypto/node/object-hashers.js'
import { HttpError } from './http-error.js'

/** @import { Hasher } from '../crypto/node/object-hashers.js' */

/** @typedef {{ getHeader: (name: string) => string | null | undefined }} HeaderSource A request, or a form's part. */

/** @typedef {{ headerName: string, createHasher: () => Promise<Hasher>, expected: Uint8Array }} DeclaredDigest */

/** By the name in IANA's registry. RFC 9530, section 2, lets a recipient ignore any other algorithm. */
const ALGORITHMS = new Map([
  ['sha-256', { byteLength: 32, createHasher: HASHER_FACTORIES.SHA256 }],
  ['sha-512', { byteLength: 64, createHasher: createSha512Hasher }],
  ['sha', { byteLength: 20, createHasher: HASHER_FACTORIES.SHA1 }],
  ['md5', { byteLength: 16, createHasher: createMd5Hasher }],
])

/** A member of a comma-separated list. A parameter's quoted string may contain commas. */
const MEMBER_PATTERN = /(?:[^,"]|"(?:[^"\\]|\\.)*"?)+/g

/** A Byte Sequence of RFC 9651, with any parameters. */
const STRUCTURED_SYNTAX = { pattern: /^=:([^:]*):(?:;|$)/, template: '=:<base64>:' }

/** What follows the algorithm's name in each header. The first group of `pattern` is the digest in base64. */
const HEADER_SYNTAXES = [
  { headerName: 'Content-Digest', ...STRUCTURED_SYNTAX },
  { headerName: 'Repr-Digest', ...STRUCTURED_SYNTAX },
  { headerName: 'Digest', pattern: /^\s*=(.*)/, template: '=<base64>' },
  { headerName: 'Content-MD5', pattern: /^(.*)/, template: '<base64>', impliedAlgorithm: 'md5' },
].map((syntax) => ({ ...syntax, key: syntax.headerName.toLowerCase() }))

const DIGEST_FIELD_PATTERN = /^(?:(?:content-|repr-)?digest|content-md5|upload-checksum|x-amz-checksum-.+)$/i

/**
 * A trailer arrives after the content, when it is too late to choose the algorithm.
 * @param {string[]} fieldNames Those of a request's trailers.
 * @returns {HttpError | undefined} The error for the client, if one of them is a digest.
 */
export function findTrailerError(fieldNames) {
  if (!fieldNames.some((name) => DIGEST_FIELD_PATTERN.test(name))) return undefined
  const message = 'A digest in a trailer cannot be verified, so nothing was stored. Send Content-Digest as a header.'
  return new HttpError('UNSUPPORTED', message, { status: 400 })
}

/** @param {string} text */
function tryDecodeBase64(text) {
  try {
    return Uint8Array.fromBase64(text)
  } catch {
    return undefined
  }
}

/**
 * Content-Encoding and Content-Range are rejected, so all four headers describe the same bytes.
 * @param {HeaderSource} source
 * @returns {DeclaredDigest[]} Those with a supported algorithm. Throws if one is malformed, or announced as a trailer.
 */
export function parseDigests(source) {
  const trailerError = findTrailerError(source.getHeader('trailer')?.split(/[\s,]+/) ?? [])
  if (trailerError) throw trailerError
  const digests = []
  for (const { headerName, key, pattern, template, impliedAlgorithm } of HEADER_SYNTAXES) {
    for (const member of source.getHeader(key)?.match(MEMBER_PATTERN) ?? []) {
      const text = member.trim()
      const name = impliedAlgorithm ? '' : text.split(/[\s=;]/, 1)[0].toLowerCase()
      const { byteLength, createHasher } = ALGORITHMS.get(impliedAlgorithm ?? name) ?? {}
      if (!createHasher) continue
      const expected = tryDecodeBase64(pattern.exec(text.slice(name.length))?.[1] ?? '')
      if (!expected || expected.length !== byteLength) {
        const message = `${headerName} is malformed. Send ${name}${template}, with a digest of ${byteLength} bytes.`
        throw new HttpError('UNSUPPORTED', message, { status: 400 })
      }
      digests.push({ headerName, createHasher, expected })
    }
  }
  return digests
}

/** @param {string} headerName */
export const createMismatchError = (headerName) =>
  new HttpError('UNSUPPORTED', `The content does not match its ${headerName}, so nothing was stored. Send it again.`, {
    status: 400,
  })

/**
 * Yields `content`, and then throws unless it matches every digest. Each algorithm runs once.
 * @param {AsyncIterable<Uint8Array>} content
 * @param {DeclaredDigest[]} digests
 * @returns {AsyncGenerator<Uint8Array>}
 */
export async function* verifyDigests(content, digests) {
  const groups = []
  for (const [createHasher, declared] of Map.groupBy(digests, (digest) => digest.createHasher))
    groups.push({ hasher: await createHasher(), declared })
  for await (const buffer of content) {
    for (const { hasher } of groups) hasher.update(buffer)
    yield buffer
  }
  for (const { hasher, declared } of groups) {
    const actual = await hasher.getDigest()
    const mismatch = declared.find(({ expected }) => !areBytesEqual(expected, actual))
    if (mismatch) throw createMismatchError(mismatch.headerName)
  }
}

/**
 * For a handler that cannot verify a digest before it keeps the bytes. Throws if the request declares one.
 * @param {HeaderSource} request
 * @param {string} handler The handler to name in the error.
 * @param {string} alternative A handler that verifies digests.
 */
export function checkNoDigest(request, handler, alternative) {
  const headerName = request.getHeader('upload-checksum') ? 'Upload-Checksum' : parseDigests(request)[0]?.headerName
  if (!headerName) return
  const message = `${handler} cannot verify the "${headerName}" header. Omit it, or send Content-Digest to ${alternative}.`
  throw new HttpError('UNSUPPORTED', message, { status: 400 })
}
