// `verify`, `open` and `inspect`: the public functions that read a container from any input, and write no output.

import { checkOptions, copyOptions } from '../arguments.js'
import { CallbackGuard } from '../callbacks.js'
import { DescriptorSource } from './descriptor-source.js'
import { createInputSource, withInput, withSource } from './inputs.js'
import { JOB_OPTIONS, resolveReadSettings } from './options.js'
import { verifyBuffers } from './salvage.js'
import { readSourceBuffers } from './source.js'

/** @import { Metadata } from '../format/metadata.js' */
/** @import { EncryptedFile } from './encrypted-file.js' */
/** @import { ProgressOption } from './files.js' */
/** @import { Input } from './inputs.js' */
/** @import { ContainerInfo } from './open.js' */
/** @import { ReadOptions } from './options.js' */

/** Imported lazily to shorten the startup of the CLI's `verify`. */
const importRandomAccess = () => import('./open.js')

/**
 * Verifies every frame of a container. If any is damaged, it continues to the end and then rejects with the first
 * error, whose `damaged` lists every lost range.
 * @param {Input} source
 * @param {ReadOptions & ProgressOption} options
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export function verify(source, options) {
  return verifyThrough(source, options)
}

/**
 * As `verify`, for use inside this package.
 * @param {Input} source
 * @param {ReadOptions & ProgressOption} options
 * @param {(bytes: Uint8Array) => Promise<void> | void} [onPlaintext] Borrows each plaintext buffer until it settles.
 * @returns {Promise<{ size: number, metadata: Metadata }>}
 */
export function verifyThrough(source, options, onPlaintext) {
  options = copyOptions(options)
  return withInput(source, { container: true }, async (input) => {
    const settings = resolveReadSettings(options)
    return withSource(input, { container: true }, async (opened) => {
      const guard = new CallbackGuard()
      const onProgress = guard.wrapCallback('onProgress', options.onProgress)
      const { buffers, size } = await readSourceBuffers(opened, { zeroBadSectors: true, signal: settings.signal })
      const result = await verifyBuffers(buffers, settings, { total: size, onProgress, onPlaintext }).catch((error) => {
        throw opened instanceof DescriptorSource && opened.hasBadSectors
          ? Object.assign(error, { badSectors: true })
          : error
      })
      await guard.waitForCalls(settings.signal)
      return result
    }).finally(settings.release)
  })
}

/**
 * Opens a container for random access. It checks the header and the last frame, and reads nothing else.
 * @param {Input} source Not a pipe or a stream.
 * @param {ReadOptions} options
 * @returns {Promise<EncryptedFile>}
 */
export function open(source, options) {
  options = copyOptions(options)
  return withInput(source, { container: true }, async (input) => {
    const { openSource } = await importRandomAccess()
    const settings = resolveReadSettings(options)
    return createInputSource(input, { container: true, seek: true })
      .then((opened) => openSource(opened, settings))
      .finally(settings.release)
  })
}

/**
 * Describes a container. With `key`, it also authenticates the description and returns the metadata.
 * @param {Input} source Not a pipe or a stream.
 * @param {Partial<ReadOptions>} [options]
 * @returns {Promise<ContainerInfo>}
 */
export function inspect(source, options = {}) {
  options = copyOptions(options)
  return withInput(source, { container: true }, async (input) => {
    checkOptions(options, JOB_OPTIONS)
    const { inspectSource } = await importRandomAccess()
    return withSource(input, { container: true, seek: true }, (opened) => inspectSource(opened, options))
  })
}
