import { once } from 'node:events'
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { createEncryptStream, decrypt, generateKey } from '../../../lib/index.js'
import { startProcess } from '../cli.js'
import { createSeededBytes, createTempDirectory, runTransform } from '../common.js'

export const OLD_KEY = generateKey().export()
export const NEW_KEY = generateKey().export()

/** Returns a container with the header padding that files and stored objects have. */
export const sealWithPadding = async (plain, options) =>
  (await runTransform([plain], createEncryptStream(options))).bytes

/** Writes a container encrypted with OLD_KEY into a new temporary directory. */
export async function createContainerFile(t, { name = 'a.ccr', size = 5000, ...options } = {}) {
  const directory = createTempDirectory(t)
  const path = join(directory, name)
  const plain = createSeededBytes(size)
  const bytes = await sealWithPadding(plain, { key: OLD_KEY, ...options })
  writeFileSync(path, bytes)
  return { directory, path, plain, bytes, listOrphans: () => readdirSync(directory).filter((other) => other !== name) }
}

/** Decrypts the file with each key, without recovery. Each result is whether the plaintext matches, or the error code. */
export async function getDecryptOutcomes({ path, plain }, keys = [OLD_KEY, NEW_KEY]) {
  const bytes = readFileSync(path)
  const read = (key) =>
    decrypt(bytes, { key }).then(
      (actual) => plain.equals(actual),
      ({ code }) => code,
    )
  return Promise.all(keys.map(read))
}

export const ONLY_OLD_KEY_OPENS = [true, 'WRONG_KEY']
export const ONLY_NEW_KEY_OPENS = ['WRONG_KEY', true]

/** Rekeys in a child process with an injected `fault`: see preload.js. */
export function startRekey(path, fault, options = { to: NEW_KEY }) {
  const preload = new URL('preload.js', import.meta.url).href
  const script = fileURLToPath(new URL('child.js', import.meta.url))
  const env = { FAULT: JSON.stringify(fault), REKEY: JSON.stringify({ key: OLD_KEY, ...options }) }
  return startProcess(process.execPath, ['--import', preload, script, path], { env, input: null })
}

/** Starts a rekey that pauses at a step until `resume`, which resolves to its exit code. */
export async function startPausedRekey(t, path, fault, options) {
  const { child, done } = startRekey(path, { ...fault, pause: true }, options)
  t.teardown(() => child.kill('SIGKILL'))
  await Promise.race([once(child.stdout, 'data'), done.then(({ stderr }) => Promise.reject(new Error(stderr)))])
  return { child, done, resume: () => (child.stdin.end(), done.then(({ code }) => code)) }
}

export const TORN_HEADER_FAULT = { at: 'write ccr', tear: true }

/** Returns the entries of `directory` with their modes. A subdirectory has no `bytes`. */
const snapshotDirectory = (directory) =>
  readdirSync(directory, { recursive: true }).map((name) => {
    const stats = statSync(join(directory, name))
    return { name, mode: stats.mode, bytes: stats.isFile() ? readFileSync(join(directory, name)) : undefined }
  })

/** Keyed by container options. One process is killed per key, and later tests copy the files that it left. */
const tornFileCache = new Map()

/** Creates a file whose rekey was killed halfway through the header write. */
export async function createTornFile(t, options) {
  const file = await createContainerFile(t, options)
  const cacheKey = JSON.stringify(options)
  if (tornFileCache.has(cacheKey)) {
    for (const { name, mode, bytes } of tornFileCache.get(cacheKey).entries) {
      if (bytes) writeFileSync(join(file.directory, name), bytes, { mode })
      else mkdirSync(join(file.directory, name), { mode })
    }
  } else {
    await startRekey(file.path, TORN_HEADER_FAULT).done
    tornFileCache.set(cacheKey, { bytes: file.bytes, entries: snapshotDirectory(file.directory) })
  }
  t.same(await getDecryptOutcomes(file), ['HEADER_DAMAGED', 'HEADER_DAMAGED'], 'the header is torn')
  const journal = file.listOrphans().find((name) => name.endsWith('.journal'))
  return { ...file, bytes: tornFileCache.get(cacheKey).bytes, journal: join(file.directory, journal) }
}

/** Returns a function that restores the torn file and its journal. */
export function snapshotTornFile({ path, journal }) {
  const saved = [path, journal].map((name) => [name, readFileSync(name)])
  return () => saved.forEach(([name, bytes]) => writeFileSync(name, bytes))
}
