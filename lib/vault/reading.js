// Opening, reading, inspecting and verifying one object.

import { captureAsyncContext, createReadable } from '#platform'
import { CallbackGuard } from '../callbacks.js'
import { EncryptedFile, collectRange } from '../container/encrypted-file.js'
import { describeUnlocked, inspectSource, unlock } from '../container/open.js'
import { checkRange } from '../container/options.js'
import { RangeReader } from '../container/range-reader.js'
import { retryOnChange } from '../container/retry.js'
import { verifyBuffers } from '../container/salvage.js'
import { pinVersion, readSourceBuffers } from '../container/source.js'
import { computeEtag } from '../format/etag.js'
import { ignoreNotFound } from '../stores/errors.js'
import { traceIteration } from './activity.js'
import { HeaderCache } from './header-cache.js'

/** @import { ContainerInfo } from '../container/open.js' */
/** @import { ReadSettings } from '../container/options.js' */
/** @import { FileInfo } from '../container/range-reader.js' */
/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { ObjectCall } from './object-call.js' */

/** @typedef {{ onProgress?: (progress: { done: number, total?: number }) => void }} VerifyOptions */

/** @param {ObjectCall} call */
async function pinCurrentVersion(call) {
  const { header, source } = await pinVersion(call.source, call.signal)
  return { header, source, context: call.getReadContext(header) }
}

/**
 * Opens an object's header, or uses the cached one. If that is stale, the reader's first read fails with CHANGED and
 * evicts it, so that the retry opens the new header.
 * @param {ObjectCall} call
 * @returns {Promise<RangeReader>}
 */
async function openRangeReader(call) {
  const { cache } = call.vault
  // This runs for every request, so only actual promises are awaited.
  const settingsOrPromise = call.resolveReadSettings()
  const settings = settingsOrPromise instanceof Promise ? await settingsOrPromise : settingsOrPromise
  try {
    // A cached header has been checked against the vault's `signers` only.
    if (settings.signers !== call.vault.signing.signers)
      return new RangeReader(call.source, (await unlockObject(call, settings)).unlocked)
    const cacheKeyOrPromise = HeaderCache.getCacheKey(call.storedId, settings)
    const cacheKey = cacheKeyOrPromise instanceof Promise ? await cacheKeyOrPromise : cacheKeyOrPromise
    const cached = cache.get(cacheKey)
    const unlocked = cached ?? (await cache.fill(cacheKey, settings.keys, () => unlockObject(call, settings)))
    return new RangeReader(call.source, unlocked, { confirmed: !cached, onFailure: () => cache.delete(cacheKey) })
  } finally {
    settings.release()
  }
}

/**
 * @param {ObjectCall} call
 * @param {ReadSettings} settings
 */
async function unlockObject(call, settings) {
  const { source, context } = await pinCurrentVersion(call)
  return { context, unlocked: await unlock(source, { ...settings, context }) }
}

/**
 * @param {ObjectCall} call
 * @returns {Promise<EncryptedFile>}
 */
export function openObject(call) {
  return retryOnChange(async () => {
    const reader = await openRangeReader(call)
    try {
      await reader.confirm(call.signal)
    } catch (error) {
      await reader.close()
      throw error
    }
    return new EncryptedFile(reader, call.signal)
  }, call.signal)
}

/** @typedef {(file: FileInfo) => ByteRange | undefined | Promise<ByteRange | undefined>} RangeSelector */

/**
 * @param {ObjectCall} call
 * @param {RangeSelector} selectRange
 * @returns {Promise<{ file: FileInfo, body?: AsyncIterableIterator<Uint8Array> }>}
 */
export function openObjectRange(call, selectRange) {
  return retryOnChange(async () => {
    const reader = await openRangeReader(call)
    try {
      const range = await selectRange(reader.info)
      const body = await reader.readAndClose(range && checkRange(range, reader.info.size), call.signal)
      return { file: reader.info, body }
    } catch (error) {
      await reader.close()
      throw error
    }
  }, call.signal)
}

