// A store lists in the order of its ids' bytes. A bucket's listing differs from that in two ways:
//
// - It sorts keys, which end in ".ccr". So "a-b.ccr" comes before "a.ccr", although the id "a" comes before "a-b".
// - A server that keeps directories, such as SeaweedFS, lists "a/x" right after "a", and so before "a-b" and "a.ccr".
//
// Sorting each page corrects most of this. What remains is the few keys on the wrong side of a page boundary. The
// boundary keys determine where those can be, so a few more requests find them, however large the bucket is.

import { EXTENSION, compareIds, isId } from '../id.js'
import { createCycleGuard, decodeKey, listPages } from './pages.js'
import { getListablePrefix, isDirectoryBucket } from './services.js'

/** @import { Bucket } from './bucket.js' */
/** @import { ListPage, StoreEntry } from '../contract.js' */

/** @typedef {{ key: string, size: number, modified: Date }} ListedObject */

/**
 * The keys of one range of a bucket, unordered and possibly duplicated. They are complete up to the key `upTo`, and more
 * may follow it. Without `upTo`, they are complete to the end.
 * @typedef {{ objects: ListedObject[], upTo?: string }} KeyRange
 */

const MAX_KEYS = 1000
/** A page has at least this many keys, which is enough to see whether the server sorts at all. */
const MIN_KEYS = 20

/** @type {(key: string) => boolean} The objects of probe.js and removal-lock.js hold no data. */
const isInternalKey = (key) => /\.chunkcrypt-(probe|lock)-[\w-]+(\/object|\/[\w.]+\/nested)?$/.test(key)

/** @type {(a: string, b: string) => boolean} */
const isBefore = (a, b) => compareIds(a, b) < 0

/** @type {(a: string, b: string) => boolean} The order of a server that keeps directories, in which "/" sorts first. */
const isBeforeInDirectories = (a, b) => isBefore(a.replaceAll('/', '\0'), b.replaceAll('/', '\0'))

/**
 * No id has a segment that is empty, "." or "..", and some servers reject a prefix that ends in one.
 * @param {string} directory A path without its final slash.
 */
export const canHoldIds = (directory) => !/(^|\/)\.{0,2}$/.test(directory)

/**
 * @param {string} text
 * @param {number} minLength
 * @returns {string[]} Every prefix of `text` of at least `minLength` characters, shortest first.
 */
export const listPrefixes = (text, minLength) =>
  Array.from({ length: text.length - minLength + 1 }, (_, i) => text.slice(0, minLength + i))

/**
 * @param {Bucket} bucket
 * @param {{ prefix: string, after?: string, count: number }} query
 * @returns {AsyncGenerator<{ objects: ListedObject[], last?: string }>} `last` is set if more pages follow.
 */
async function* listServerPages(bucket, { prefix, after = '', count }) {
  // MinIO rejects a `StartAfter` that ends in "." or "..". No id has a control character, so this skips none.
  const StartAfter = canHoldIds(after) ? after : `${after}\x01`
  const from = after.startsWith(prefix) && after !== prefix ? { StartAfter } : {}
  const Prefix = getListablePrefix(bucket.name, prefix)
  const input = { Prefix, MaxKeys: count, EncodingType: /** @type {const} */ ('url'), ...from }
  const pages = listPages(bucket, 'ListObjectsV2', input, (page) => ({
    ContinuationToken: page.NextContinuationToken,
    StartAfter: undefined,
  }))
  for await (const { page, nextMarker } of pages) {
    const objects = (page.Contents ?? []).map(({ Key, Size = 0, LastModified = new Date(0) }) => {
      return { key: decodeKey(page, Key), size: Size, modified: LastModified }
    })
    yield {
      objects: Prefix === prefix ? objects : objects.filter(({ key }) => key.startsWith(prefix)),
      last: nextMarker ? objects.at(-1)?.key : undefined,
    }
  }
}

