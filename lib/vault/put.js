// `vault.put`: encrypts the complete source, and publishes it if the caller's precondition holds.

import { checkInteger, checkObject, checkOptionalFunction } from '../arguments.js'
import { createSealer } from '../container/codecs.js'
import { acquireInput } from '../container/input-reader.js'
import { pump } from '../container/pump.js'
import { readHeader } from '../container/source.js'
import { publishToStore } from '../container/store-destination.js'
import { leaveOutSigningKey } from '../container/upstream.js'
import { computeEtag } from '../format/etag.js'
import { addReservedFields, metadataToJson } from '../format/metadata.js'
import { getKeyFilePaths } from '../keys/key.js'
import { checkSupported } from '../stores/capabilities.js'
import { ignoreNotFound } from '../stores/errors.js'
import { commitWrite } from './commit.js'
import { createEtagMatcher, createEtagMismatchError, ObjectCall, toOverwriteCondition } from './object-call.js'

/** @import { Codec } from '../container/codecs.js' */
/** @import { Destination } from '../container/destinations.js' */
/** @import { WriteSettings } from '../container/options.js' */
/** @import { DataSource } from '../container/pump.js' */
/** @import { Sink } from '../engine/batcher.js' */
/** @import { Header } from '../format/header.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { Commit } from './commit.js' */
/** @import { EtagCondition } from './object-call.js' */
/** @import { VaultState } from './state.js' */
/** @import { ObjectOptions, StoredFile } from './vault.js' */

/**
 * @typedef {object} PutConditions
 * @property {number} [size] The source's length. Fewer bytes is `TRUNCATED`, and more is `TOO_LARGE`.
 * @property {boolean} [overwrite] If false, an existing id fails with `EXISTS`.
 * @property {EtagCondition} [ifMatch] A missing object or an ETag mismatch fails with `CHANGED`.
 * @property {(file: StoredFile) => unknown} [beforePublish] Awaited when the source has ended. If it throws, nothing is
 *   stored.
 */

/** @typedef {ObjectOptions & PutConditions & { metadata?: MetadataInput }} PutOptions */

/**
 * @param {DataSource} source
 * @param {MetadataInput} [metadata]
 * @returns {MetadataInput} `metadata`, with the name and type of a File as defaults.
 */
function resolveMetadata(source, metadata = {}) {
  if (!(source instanceof Blob)) return metadata
  checkObject('metadata', metadata)
  return { name: /** @type {File} */ (source).name || undefined, type: source.type || undefined, ...metadata }
}

/**
 * A store tracks versions, not ETags. So the ETag is compared here, and the matching version is passed to the store,
 * which checks it atomically when it publishes.
 * @param {ObjectCall} call
 * @param {{ overwrite?: false, matchesEtag?: (etag: string) => boolean }} conditions
 * @returns {Promise<{ overwrite?: boolean, version?: string }>}
 */
async function resolveStoreConditions(call, { matchesEtag, ...condition }) {
  if (!matchesEtag) return condition
  if (condition.overwrite === false) throw new TypeError('"ifMatch" replaces an object, so "overwrite" cannot be false')
  checkSupported(call.vault.store, 'write', { version: '' })
  const existing = await readHeader(call.source, call.signal).catch(ignoreNotFound)
  if (!existing || !matchesEtag(computeEtag(existing.header))) throw createEtagMismatchError(call.id)
  return { version: existing.version }
}

/**
 * One new container. `condition` is the store's precondition, and `plaintextSize` is an estimate.
 * @typedef {object} SealJob
 * @property {WriteSettings} settings
 * @property {{ overwrite?: boolean, version?: string }} condition
 * @property {number} [plaintextSize]
 * @property {Record<string, unknown>} [reservedFields] Sealed with the metadata, and not shown in it.
 * @property {PutConditions['beforePublish']} [beforePublish]
 * @property {(steps: SealSteps) => Promise<unknown>} seal Runs the whole source through the codec.
 */

/**
 * @typedef {object} SealSteps
 * @property {Destination} destination
 * @property {(sink: Sink) => Codec} createCodec
 * @property {(size: number) => unknown} beforeEnd Await it when the source has ended, with its length.
 * @property {AbortSignal} [signal]
 */

