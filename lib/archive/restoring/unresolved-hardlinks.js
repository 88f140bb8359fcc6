// A hard link in a tar has no contents, only the name of an earlier entry, its *original*. The link is *unresolved* if
// there is no file to link to: the original was not selected, the output is a writer, or the file system has no hard links.
// Its contents must then be fetched in another pass over the archive.

import { ChunkcryptError, hasCode, quote } from '../../errors.js'
import { formatPath } from '../../fs/names.js'
import { truncateLongName } from '../entry-names.js'

/** @import { RawName } from '../../fs/names.js' */
/** @import { DamagedArchive } from '../reading/damaged-archive.js' */
/** @import { EncryptedArchive } from '../reading/encrypted-archive.js' */
/** @import { Problem } from '../problems.js' */
/** @import { Row } from '../tar/index-format.js' */
/** @import { Entry } from '../tar/reader.js' */

/**
 * @typedef {object} Restorer
 * @property {(entry: Entry) => Promise<void>} add
 * @property {(link: Entry, original: RawName) => Promise<boolean>} link False if the two cannot be linked.
 * @property {(name: RawName, error: unknown) => void} fail
 * @property {(problem: Problem) => void} onProblem Called with an original's recorded problem, under the link's name.
 * @property {() => boolean} isStopped
 */

/**
 * A link's original is the last entry before it that has its target's name. Only the entries that are linked to are
 * kept in memory.
 * @param {Entry[]} links
 * @param {EncryptedArchive | DamagedArchive} archive
 * @returns {Promise<{ originals: Map<number, Row | undefined>, problems: Map<RawName, Problem> }>} `originals` is keyed
 *   by link offset. `problems` covers links and originals, keyed by name.
 */
async function findOriginals(links, archive) {
  /** @type {Map<RawName, Row | undefined>} */
  const latestByName = new Map()
  const originals = new Map()
  const problems = new Map()
  /** @type {Set<RawName>} */
  const linkNames = new Set(links.map(({ name }) => name))
  /** @param {Problem} problem */
  function onProblem(problem) {
    if (latestByName.has(problem.name) || linkNames.has(problem.name)) problems.set(problem.name, problem)
  }
  async function* listReadableRows() {
    try {
      yield* archive.list({ onProblem })
    } catch (error) {
      // The first pass reported this damage. Links that precede it can still be created.
      if (!hasCode(error, 'BAD_ARCHIVE', 'CHUNK_DAMAGED')) throw error
    }
  }
  for await (const { type, target } of listReadableRows()) if (type === 'hardlink') latestByName.set(target, undefined)
  for await (const row of listReadableRows()) {
    const isLink = row.type === 'hardlink'
    if (isLink) originals.set(row.offset, latestByName.get(row.target))
    if (latestByName.has(row.name)) latestByName.set(row.name, isLink ? latestByName.get(row.target) : row)
  }
  return { originals, problems }
}

/**
 * Writes an original under the first link's name, and links the others to that copy.
 * @param {Entry} original
 * @param {Entry[]} links
 * @param {Restorer} restorer
 * @returns {Promise<Entry[]>} The links that still need a copy of their own.
 */
async function addCopy(original, [first, ...others], { add, link, fail }) {
  await add({ ...original, name: first.name }).catch((error) => fail(first.name, error))
  const unlinked = []
  for (const other of others) {
    try {
      if (!(await link(other, first.name))) unlinked.push(other)
    } catch (error) {
      fail(other.name, error)
    }
  }
  return unlinked
}

/**
 * @param {Entry[]} links
 * @param {EncryptedArchive | DamagedArchive} archive
 * @param {Restorer} restorer
 */
export async function restoreUnresolvedHardlinks(links, archive, restorer) {
  /** @type {(link: Entry, code: 'BAD_ARCHIVE' | 'NOT_FOUND', description: string) => void} */
  function failLink({ name, target }, code, description) {
    const message = `${quote(formatPath(name))} is a hard link to ${quote(formatPath(truncateLongName(target)))}, ${description}.`
    restorer.fail(name, new ChunkcryptError(code, message))
  }
  if (!archive.isSeekable) {
    const description =
      'which precedes it in the stream, and a pipe cannot be read again. Extract both to a directory, or read from a file'
    for (const link of links) failLink(link, 'NOT_FOUND', description)
    return
  }

  const { originals, problems } = await findOriginals(links, archive)
  /** @type {Map<number, Entry[]>} The pending links of each original, keyed by the original's offset. */
  const pendingLinks = new Map()
  for (const link of links) {
    const original = originals.get(link.offset)
    if (!original || original.type === 'folder') {
      failLink(link, 'BAD_ARCHIVE', 'which is not a file of the archive. It is not extracted')
      continue
    }
    if (!pendingLinks.has(original.offset)) pendingLinks.set(original.offset, [])
    pendingLinks.get(original.offset)?.push(link)
    const problem = problems.get(original.name)
    // A problem that is recorded under the link's own name has been reported by the first pass.
    if (problem && !problems.has(link.name)) restorer.onProblem({ ...problem, name: link.name })
  }

  // A pass yields each original's contents once, so links that cannot target that copy need another pass.
  while (pendingLinks.size > 0 && !restorer.isStopped()) {
    const pendingOffsets = new Set(pendingLinks.keys())
    for await (const original of archive.select({ isSelected: ({ offset }) => pendingOffsets.has(offset) }, {})) {
      const unlinked = await addCopy(original, pendingLinks.get(original.offset) ?? [], restorer)
      if (unlinked.length > 0) pendingLinks.set(original.offset, unlinked)
      else pendingLinks.delete(original.offset)
      pendingOffsets.delete(original.offset)
      if (pendingOffsets.size === 0 || restorer.isStopped()) break
    }
    for (const offset of pendingOffsets) {
      for (const link of pendingLinks.get(offset) ?? []) failLink(link, 'BAD_ARCHIVE', 'which cannot be found again')
      pendingLinks.delete(offset)
    }
  }
}
