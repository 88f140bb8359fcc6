// Releases the descriptors and temporary files of objects that are garbage collected without being closed.
//
// Node throws an uncaught exception when it collects an open FileHandle. That happens whenever a caller drops an open
// file, or a job awaits a source that never settles. So every FileHandle in lib/ comes from `openHandle`, and the owner of
// a raw descriptor that is held across a `yield` or a caller's promise calls `releaseWhenCollected`.

import fs from 'node:fs/promises'

/** @import { PathLike } from 'node:fs' */
/** @import { FileHandle } from 'node:fs/promises' */

/**
 * The methods of a FileHandle whose results do not outlive the call. A stream would not keep the Handle reachable.
 * @typedef {Pick<FileHandle, 'fd' | 'read' | 'write' | 'writev' | 'stat' | 'sync' | 'datasync' | 'close'> & AsyncDisposable} Handle
 */

/** @type {FinalizationRegistry<{ release: (resource: any) => unknown, resource: unknown }>} */
const registry = new FinalizationRegistry(({ release, resource }) => {
  // No caller remains that could receive an error.
  Promise.try(release, resource).catch(() => {})
})

/**
 * Calls `release(resource)` once `owner` has been garbage collected.
 * @template Resource
 * @param {object} owner Must be reachable from all code that still uses `resource`.
 * @param {(resource: Resource) => unknown} release A module-level function. A closure could keep `owner` reachable.
 * @param {Resource} resource Must not reference `owner`.
 * @returns {() => void} Cancels the call. Call it when `resource` is released explicitly.
 */
export function releaseWhenCollected(owner, release, resource) {
  const registration = { release, resource }
  registry.register(owner, registration, registration)
  return () => void registry.unregister(registration)
}

/** @param {FileHandle} handle */
const closeHandle = (handle) => handle.close()

/** @type {ProxyHandler<FileHandle>} */
const FORWARD_TO_HANDLE = {
  get(handle, name) {
    const value = Reflect.get(handle, name)
    return typeof value === 'function' ? value.bind(handle) : value
  },
}

/**
 * Like `fs.promises.open`. The caller receives a proxy, and the registry keeps the FileHandle reachable until it is closed.
 * @param {PathLike} path
 * @param {string | number} [flags]
 * @param {number} [mode]
 * @returns {Promise<Handle>} Closed automatically if it is garbage collected.
 */
export async function openHandle(path, flags, mode) {
  const handle = await fs.open(path, flags, mode)
  const proxy = new Proxy(handle, FORWARD_TO_HANDLE)
  const emitter = /** @type {import('node:events').EventEmitter} */ (/** @type {unknown} */ (handle))
  emitter.once('close', releaseWhenCollected(proxy, closeHandle, handle))
  return proxy
}
