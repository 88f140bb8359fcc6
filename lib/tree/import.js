// Encrypting a tree of plaintext, file by file, into a directory, a store or a vault.

import fs from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { checkBoolean, checkOptions, copyOptions, createTypeError, isAddress } from '../arguments.js'
import { repeatUntilStable } from '../bulk.js'
import { pickSigningOptions, resolveCipherSettings } from '../container/options.js'
import { ChunkcryptError, hasCode, quote } from '../errors.js'
import { checkFileList, toDirectoryPath } from '../fs/directory-path.js'
import { createIoErrorHandler } from '../fs/io-errors.js'
import { flushDirectory } from '../fs/flush.js'
import { createOutputRootGuard } from '../fs/root-guard.js'
import { getKeyFilePaths } from '../keys/key.js'
import { resolveKeys } from '../keys/parse.js'
import { makeDirectories } from '../stores/file/root.js'
import { checkPublicId, EXTENSION } from '../stores/id.js'
import { checkNoOverlap, locatePath } from '../stores/location.js'
import { checkHasKeys } from '../vault/object-call.js'
import { putFile } from '../vault/put-file.js'
import { createVaultState, getVaultState } from '../vault/state.js'
import { checkEarlierImport } from './earlier-import.js'
import { createImportMarker } from './import-marker.js'
import { TREE_OPTIONS, TreeJob } from './job.js'
import { readVersion } from './listing.js'
import { checkIsDirectory, resolveTree } from './resolve.js'
import { createBucketLister, createDirectoryLister } from './originals.js'

/** @import { WriteOptions } from '../container/options.js' */
/** @import { Key } from '../keys/key.js' */
/** @import { Store, StoreWriteOptions } from '../stores/contract.js' */
/** @import { VaultState } from '../vault/state.js' */
/** @import { Vault } from '../vault/vault.js' */
/** @import { OnBytes, TreeOptions, TreeReport } from './job.js' */
/** @import { Tree } from './resolve.js' */
/** @import { Original, OriginalLister } from './originals.js' */

/**
 * @typedef {object} ImportSettings
 * @property {string} [prefix] Prepended to each file's path to form its id, such as `'acme/'`.
 * @property {boolean} [overwrite] Also replaces a container that may be an upload, that came from another source, or whose
 *   keys are not exactly those given. Default false.
 * @property {string[]} [leaveOut] Files to exclude from the import. The files from which `readKeyFile` loaded its secret or
 *   private keys are always excluded, since a server would serve them to any client.
 */

/** @typedef {Partial<Omit<WriteOptions, 'metadata'>> & TreeOptions & ImportSettings} ImportOptions */

/**
 * @typedef {object} FileOptions
 * @property {Key[]} [callKeys] Without them, the vault resolves the keys of each id.
 * @property {string | Uint8Array} [context]
 * @property {boolean} overwrite
 * @property {AbortSignal} [signal]
 * @property {OnBytes} onProgress
 */

const OPTIONS = [...TREE_OPTIONS, 'cipher', 'chunkSize', 'prefix', 'overwrite', 'leaveOut']

/**
 * @param {Original} original
 * @param {{ vault: VaultState, id: string, name: string }} target `name` is for messages.
 * @param {FileOptions} options
 * @returns {Promise<{ outcome: 'imported' | 'upToDate', size?: number, result: object }>}
 */
async function importFile(original, { vault, id, name }, { callKeys, context, overwrite, signal, onProgress }) {
  const { store } = vault
  using stack = new DisposableStack()
  const key =
    callKeys ?? checkHasKeys(stack.adopt(await vault.keyring.getCurrentKeys(id), ({ release }) => release()).keys)
  const version = await readVersion(store, id, signal)
  const credentials = { key, ...vault.signing, context: vault.bindIds ? id : context, signal }
  if (version !== undefined) {
    // With `overwrite`, a container that has only an old key is replaced.
    const oldKeys =
      callKeys || overwrite ? [] : stack.adopt(await vault.keyring.getOldKeys(id), ({ release }) => release()).keys
    const result = await checkEarlierImport({ store, id, name, version }, original, {
      ...credentials,
      oldKeys,
      overwrite,
    })
    if (result) return { outcome: 'upToDate', result }
  }

  /** @param {StoreWriteOptions} condition */
  async function writeContainer(condition) {
    const { field, salt } = await createImportMarker(id, original, key, credentials)
    const marker = { salt, reservedFields: { import: field } }
    const settings = { ...(callKeys && { key }), context, signal, onProgress, metadata: original.metadata }
    return putFile(vault, id, original.input, { ...settings, ...marker, condition })
  }
  // The write is conditional on the version that was classified, so a concurrent upload is preserved.
  const { size } = await writeContainer(version === undefined ? { overwrite: false } : { version }).catch((error) => {
    // If the store does not support the precondition, write unconditionally only with `overwrite`.
    if (overwrite && hasCode(error, 'UNSUPPORTED')) return writeContainer({})
    throw error
  })
  return { outcome: 'imported', size, result: { size } }
}

