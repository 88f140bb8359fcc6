// The plaintext files that an import reads: those below a directory, or below a prefix of a bucket.

import { statSync } from 'node:fs'
import fs from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { mapBounded } from '../bulk.js'
import { getRecordableMode } from '../fs/access.js'
import { fileMetadata } from '../fs/file-metadata.js'
import { createIoErrorHandler } from '../fs/io-errors.js'
import { ExcludedFiles } from '../fs/excluded-files.js'
import { toRawName } from '../fs/names.js'
import { createRootGuard } from '../fs/root-guard.js'
import { getFileIdentity } from '../fs/real-path.js'
import { EXTENSION } from '../stores/id.js'
import { locatePath } from '../stores/location.js'
import {
  DETECTION_CONCURRENCY,
  hasContainerMagic,
  hasExtension,
  isInternalFile,
  isTemporaryPath,
  listInputFiles,
} from './listing.js'

/** @import { Stats } from 'node:fs' */
/** @import { StoreObject } from '../container/source.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { Store } from '../stores/contract.js' */
/** @import { ListedFile } from './listing.js' */

/**
 * A snapshot of one source file.
 * @typedef {object} Original
 * @property {string | StoreObject} input
 * @property {string} source Text that identifies the source directory or bucket, and the file's path in it.
 * @property {number} size
 * @property {MetadataInput} metadata
 * @property {number[]} directoryModes The permission bits of its directories, from the source down.
 * @property {string} fingerprint Text that is different after any change of the file or of `directoryModes`.
 * @property {boolean} [isFingerprintSecret] `fingerprint` depends on the content, as the ETag of an S3 object does.
 */

/** @typedef {Omit<ListedFile, 'source'> & { path: string, describe: (signal?: AbortSignal) => Promise<Original> }} ListedOriginal */

/**
 * Starts a new listing of the source.
 * @typedef {(isNew: (id: string, identity: string) => boolean) => Iterable<ListedOriginal> | AsyncIterable<ListedOriginal>} OriginalLister
 *   Only the files that `isNew` accepts are yielded. `identity` changes if another file is moved to `id`.
 */

/** An object in a bucket has no permission bits, so its container records these. */
const BUCKET_MODE = 0o600

/** S3 and its clients assign these content types when the uploader specifies none. */
const DEFAULT_TYPES = ['application/octet-stream', 'binary/octet-stream']

/** Upper bounds on the resolution of file timestamps, with and without fractions of a second. */
const FINE_RESOLUTION_MS = 20
const COARSE_RESOLUTION_MS = 2000

/**
 * Two writes in one tick of the file system's clock leave the same ctime. This waits for that tick to end, so that any
 * write after the read changes the fingerprint.
 * @param {Stats} stats
 */
async function waitForNextTimestamp({ ctimeMs }) {
  const resolutionMs = ctimeMs % 1000 === 0 ? COARSE_RESOLUTION_MS : FINE_RESOLUTION_MS
  const ageMs = Date.now() - ctimeMs
  if (Math.abs(ageMs) < resolutionMs) await setTimeout(resolutionMs - ageMs)
}

/**
 * The path alone does not identify a directory: another disk can be mounted there, and another host can have it too. The
 * device number and the host name are omitted, because a reboot or a new container changes them.
 * @param {string} directory
 * @returns {Promise<string[]>}
 */
async function getDirectoryIdentity(directory) {
  const { ino, birthtimeNs } = await fs.stat(directory, { bigint: true }).catch(createIoErrorHandler('read', directory))
  return ['file', (await locatePath(directory)).path, String(ino), String(birthtimeNs)]
}

/**
 * @param {string} path
 * @param {Pick<Original, 'source' | 'directoryModes'>} context
 * @returns {Promise<Original>}
 */
async function describeFile(path, { source, directoryModes }) {
  const stats = await Promise.try(() => statSync(path)).catch(createIoErrorHandler('read', path))
  await waitForNextTimestamp(stats)
  const { size, mtimeMs, ctimeMs, ino } = stats
  const fingerprint = [size, mtimeMs, ctimeMs, ino, ...directoryModes].join(' ')
  return { input: path, source, size, metadata: await fileMetadata(path, stats), directoryModes, fingerprint }
}

/**
 * @param {string} root
 * @param {{ outputPrefix?: string, leaveOut: string[], signingKeyPaths: string[] }} rules `outputPrefix` is the import's
 *   own output below `root`. Copies of `signingKeyPaths` are left out too.
 * @returns {Promise<OriginalLister>}
 */