/**
 * Writes a new container for `call`.
 * @param {ObjectCall} call
 * @param {SealJob} job
 * @param {Commit} commit
 * @param {string} [stagedId] Writes it to this id instead. The caller must then check `commit`, and publish it.
 * @returns {Promise<{ file: StoredFile, header: Header }>}
 */
export async function writeContainer(call, job, commit, stagedId) {
  const { id, signal, recordedId } = call
  const { condition, plaintextSize } = job
  const metadataJson = addReservedFields(job.settings.metadataJson, {
    ...job.reservedFields,
    id: recordedId ?? undefined,
  })
  // The sealer would zero the keys after writing the header, but the commit still needs them.
  const settings = { ...job.settings, metadataJson, onSecret: commit.retainSecret, release() {} }
  /** @type {Header} */
  let header
  let size = 0
  const describeFile = () => ({ id, size, metadata: JSON.parse(job.settings.metadataJson), etag: computeEtag(header) })
  signal?.throwIfAborted()
  const object = { store: call.vault.store, id: stagedId ?? call.storedId }
  const options = { ...(stagedId === undefined && condition), size: plaintextSize, signal }
  return publishToStore(object, options, async (destination, writeSignal) => {
    await job.seal({
      destination,
      signal: writeSignal,
      createCodec: (sink) => createSealer(settings, { ...sink, onHeader: (created) => (header = created) }),
      beforeEnd(readCount) {
        size = readCount
        return job.beforePublish?.(describeFile())
      },
    })
    if (stagedId === undefined) await commit.check(header, condition)
    return { file: describeFile(), header }
  })
}

/**
 * Validates the arguments of a put, and resolves its keys and its precondition.
 * @template T
 * @param {VaultState} vault
 * @param {{ id: string, source: DataSource, options: PutOptions }} put `source` is acquired synchronously, and closed
 *   when `write` settles.
 * @param {(call: ObjectCall, job: SealJob) => Promise<T>} write It must call `job.settings.release`.
 * @returns {Promise<T>}
 */
export async function withPutJob(vault, { id, source, options }, write) {
  const inputReader = acquireInput(source, { size: options?.size })
  try {
    const call = new ObjectCall(vault, id, options, ['size', 'overwrite', 'ifMatch', 'beforePublish'])
    leaveOutSigningKey(source, getKeyFilePaths(call.signing.signingKey))
    if (options.size !== undefined) checkInteger('size', options.size, 0)
    const beforePublish = checkOptionalFunction('beforePublish', options.beforePublish)
    // The caller may reuse `options`, so every value is copied before the first await.
    const metadata = JSON.parse(metadataToJson(resolveMetadata(source, options.metadata)))
    const conditions = { ...toOverwriteCondition(options.overwrite), matchesEtag: createEtagMatcher(options.ifMatch) }
    const settings = await call.resolveWriteSettings(metadata)
    const condition = await resolveStoreConditions(call, conditions).catch((error) => {
      settings.release()
      throw error
    })
    /** @type {SealJob['seal']} */
    const seal = ({ destination: { write }, createCodec, beforeEnd, signal }) =>
      pump(inputReader, (fail) => createCodec({ write, fail }), {
        signal,
        writesHeaderFirst: true,
        beforeEnd: () => beforeEnd(inputReader.received),
      })
    return await write(call, { settings, condition, plaintextSize: inputReader.sizeHint, beforePublish, seal })
  } finally {
    inputReader.return()
  }
}

/**
 * Writes and commits a new container, and then releases the keys of `job`.
 * @param {ObjectCall} call
 * @param {SealJob} job
 * @returns {Promise<StoredFile>}
 */
export const commitContainer = (call, job) =>
  commitWrite(call, job.settings.keys, async (commit) => (await writeContainer(call, job, commit)).file).finally(
    job.settings.release,
  )

/**
 * @param {VaultState} vault
 * @param {string} id
 * @param {DataSource} source Acquired synchronously, and closed if the put fails.
 * @param {PutOptions} options
 * @returns {Promise<StoredFile>}
 */
export const putObject = (vault, id, source, options) => withPutJob(vault, { id, source, options }, commitContainer)