/** @type {(path: string) => Promise<boolean>} */
const isRemoved = (path) =>
  fs.lstat(path).then(
    () => false,
    (error) => hasCode(error, 'ENOENT'),
  )

/**
 * Rejects with SAME_FILE if the import could overwrite an original. A destination inside the source is allowed, because
 * the listing excludes it.
 * @param {Store | string} source
 * @param {{ store: Store, prefix: string }} destination
 * @returns {Promise<string | undefined>} The path of the destination below the source, if it is there.
 */
async function checkImportOverlap(source, destination) {
  const outer = await (typeof source === 'string' ? locatePath(source) : source.locate?.())
  const inner = await destination.store.locate?.()
  if (outer && inner?.namespace === outer.namespace && inner.path !== outer.path && inner.path.startsWith(outer.path)) {
    return inner.path.slice(outer.path.length)
  }
  await checkNoOverlap(source, destination)
}

/**
 * @param {string | URL} source
 * @param {{ store: Store, prefix: string }} destination
 * @param {{ leaveOut: string[], signingKeyPaths: string[], signal?: AbortSignal }} options
 * @returns {Promise<{ name: string, listOriginals: OriginalLister }>} `name` is for messages.
 */
async function resolveSource(source, destination, { leaveOut, signingKeyPaths, signal }) {
  if (typeof source === 'string' && isAddress(source)) {
    const bucket = await (await import('../stores/address.js')).openPrefix(source)
    const outputPrefix = await checkImportOverlap(bucket.store, destination)
    return { name: bucket.name, listOriginals: createBucketLister(bucket, { outputPrefix, signal }) }
  }
  const directory = toDirectoryPath('source', source)
  await checkIsDirectory(directory)
  const outputPrefix = await checkImportOverlap(directory, destination)
  const listOriginals = await createDirectoryLister(directory, { outputPrefix, leaveOut, signingKeyPaths })
  return { name: directory, listOriginals }
}

/**
 * Creates `directory`, and removes the temporary files of a killed import. Only its owner can enter a new directory,
 * because a restore may write plaintext beside the containers.
 * @param {string} directory
 * @param {Store} store
 */
async function prepareDirectory(directory, store) {
  await makeDirectories(dirname(resolve(directory)))
    .then(() => fs.mkdir(directory, { recursive: true, mode: 0o700 }))
    .then(() => flushDirectory(dirname(resolve(directory))))
    .catch(createIoErrorHandler('write', directory))
  await store.sweep?.({ olderThan: 0 })
}

/**
 * `prefix` must form a valid id with any file name, and must end in a separator, such as a slash or a dash.
 * @param {unknown} prefix
 */
function checkPrefix(prefix) {
  if (typeof prefix !== 'string') throw createTypeError('prefix', 'a string', prefix)
  checkPublicId(`${prefix}a`)
  if (!/[\p{L}\p{N}]$/u.test(prefix)) return prefix
  const message = `The prefix ${quote(prefix)} does not end in a separator. For a directory, use ${quote(`${prefix}/`)}.`
  throw new ChunkcryptError('INVALID_ID', message)
}

/**
 * A vault must be able to open the imported objects, so its own `bindIds` setting applies.
 * @param {VaultState} vault
 * @param {ImportOptions} options
 * @returns {VaultState} `vault`, with the cipher and signing settings of `options`.
 */
function applyImportOptions(vault, options) {
  if (options.bindIds !== undefined && Boolean(options.bindIds) !== Boolean(vault.bindIds)) {
    throw new TypeError(
      '"bindIds" differs from that of the vault, which could then not open the files. Omit the option.',
    )
  }
  const { cipher, chunkSize, pool } = { ...vault.writeOptions, ...options }
  const signing = { ...vault.signing, ...pickSigningOptions(options) }
  return { ...vault, signing, writeOptions: { ...resolveCipherSettings({ cipher, chunkSize }), pool } }
}

