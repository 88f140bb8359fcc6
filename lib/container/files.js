// `encryptFile` and `decryptFile`: one job, from any input to any output.
//
// A job has three steps. inputs.js converts the caller's input to a Source. destinations.js creates a Destination for
// the output, and publishes it only if the job succeeds. In between, one engine runs the whole job:
// descriptor-transfer.js if both ends are suitable descriptors, and otherwise transfer.js, which is loaded only then.

import { existsSync } from 'node:fs'
import { raceAbort } from '../abort.js'
import {
  checkBoolean,
  checkInteger,
  checkObject,
  checkOptionalFunction,
  checkOptions,
  copyOptions,
} from '../arguments.js'
import { CallbackGuard } from '../callbacks.js'
import { ChunkcryptError, quote } from '../errors.js'
import { checkFileList } from '../fs/directory-path.js'
import { parseHeader } from '../format/header.js'
import { getKeyFilePaths } from '../keys/key.js'
import { DescriptorSource } from './descriptor-source.js'
import {
  decryptBetweenDescriptors,
  encryptBetweenDescriptors,
  isBetweenDescriptors,
  shouldUseDescriptorLoop,
} from './descriptor-transfer.js'
import { publish } from './destinations.js'
import { checkRange, JOB_OPTIONS, resolveReadSettings, resolveWriteSettings } from './options.js'
import { isStoreObject } from './source.js'
import { getInputFiles, isOpenDescriptor, withInput, withSource } from './inputs.js'
import { hasEmptyUpstream, leaveOutSigningKey } from './upstream.js'

/** @import { ByteRange } from '../errors.js' */
/** @import { Metadata } from '../format/metadata.js' */
/** @import { FileAttributes } from '../fs/output-file.js' */
/** @import { Destination, Output, PublishOptions } from './destinations.js' */
/** @import { ReadOptions, ReadSettings, WriteOptions, WriteSettings } from './options.js' */
/** @import { Damage } from './salvage.js' */
/** @import { Input } from './inputs.js' */
/** @import { Progress, Transfer } from './transfer.js' */

/** @typedef {{ onProgress?: (progress: Progress) => void }} ProgressOption */

/**
 * @typedef {object} OutputOptions
 * @property {boolean} [overwrite] Default true.
 * @property {PublishOptions['keep']} [keep] Files that must never be replaced, under any of their names. The source is
 *   always kept.
 */

/**
 * @typedef {object} EncryptOptions
 * @property {boolean} [failIfEmpty] An empty source is `EMPTY_INPUT`, and nothing is written.
 * @property {number} [mode] The permission bits of an output file. Default: a source file's, or else 0o600.
 */

/**
 * @typedef {object} DecryptOptions
 * @property {{ start?: number, end?: number }} [range] Only these bytes, both ends included.
 * @property {boolean} [salvage] Continues past damaged chunks, and writes zeros for them. The result then has `damage`.
 * @property {(range: ByteRange) => void} [onDamage] With `salvage`, it is called for each lost chunk, before the zeros
 *   are written.
 * @property {(metadata: Metadata) => void} [onMetadata] Called and awaited before anything is written.
 * @property {boolean} [restoreAttributes] Applies the metadata's mode and mtime to an output file. Without it, or with
 *   `range`, the mode is 0o600.
 */

/** @typedef {{ size: number, metadata: Metadata, damage?: Damage & { badSectors?: boolean } }} Decrypted */

/**
 * Inspects the plaintext of the containers that `accepts` selects. `write` borrows each buffer until it returns.
 * @typedef {{ accepts: (metadata: Metadata) => boolean, start: () => Promise<void>, write: (bytes: Uint8Array) => void }} PlaintextObserver
 */

/** The key of an internal option of `decryptFile`, whose value is a `PlaintextObserver`. */
export const OBSERVER = Symbol('observer')

/** @typedef {Pick<Transfer, 'source' | 'destination' | 'settings' | 'onProgress'>} Job */

const loadStreamEngine = () => Promise.all([import('./transfer.js'), import('./codecs.js')])

/**
 * Opens the input, runs a job from it into the output, and publishes the output. It releases the keys in `settings`.
 * @template {FileAttributes} Result
 * @param {{ input: Input, output: Output, container: boolean, keyPaths?: string[] }} ends
 * @param {OutputOptions & ProgressOption} options
 * @param {ReadSettings} settings
 * @param {(job: Job, guard: CallbackGuard) => Promise<Result>} run
 * @returns {Promise<Result>}
 */
