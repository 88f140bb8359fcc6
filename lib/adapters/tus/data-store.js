// The DataStore that @tus/server calls. Each method takes one step of the protocol: POST calls `create`, HEAD calls
// `getUpload`, PATCH calls `getUpload` and then `write`, and DELETE calls `remove`.
//
// Here `upload` is the tus server's `Upload` object, and `staged` is the corresponding StagedUpload.

import { DataStore, Upload } from '@tus/server'
import { checkInteger, checkOptions, createTypeError } from '../../arguments.js'
import { acquireInput } from '../../container/input-reader.js'
import { getBodyError, createUploadTooLargeError } from '../../http/body.js'
import { parseSizeOption, checkVault, parseDurationOption } from '../../http/options.js'
import { RECEIVE_OPTIONS, UploadRules } from '../../http/upload-rules.js'
import { LRUCache } from '../../lru-cache.js'
import { createObjectExistsError } from '../../stores/errors.js'
import { STAGING } from '../../stores/id.js'
import { getVaultState, trackVaultActivity } from '../../vault/state.js'
import { Vault } from '../../vault/vault.js'
import { TusAccess } from './access.js'
import { assembleFile, findReadableFile } from './assembly.js'
import { describeUpload, toTusUpload } from './describe.js'
import {
  createUploadExpiredError,
  createUploadNotFoundError,
  createLengthMismatchError,
  createOffsetConflictError,
  createTruncatedRequestError,
} from './errors.js'
import { toRetryableError, OutcomeReporter } from './outcomes.js'
import { sealReceipt } from './receipt.js'
import { registerScope } from './requests.js'
import { Staging } from './staging.js'
import { receiveBody } from './transfer.js'

/** @import { InputReader } from '../../container/input-reader.js' */
/** @import { TusOptions } from './index.js' */
/** @import { StagedUpload } from './staged-upload.js' */

const OPTIONS = [...RECEIVE_OPTIONS, 'expiration', 'segmentSize', 'staging']
const MAX_EXPIRATION_MS = 3650 * 86_400_000
/**
 * The response to an upload of this size does not wait for its log's removal, which takes a tenth of the upload's duration.
 * The response to a smaller one does, since that is quick, and a serverless host may suspend the process afterwards.
 */
const BACKGROUND_REMOVAL_THRESHOLD_BYTES = 32 * 2 ** 20

/**
 * The default `onError`. It does not log the upload's id, since whoever knows it may be able to write to the upload.
 * @param {unknown} error
 */
const logError = (error) => console.error('A resumable upload failed:', error)

/**
 * The tus server calls `onUploadFinish` whenever `write` returns an offset that is strictly equal to the upload's size.
 * That must not happen again for an upload that was already finished. A Number object is strictly equal to no number,
 * but serializes to the same Upload-Offset header.
 * @param {number} offset
 */
const suppressFinishHook = (offset) => /** @type {number} */ (Object(offset))

export class TusStore extends DataStore {
  extensions = ['creation', 'creation-with-upload', 'creation-defer-length', 'termination', 'expiration']
  #vault
  #stagingVault
  #access
  #rules
  #staging
  #outcomes
  #expiration
  #segmentSize
  /**
   * The tus server's `Upload` objects whose POST is in progress. That server updates their offsets, and ends each POST
   * with a call to `getUpload`.
   * @type {LRUCache<string, Upload>}
   */
  #pendingCreations = new LRUCache({ max: 10_000 })
  /**
   * A DELETE waits for the tus server's lock, which the request that assembles the file holds until it has published it.
   * @type {Map<unknown, string>}
   */
  #pendingTerminations = new Map()

  /**
   * @param {Vault} vault
   * @param {TusOptions<any>} options
   */
  constructor(vault, options) {
    super()
    const { expiration = '1d', segmentSize = '16mb', staging = vault } = checkOptions(options, OPTIONS)
    this.#vault = checkVault(vault)
    if (!(staging instanceof Vault)) throw createTypeError('staging', 'a vault from createVault()', staging)
    this.#stagingVault = staging
    this.#access = new TusAccess({ ...options, onError: options.onError ?? logError })
    /** @type {UploadRules<[upload: Upload]>} */
    this.#rules = new UploadRules(this.#access.ruleOptions, vault)
    this.#expiration = checkInteger('expiration', parseDurationOption('expiration', expiration), 1, MAX_EXPIRATION_MS)
    this.#segmentSize = checkInteger('segmentSize', parseSizeOption('segmentSize', segmentSize), 1024)
    this.#staging = new Staging(staging, vault, this.#expiration)
    this.#outcomes = new OutcomeReporter(this.#rules, this.#staging)
    registerScope(this, {
      currentRequest: this.#access.currentRequest,
      authorizeUpload: (id) => this.#authorizeUpload(id),
      pendingTerminations: this.#pendingTerminations,
      track: (work) => this.track(work),
    })
  }