/**
 * @param {string | URL} source
 * @param {{ vault: VaultState, directory?: string, hasKeys: boolean }} destination
 * @param {ImportOptions} options
 */
async function runImport(source, { vault, directory, hasKeys }, options) {
  const { context, signal, overwrite = false } = options
  checkBoolean('overwrite', overwrite)
  const leaveOut = checkFileList('leaveOut', options.leaveOut)
  const prefix = checkPrefix(options.prefix ?? '')
  const job = new TreeJob(['imported', 'upToDate'], { ...options, bindIds: vault.bindIds })
  using stack = new DisposableStack()
  const callKeys =
    hasKeys && !('key' in options) ? undefined : stack.adopt(resolveKeys(options.key), ({ release }) => release()).keys
  const keyPaths = getKeyFilePaths([callKeys, vault.keyring.fixed?.readKeys])
  const listOptions = {
    leaveOut: [...leaveOut, ...keyPaths],
    signingKeyPaths: getKeyFilePaths(vault.signing.signingKey),
    signal,
  }
  const { name: sourceName, listOriginals } = await resolveSource(source, { store: vault.store, prefix }, listOptions)
  if (directory) await prepareDirectory(directory, vault.store)
  const destinationGuard = await createOutputRootGuard(vault.store)

  /** @type {Map<string, string>} Later passes process only the files that were created or moved meanwhile. */
  const listedIdentities = new Map()
  async function* listNewFiles() {
    /** @type {(id: string, identity: string) => boolean} */
    const isNew = (id, identity) => listedIdentities.get(id) !== identity && Boolean(listedIdentities.set(id, identity))
    for await (const file of listOriginals(isNew)) yield { ...file, id: prefix + file.id }
  }
  const startMs = Date.now()
  await repeatUntilStable((pass) =>
    job.run(listNewFiles(), async (file, signal, onProgress) => {
      // Only an older file can be evidence of a move. A directory in use has new files in every pass.
      const predatesRun = (file.stats?.birthtimeMs ?? 0) <= startMs
      if (predatesRun) pass.recordChange()
      const id = checkPublicId(file.id)
      const target = { vault, id, name: directory ? join(directory, id + EXTENSION) : id }
      try {
        const original = await file.describe(signal)
        const outcome = await importFile(original, target, { callKeys, context, overwrite, signal, onProgress })
        await destinationGuard.recordRoot()
        return outcome
      } catch (error) {
        // A file that was both created and removed during the run, such as a lock file, is not part of the source.
        if (predatesRun || !hasCode(error, 'NOT_FOUND', 'CHANGED') || !(await isRemoved(file.path))) throw error
      }
    }),
  )
  await destinationGuard.checkRoot()
  // An empty listing is the only indication of a mistyped prefix or an unmounted disk.
  if (listedIdentities.size === 0) {
    const message = `There is no file or object below ${quote(sourceName)}. Check the name, and mount its disk.`
    throw new ChunkcryptError('NOT_FOUND', message)
  }
  return job.report
}

/**
 * Encrypts each file below a directory, or below `s3://BUCKET/PREFIX`, with its path as its id. It skips a file whose
 * container is up to date, and removes nothing. The `result` of a skipped file names any `otherKeys` that still open it.
 * @param {string | URL} source
 * @param {Tree | Vault} destination A vault supplies the keys, the cipher and `bindIds`. Anything else needs a `key`.
 * @param {ImportOptions} [options]
 * @returns {Promise<TreeReport<'imported' | 'upToDate'>>} `size` counts what was imported.
 */
export async function importTree(source, destination, options = {}) {
  options = copyOptions(options)
  checkOptions(options, OPTIONS)
  const vault = getVaultState(/** @type {unknown} */ (destination))
  if (vault) {
    return vault.activity.track(
      runImport(source, { vault: applyImportOptions(vault, options), hasKeys: true }, options),
    )
  }
  const { store, directory } = resolveTree('destination', /** @type {Tree} */ (destination))
  const { bindIds, cipher, chunkSize, pool } = options
  const state = createVaultState({
    store,
    bindIds,
    cipher,
    chunkSize,
    pool,
    ...pickSigningOptions(options),
    cacheSize: 0,
  })
  return runImport(source, { vault: state, directory, hasKeys: false }, options)
}