/**
 * Lists keys by their bytes, whether the server sorts by bytes, by directories or not at all.
 * @param {Bucket} bucket
 * @param {{ prefix: string, after: string, count: number, before?: string }} query No key from `before` on is needed.
 * @returns {Promise<KeyRange>}
 */
async function listKeys(bucket, { prefix, after, count, before }) {
  // A directory bucket is unsorted, and takes no `StartAfter`.
  if (isDirectoryBucket(bucket.name)) {
    const pages = await Array.fromAsync(listServerPages(bucket, { prefix, count: MAX_KEYS }))
    return { objects: pages.flatMap((page) => page.objects) }
  }
  // With `StartAfter` inside a directory below the prefix, MinIO and SeaweedFS may end the listing early. So the rest
  // of that directory is listed separately, and then what follows it: "0" is the character after "/".
  const slash = after.startsWith(prefix) ? after.indexOf('/', prefix.length) : -1
  if (slash >= 0) {
    const directory = after.slice(0, slash)
    const inside = canHoldIds(directory)
      ? await listKeys(bucket, { prefix: `${directory}/`, after, count })
      : { objects: [] }
    if (inside.upTo !== undefined) return inside
    const { objects, upTo } = await listKeys(bucket, { prefix, after: `${directory}0`, count, before })
    return { objects: inside.objects.concat(objects), upTo }
  }

  /** @type {ListedObject[]} */
  const objects = []
  /** @type {string | undefined} */
  let last
  let isSorted = true
  for await (const page of listServerPages(bucket, { prefix, after, count })) {
    objects.push(...page.objects)
    isSorted &&= [isBefore, isBeforeInDirectories].some((precedes) =>
      page.objects.every(({ key }, i) => i === 0 || precedes(page.objects[i - 1].key, key)),
    )
    last = isSorted ? page.last : undefined
    if (last !== undefined) break
  }
  if (last !== undefined && before !== undefined && !isBefore(last, before)) last = undefined

  const end = last ?? before
  // Directories that sort after `after`, but which the server may have put before it.
  const skipped = (after.startsWith(prefix) ? listPrefixes(after, prefix.length) : [])
    .filter((directory) => canHoldIds(directory) && (after[directory.length] ?? '') < '/')
    .filter((directory) => end === undefined || isBefore(`${directory}/`, end))
    .map((directory) => ({ prefix: `${directory}/`, after: '', count }))
  // Keys that sort before a directory of the last key, but which the server may have put after that directory.
  const postponed = (last === undefined ? [] : listPrefixes(last, prefix.length))
    .filter((directory) => canHoldIds(directory) && last?.[directory.length] === '/' && !isBefore(directory, after))
    .map((directory) => ({ prefix: directory, after: `${directory}\x1f`, before: `${directory}/`, count }))

  const extraRanges = await Promise.all([...skipped, ...postponed].map((query) => listKeys(bucket, query)))
  const limits = [last, ...extraRanges.map(({ upTo }) => upTo)].filter((key) => key !== undefined)
  return {
    objects: objects.concat(...extraRanges.map((keyRange) => keyRange.objects)),
    upTo: limits.sort(compareIds)[0],
  }
}

/**
 * @param {Bucket} bucket
 * @param {string} key
 * @returns {Promise<ListedObject[]>} The object, if it exists. Unlike a HEAD, this needs only the permission to list.
 */
async function findListedObject(bucket, key) {
  const { value } = await listServerPages(bucket, { prefix: key, count: 1 }).next()
  const objects = /** @type {ListedObject[]} */ (value.objects)
  if (objects.length === 0 || objects[0].key === key) return objects
  return (await listKeys(bucket, { prefix: key, after: '', count: MIN_KEYS })).objects.filter(
    (object) => object.key === key,
  )
}

/**
 * The store's `list`, without `delimiter`.
 * @param {Bucket} bucket
 * @param {string} root The store's prefix, which comes before the id in each key. `page.prefix` is a prefix of ids.
 * @param {ListPage} page
 * @param {(key: string) => unknown} [onSkippedKey] Awaited for each key that maps to no valid id.
 * @returns {AsyncGenerator<StoreEntry>}
 */