export async function createDirectoryLister(root, { outputPrefix, leaveOut, signingKeyPaths }) {
  const checkRoot = await createRootGuard(root)
  const rootIdentity = await getDirectoryIdentity(root)
  const excludedFiles = new ExcludedFiles({ leaveOut, signingKeyPaths })
  /** @type {Map<string, Promise<number[]>>} */
  const modesByDirectory = new Map()
  /** @type {(directory: string) => Promise<number[]>} */
  const getModes = (directory) =>
    modesByDirectory.getOrInsertComputed(directory, async () => {
      const outerModes = directory === '.' ? [] : await getModes(dirname(directory))
      const path = directory === '.' ? root : join(root, directory)
      const stats = await fs.stat(path).catch(createIoErrorHandler('read', path))
      return [...outerModes, (await getRecordableMode(path, stats)) & 0o777]
    })
  /** @param {string} path */
  const isInput = (path) => !hasExtension(path) && !isInternalFile(path)
  return async function* (isNew) {
    for (const file of listInputFiles(root, { outputPrefix, isInput })) {
      const identity = file.stats ? getFileIdentity(file.stats) : ''
      if (!isNew(file.id, identity)) continue
      if (file.stats && excludedFiles.has({ path: toRawName(file.path), stats: file.stats })) file.reason = 'keyFile'
      else if (isTemporaryPath(file.id)) file.reason = 'temporary'
      const source = JSON.stringify([...rootIdentity, file.id])
      const describe = async () => {
        const original = await describeFile(file.path, { source, directoryModes: await getModes(dirname(file.id)) })
        await checkRoot()
        return original
      }
      yield { ...file, describe }
    }
    await checkRoot()
  }
}

/**
 * @param {string} key
 * @param {StoreObject} object
 * @param {AbortSignal} [signal]
 * @returns {Promise<Original>}
 */
async function describeObject(key, { store, id }, signal) {
  const { size, modified, version, type, encoding } = await store.read(id, { length: 0, signal })
  const metadata = await fileMetadata(key, { mode: BUCKET_MODE }, modified)
  if (type && !DEFAULT_TYPES.includes(type)) metadata.type = type
  metadata.user = { importedETag: version, ...(encoding && { importedEncoding: encoding }) }
  /** @type {Store['read']} Only this version is read, so that the container holds what its metadata describes. */
  const read = (id, range) => store.read(id, { ...range, version })
  const input = { store: { ...store, read }, id }
  const location = await store.locate?.()
  const source = JSON.stringify([location?.namespace, location?.server, location?.path])
  // Bucket timestamps have one-second resolution, so only the ETag detects every change of the content.
  const fingerprint = JSON.stringify([size, version, type, ...(encoding ? [encoding] : [])])
  return { input, source, size, metadata, directoryModes: [], fingerprint, isFingerprintSecret: true }
}

/**
 * A bucket may hold its own encrypted copy, which must not be encrypted once more. So an object that has both the name
 * and the first bytes of a container is left out.
 * @param {{ store: Store, name: string }} prefix The store below `s3://BUCKET/PREFIX`, and that address.
 * @param {{ outputPrefix?: string, signal?: AbortSignal }} options `outputPrefix` is the import's own output.
 * @returns {OriginalLister}
 */
export function createBucketLister({ store, name: directory }, { outputPrefix, signal }) {
  /** @type {(entry: { name: string, size: number, object: StoreObject }, signal?: AbortSignal) => Promise<ListedOriginal>} */
  async function toListedOriginal({ name, size, object }, signal) {
    /** @type {ListedOriginal} */
    const file = { id: name, path: directory + name, size, describe: (signal) => describeObject(name, object, signal) }
    if (isTemporaryPath(name)) return { ...file, reason: 'temporary' }
    if (!name.endsWith(EXTENSION)) return file
    return hasContainerMagic(object, signal).then(
      (isContainer) => (isContainer ? { ...file, reason: 'container' } : file),
      (error) => ({ ...file, error }),
    )
  }
  let isFirstListing = true
  /** @param {Parameters<OriginalLister>[0]} isNew */
  async function* listNewEntries(isNew) {
    // Only the first listing reports the containers in the destination. Later ones would find this run's own.
    const skippedPrefix = isFirstListing ? undefined : outputPrefix
    isFirstListing = false
    for await (const entry of store.list.everyKey?.() ?? []) {
      if (skippedPrefix && entry.name.startsWith(skippedPrefix) && entry.name.endsWith(EXTENSION)) continue
      if (isNew(entry.name, String(entry.size))) yield entry
    }
  }
  return (isNew) => mapBounded(listNewEntries(isNew), toListedOriginal, { concurrency: DETECTION_CONCURRENCY, signal })
}
