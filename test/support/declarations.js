// Checks that lib/types/ is what tsc makes of the JSDoc of package.json's entries. With --write, makes it so.
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join, posix, sep } from 'node:path'
import { ENTRIES } from './entries.js'
import { ROOT } from './suite.js'

const LIB = join(ROOT, 'lib')
const SHIPPED = join(LIB, 'types')
/** Hand-written declarations, by the entry that brings each in. */
const AUGMENTATIONS = { 'adapters/express/index.d.ts': 'adapters/express/request.d.ts' }

const toImportPath = (name) => `./${posix.basename(name, '.d.ts')}.js`

/** Returns the text of every file below `directory`, by its relative path. */
function readFiles(directory) {
  const names = fs.globSync('**/*.*ts', { cwd: directory })
  return new Map(names.map((name) => [name.replaceAll(sep, '/'), fs.readFileSync(join(directory, name), 'utf8')]))
}

/** Returns the declaration of every module that an entry loads, by its name in lib/types/. */
function declareAll() {
  using directory = fs.mkdtempDisposableSync(join(tmpdir(), 'chunkcrypt-'))
  const [configPath, outDir] = [join(directory.path, 'tsconfig.json'), join(directory.path, 'types')]
  const emit = { noEmit: false, declaration: true, emitDeclarationOnly: true, rootDir: LIB, outDir }
  const config = {
    extends: join(ROOT, 'tsconfig.json'),
    compilerOptions: { ...emit, typeRoots: [join(ROOT, 'node_modules/@types')] },
    files: [
      ...ENTRIES.map((entry) => join(ROOT, entry.default)),
      ...Object.values(AUGMENTATIONS).map((name) => join(LIB, name)),
    ],
    include: [],
  }
  fs.writeFileSync(configPath, JSON.stringify(config))
  execFileSync(process.execPath, [join(ROOT, 'node_modules/typescript/bin/tsc'), '-p', configPath], {
    stdio: 'inherit',
  })
  const texts = readFiles(outDir)
  for (const [entry, name] of Object.entries(AUGMENTATIONS)) {
    texts.set(name, fs.readFileSync(join(LIB, name), 'utf8'))
    texts.set(entry, `import "${toImportPath(name)}";\n${texts.get(entry)}`)
  }
  return texts
}

/** Only the declarations that the entries' types refer to are shipped, with a CommonJS view of each entry. */
function declareShipped() {
  const all = declareAll()
  const shipped = new Map()
  function addDeclaration(name) {
    if (shipped.has(name)) return
    if (!all.has(name)) throw new Error(`There is no module to declare as lib/types/${name}`)
    shipped.set(name, all.get(name))
    const code = all.get(name).replace(/\/\*[^]*?\*\//g, '')
    for (const [, path] of code.matchAll(/["'](\.[^"']*)\.js["']/g))
      addDeclaration(posix.join(posix.dirname(name), `${path}.d.ts`))
  }
  for (const entry of ENTRIES) {
    addDeclaration(posix.relative('lib/types', entry.types))
    const reason = 'With "module": "node16", TypeScript does not know that Node can require an ES module.'
    shipped.set(
      posix.relative('lib/types', entry.require.types),
      `// @ts-ignore ${reason}\nexport * from "${toImportPath(entry.types)}";\n`,
    )
  }
  return shipped
}

const expected = declareShipped()
if (process.argv.includes('--write')) {
  fs.rmSync(SHIPPED, { recursive: true, force: true })
  for (const [name, text] of expected) {
    fs.mkdirSync(join(SHIPPED, name, '..'), { recursive: true })
    fs.writeFileSync(join(SHIPPED, name), text)
  }
}
const actual = readFiles(SHIPPED)
const outdated = [...new Set([...expected.keys(), ...actual.keys()])].filter(
  (name) => expected.get(name) !== actual.get(name),
)
if (outdated.length > 0) {
  console.error(`lib/types/ is out of date (${outdated.join(', ')}). Run: npm run types`)
  process.exitCode = 1
}
