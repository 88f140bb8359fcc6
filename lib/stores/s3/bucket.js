import { ChunkcryptError, hasCode } from '../../errors.js'
import { createObjectChangedError, createObjectNotFoundError } from '../errors.js'
import { RequestFailure, createNetworkError } from '../network/failures.js'
import { createTimeout } from '../shared/timeout.js'
import { ContentMd5 } from './content-md5.js'
import { hasErrorResponse, translateSdkError, isMissing, ignoreUnavailable } from './failures.js'
import { encodeNonAsciiHeaders, toBodyStream, getTimeoutFactor } from './request-body.js'
import { checkOutput, checkResponseBody } from './responses.js'
import { AMAZON_S3, findService } from './services.js'

/** @import { NetworkPolicy, RetryOptions } from '../network/policy.js' */

/** @typedef {typeof import('@aws-sdk/client-s3')} Sdk */

/**
 * @typedef {'HeadBucket' | 'GetBucketVersioning' | 'GetObject' | 'HeadObject' | 'PutObject' | 'DeleteObject'
 *   | 'ListObjectsV2' | 'ListObjectVersions' | 'GetObjectAcl' | 'GetObjectTagging' | 'PutObjectTagging'
 *   | 'GetObjectLockConfiguration' | 'GetObjectRetention' | 'GetObjectLegalHold'
 *   | 'CreateMultipartUpload' | 'UploadPart' | 'UploadPartCopy'
 *   | 'CompleteMultipartUpload' | 'AbortMultipartUpload' | 'ListMultipartUploads' | 'ListParts'} Operation
 */

/**
 * @template {Operation} Name
 * @typedef {InstanceType<Sdk[`${Name}Command`]>} OperationCommand
 */

/**
 * @template {Operation} Name
 * @typedef {Awaited<ReturnType<ReturnType<OperationCommand<Name>['resolveMiddleware']>>>['output']} OperationOutput
 */

/**
 * One object, with the conditions and the signal of an operation on it.
 * @typedef {object} Target
 * @property {string} name The name used in messages.
 * @property {string} key
 * @property {string} [version] The ETag that it must have.
 * @property {string} [versionId] Reads this version of a versioned bucket instead of the current one.
 * @property {boolean} [overwrite]
 * @property {AbortSignal} [signal]
 */

/**
 * The SDK client for a server, and the retry and rate-limit policy.
 * @typedef {object} Connection
 * @property {import('@aws-sdk/client-s3').S3Client} client
 * @property {NetworkPolicy} networkPolicy
 * @property {string} [certificateAdvice] Appended to the error message for an untrusted certificate.
 */

/**
 * @typedef {object} AttemptOptions
 * @property {number} [timeout] Replaces the store's timeout for this request.
 * @property {() => unknown} [beforeRetry] Awaited before each retry. It can end the call by throwing.
 * @property {() => void} [onIndeterminateResult] Called when an attempt has failed, but the server may have applied it.
 */

/** @typedef {RetryOptions & AttemptOptions} CallOptions */

/** @type {typeof import('@aws-sdk/client-s3') | undefined} */
let sdk

/** Every request calls this, so the module is cached: `import()` resolves its specifier each time. */
export const loadSdk = async () =>
  (sdk ??= await import('@aws-sdk/client-s3').catch((cause) => {
    if (!hasCode(cause, 'ERR_MODULE_NOT_FOUND')) throw cause
    const message =
      'S3 needs the AWS SDK, which is not installed. Run "npm install @aws-sdk/client-s3", with -g if chunkcrypt was ' +
      'installed with -g.'
    throw new ChunkcryptError('STORE_FAILED', message, { cause })
  }))

/** Sends requests to one bucket, and records what the responses reveal about the server. */
export class Bucket {
  #client
  #certificateAdvice
  #isKnownToExist = false
  #contentMd5
  #sawVersionId = false
  /** The host that the last request went to. It is empty before the first request. */
  hostname = ''

