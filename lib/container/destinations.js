// Publishes a job's bytes to any kind of Output in Node. All outputs are written through this module.

import { fsync } from 'node:fs'
import { stat } from 'node:fs/promises'
import { freeBuffer } from '../crypto/node/memory.js'
import { FileChannel, openChannel } from '../engine/channels.js'
import { ChunkcryptError } from '../errors.js'
import { getDescriptorState } from '../fs/descriptors.js'
import { createIoErrorHandler, toPath } from '../fs/io-errors.js'
import { checkNotAnInput, writeOutput } from '../fs/output-file.js'
import { withOutputDescriptor } from '../fs/used-descriptors.js'
import { describeDescriptor } from './descriptor-source.js'
import { getObjectFiles, isOpenDescriptor } from './inputs.js'
import { isStoreObject } from './source.js'

/** @import { Stats } from 'node:fs' */
/** @import { Channel } from '../engine/channels.js' */
/** @import { FileAttributes, OutputFile } from '../fs/output-file.js' */
/** @import { StoreWriteOptions } from '../stores/contract.js' */
/** @import { StoreObject } from './source.js' */
/** @import { OpenDescriptor } from './inputs.js' */

const { promisify } = process.getBuiltinModule('node:util')

/**
 * @typedef {object} Writer
 * @property {(bytes: Uint8Array) => unknown} write Called in order, and awaited. The writer takes ownership of `bytes`.
 */

/**
 * A path, an open descriptor, an object in a store, a Writer that receives each buffer, or null to discard the output.
 * Inside this package, an object in a store may also have `conditions`, which are passed to the store's `write`.
 * @typedef {string | URL | OpenDescriptor | StoreObject | Writer | null} Output
 */

/**
 * @typedef {object} Destination
 * @property {string} name For messages.
 * @property {(bytes: Uint8Array) => Promise<void>} write Appends the bytes, which the caller must not use again.
 * @property {{ channel: Channel, file?: OutputFile, isDevice?: boolean }} [descriptor]
 *   Present if threads may write to the output directly. With `file`, they use positional writes.
 */

/**
 * @typedef {object} PublishOptions
 * @property {boolean} [overwrite]
 * @property {(string | URL | Pick<Stats, 'dev' | 'ino'>)[]} keep Files that must never be replaced or written to.
 * @property {number} [size] The estimated output size in bytes.
 * @property {AbortSignal} [signal]
 */

/**
 * Writes the output's bytes. It must stop when the signal aborts.
 * @template Result
 * @typedef {(destination: Destination, signal?: AbortSignal) => Promise<Result>} ContentWriter
 */

/**
 * @param {PublishOptions['keep']} keep
 * @returns {Promise<Pick<Stats, 'dev' | 'ino'>[]>} The stats of those files that exist.
 */
async function statExistingFiles(keep) {
  const pendingStats = keep.map((file) =>
    typeof file === 'string' || file instanceof URL || Buffer.isBuffer(file) ? stat(file).catch(() => []) : file,
  )
  return (await Promise.all(pendingStats)).flat()
}

/**
 * Writes to a caller's open file, pipe or device, which stays open.
 * @template Result
 * @param {OpenDescriptor} output
 * @param {Pick<Stats, 'dev' | 'ino'>[]} inputs
 * @param {AbortSignal | undefined} signal
 * @param {ContentWriter<Result>} writeContent
 */
async function writeToDescriptor(output, inputs, signal, writeContent) {
  const { fd, name, stats } = await describeDescriptor(output, 'write')
  checkNotAnInput(name, stats, inputs)
  return withOutputDescriptor({ fd, name, stats }, signal, () => {
    const channel = openChannel({ fd, stats }, 'write')
    /** @param {Uint8Array} bytes */
    async function write(bytes) {
      await channel.write(bytes, null).catch(createIoErrorHandler('write', name))
      freeBuffer(bytes)
    }
    const descriptor = { channel, isDevice: stats.isCharacterDevice() }
    return writeContent({ name, write, descriptor }, signal).finally(() => channel.close())
  })
}

/**
 * Returns the descriptor that a path such as /dev/stdout names, if it writes at the end of a regular file. Replacing that
 * file would discard its content, and detach it from the descriptor.
 * @param {string} path
 * @returns {Promise<number | undefined>}
 */
async function findRedirectedDescriptor(path) {
  const match = /^\/(?:dev\/std(out|err)|(?:dev|proc\/self)\/fd\/(\d+))$/.exec(path)
  if (!match) return undefined
  const fd = Number(match[2] ?? (match[1] === 'out' ? 1 : 2))
  const [state, stats] = [getDescriptorState(fd), await stat(path).catch(() => undefined)]
  return state && stats?.isFile() && (state.isAppending || state.position >= stats.size) ? fd : undefined
}

