// Reads the header of every container of a tree, and checks that a key has no remaining slot.

import { statSync } from 'node:fs'
import { basename } from 'node:path'
import { checkOptions, copyOptions } from '../arguments.js'
import { inspect } from '../container/examine.js'
import { withSource } from '../container/inputs.js'
import { describeSlot } from '../container/open.js'
import { checkSignersHaveKey } from '../container/options.js'
import { readHeader } from '../container/source.js'
import { ChunkcryptError, quote } from '../errors.js'
import { JOURNAL_NAME_PATTERN } from '../fs/journal.js'
import { STAGING } from '../stores/id.js'
import { isSegmentOrLabel } from '../vault/staged-uploads.js'
import { TREE_OPTIONS, TreeJob } from './job.js'
import { hasExtension, listTreeContainers } from './listing.js'
import { resolveTree } from './resolve.js'
import { listOldVersionFailures } from './old-versions.js'
import { checkKeysAbsent, getSlotName, resolveSlotNames } from './slot-names.js'

/** @import { ReadOptions } from '../container/options.js' */
/** @import { KeyOption } from '../keys/parse.js' */
/** @import { TreeOptions, TreeReport } from './job.js' */
/** @import { ListedFile } from './listing.js' */
/** @import { Tree } from './resolve.js' */

/**
 * @param {string} path
 * @returns {boolean} Whether it resolves to a regular file. An unreadable target counts.
 */
function resolvesToFile(path) {
  try {
    return Boolean(statSync(path, { throwIfNoEntry: false })?.isFile())
  } catch {
    return true
  }
}

/**
 * @param {string} path A temporary file, which may be a partial container.
 * @param {string[]} slotNames
 * @param {AbortSignal} [signal]
 * @returns {Promise<ChunkcryptError | undefined>} Undefined unless it has a readable header with one of the slots.
 */
async function findTemporaryFileError(path, slotNames, signal) {
  // `inspect` rejects a container that ends at a frame boundary, as a killed write usually does.
  const presentNames = await withSource(path, { container: true, seek: true }, async (source) => {
    const { header } = await readHeader(source, signal)
    return header.slots.map((slot) => getSlotName(describeSlot(slot)))
  }).catch(() => signal?.throwIfAborted())
  const slotName = presentNames?.find((name) => slotNames.includes(name))
  if (slotName === undefined) return undefined
  const message = `${quote(path)} is from an unfinished write, and still opens with ${slotName}. Run "chunkcrypt sweep".`
  return new ChunkcryptError('KEY_FOUND', message)
}

/**
 * Lists every file that a revoked key might open: containers, the records of unfinished uploads, and journals. A killed
 * rekey leaves the old header in its journal, and an old key can decrypt the container with that header. Older versions
 * are listed only if they fail the check. A symbolic link that may lead to unlisted containers has an `error`, and so
 * does a temporary file that has one of the slots.
 * @param {Tree} tree
 * @param {string[]} slotNames
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<ListedFile>}
 */
async function* listFilesWithSlots(tree, slotNames, signal) {
  const { store } = resolveTree('tree', tree)
  for await (const file of listTreeContainers(tree, { withStaged: true, signal })) {
    if (file.path && JOURNAL_NAME_PATTERN.test(basename(file.path))) {
      const message = `${quote(file.path)} is from an unfinished rekey, and may hold an old header. Run the rekey again, or "chunkcrypt sweep".`
      file.error = new ChunkcryptError('KEY_FOUND', message)
    }
    if (isSegmentOrLabel(file.id)) continue
    const { reason, path } = file
    if (reason === 'temporary' && path && file.rawPath) {
      const message = `${quote(path)} is from an unfinished write, and was not checked, because its path is not UTF-8.`
      file.error = new ChunkcryptError('INVALID_ID', `${message} Run "chunkcrypt sweep".`)
    } else if (reason === 'temporary' && path && file.stats?.isFile())
      file.error ??= await findTemporaryFileError(path, slotNames, signal)
    else if (reason === 'symlink' && path && (file.error || hasExtension(path)) && resolvesToFile(path)) {
      if (!hasExtension(path)) file.isMisnamed = true
      file.reason = file.error = undefined
    }
    yield file
  }
  for await (const failure of listOldVersionFailures(store, slotNames, signal))
    yield { ...failure, source: { store, id: failure.id } }
}

/**
 * Reads every container's header. With `failIfKey`, a container that has a slot for one of those keys fails,
 * and so does each older version of it that the store keeps.
 * @param {Tree} tree
 * @param {Partial<ReadOptions> & TreeOptions & { failIfKey?: KeyOption }} [options]
 * @returns {Promise<TreeReport<'inspected'> & { keys: Record<string, number> }>} `keys` says how many containers each
 *   key opens.
 */
export async function inspectTree(tree, options = {}) {
  options = copyOptions(options)
  const { key, signal } = checkOptions(options, [...TREE_OPTIONS, 'failIfKey'])
  checkSignersHaveKey(key, options)
  // An explicit `undefined` usually comes from an unset variable. It must throw rather than report the key as absent.
  const forbiddenSlotNames = await resolveSlotNames(
    'failIfKey' in options ? /** @type {KeyOption} */ (options.failIfKey) : [],
  )
  const hasForbiddenKeys = forbiddenSlotNames.length > 0
  /** @type {Record<string, number>} */
  const keys = {}
  const job = new TreeJob(['inspected'], options, { headersOnly: true })
  await job.run(
    hasForbiddenKeys ? listFilesWithSlots(tree, forbiddenSlotNames, signal) : listTreeContainers(tree, { signal }),
    async (file, signal) => {
      // The record of an unfinished upload may be sealed to another tenant's key, or to that of a staging vault.
      const shouldAuthenticate = key !== undefined && !file.id.startsWith(STAGING)
      const info = await inspect(
        file.source,
        shouldAuthenticate ? { key, ...job.signing, context: job.getContext(file), signal } : { signal },
      )
      for (const name of new Set(info.slots.map(getSlotName))) keys[name] = (keys[name] ?? 0) + 1
      await checkKeysAbsent(info, forbiddenSlotNames)
      return { outcome: 'inspected', size: info.size, result: info }
    },
  )
  return { ...job.report, keys }
}
