// Converts any kind of Input in Node to a Source.

import fs from 'node:fs'
import { checkBytes, checkNotDetached, copyOptions } from '../arguments.js'
import { hasCode } from '../errors.js'
import { getHeaderLength, PREFIX_BYTES } from '../format/header.js'
import { statStream } from '../fs/changes.js'
import { getDescriptorState, readFully } from '../fs/descriptors.js'
import { openHandle } from '../fs/handles.js'
import { createIoErrorHandler, toIoError, createIsDirectoryError, toPath } from '../fs/io-errors.js'
import { acquireDescriptor, acquireNamedPipe, acquirePipe } from '../fs/used-descriptors.js'
import { createNotSeekableError, describeDescriptor, DescriptorSource } from './descriptor-source.js'
import { acquireInput, InputReader } from './input-reader.js'
import { isStream } from './source-reader.js'
import { createBytesSource, isStoreObject, createStoreSource } from './source.js'
import { getUpstream, withUpstream } from './upstream.js'

/** @import { DataSource } from './pump.js' */
/** @import { Source, StoreObject } from './source.js' */

/** @typedef {{ fd: number, name?: string }} OpenDescriptor It is read from its position, and stays open. `name` is for messages. */

/**
 * A path, bytes, an open descriptor, an object in a store, or a stream. A string is a path.
 * @typedef {URL | OpenDescriptor | StoreObject | DataSource} Input
 */

/**
 * @typedef {object} InputUsage
 * @property {boolean} [container] The input is a container. The header of a file is then read once, and is recovered
 *   if a rekey was killed while writing it.
 * @property {boolean} [seek] The input will be read by ranges.
 */

/**
 * @param {any} value
 * @returns {value is OpenDescriptor}
 */
export const isOpenDescriptor = (value) => value?.constructor === Object && 'fd' in value

/**
 * Only a stream needs an InputReader. A path, descriptor, store object or buffer cannot lose data before the first read.
 * @param {Input} input
 * @param {InputUsage} purpose
 * @returns {Input}
 */
function acquireIfStream(input, { container }) {
  if (isStoreObject(input) || isOpenDescriptor(input)) return copyOptions(input)
  if (!isStream(input)) return input
  const reader = acquireInput(input, { isContainer: container })
  return reader === input ? reader : withUpstream(reader, { inputs: [input] })
}

/**
 * @param {Input} input
 * @param {boolean} includeObjects Also locates store objects, which may cost a request.
 * @returns {Promise<(string | URL | fs.Stats)[]>} The files that `input` reads, directly or through its upstream.
 */
export async function getInputFiles(input, includeObjects) {
  if (typeof input === 'string' || input instanceof URL) return [input]
  if (isStoreObject(input)) return includeObjects ? getObjectFiles(input) : []
  if (input instanceof fs.ReadStream || isOpenDescriptor(input)) {
    const stats = statStream(input)
    return stats ? [stats] : 'path' in input && input.path ? [String(input.path)] : []
  }
  const inputs = getUpstream(input)?.inputs ?? []
  return (await Promise.all(inputs.map((upstreamInput) => getInputFiles(upstreamInput, includeObjects)))).flat()
}

/**
 * @param {StoreObject} object
 * @returns {Promise<string[]>} The object's path, if it is in a file store.
 */
export async function getObjectFiles({ store, id }) {
  const location = await store.locate?.()
  return location?.namespace === 'file' ? [`${location.path}${id}.ccr`] : []
}

/** @param {Input} acquired */
const releaseInput = (acquired) => void (acquired instanceof InputReader && acquired.return())

/**
 * A public function that takes an input must call this before anything else. It acquires a stream synchronously, and
 * closes it when `use` settles, even on an early failure.
 * @template Result
 * @param {Input} input
 * @param {InputUsage} purpose
 * @param {(claimed: Input) => Promise<Result>} use
 * @returns {Promise<Result>}
 */
export async function withInput(input, purpose, use) {
  const acquired = acquireIfStream(input, purpose)
  try {
    return await use(acquired)
  } finally {
    releaseInput(acquired)
  }
}

/**
 * `withInput` for a public function that returns a generator, whose own code would run only at the first `next`.
 * @template Value
 * @param {Input} input
 * @param {InputUsage} purpose
 * @param {(claimed: Input) => AsyncIterable<Value>} generate
 * @returns {AsyncGenerator<Value, void>}
 */
export function iterateInput(input, purpose, generate) {
  const acquired = acquireIfStream(input, purpose)
  async function* generateValues() {
    try {
      yield* generate(acquired)
    } finally {
      releaseInput(acquired)
    }
  }
  const generator = generateValues()
  const originalReturn = generator.return.bind(generator)
  // Calling `return` on a generator that has not started skips its `finally`.
  generator.return = (value) => {
    releaseInput(acquired)
    return originalReturn(value)
  }
  return generator
}

