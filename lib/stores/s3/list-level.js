// The store's `list` with a delimiter.

import { mapBounded } from '../../bulk.js'
import { listWithSeeks, selectPage } from '../capabilities.js'
import { EXTENSION, compareIds, isId } from '../id.js'
import { isKeyOfId, listObjects } from './list.js'
import { decodeKey } from './pages.js'
import { isDirectoryBucket } from './services.js'

/** @import { Bucket } from './bucket.js' */
/** @import { ListPage, StoreEntry } from '../contract.js' */

/** @typedef {{ name: string, entry?: StoreEntry }} Child An object, or without `entry` a subdirectory. */

/** The maximum number of subdirectories that are searched for an object concurrently. */
const LOOKUP_CONCURRENCY = 16

/**
 * @param {Bucket} bucket
 * @param {string} root
 * @param {string} prefix
 * @returns {Promise<Child[] | undefined>} In id order. Undefined if they do not fit in one response.
 */
async function fetchChildren(bucket, root, prefix) {
  const page = await bucket.call('ListObjectsV2', { Prefix: root + prefix, Delimiter: '/', EncodingType: 'url' })
  if (page.IsTruncated) return undefined
  const directories = (page.CommonPrefixes ?? []).map(({ Prefix }) => decodeKey(page, Prefix).slice(root.length))
  /** @type {Child[]} */
  const children = directories.filter((name) => isId(name.slice(0, -1))).map((name) => ({ name }))
  for (const { Key, Size: size = 0, LastModified: modified = new Date(0) } of page.Contents ?? []) {
    const key = decodeKey(page, Key)
    const id = key.slice(root.length, -EXTENSION.length)
    if (isKeyOfId(key, root) && id.startsWith(prefix)) children.push({ name: id, entry: { id, size, modified } })
  }
  return children.sort((a, b) => compareIds(a.name, b.name))
}

/**
 * A common prefix may hold only other programs' keys, or on SeaweedFS nothing, so an object is looked up in each.
 * @param {Bucket} bucket
 * @param {string} root The store's prefix.
 * @param {ListPage} page
 * @returns {AsyncGenerator<StoreEntry>}
 */
export async function* listLevel(bucket, root, page) {
  const { prefix, after } = page
  const isDirectory = /(^|\/)$/.test(root + prefix) && isId(`${prefix}x`)
  const children = isDirectory ? await fetchChildren(bucket, root, prefix) : undefined
  // A directory bucket cannot seek.
  if (!children && isDirectoryBucket(bucket.name))
    return yield* selectPage(listObjects(bucket, root, { ...page, limit: Infinity }), page)
  // Keys are not in id order across responses. `listObjects` corrects that, and handles the prefixes that some servers reject.
  if (!children) return yield* listWithSeeks((nextPage) => listObjects(bucket, root, nextPage), page)

  /** @type {(child: Child) => Promise<StoreEntry | undefined>} */
  const resolveEntry = async ({ name, entry }) =>
    entry ?? (await Array.fromAsync(listObjects(bucket, root, { prefix: name, after: '', limit: 1 })))[0]
  const remainingChildren = children.filter(({ name }) => compareIds(name, after) > 0)
  let count = 0
  const concurrency = Math.min(LOOKUP_CONCURRENCY, page.limit)
  for await (const entry of mapBounded(remainingChildren, resolveEntry, { concurrency })) {
    if (!entry) continue
    yield entry
    if (++count === page.limit) return
  }
}
