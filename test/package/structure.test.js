import fs from 'node:fs'
import { createRequire } from 'node:module'
import { join, posix, sep } from 'node:path'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { ENTRIES, MANIFEST } from '../support/entries.js'
import { ROOT } from '../support/suite.js'

/** The code of each module in lib/, without its comments: a type that JSDoc imports is no dependency at run time. */
const sources = new Map(
  fs
    .readdirSync(join(ROOT, 'lib'), { recursive: true })
    .map((name) => `lib/${name.replaceAll(sep, '/')}`)
    .filter((name) => name.endsWith('.js'))
    .map((name) => [name, fs.readFileSync(join(ROOT, name), 'utf8').replace(/\/\*\*[^]*?\*\/|^ *\/\/.*/gm, '')]),
)

/** The modules of lib/ that one imports, statically or on demand, on any platform. */
function listImports(name) {
  return [...(sources.get(name) ?? '').matchAll(/\b(?:from |import |import\()'([.#][^']*)'/g)].flatMap(([, path]) =>
    path.startsWith('#')
      ? Object.values(MANIFEST.imports[path]).map((target) => posix.normalize(target))
      : posix.join(posix.dirname(name), path),
  )
}

function findCycles(names, getEdges) {
  const [cycles, visited] = [[], new Set()]
  function visit(name, path) {
    if (path.includes(name)) return cycles.push([...path.slice(path.indexOf(name)), name].join(' -> '))
    if (visited.has(name)) return
    for (const next of getEdges(name)) visit(next, [...path, name])
    visited.add(name)
  }
  for (const name of names) visit(name, [])
  return cycles
}

const findModules = (pattern) => [...sources.keys()].filter((name) => pattern.test(sources.get(name)))

t.test('lib/ has no import cycle', async (t) => {
  t.same(
    findCycles(['a'], (name) => ({ a: ['b'], b: ['c'], c: ['b'] })[name]),
    ['b -> c -> b'],
    'one would be found',
  )
  t.ok(listImports('lib/keys/key.js').includes('lib/crypto/web/primitives.js'), 'imports are followed')
  t.same(findCycles(sources.keys(), listImports), [])
})

t.test('format/ imports no key, and only keys/ makes one', async (t) => {
  t.same(
    findModules(/\/keys\//).filter((name) => name.startsWith('lib/format/')),
    [],
  )
  t.same(
    findModules(/new Key\(/).filter((name) => !name.startsWith('lib/keys/')),
    [],
  )
})

t.test('a job with a secret key loads no package that it does not need', async (t) => {
  const script = `
    import { createRequire } from 'node:module'
    import { decrypt, encrypt, generateKey } from 'chunkcrypt'
    const key = generateKey().export()
    await decrypt(await encrypt('text', { key }), { key })
    console.log(Object.keys(createRequire(import.meta.url).cache).join(' '))`
  const { code, stdout } = await startProcess(process.execPath, ['--input-type=module', '-e', script], { cwd: ROOT })
    .done
  t.equal(code, 0)
  t.notMatch(stdout, /sodium|hash-wasm|piscina/)
  t.same(
    findModules(/from '(libsodium-wrappers|sodium-native|hash-wasm)'/).filter((name) => !name.includes('/web/')),
    [],
  )
})

t.test('every entry can be required', async (t) => {
  const require = createRequire(import.meta.url)
  for (const { specifier } of ENTRIES) {
    const [required, imported] = [require(specifier), await import(specifier)]
    t.same(
      Object.keys(imported).filter((name) => required[name] !== imported[name]),
      [],
      specifier,
    )
  }
})
