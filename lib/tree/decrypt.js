// Decrypting every container of a tree into a directory. No output replaces an input, or another output of the same run.

import { sep } from 'node:path'
import { checkOptions, copyOptions } from '../arguments.js'
import { decryptFileThrough, OBSERVER } from '../container/files.js'
import { withSource } from '../container/inputs.js'
import { resolveReadSettings } from '../container/options.js'
import { OutputGuard } from '../container/output-guard.js'
import { readHeader } from '../container/source.js'
import { checkFileList, joinLocalPath, toDirectoryPath } from '../fs/directory-path.js'
import { locateDirectory } from '../fs/locate-path.js'
import { createOutputRootGuard } from '../fs/root-guard.js'
import { withFileSecret } from '../keys/envelope.js'
import { getKeyFilePaths } from '../keys/key.js'
import { checkId } from '../stores/id.js'
import { locatePath } from '../stores/location.js'
import { parseImportField } from './import-marker.js'
import { TREE_OPTIONS, TreeJob } from './job.js'
import { hasContainerMagic, hasExtension, listTreeContainers } from './listing.js'
import { NameConflicts } from './name-conflicts.js'
import { getSubdirectoryPrefix, resolveTree } from './resolve.js'
import { OutputDirectories } from './output-directories.js'

/** @import { Metadata } from '../format/metadata.js' */
/** @import { PlaintextObserver } from '../container/files.js' */
/** @import { ReadOptions } from '../container/options.js' */
/** @import { FileOperation, TreeOptions, TreeReport } from './job.js' */
/** @import { ListedFile } from './listing.js' */
/** @import { Tree } from './resolve.js' */

/**
 * @param {string} id
 * @param {Record<string, unknown>} fields All the sealed fields of its container.
 * @returns {number[] | undefined} Undefined unless the file was imported into the directory that it is in.
 */
function getDirectoryModes(id, fields) {
  const field = parseImportField(fields)
  const isInPlace = field && (`/${field.id}`.endsWith(`/${id}`) || id.endsWith(`/${field.id}`))
  return isInPlace && field.directoryModes.length > 0 ? field.directoryModes : undefined
}

/**
 * @param {ListedFile} file
 * @param {ReadOptions} options
 * @returns {Promise<number[] | undefined>}
 */
async function readDirectoryModes({ id, source }, options) {
  const { header } = await withSource(source, { container: true }, (opened) => readHeader(opened, options.signal))
  const settings = resolveReadSettings(options)
  return withFileSecret(header, settings, async (_, __, fields) => getDirectoryModes(id, fields)).finally(
    settings.release,
  )
}

/**
 * Decrypts each id atomically to `<destination>/<id>`, restoring its mtime and mode. The inverse of `importTree`.
 * @param {Tree} tree
 * @param {string | URL} destination A directory, which is created if it does not exist.
 * @param {ReadOptions & TreeOptions & { overwrite?: boolean, keep?: string[], outputGuard?: OutputGuard,
 *   createArchiveCheck?: (source: unknown, options: ReadOptions) => PlaintextObserver &
 *   { finish: (metadata: Metadata) => Promise<void> } }} options
 *   `overwrite` is false by default. The files in `keep` are never replaced. `outputGuard` is internal: the CLI shares
 *   one among several trees. So is `createArchiveCheck`, whose `finish` is awaited after each output is published.
 * @returns {Promise<TreeReport<'decrypted'>>}
 */
export async function decryptTree(tree, destination, options) {
  options = copyOptions(options)
  const optionNames = [...TREE_OPTIONS, 'overwrite', 'keep', 'outputGuard', 'createArchiveCheck']
  const { key, pool, overwrite = false, outputGuard } = checkOptions(options, optionNames)
  const keep = [...checkFileList('keep', options.keep), ...getKeyFilePaths(key)]
  const outputDirectory = toDirectoryPath('destination', destination)
  const job = new TreeJob(['decrypted'], options)
  const sourceDirectory = await locateDirectory(resolveTree('tree', tree).store)
  const outputPrefix = await getSubdirectoryPrefix(sourceDirectory, outputDirectory)
  /** @param {string} realPath */
  function isContainerOfTree(realPath) {
    const path = realPath.replaceAll(sep, '/')
    if (!sourceDirectory || !path.startsWith(sourceDirectory)) return false
    return hasExtension(path) || hasContainerMagic(realPath)
  }
  const guard = outputGuard ?? new OutputGuard(keep, isContainerOfTree)
  const directories = new OutputDirectories(outputDirectory)
  const destinationGuard = await createOutputRootGuard(outputDirectory)

  /** @type {FileOperation<ListedFile>} */
  async function decryptContainer(file, signal, onProgress) {
    // A store might list a name such as "../a". `checkId` prevents path traversal.
    const output = joinLocalPath(outputDirectory, file.path ? file.id : checkId(file.id))
    const readOptions = { key, ...job.signing, context: job.getContext(file), pool, signal }
    await directories.prepare(file.id, () => readDirectoryModes(file, readOptions))
    const archiveCheck = options.createArchiveCheck?.(file.source, readOptions)
    const fileOptions = { ...readOptions, onProgress, overwrite, restoreAttributes: true, [OBSERVER]: archiveCheck }
    const { size, metadata } = await guard.write(output, () =>
      decryptFileThrough(file.source, output, fileOptions, undefined, (fields) =>
        directories.getModeMask(file.id, getDirectoryModes(file.id, fields)),
      ),
    )
    await destinationGuard.recordRoot()
    await archiveCheck?.finish(metadata)
    return { outcome: 'decrypted', size, result: { output, size } }
  }

  /** @type {Map<string, Promise<unknown>>} "a", "a.CCR" and "a.ccr" share an id. The first to start gets the output. */
  const pendingById = new Map()
  // A second listing of a tree that receives outputs would mistake an output called "*.ccr" for an input.
  const singlePass = Boolean(sourceDirectory?.startsWith((await locatePath(outputDirectory)).path))
  const conflicts = new NameConflicts()
  await job.run(
    listTreeContainers(tree, { outputPrefix, singlePass, signal: options.signal }),
    (file, signal, onProgress) => {
      conflicts.add(file.id)
      const start = () =>
        decryptContainer(file, signal, onProgress).catch((error) =>
          Promise.reject(conflicts.explainError(file.id, error)),
        )
      const pending = pendingById.get(file.id)?.then(start, start) ?? start()
      pendingById.set(file.id, pending)
      return pending.finally(() => pendingById.delete(file.id))
    },
  )
  await destinationGuard.checkRoot()
  return job.report
}
