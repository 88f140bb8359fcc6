import { assertSameBytes, splitBytes } from '../common.js'

/** Yields copies of `bytes` in segments of `size`, which by default aligns with no chunk size. */
export async function* createSegmentedSource(bytes, size = 100_003) {
  for (const buffer of splitBytes(bytes, size)) yield Buffer.from(buffer)
}

/** Creates a `source` that yields `before`, resolves `reached`, and yields `after` once `release` is called. */
export function createGatedSource(before, after = Buffer.alloc(0)) {
  let release, resolveReached
  const gate = new Promise((resolve) => (release = resolve))
  const reached = new Promise((resolve) => (resolveReached = resolve))
  async function* source() {
    yield* createSegmentedSource(before)
    resolveReached()
    await gate
    yield* createSegmentedSource(after)
  }
  return { source: source(), reached, release }
}

/** Returns all bytes of `body`, and the error that ended it, if any. `onFirstBuffer` runs after the first buffer. */
export async function drainBody(body, onFirstBuffer) {
  const buffers = []
  try {
    for await (const buffer of body) if (buffers.push(Buffer.from(buffer)) === 1) await onFirstBuffer?.()
    return { bytes: Buffer.concat(buffers) }
  } catch (error) {
    return { bytes: Buffer.concat(buffers), error }
  }
}

export async function collectBodyBytes(body) {
  const { bytes, error } = await drainBody(body)
  if (error) throw error
  return bytes
}

export const readBytes = async (store, id, options) => collectBodyBytes((await store.read(id, options)).body)

export const readObjectVersion = async (store, id) => (await store.read(id, { length: 0 })).version

/** Preserves the order of `entries`. */
export const collectIds = (entries) => Array.fromAsync(entries, ({ id }) => id)

export const listIds = async (store, options) => (await collectIds(store.list(options))).sort()

/** Resolves to 'ok', or to the code of the rejection. */
export const getOutcomeCode = (promise) =>
  promise.then(
    () => 'ok',
    (error) => error.code ?? String(error),
  )

/** Asserts that a read returned all of `expected`, or a prefix of it followed by an error with one of `codes`. */
export function assertCompleteOrError(t, { bytes, error }, expected, codes) {
  if (!error) return assertSameBytes(t, bytes, expected, 'a read without an error returns every byte')
  t.ok(codes.includes(error.code), `fails with ${codes.join(' or ')}`, { found: error.code, message: error.message })
  assertSameBytes(t, bytes, expected.subarray(0, bytes.length), 'the bytes before the error are correct')
}