/**
 * Wraps `selectRange`, so that it records the length of the selected range in `event.bytes`.
 * @param {RangeSelector} selectRange
 * @param {{ bytes: number }} event
 * @returns {RangeSelector}
 */
export const withRangeTracing = (selectRange, event) => async (file) => {
  const range = await selectRange(file)
  const { start, end } = range ? checkRange(range, file.size) : { start: 0, end: -1 }
  event.bytes = Math.max(0, end - start + 1)
  return range
}

/**
 * Reads a range into memory. If the object is replaced meanwhile, it restarts with the new version.
 * @param {ObjectCall} call
 * @param {Partial<ByteRange>} options
 * @returns {Promise<import('../engine/platform.js').Bytes>}
 */
export function readObjectBytes(call, options) {
  const range = checkRange(options, Infinity)
  return retryOnChange(async () => {
    const reader = await openRangeReader(call)
    const { start, end } = checkRange(range, reader.info.size)
    // The size may come from a stale cached header, so the result is allocated only after the first read confirms it.
    const body = await reader.readAndClose({ start, end }, call.signal)
    return collectRange(body ?? [], start, end).finally(() => body?.return?.())
  }, call.signal)
}

/**
 * Creates a stream that opens the object at its first read.
 * @param {ObjectCall} call
 * @param {Partial<ByteRange>} options
 */
export function createObjectStream(call, options) {
  const range = checkRange(options, Infinity)
  const { vault, id, signal } = call
  // The stream's reads may be triggered in its consumer's async context.
  const runInContext = captureAsyncContext()
  async function* generateBuffers() {
    yield* (await vault.activity.watch(openObjectRange(call, () => range))).body ?? []
  }
  return createReadable((stopSignal) => {
    call.signal = stopSignal
    const buffers = traceIteration(vault, { operation: 'createReadStream', id, bytes: 0 }, generateBuffers())
    return {
      next: () => runInContext(() => buffers.next()),
      return: () => runInContext(() => buffers.return(undefined)),
    }
  }, signal)
}

/**
 * @param {ObjectCall} call
 * @returns {Promise<import('./vault.js').FileStats>}
 */
export async function statObject(call) {
  const { size, metadata, etag, modified } = (await openObjectRange(call, () => undefined)).file
  return { id: call.id, size, metadata, etag, modified }
}

/**
 * @param {ObjectCall} call
 * @returns {Promise<boolean>}
 */
export async function hasObject({ source, signal }) {
  signal?.throwIfAborted()
  return (await source.read({ offset: 0, length: 0, signal }).catch(ignoreNotFound)) !== undefined
}

/**
 * @param {ObjectCall} call
 * @returns {Promise<ContainerInfo & { etag: string }>}
 */
export async function inspectObject(call) {
  const settings = call.hasOwnKey || call.hasOwnSigners ? await call.resolveReadSettings() : undefined
  return retryOnChange(async () => {
    const { header, source, context } = await pinCurrentVersion(call)
    const authenticatedFields = settings && (await describeUnlocked(await unlock(source, { ...settings, context })))
    return { ...(await inspectSource(source, {})), ...authenticatedFields, etag: computeEtag(header) }
  }, call.signal).finally(settings?.release)
}

/**
 * Authenticates every frame, bypassing the cache. If the object is replaced or rekeyed concurrently, it restarts with
 * the new version.
 * @param {ObjectCall} call
 * @param {VerifyOptions} options
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export async function verifyObject(call, { onProgress }) {
  const guard = new CallbackGuard()
  onProgress = guard.wrapCallback('onProgress', onProgress)
  const { release, ...settings } = await call.resolveReadSettings()
  return retryOnChange(async () => {
    // The header is read first only if the context depends on it, because the verifier reports more detail on a damaged
    // header than `readHeader` does.
    const { source, context } = call.vault.rebinding ? await pinCurrentVersion(call) : call
    const { buffers, size } = await readSourceBuffers(source, { signal: call.signal })
    const result = await verifyBuffers(buffers, { ...settings, context, release() {} }, { total: size, onProgress })
    await guard.waitForCalls(call.signal)
    return result
  }, call.signal).finally(release)
}
