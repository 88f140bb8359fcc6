// Module hooks that shorten the start-up of the CLI. They apply only to lib/ and to Commander, which consist of ES modules
// with exact relative imports. The library does not register them, because hooks affect the whole process.

const { readFileSync } = process.getBuiltinModule('node:fs')

/** @import { LoadHookSync, ResolveFnOutput, ResolveHookSync } from 'node:module' */

const LIB_URL = new URL('../../lib/', import.meta.url).href

/** The URL prefixes that the hooks apply to. Commander's is added when it is resolved. */
const directoryUrls = [LIB_URL]

/** @param {string} url */
const isKnownEsModule = (url) => url.endsWith('.js') && directoryUrls.some((prefix) => url.startsWith(prefix))

/**
 * The results for specifiers such as `commander` and `#primitives`, which are the same for every module of lib/.
 * @type {Map<string, ResolveFnOutput>}
 */
const resultBySpecifier = new Map()

/**
 * Bypasses Node's resolver, which calls `stat`, resolves symbolic links and looks up the package type for every import.
 * @type {ResolveHookSync}
 */
export function resolve(specifier, context, nextResolve) {
  const { parentURL = '' } = context
  if (!isKnownEsModule(parentURL)) return nextResolve(specifier, context)
  if (specifier.startsWith('.') && specifier.endsWith('.js')) {
    return { url: new URL(specifier, parentURL).href, format: 'module', shortCircuit: true }
  }
  if (specifier !== 'commander' && !specifier.startsWith('#')) return nextResolve(specifier, context)
  return resultBySpecifier.getOrInsertComputed(specifier, () => {
    const result = nextResolve(specifier, context)
    if (specifier === 'commander') directoryUrls.push(new URL('./', result.url).href)
    return { ...result, shortCircuit: true }
  })
}

const BUILTIN_IMPORT_PATTERN = /^import (\w+|\{[\w\s,]*\}) from ('node:[\w/]+')/gm

/**
 * Converts the import of a built-in module to a declaration with the same number of lines. An import evaluates all of the
 * module's lazy getters: `node:process` opens the standard streams, and `node:util` loads about 20 internal modules.
 * @param {string} _statement
 * @param {string} bindings
 * @param {string} quotedId
 */
function convertBuiltinImport(_statement, bindings, quotedId) {
  const builtin = `globalThis.process.getBuiltinModule(${quotedId})`
  // Commander needs this module only for executable subcommands, so it is loaded on first use.
  const isDeferred = quotedId === "'node:child_process'"
  const value = isDeferred ? `new Proxy({}, { get: (_, name) => ${builtin}[name] })` : builtin
  return `const ${bindings.replaceAll(' as ', ': ')} = ${value};`
}

/** @type {LoadHookSync} */
export function load(url, context, nextLoad) {
  if (!isKnownEsModule(url)) return nextLoad(url, context)
  const source = readFileSync(new URL(url), 'utf8').replace(BUILTIN_IMPORT_PATTERN, convertBuiltinImport)
  return { source, format: 'module', shortCircuit: true }
}
