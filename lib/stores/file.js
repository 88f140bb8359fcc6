import { checkInteger, checkOptions } from '../arguments.js'
import { toDirectoryPath } from '../fs/directory-path.js'
import { declareAllCapabilities } from './capabilities.js'
import { clampRead } from './clamp.js'
import { readObject } from './file/read.js'
import { Root } from './file/root.js'
import { sweepOrphans } from './file/sweep.js'
import { listObjects, removeEmptyDirectories } from './file/walk.js'
import { copyObject, removeObject, replaceHeader, writeObject } from './file/write.js'
import { locatePath } from './location.js'
import { createBody } from './shared/body.js'

/** @import { FullStore, StoreRead, StoreReadOptions } from './contract.js' */

const WINDOWS_BYTES_PER_OPEN = 256 * 1024

/**
 * Stores each object at `<dir>/<id>.ccr`. Ids may contain slashes. The directory is created on the first write.
 * @param {string | URL} dir
 * @param {{ mode?: number }} [options] The permission bits of new files. Default 0o600.
 * @returns {FullStore}
 */
export function fileStore(dir, options = {}) {
  const root = new Root(toDirectoryPath('dir', dir))
  const mode = checkInteger('mode', checkOptions(options, ['mode']).mode ?? 0o600, 0, 0o777)
  const read = process.platform === 'win32' ? readWithReopen : readObject

  /** @type {FullStore} */
  const store = declareAllCapabilities({
    read: (id, options = {}) => read(root, id, options),
    write: (id, source, options = {}) => writeObject(root, id, source, { ...options, mode }),
    copy: (from, to, options = {}) => copyObject(root, from, to, { ...options, mode }),
    remove: (id, options = {}) => removeObject(root, id, options),
    replaceHeader: (id, version, bytes) => replaceHeader(root, id, version, bytes),
    list: (options) => listObjects(root, options),
    removeEmptyFolders: ({ prefix }) => removeEmptyDirectories(root, prefix),
    locate: () => locatePath(root.path),
    sweep: ({ olderThan }, scope) => sweepOrphans(root, olderThan, scope),
  })
  store.copy.supports = ['header']
  return store
}

/**
 * Windows cannot replace an open file, so a paused download would block uploads to its id. This reopens the file for
 * each buffer. A reader of a replaced object then gets CHANGED, as with a database.
 * @param {Root} root
 * @param {string} id
 * @param {StoreReadOptions} options
 * @returns {Promise<StoreRead>}
 */
async function readWithReopen(root, id, options) {
  const { body: initialBody, ...object } = await readObject(root, id, options)
  await initialBody[Symbol.asyncIterator]().return?.()
  const { start, end } = clampRead(options, object.size)
  if (start >= end) return { ...object, body: initialBody }
  /** @param {number} offset */
  async function pull(offset) {
    const range = { offset, length: Math.min(WINDOWS_BYTES_PER_OPEN, end - offset), version: object.version }
    const buffers = []
    for await (const buffer of (await readObject(root, id, range)).body) buffers.push(buffer)
    return Buffer.concat(buffers)
  }
  return { ...object, body: createBody({ id, start, end, signal: options.signal, pull }) }
}