/**
 * Verifies plaintext from a store that has `findChecksum`, as S3 does. A web server need not support the ranges of a
 * second download.
 * @type {import('./source.js').DownloadVerifier}
 */
async function* verifyPlaintext(download, read) {
  if (!download.findChecksum) return yield* download.body
  const { verifyDownload } = await import('../stores/verify-download.js')
  yield* verifyDownload(download, read, { isPlaintext: true })
}

/**
 * @param {string} path
 * @param {InputUsage} purpose
 * @returns {Promise<DescriptorSource>}
 */
async function openPath(path, { container, seek }) {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const flags = fs.constants.O_RDONLY | (seek ? (fs.constants.O_NONBLOCK ?? 0) : 0)
  const handle = await openHandle(path, flags).catch(createIoErrorHandler('read', path))
  try {
    const stats = fs.fstatSync(handle.fd)
    if (stats.isDirectory()) throw createIsDirectoryError('read', path)
    const source = new DescriptorSource(
      { fd: handle.fd, name: path, stats, close: () => handle.close() },
      { container },
    )
    if (!container && !source.seekable) source.onFirstRead = acquirePipe(source)
    if (container && source.seekable) {
      // Imported lazily to shorten the startup of `encrypt`: only a container can have a journal.
      const { readHeaderWithRecovery } = await import('../fs/journal.js')
      source.start = new Uint8Array((await readHeaderWithRecovery(handle.fd, path)).start)
    }
    return source
  } catch (error) {
    await handle.close()
    throw toIoError(error, 'read', path)
  }
}

/**
 * Returns the container's offset in a caller's file: the descriptor's position, if a header starts there. Otherwise it
 * returns 0, assuming that the caller has read or written part of the container through this descriptor.
 * @param {{ fd: number, name: string }} file
 * @returns {Promise<number>}
 */
async function findContainerOffset({ fd, name }) {
  const position = getDescriptorState(fd)?.position ?? 0
  if (position === 0) return 0
  const start = new Uint8Array(PREFIX_BYTES)
  const count = await readFully(fd, start, position).catch(createIoErrorHandler('read', name))
  try {
    getHeaderLength(start.subarray(0, count))
  } catch (error) {
    if (count === 0 || hasCode(error, 'NOT_A_CONTAINER')) return 0
  }
  return position
}

/**
 * @param {OpenDescriptor} descriptor
 * @param {InputUsage} purpose
 * @returns {Promise<DescriptorSource>}
 */
async function openDescriptor(descriptor, purpose) {
  const source = new DescriptorSource(await describeDescriptor(descriptor, 'read'), purpose)
  if (purpose.seek && source.seekable) source.origin = await findContainerOffset(source)
  // A container's header check detects missing leading bytes.
  if (purpose.container) return source
  if (source.seekable) source.onClose = acquireDescriptor(source, () => source.bytesRead)
  else source.onFirstRead = acquirePipe(source)
  if (source.stats.isFIFO() && !source.onFirstRead) Object.assign(source, acquireNamedPipe(source))
  return source
}

/**
 * @param {InputReader} reader
 * @returns {Source}
 */
const createStreamSource = (reader) => ({
  seekable: false,
  sizeHint: reader.sizeHint,
  read: () => Promise.reject(createNotSeekableError('a stream')),
  readAll: () => reader,
  close: async () => releaseInput(reader),
})

/**
 * @param {Input} input
 * @param {InputUsage} purpose
 * @returns {Promise<Source>} The caller closes it.
 */
export async function createInputSource(input, purpose) {
  if (typeof input === 'string' || input instanceof URL) return openPath(toPath('source', input), purpose)
  if (isOpenDescriptor(input)) return openDescriptor(input, purpose)
  if (isStoreObject(input))
    return { ...createStoreSource(input.store, input.id), verify: purpose.container ? undefined : verifyPlaintext }
  const acquired = acquireIfStream(input, purpose)
  return acquired instanceof InputReader
    ? createStreamSource(acquired)
    : createBytesSource(checkNotDetached('source', checkBytes('source', input)))
}

/**
 * @template T
 * @param {Input} input
 * @param {InputUsage} purpose
 * @param {(source: Source) => Promise<T>} use
 * @returns {Promise<T>}
 */
export async function withSource(input, purpose, use) {
  const source = await createInputSource(input, purpose)
  try {
    const result = await use(source)
    if (source instanceof DescriptorSource) source.onSuccess?.()
    return result
  } finally {
    await source.close?.()
  }
}