  /**
   * Makes `idle()` of both vaults wait for `work`.
   * @template T
   * @param {Promise<T>} work
   * @returns {Promise<T>}
   */
  track(work) {
    return trackVaultActivity(this.#vault, trackVaultActivity(this.#stagingVault, work))
  }

  /**
   * Rejects with UNSUPPORTED if the staging store cannot check the conditions that an upload needs. The last of those is
   * used only after the file is published.
   * @returns {Promise<number>} A segment size whose container can be written with a condition.
   */
  async #resolveSegmentSize() {
    const { store } = getVaultState(this.#stagingVault)
    const sizeLimit = (await store.write.getConditionalSizeLimit?.(`${STAGING}tus`)) ?? Infinity
    return Math.min(this.#segmentSize, Math.floor(sizeLimit / 2))
  }

  /**
   * Authorizes a request by the upload's record alone, so that an upload whose log is damaged can be terminated.
   * @param {string} id
   */
  async #authorizeUpload(id) {
    if (!this.#access.hasAuthorizeHook) return
    let upload = new Upload({ id, offset: 0 })
    try {
      const record = await this.#staging.readRecord(id)
      if (!record) return
      upload = toTusUpload(id, { record, progress: { size: record.size }, offset: 0 })
      await this.#access.authorizeFile(record.file.id)
    } catch (error) {
      throw toRetryableError(this.#outcomes.createResponseError(error, upload, upload.storage?.path))
    }
  }

  /**
   * Opens an upload, runs `work` on it, and closes it. Rejects with a TusResponseError.
   * @template T
   * @param {string} uploadId
   * @param {(staged: StagedUpload) => Promise<T>} work
   * @returns {Promise<T>}
   */
  async #withUpload(uploadId, work) {
    /** @type {StagedUpload | undefined} */
    let staged
    try {
      staged = await this.#staging.open(uploadId)
      if (!staged) throw createUploadNotFoundError()
      // A server at another path has other hooks and limits, so it must not publish the file of this upload.
      const [creatorPath, currentPath] = [staged.record.serverPath, this.#access.serverPath]
      if (creatorPath && currentPath && creatorPath !== currentPath) throw createUploadNotFoundError()
      await this.#access.authorizeFile(staged.record.file.id)
      if (this.#staging.hasExpired(staged.record)) throw createUploadExpiredError()
      return await work(staged)
    } catch (error) {
      throw await this.#outcomes.handleFailure(error, uploadId, staged)
    } finally {
      staged?.close()
    }
  }

  /**
   * @param {Upload} upload
   * @returns {Promise<Upload>}
   */
  create(upload) {
    return this.track(this.#create(upload))
  }

  /**
   * Applies every rule that can reject the file without its content, before the client sends that content.
   * @param {Upload} upload
   */
  async #create(upload) {
    const rules = this.#rules
    const { filename, filetype, name, type } = upload.metadata ?? {}
    /** @type {string | undefined} */
    let id
    try {
      id = (await rules.chooseId([upload])).id
      upload.storage = { type: 'chunkcrypt', path: id }
      await this.#access.authorizeFile(id)
      this.#access.checkBody()
      this.#access.checkConditions()
      await rules.access.authorizeRequest(upload, id)
      const limit = await rules.getLimit(upload, id)
      if (Number(upload.size) > limit) throw createUploadTooLargeError(limit)
      // This check only saves the client a transfer. The store enforces the condition when it publishes the file.
      if (!rules.overwrite && (await findReadableFile(this.#vault, id))) throw createObjectExistsError(id)
      await this.#resolveSegmentSize()
      const declared = { name: filename ?? name ?? undefined, type: filetype ?? type ?? undefined }
      await this.#staging.create(upload.id, {
        created: upload.creation_date ?? new Date().toISOString(),
        serverPath: this.#access.serverPath,
        // An empty upload is recorded with no size. Its offset would equal a size of 0, which reads as finished.
        size: upload.size || undefined,
        metadata: upload.metadata,
        file: { id, metadata: await rules.buildMetadata(declared, [upload]) },
      })
    } catch (error) {
      throw this.#outcomes.createResponseError(error, upload, id)
    }
    this.#pendingCreations.set(upload.id, upload)
    return upload
  }

  /**
   * @param {string} id
   * @returns {Promise<Upload>}
   */
  async getUpload(id) {
    const created = this.#pendingCreations.get(id)
    this.#pendingCreations.delete(id)
    // A POST that has stored a whole file must succeed, even if onUploadFinish has moved that file since.
    if (created && created.offset === created.size) return created
    const describing = this.#withUpload(id, async (staged) => {
      const upload = await describeUpload(id, staged, this.#vault)
      if (staged.record.finished) this.#access.setFileIdHeader(id, staged.record.file.id)
      return upload
    })
    return this.track(describing).catch((responseError) => Promise.reject(toRetryableError(responseError)))
  }

  /**
   * The length is recorded immediately, but is reported to clients only after this request's body has been staged. That is
   * because tus-js-client declares the length again when it retries a request, and the tus server rejects a declaration
   * for an upload whose length is known.
   * @param {string} id
   * @param {number} size
   * @returns {Promise<void>}
   */
  declareUploadLength(id, size) {
    const declaring = this.#withUpload(id, async (staged) => {
      const knownSize = staged.progress.size
      const limit = await this.#rules.getLimit(toTusUpload(id, staged), staged.record.file.id)
      if (size > limit) throw createUploadTooLargeError(limit)
      if (size < staged.offset || size !== (knownSize ?? size)) throw createLengthMismatchError()
      if (knownSize === undefined) await staged.append([], { size })
    })
    return this.track(declaring)
  }

  /**
   * @param {import('node:stream').Readable} stream
   * @param {string} id
   * @param {number} offset
   * @returns {Promise<number>} The new offset. It reaches the size only when the file is published.
   */
  async write(stream, id, offset) {
    const body = acquireInput(stream, { isUpload: true })
    const writing = this.#withUpload(id, async (staged) => {
      this.#access.checkBody()
      if (!staged.record.finished) this.#access.checkConditions()
      const size = staged.progress.size ?? (this.#access.isEmptyUpload ? 0 : undefined)
      const limit = size ?? (await this.#rules.getLimit(toTusUpload(id, staged), staged.record.file.id))
      body.limit = Math.max(0, limit - offset)
      try {
        return await this.#receive(body, id, offset, staged)
      } catch (error) {
        const httpError = error === body.failure?.error ? getBodyError(body) : undefined
        if (httpError?.code === 'TOO_LARGE') throw createUploadTooLargeError(limit)
        throw httpError?.code === 'TRUNCATED' ? createTruncatedRequestError() : (httpError ?? error)
      }
    })
    return this.track(writing.finally(() => body.return()))
  }

  /**
   * @param {InputReader} body
   * @param {string} id
   * @param {number} offset
   * @param {StagedUpload} staged
   */
  async #receive(body, id, offset, staged) {
    const { size, deferred } = staged.progress
    if (staged.record.finished) {
      if (offset !== size) throw createOffsetConflictError()
      // `body.limit` is 0 here, so this rejects unless the body is empty.
      await body.peek(1)
      return suppressFinishHook(offset)
    }
    // The POST of an empty upload always calls `write`. The file is published only once the body is known to be empty.
    if (size === undefined && this.#access.isEmptyUpload) {
      await body.peek(1)
      await this.#finish(id, staged, staged.readContent())
      return 0
    }
    const endOffset = await receiveBody(staged, body, offset, {
      segmentSize: await this.#resolveSegmentSize(),
      finish: (content) => this.#finish(id, staged, content),
    })
    // The length that this request declared can now be reported to clients: see `declareUploadLength`.
    if (deferred && size !== undefined && staged.offset < size) await staged.append([], { deferred: false })
    return endOffset
  }

  /**
   * Publishes the file, marks the upload finished, and removes its log. The invariants in staging.js need that order.
   * @param {string} uploadId
   * @param {StagedUpload} staged
   * @param {AsyncIterable<Uint8Array>} content
   */
  async #finish(uploadId, staged, content) {
    const rules = this.#rules
    const { file, metadata } = staged.record
    const upload = Object.assign(toTusUpload(uploadId, staged), { size: staged.progress.size ?? 0 })
    const isTerminating = () => this.#pendingTerminations.values().some((id) => id === uploadId)
    const etag = await assembleFile(staged, content, { vault: this.#vault, rules, upload, isTerminating })
    await staged.markFinished(await sealReceipt(uploadId, etag, metadata))
    this.#access.setFileIdHeader(uploadId, file.id)
    this.#outcomes.reportStored(upload, file.id, staged.offset)
    // The file is published, so a failure here is not fatal. Segments that cannot be removed are swept when they expire.
    const removal = this.track(staged.removeLog().catch((error) => rules.access.reportError(error, upload)))
    if (staged.offset < BACKGROUND_REMOVAL_THRESHOLD_BYTES) await removal
  }

  /**
   * Removes an upload's staged data. A published file stays in the vault.
   * @param {string} id
   * @returns {Promise<void>}
   */
  async remove(id) {
    await this.track(this.#authorizeUpload(id))
    try {
      if (!(await this.track(this.#staging.remove(id)))) throw createUploadNotFoundError()
    } catch (error) {
      throw this.#outcomes.createResponseError(error, new Upload({ id, offset: 0 }))
    }
  }

  /** @returns {Promise<number>} The number of uploads removed, including finished ones. Their files are kept. */
  deleteExpired() {
    return this.track(this.#staging.removeExpired())
  }

  getExpiration() {
    return this.#expiration
  }
}