async function runJob({ input, output: target, container, keyPaths = [] }, options, settings, run) {
  const output = isStoreObject(target) || isOpenDescriptor(target) ? copyOptions(target) : target
  try {
    const { overwrite } = options
    const guard = new CallbackGuard()
    const onProgress = guard.wrapCallback('onProgress', options.onProgress)
    const keep = checkFileList('keep', options.keep)
    if (overwrite !== undefined) checkBoolean('overwrite', overwrite)
    return await withSource(input, { container }, async (source) => {
      // `locate` may cost a request, and only an existing file can be the source.
      const isPath = typeof output === 'string' || output instanceof URL
      const sourceFiles =
        source instanceof DescriptorSource ? [source.stats] : await getInputFiles(input, isPath && existsSync(output))
      const publishOptions = {
        overwrite,
        keep: [...sourceFiles, ...keep, ...keyPaths],
        size: source.size ?? source.sizeHint,
        signal: settings.signal,
      }
      return publish(output, publishOptions, async (destination, signal) => {
        const result = await run({ source, destination, onProgress, settings: { ...settings, signal } }, guard)
        await guard.waitForCalls(signal)
        return result
      })
    })
  } finally {
    settings.release()
  }
}

/**
 * @param {Job} job
 * @param {WriteSettings} settings
 * @param {NonNullable<Transfer['beforeEnd']>} beforeEnd
 * @returns {Promise<number>} The size of the plaintext.
 */
async function encryptAll(job, settings, beforeEnd) {
  if (isBetweenDescriptors(job) && shouldUseDescriptorLoop(job, settings))
    return encryptBetweenDescriptors(job, settings, beforeEnd)
  const [{ transfer }, { createSealer }] = await loadStreamEngine()
  return (await transfer({ ...job, beforeEnd, createCodec: (sink) => createSealer(settings, sink) })).read
}

/**
 * Encrypts a source. A file or a store object is published atomically.
 * @param {Input} source
 * @param {Output} destination
 * @param {WriteOptions & ProgressOption & OutputOptions & EncryptOptions} options
 * @returns {Promise<{ size: number }>} The size of the plaintext.
 */
export function encryptFile(source, destination, options) {
  options = copyOptions(options)
  return withInput(source, { container: false }, async (input) => {
    const { failIfEmpty, mode, keep, ...jobOptions } = checkOptions(options, [
      ...JOB_OPTIONS,
      'failIfEmpty',
      'mode',
      'keep',
    ])
    if (mode !== undefined) checkInteger('mode', mode, 0, 0o777)
    const settings = resolveWriteSettings(jobOptions)
    leaveOutSigningKey(input, getKeyFilePaths(settings.signingKey))
    // A store object is not checked, because locating it may cost a request.
    const keyPaths = isStoreObject(destination) ? [] : getKeyFilePaths([jobOptions.key, settings.signingKey])
    const endpoints = { input, output: destination, container: false, keyPaths }
    const { size } = await runJob(endpoints, { ...jobOptions, keep }, settings, async (job) => {
      const file = job.source instanceof DescriptorSource ? job.source : undefined
      const read = await encryptAll(job, { ...settings, ...job.settings }, (read) => {
        if (!failIfEmpty || (read > 0 && !hasEmptyUpstream(input))) return
        const message = `${file ? quote(file.name) : 'The input'} is empty, so nothing was written.`
        throw new ChunkcryptError('EMPTY_INPUT', `${message} Check the command that produced it.`)
      })
      return { size: read, mode: mode ?? (file?.size === undefined ? undefined : file.stats.mode) }
    })
    return { size }
  })
}

/**
 * Decrypts from the start of the container to its end.
 * @param {Job} job
 * @param {DecryptOptions & { [OBSERVER]?: PlaintextObserver }} options
 * @returns {Promise<Decrypted>}
 */
async function decryptAll(job, { salvage, onDamage, onMetadata, [OBSERVER]: observer }) {
  if (!salvage && isBetweenDescriptors(job)) {
    const header = await parseHeader(await raceAbort(job.source.readStart(), job.settings.signal))
    const decrypted =
      shouldUseDescriptorLoop(job, header) &&
      (await decryptBetweenDescriptors(job, header, onMetadata, observer?.accepts))
    if (decrypted) return decrypted
  }
  const [{ transfer }, { createOpener }] = await loadStreamEngine()
  const salvaging = salvage ? await import('./salvage.js') : undefined
  const log = salvaging && new salvaging.DamageLog()
  let metadata = {}
  /** @type {Partial<Parameters<typeof createOpener>[1]>} */
  const listeners = {
    async onMetadata(parsedMetadata) {
      metadata = parsedMetadata
      if (observer?.accepts(metadata)) await observer.start()
      return onMetadata?.(parsedMetadata)
    },
  }
  if (log) {
    listeners.onDamage = (error) => {
      log.add(error)
      if (error.range) onDamage?.({ ...error.range })
    }
  }
  /** @param {Uint8Array} bytes */
  function writeAndObserve(bytes) {
    observer?.write(bytes)
    return job.destination.write(bytes)
  }
  const { written: size } = await transfer({
    ...job,
    salvage,
    destination: observer ? { name: job.destination.name, write: writeAndObserve } : job.destination,
    createCodec: (sink) => (salvaging?.createSalvagingOpener ?? createOpener)(job.settings, { ...sink, ...listeners }),
  })
  const damage = log?.finish(size)
  if (!damage) return { size, metadata }
  const badSectors = job.source instanceof DescriptorSource && job.source.hasBadSectors
  return { size, metadata, damage: badSectors ? { ...damage, badSectors } : damage }
}