/**
 * Returns a function that resolves only when `writer` has consumed the entire buffer. Streams and FileHandles match the
 * Writer shape, but their `write` does not guarantee that.
 * @param {Writer & { pipe?: unknown, on?: unknown, end?: unknown, fd?: unknown, writeFile?: Writer['write'] }} writer
 * @returns {(bytes: Uint8Array) => Promise<void>}
 */
export function createWriteFunction(writer) {
  // A stream's `write` does not report failures, so success could not be confirmed. An fs.Utf8Stream and a
  // streamx Writable have no `pipe`.
  if (writer.pipe || (writer.on && writer.end)) {
    throw new TypeError('"destination" cannot be a stream. Use createEncryptStream or createDecryptStream')
  }
  // When the disk fills up, a FileHandle's `write` succeeds with a short write. Its `writeFile` also writes at the
  // current position, and loops until it has written all bytes or failed.
  const write = (typeof writer.fd === 'number' && writer.writeFile) || writer.write
  return async (bytes) => {
    const { length } = bytes
    // The writer may forward to a FileHandle's `write`.
    const { buffer, bytesWritten } = Object(await write.call(writer, bytes))
    if (buffer === bytes && bytesWritten < length) {
      const message = `The destination's "write" wrote ${bytesWritten} of ${length} bytes. The disk may be full.`
      throw new ChunkcryptError('IO_FAILED', message)
    }
  }
}

/**
 * Files and store objects are published atomically. Other outputs are written incrementally.
 * @template {FileAttributes} Result
 * @param {Output} output
 * @param {PublishOptions} rules
 * @param {ContentWriter<Result>} writeContent
 * @returns {Promise<Result>}
 */
export async function publish(output, { overwrite, keep, size, signal }, writeContent) {
  if (output === null) return writeContent({ name: '', write: async (bytes) => freeBuffer(bytes) }, signal)
  const inputs = await statExistingFiles(keep)
  if (isStoreObject(output)) {
    // Imported lazily to shorten CLI startup.
    const { publishToStore, checkObjectAbsent } = await import('./store-destination.js')
    if (overwrite === false) await checkObjectAbsent(output, signal)
    const [objectStats] = inputs.length > 0 ? await statExistingFiles(await getObjectFiles(output)) : []
    if (objectStats) checkNotAnInput(output.id, /** @type {Stats} */ (objectStats), inputs)
    const { conditions } = /** @type {{ conditions?: StoreWriteOptions }} */ (output)
    return publishToStore(
      output,
      { signal, size, ...(overwrite === false && { overwrite }), ...conditions },
      writeContent,
    )
  }
  if (typeof (/** @type {Partial<Writer>} */ (output)?.write) === 'function') {
    const writer = /** @type {Writer & { fd?: unknown, writeFile?: Writer['write'] }} */ (output)
    const write = createWriteFunction(writer)
    if (typeof writer.fd === 'number' && writer.fd >= 0) {
      const file = await describeDescriptor({ fd: writer.fd }, 'write')
      checkNotAnInput(file.name, file.stats, inputs)
      // A FileHandle writes at its descriptor's position. Any other Writer may use positional writes.
      if (writer.writeFile) {
        /** @type {Promise<void> | undefined} */
        let lastWrite
        // A write to a pipe may never return.
        return withOutputDescriptor(file, signal, () =>
          writeContent({ name: 'the output', write: (bytes) => (lastWrite = write(bytes)) }, signal).finally(() =>
            file.stats.isFile() ? lastWrite?.catch(() => {}) : undefined,
          ),
        )
      }
    }
    return writeContent({ name: 'the output', write }, signal)
  }
  if (isOpenDescriptor(output)) return writeToDescriptor(output, inputs, signal, writeContent)
  const path = toPath('destination', output)
  const fd = overwrite === false ? undefined : await findRedirectedDescriptor(path)
  if (fd !== undefined) {
    const result = await writeToDescriptor({ fd, name: path }, inputs, signal, writeContent)
    await promisify(fsync)(fd).catch(createIoErrorHandler('write', path))
    return result
  }
  return writeOutput(path, { overwrite, inputs, signal }, ({ name, write, file }) =>
    writeContent(
      {
        name,
        descriptor: file && { channel: new FileChannel(file.fd, true), file },
        write: (bytes) => write(bytes).then(() => freeBuffer(bytes)),
      },
      signal,
    ),
  )
}
