import { basename } from 'node:path'
import { fileURLToPath } from 'node:url'
import { gzipSync } from 'node:zlib'
import { build } from 'esbuild'

/** @typedef {{ name: string, text: string, gzipped: number, inputs: string[], eager: boolean }} Chunk */

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const SECRET_KEY_PATH = 'encrypt, decrypt, open, createEncryptStream, createDecryptStream, generateKey, parseKey'

/** Entry modules of typical applications, by description. */
export const ENTRY_SOURCES = {
  'encrypt and decrypt': `export { encrypt, decrypt, generateKey } from 'chunkcrypt/browser'`,
  'with open and the streams': `export { ${SECRET_KEY_PATH} } from 'chunkcrypt/browser'`,
  'a vault over HTTP': `export { createVault, httpStore } from 'chunkcrypt/browser'`,
  'a page that shares keys': `export { shareKeys } from 'chunkcrypt/browser'`,
  'every export': `export * from 'chunkcrypt/browser'`,
  'the service worker': `export { serve, httpStore } from 'chunkcrypt/service-worker'`,
}

/**
 * Bundles a module for browsers, as an application would.
 * @param {string} source
 * @param {import('esbuild').BuildOptions} [options]
 * @returns {Promise<{ chunks: Chunk[], warnings: unknown[] }>} The entry is `stdin.js`. Eager chunks load with it.
 */
export async function buildBundle(source, options) {
  const { outputFiles, metafile, warnings } = await build({
    stdin: { contents: source, resolveDir: ROOT },
    absWorkingDir: ROOT,
    outdir: 'out',
    bundle: true,
    minify: true,
    format: 'esm',
    splitting: true,
    ...options,
    write: false,
    metafile: true,
  })
  const eager = new Set(['out/stdin.js'])
  for (const path of eager) {
    for (const next of metafile.outputs[path].imports) if (next.kind !== 'dynamic-import') eager.add(next.path)
  }
  const chunks = outputFiles.map(({ path, text, contents }) => {
    const name = basename(path)
    const inputs = Object.keys(metafile.outputs[`out/${name}`].inputs)
    return { name, text, gzipped: gzipSync(contents, { level: 9 }).length, inputs, eager: eager.has(`out/${name}`) }
  })
  return { chunks, warnings }
}

/** @param {Chunk[]} chunks */
export const getEagerSize = (chunks) => chunks.reduce((sum, { eager, gzipped }) => sum + (eager ? gzipped : 0), 0)

/**
 * @param {Chunk[]} chunks
 * @param {string} dependency
 */
export const findChunkByDependency = (chunks, dependency) =>
  chunks.find(({ inputs }) => inputs.some((path) => path.includes(`node_modules/${dependency}/`)))