/**
 * Returns an output file's mode and mtime. The set-user-id, set-group-id and sticky bits are never restored.
 * @param {Metadata} metadata
 * @param {number} [modeMask]
 * @returns {FileAttributes}
 */
function getFileAttributes({ mode = 0o600, modified }, modeMask = 0o777) {
  return { mode: mode & modeMask, modified, isRestored: true }
}

const DECRYPT_OPTIONS = ['range', 'salvage', 'onDamage', 'onMetadata', 'restoreAttributes', 'keep']

/**
 * Decrypts a container. A file is published atomically. If the call fails, any other output has received only an
 * authenticated prefix of the plaintext.
 * @param {Input} source
 * @param {Exclude<Output, import('./source.js').StoreObject>} destination
 * @param {ReadOptions & ProgressOption & OutputOptions & DecryptOptions} options
 * @returns {Promise<Decrypted>}
 */
export function decryptFile(source, destination, options) {
  return decryptFileThrough(source, destination, options)
}

/**
 * Creates a stage that receives the plaintext and writes its own output to `destination`. Its `end` is awaited before
 * the output is published.
 * @typedef {(destination: Destination) => Pick<Destination, 'write'> & { end: (decrypted: Decrypted) => Promise<void> }} PlaintextFilter
 */

/**
 * As `decryptFile`, for use inside this package, with hooks that run before the output is published.
 * @param {Input} source
 * @param {Exclude<Output, import('./source.js').StoreObject>} destination
 * @param {ReadOptions & ProgressOption & OutputOptions & DecryptOptions} options
 * @param {PlaintextFilter} [createFilter]
 * @param {(fields: Record<string, unknown>) => Promise<number>} [getModeMask] Receives all sealed fields, and returns the
 *   permission bits that an output file may have.
 * @returns {Promise<Decrypted>}
 */
export function decryptFileThrough(source, destination, options, createFilter, getModeMask) {
  options = copyOptions(options)
  return withInput(source, { container: true }, async (input) => {
    const checkedOptions = checkOptions(options, [...JOB_OPTIONS, ...DECRYPT_OPTIONS])
    const {
      range: requestedRange,
      salvage,
      onDamage,
      onMetadata,
      restoreAttributes,
      keep,
      ...jobOptions
    } = checkedOptions
    if (isStoreObject(destination)) throw new TypeError('"destination" cannot be in a store, which holds no plaintext')
    if (requestedRange && salvage) throw new TypeError('"range" and "salvage" are mutually exclusive')
    if (salvage !== undefined) checkBoolean('salvage', salvage)
    checkOptionalFunction('onDamage', onDamage)
    checkOptionalFunction('onMetadata', onMetadata)
    const range =
      requestedRange && checkRange(checkOptions(checkObject('range', requestedRange), ['start', 'end']), Infinity)
    const endpoints = { input, output: destination, container: true, keyPaths: getKeyFilePaths(jobOptions.key) }
    /** @type {Record<string, unknown>} */
    let sealedFields = {}
    const { decrypted } = await runJob(
      endpoints,
      { ...jobOptions, keep },
      { ...resolveReadSettings(jobOptions), onFields: (fields) => void (sealedFields = fields) },
      async (job, guard) => {
        const filter = createFilter?.(job.destination)
        if (filter) job = { ...job, destination: { name: job.destination.name, write: (bytes) => filter.write(bytes) } }
        const decrypted = await (range
          ? (await import('./decrypt-range.js')).decryptRange(job, range, checkedOptions, decryptAll)
          : decryptAll(job, guard.wrapOptions(checkedOptions, ['onDamage'])))
        await filter?.end(decrypted)
        const modeMask = await getModeMask?.(sealedFields)
        return { decrypted, ...getFileAttributes(restoreAttributes && !range ? decrypted.metadata : {}, modeMask) }
      },
    )
    return decrypted
  })
}