  /**
   * @param {Connection} connection
   * @param {string} name
   * @param {number} timeout
   */
  constructor({ client, networkPolicy, certificateAdvice }, name, timeout) {
    this.#client = client
    this.#contentMd5 = new ContentMd5(client)
    this.#certificateAdvice = certificateAdvice
    this.networkPolicy = networkPolicy
    this.name = name
    this.timeout = timeout
    this.withTimeout = createTimeout('S3', timeout, { networkPolicy, ping: (signal) => this.#ping(signal) })
  }

  /** The hosted service that the server belongs to. It is undefined until a request has been sent. */
  get service() {
    return findService(this.hostname)
  }

  /** Whether the server is Amazon's own S3. It is false until a request has been sent. */
  get isOnAmazon() {
    return this.service === AMAZON_S3
  }

  /**
   * @param {string} path A key or a key prefix.
   * @returns {Promise<import('../contract.js').StoreLocation>}
   */
  async locate(path) {
    const { config } = this.#client
    const endpoint = (await config?.endpoint?.()) ?? (await config?.serviceConfiguredEndpoint?.())
    const { hostname = 'aws', port = '' } = (typeof endpoint === 'string' ? URL.parse(endpoint) : endpoint) ?? {}
    return { namespace: `s3:${this.name}`, path, server: `${hostname}:${port}` }
  }

  /**
   * Sends a request, with the retries that `networkPolicy` allows.
   * @template {Operation} Name
   * @param {Name} operation
   * @param {Omit<OperationCommand<Name>['input'], 'Bucket'>} input A `Body` is a Buffer.
   * @param {CallOptions} [options]
   * @returns {Promise<OperationOutput<Name>>}
   */
  call(operation, input, options = {}) {
    return this.networkPolicy.retry(async (isRetry) => {
      if (isRetry) await options.beforeRetry?.()
      return this.callOnce(operation, input, options)
    }, options)
  }

  /**
   * Sends a request, which is cancelled if it times out or the signal aborts.
   * @template {Operation} Name
   * @param {Name} operation
   * @param {Omit<OperationCommand<Name>['input'], 'Bucket'>} input
   * @param {CallOptions} [options]
   * @returns {Promise<OperationOutput<Name>>}
   */
  async callOnce(operation, input, options = {}) {
    const Command = /** @type {any} */ ((await loadSdk())[`${operation}Command`])
    const { Body: body, Key: key } = /** @type {{ Body?: Buffer, Key?: string }} */ (input)
    const {
      signal,
      timeout = body && Math.round(this.timeout * getTimeoutFactor(body)),
      onIndeterminateResult,
    } = options
    const md5 = body && this.#contentMd5.isRequired ? { ContentMD5: await this.#contentMd5.compute(body) } : undefined
    signal?.throwIfAborted()
    const command = new Command({ ...input, ...md5, Bucket: this.name })
    const controller = new AbortController()
    /** @type {unknown} */
    let transportError
    const request = { operation, bucket: this.name, key, hasSucceededBefore: this.#isKnownToExist }

    let countedBytes = 0
    /** @param {number} sentBytes Of `body`. */
    const countSentBytes = (sentBytes) => {
      this.networkPolicy.uploadCounts.sentBytes += sentBytes - countedBytes
      countedBytes = sentBytes
    }

    /** @param {() => void} onProgress */
    const send = async (onProgress) => {
      /** @param {number} sentBytes */
      function onSlice(sentBytes) {
        onProgress()
        if (!controller.signal.aborted) countSentBytes(sentBytes)
      }
      const middleware = this.#createTransportMiddleware(request, onSlice, (error) => (transportError = error))
      command.middlewareStack.add(middleware, { step: 'deserialize', priority: 'low' })
      try {
        return await this.#client.send(command, { abortSignal: controller.signal })
      } catch (/** @type {any} */ error) {
        // The SDK has retried, and does not report the outcome of the earlier attempts.
        if (error?.$metadata?.attempts > 1) onIndeterminateResult?.()
        if (error instanceof RequestFailure) throw error
        const isTransportError = error === transportError && !error?.$metadata?.httpStatusCode
        if (isTransportError) throw createNetworkError('S3', error, this.#certificateAdvice)
        throw translateSdkError(error, { ...request, hasSucceededBefore: this.#isKnownToExist })
      }
    }

    try {
      const output = /** @type {OperationOutput<Name>} */ (await this.withTimeout(send, { signal, timeout }))
      checkOutput(operation, input, output)
      if (body && !md5) await this.#contentMd5.checkEtag(body, /** @type {{ ETag?: string }} */ (output))
      countSentBytes(body?.length ?? 0)
      this.#isKnownToExist = true
      this.#sawVersionId ||= 'VersionId' in output && (output.VersionId ?? 'null') !== 'null'
      return output
    } catch (error) {
      controller.abort()
      countSentBytes(0)
      if (error instanceof RequestFailure && error.isIndeterminate) onIndeterminateResult?.()
      if (!body || md5 || !this.#contentMd5.recordRejection(error)) throw error
      await options.beforeRetry?.()
      return this.callOnce(operation, input, options)
    }
  }

  /**
   * Sends HEAD for an object, ignoring `target.version`.
   * @param {Target} target
   * @param {CallOptions} [options] By default, the target's signal cancels the request.
   * @returns {Promise<OperationOutput<'HeadObject'> | undefined>} Undefined if there is no such object.
   */
  async findObject({ key, versionId, signal }, options = { signal }) {
    try {
      return await this.call('HeadObject', { Key: key, VersionId: versionId }, options)
    } catch (error) {
      if (!isMissing(error)) throw error
    }
    // A HEAD response has no body, so it does not distinguish a missing object from a missing bucket.
    if (this.#isKnownToExist) return
    await this.call('HeadBucket', {}, options).catch((error) => {
      if (!hasErrorResponse(error, 403)) throw error
      this.#isKnownToExist = true
    })
  }

  /**
   * Sends HEAD for an object that must exist. Rejects with CHANGED if `target.version` differs, or with NOT_FOUND.
   * @param {Target} target
   * @returns {Promise<OperationOutput<'HeadObject'>>}
   */
  async headObject(target) {
    const metadata = await this.findObject(target)
    if (target.version !== undefined && metadata?.ETag !== target.version) throw createObjectChangedError(target.name)
    if (!metadata) throw createObjectNotFoundError(target.name)
    return metadata
  }

  /**
   * @returns {Promise<boolean>} Whether the bucket is or was versioned. If GetBucketVersioning is unavailable, whether
   *   any earlier response had a version id.
   */
  async keepsOldVersions() {
    const versioning = await this.call('GetBucketVersioning', {}).catch(ignoreUnavailable)
    return versioning ? Boolean(versioning.Status) : this.#sawVersionId && !this.service?.lacksVersioning
  }

  /**
   * Resolves if the server responds at all. A denial is a response too.
   * @param {AbortSignal} abortSignal
   */
  async #ping(abortSignal) {
    const { HeadBucketCommand } = await loadSdk()
    await this.#client.send(new HeadBucketCommand({ Bucket: this.name }), { abortSignal }).catch((error) => {
      if (!(error?.$metadata?.httpStatusCode < 500)) throw error
    })
  }

  /**
   * Creates a middleware that runs last before each SDK attempt is sent, and is the first to see its response.
   * @param {import('./failures.js').Request} description
   * @param {(sentBytes: number) => void} onProgress Called as the request body is sent.
   * @param {(error: unknown) => void} onTransportError Called with a connection error, as opposed to an error response.
   * @returns {(next: Function) => (args: any) => unknown}
   */
  #createTransportMiddleware(description, onProgress, onTransportError) {
    return (next) => async (args) => {
      const { request } = args
      this.hostname = request.hostname
      const body = toBodyStream(request.body, this.networkPolicy, onProgress)
      const encodedRequest = encodeNonAsciiHeaders(body ? Object.assign(request.clone(), { body }) : request)
      try {
        const result = await next({ ...args, request: encodedRequest })
        this.#contentMd5.recordResponse(result.response?.headers)
        await checkResponseBody(result.response, description)
        return result
      } catch (error) {
        onTransportError(error)
        throw error
      }
    }
  }
}
