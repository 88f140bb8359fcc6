import { createCipheriv, createHash } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Readable, Writable } from 'node:stream'
import { pipeline } from 'node:stream/promises'

export const MiB = 2 ** 20
export const CIPHERS = ['secretbox', 'aes-ctr', 'aes-gcm']
/** Argon2 parameters that keep tests fast. */
export const MINIMAL_ARGON2_COST = { memory: 8, passes: 1 }

export const computeSha256 = (bytes) => createHash('sha256').update(bytes).digest('hex')

/** Returns `length` pseudorandom bytes that depend only on `seed`. */
export function createSeededBytes(length, seed = 0) {
  const key = createHash('sha256').update(String(seed)).digest()
  return createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(length))
}

/** Compares lengths and digests, so that a failure does not print megabytes. */
export const assertSameBytes = (t, actual, expected, message = 'the bytes match') =>
  t.same([actual.length, computeSha256(actual)], [expected.length, computeSha256(expected)], message)

/** Creates an empty directory, and removes it at teardown. */
export function createTempDirectory(t) {
  const directory = mkdtempSync(join(tmpdir(), 'chunkcrypt-'))
  t.teardown(() => rmSync(directory, { recursive: true, force: true }))
  return directory
}

export function* splitBytes(bytes, size) {
  for (let offset = 0; offset < bytes.length; offset += size) yield bytes.subarray(offset, offset + size)
}

/** Pipes `buffers` through `transform`. Returns the output and the error, if any. */
export async function runTransform(buffers, transform) {
  const output = []
  const sink = new Writable({
    write(buffer, _, done) {
      output.push(buffer)
      done()
    },
  })
  const error = await pipeline(Readable.from(buffers), transform, sink).catch((error) => error)
  return { bytes: Buffer.concat(output), error }
}

/** Returns a copy of `bytes` with one bit inverted. A negative `offset` counts from the end. */
export function flipBit(bytes, offset, bit = 0) {
  const copy = Buffer.from(bytes)
  copy[offset < 0 ? copy.length + offset : offset] ^= 1 << bit
  return copy
}

/** Polls until `condition` is truthy. `timeout` is in milliseconds. */
export async function waitUntil(condition, timeout = 120_000) {
  for (const deadline = Date.now() + timeout; !(await condition());) {
    if (Date.now() > deadline) throw new Error(`Timed out after ${timeout} ms waiting for condition: ${condition}`)
    await new Promise((resolve) => setTimeout(resolve, 5))
  }
}

/** Returns a matcher for an argument validation error. The class alone would also match an accidental TypeError. */
export const matchArgumentError = (message, type = TypeError) => ({ name: type.name, message })

/** Returns a matcher for an error that names the first key of `options`, or "options" if it has no keys. */
export const matchOptionError = (options, type) =>
  matchArgumentError(`"${Object.keys(options ?? {})[0] ?? 'options'}"`, type)

export const compareUtf8 = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))

export const formatFailures = ({ failed }) => failed.map(({ id, error }) => `${error.code} ${id}`)

/** Reads a whole object through `vault.open`. */
export async function readObject(vault, id, options) {
  const file = await vault.open(id, options)
  return file.read().finally(() => file.close())
}