export async function* listObjects(bucket, root, { prefix, after, limit }, onSkippedKey) {
  const canMatch = prefix.isWellFormed() && !/(^|\/)\.{0,2}\//.test(prefix)
  if (!canMatch || (isBefore(prefix, after) && !after.startsWith(prefix))) return
  /** @param {string} key */
  const keyToId = (key) => key.slice(root.length, -EXTENSION.length)

  // MinIO rejects a prefix whose last segment is "." or "..", so the keys are requested as a range of their directory.
  const range = /(^|\/)\.{1,2}$/.test(prefix)
    ? { prefix: root + prefix.replace(/\.+$/, ''), before: `${root}${prefix.slice(0, -1)}/` }
    : { prefix: root + prefix }
  /** @type {string | undefined} */
  let afterKey = root + (range.before && isBefore(after, prefix) ? prefix : after)
  const checkCursor = createCycleGuard()
  // Other programs' keys may fill a page. So if a page holds too few ids, the next one is twice as large.
  for (let count = Math.max(MIN_KEYS, limit + 2); afterKey !== undefined && limit > 0; count *= 2) {
    /** @type {string} */
    const from = afterKey
    if (count >= MAX_KEYS) checkCursor(from)
    /** @type {KeyRange} */
    const { objects, upTo } = await listKeys(bucket, { ...range, after: from, count: Math.min(MAX_KEYS, count) })
    /** @type {Map<string, ListedObject>} */
    const objectsById = new Map()
    for (const object of new Map(objects.map((object) => [object.key, object])).values()) {
      const { key } = object
      if (!isBefore(from, key) || (upTo !== undefined && isBefore(upTo, key))) continue
      if (isKeyOfId(key, root)) objectsById.set(keyToId(key), object)
      else if (!isInternalKey(key)) await onSkippedKey?.(key)
    }
    const getSortedMatches = () =>
      [...objectsById]
        .filter(([id]) => id.startsWith(prefix) && isBefore(after, id))
        .sort(([a], [b]) => compareIds(a, b))

    if (upTo !== undefined) {
      // An id may belong on this page although its key sorts after `upTo`, as "a" does if the page ends at "a-b.ccr".
      // Such an id is always a prefix of `upTo`, so each prefix is looked up.
      const greatestId = getSortedMatches().slice(0, limit).at(-1)?.[0] ?? after
      const deferredIds = listPrefixes(upTo.slice(root.length), prefix.length).filter(
        (id) => isBefore(after, id) && isBefore(id, greatestId) && isBefore(upTo, root + id + EXTENSION) && isId(id),
      )
      for (const object of (
        await Promise.all(deferredIds.map((id) => findListedObject(bucket, root + id + EXTENSION)))
      ).flat()) {
        objectsById.set(keyToId(object.key), object)
      }
    }

    for (const [id, { size, modified }] of getSortedMatches().slice(0, limit)) {
      yield { id, size, modified }
      after = id
      limit--
    }
    afterKey = upTo
  }
}

/**
 * @param {Bucket} bucket
 * @param {string} prefix
 * @returns {AsyncGenerator<ListedObject>} Every object whose key starts with the prefix, in the server's order. A key
 *   that ends in a slash only marks a directory, and is left out unless it holds bytes.
 */
export async function* listEveryKey(bucket, prefix) {
  for await (const { objects } of listServerPages(bucket, { prefix, count: MAX_KEYS })) {
    yield* objects.filter(({ key, size }) => !isInternalKey(key) && (size > 0 || !key.endsWith('/')))
  }
}

/**
 * @param {string} key
 * @param {string} prefix
 * @returns {boolean} Whether a store with this prefix has an id for the key.
 */
export const isKeyOfId = (key, prefix) =>
  key.startsWith(prefix) && key.endsWith(EXTENSION) && isId(key.slice(prefix.length, -EXTENSION.length))
