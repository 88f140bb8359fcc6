/**
 * The loader of native calls, and the only importer of koffi.
 *
 * Node lacks a few calls that determine throughput or which metadata a backup can preserve. The C library and the OpenSSL
 * that Node exports provide them in-process, and koffi calls them without a compiler or a binary of our own.
 *
 * Invariants for every module in this directory:
 * - No pointer leaves the directory. Callers pass and receive typed arrays, numbers and strings.
 * - A struct is a typed array, because koffi crashes the process if a thread is terminated while it reads an object.
 * - No prototype is variadic. koffi would finish loading it in the first call, where a termination also crashes. Linux
 *   passes variadic integers in the same registers as fixed ones.
 * - Every length is checked immediately before the call that uses it, because C does no bounds checks.
 * - Every prototype, constant and struct is right for x64 and arm64, with glibc 2.28 or later and with musl.
 * - A module may be unavailable, so every caller has a portable fallback.
 */

import { createRequire } from 'node:module'
import { isResourceExhausted, getErrorMessage } from '../errors.js'

/**
 * The interface through which a module declares its native calls.
 * @typedef {object} Linker
 * @property {(prototype: string) => ((...args: any[]) => any) & { async: (...args: any[]) => void }} declare Finds a
 *   function by its C prototype, and throws if the process has none of that name.
 * @property {(bytes: Uint8Array) => bigint} getAddress For a pointer inside a struct. It is valid while `bytes` is
 *   reachable and not detached.
 * @property {(syscall: string) => NodeJS.ErrnoException} createErrnoError Converts `errno` to an error like those of
 *   `node:fs`. Call it immediately after the failed call.
 */

/**
 * @template Calls
 * @typedef {object} Binding
 * @property {() => Calls | undefined} load Binds the calls on first use. Returns undefined if they are unavailable.
 * @property {(bytes: number) => Calls | undefined} loadAboveThreshold Like `load`, for calls that only improve speed.
 *   Accumulates `bytes`, and returns undefined until the thread has processed enough to amortize the load time.
 * @property {() => string | undefined} getUnavailableReason Calls `load`. Returns undefined if the calls are available.
 */

/**
 * Loading takes about 10 ms. The portable path has cost a thread about as much extra time once its cipher and its pipes
 * have together processed this many bytes.
 */
const LOAD_THRESHOLD_BYTES = 32 * 2 ** 20
/** The `dirfd` argument that resolves a path against the working directory. */
export const AT_FDCWD = -100

/** Once koffi is loaded, binding another group of calls takes about 1 ms. */
const BIND_THRESHOLD_BYTES = 2 ** 20

let portableBytes = 0
/** @type {Linker | undefined} */
let linker
/** @type {Map<number, [string, string]> | undefined} Node builds this map again on every call. */
let systemErrors
/** @type {<Result>(load: () => Result) => Result} */
let guardLoad = (load) => load()

/** @param {typeof guardLoad} guard Wraps every load of native calls on this thread. */
export function setLoadGuard(guard) {
  guardLoad = guard
}

/** @returns {Linker} */
function createLinker() {
  const { deno, bun, electron } = process.versions
  if (process.env.CHUNKCRYPT_NATIVE === '0') throw new Error('CHUNKCRYPT_NATIVE=0 is set')
  if (process.platform !== 'linux' || !['x64', 'arm64'].includes(process.arch) || deno || bun || electron) {
    throw new Error('native calls are used only in Node on Linux x64 and arm64, where they are tested')
  }
  /** @type {typeof import('koffi')} */
  let koffi
  try {
    koffi = createRequire(import.meta.url)('koffi')
  } catch (cause) {
    throw new Error(`the optional package koffi did not load (${getErrorMessage(cause).split('\n')[0]})`, { cause })
  }
  const thisProcess = koffi.load(null)
  return {
    declare: (prototype) => thisProcess.func(prototype),
    getAddress: koffi.address,
    createErrnoError(syscall) {
      const errno = -koffi.errno()
      const [code, description] = (systemErrors ??= process.getBuiltinModule('node:util').getSystemErrorMap()).get(
        errno,
      ) ?? ['UNKNOWN', `error ${-errno}`]
      return Object.assign(new Error(`${code}: ${description}, ${syscall}`), { errno, code, syscall })
    },
  }
}

/**
 * Defines a group of native calls, which each thread loads lazily. A load failure is permanent, unless it was caused by
 * descriptor or memory exhaustion.
 * @template Calls
 * @param {(linker: Linker) => Calls} bind Declares the calls and wraps them. It throws if they must not be used.
 * @returns {Binding<Calls>}
 */
export function bindNative(bind) {
  /** @type {Calls | undefined} */
  let calls
  /** @type {unknown} */
  let failure
  let canAttemptLoad = true
  function load() {
    if (!canAttemptLoad) return calls
    try {
      calls = guardLoad(() => bind((linker ??= createLinker())))
      canAttemptLoad = false
    } catch (error) {
      failure = error
      canAttemptLoad = isResourceExhausted(error)
    }
    return calls
  }
  return {
    load,
    loadAboveThreshold: (bytes) =>
      calls ??
      ((portableBytes += bytes) >= (linker ? BIND_THRESHOLD_BYTES : LOAD_THRESHOLD_BYTES) ? load() : undefined),
    getUnavailableReason: () => (load() ? undefined : getErrorMessage(failure)),
  }
}

const { get: byteLengthGetter } = /** @type {{ get: () => number }} */ (
  Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Uint8Array.prototype), 'byteLength')
)

/**
 * Returns the number of bytes that C may access in `bytes`. Uses the intrinsic getter, because a subclass can override
 * `length`. Throws for anything but a typed array.
 * @param {Uint8Array} bytes
 * @returns {number}
 */
export const getByteLength = (bytes) => byteLengthGetter.call(bytes)
