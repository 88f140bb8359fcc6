// Lists the noncurrent versions of a versioned bucket.
//
// SeaweedFS fills each page in directory order, in which "a/x" precedes "a-b", but resumes after the marker in byte
// order. It therefore omits keys at a page boundary. The marker determines their prefixes, which are listed separately.
// The directory of the key "a" is "a.versions", so "a-b" precedes "a" too.

import { ChunkcryptError, quote } from '../../errors.js'
import { EXTENSION } from '../id.js'
import { canHoldIds, listPrefixes } from './list.js'
import { decodeKey, listPages } from './pages.js'

/** @import { Bucket, OperationOutput } from './bucket.js' */

/** @typedef {OperationOutput<'ListObjectVersions'>} VersionPage */

const VERSIONS_SUFFIX = '.versions'
const PRINTABLE_CHARACTERS_BEFORE_SLASH = [...' !"#$%&\'()*+,-.']

/**
 * Ceph 16 encodes the keys of a page, but not its `NextKeyMarker`, which is the key of the last entry.
 * @param {VersionPage} page
 */
function getNextKeyMarker(page) {
  const isUnencoded = [page.Versions?.at(-1), page.DeleteMarkers?.at(-1)].some(
    (entry) => entry?.VersionId === page.NextVersionIdMarker && decodeKey(page, entry?.Key) === page.NextKeyMarker,
  )
  return isUnencoded ? page.NextKeyMarker : decodeKey(page, page.NextKeyMarker)
}

/**
 * @param {Bucket} bucket
 * @param {string} prefix
 */
const listVersionPages = (bucket, prefix) =>
  listPages(bucket, 'ListObjectVersions', { Prefix: prefix, EncodingType: 'url' }, (page) => ({
    KeyMarker: getNextKeyMarker(page),
    VersionIdMarker: page.NextVersionIdMarker || undefined,
  }))

/**
 * @param {string} keyMarker
 * @param {string} prefix The prefix of the listing.
 * @returns {string[]} The prefixes of the keys that directory order and byte order put on different sides of `keyMarker`.
 */
const listAmbiguousPrefixes = (keyMarker, prefix) =>
  listPrefixes(keyMarker, prefix.length)
    .filter(canHoldIds)
    .flatMap((directory) => {
      const nextCharacter = keyMarker[directory.length]
      if (nextCharacter === '/') return PRINTABLE_CHARACTERS_BEFORE_SLASH.map((character) => directory + character)
      return nextCharacter < '/' ? [`${directory}/`] : []
    })

/**
 * @param {string} keyMarker
 * @param {string} prefix The prefix of the listing.
 * @returns {string[]} The container keys that are proper prefixes of `keyMarker`, but follow it in directory order.
 */
const listAmbiguousKeys = (keyMarker, prefix) =>
  listPrefixes(keyMarker, prefix.length).filter((key) => {
    const [suffix, remainder] = keyMarker.slice(key.length).split('/')
    const directorySuffix = remainder === undefined ? suffix + VERSIONS_SUFFIX : suffix
    return key.endsWith(EXTENSION) && key !== keyMarker && directorySuffix < VERSIONS_SUFFIX
  })

/**
 * No narrower prefix selects `key` alone, and a HEAD request does not reveal a delete marker on SeaweedFS.
 * @param {string} key
 * @param {string} keyMarker
 */
function createUnlistableKeyError(key, keyMarker) {
  const message = `This server may omit versions of ${quote(key)}, because the keys with that prefix exceed one page.`
  return new ChunkcryptError(
    'STORE_FAILED',
    `${message} Rename keys such as ${quote(keyMarker)}, and delete their versions.`,
  )
}

/**
 * @param {Bucket} bucket
 * @param {string} rootPrefix
 * @returns {AsyncGenerator<{ key: string, versionId: string }>} Every noncurrent, non-empty version whose
 *   key starts with `rootPrefix`, once.
 */
export async function* listNoncurrentVersions(bucket, rootPrefix) {
  const prefixes = new Set([rootPrefix])
  const listedVersions = new Set()
  for (const prefix of prefixes) {
    for await (const { page, nextMarker: nextKeyMarker } of listVersionPages(bucket, prefix)) {
      // The hosted services list in byte order.
      const mayOmitKeys = !bucket.service
      for (const { Key, VersionId: versionId = 'null', IsLatest, Size } of page.Versions ?? []) {
        const key = decodeKey(page, Key)
        const qualifiedVersionId = JSON.stringify([key, versionId])
        if (IsLatest || Size === 0 || listedVersions.has(qualifiedVersionId)) continue
        if (mayOmitKeys) listedVersions.add(qualifiedVersionId)
        yield { key, versionId }
      }
      if (!mayOmitKeys || !nextKeyMarker) continue
      for (const ambiguousPrefix of listAmbiguousPrefixes(nextKeyMarker, prefix)) prefixes.add(ambiguousPrefix)
      for (const key of listAmbiguousKeys(nextKeyMarker, prefix)) {
        if (key === prefix) throw createUnlistableKeyError(key, nextKeyMarker)
        prefixes.add(key)
      }
    }
  }
}
