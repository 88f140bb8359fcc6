// Runs the code samples of the README and of every page in docs/. The quick suite runs only the README's.
//
// The word after a fence says how a sample is run. `js` is a module in a directory of its own. The `sh` samples of a page
// run in order in one directory. With `servers` after either, it runs in the full suite, with the servers' addresses in
// its environment. `js browser` is only bundled, and any other block is not run. In docs/web.md, a sample that uses
// `vault` without creating it gets the vault of that page's first sample.
//
// A sample states each line of its standard output, in order, in a comment: `// prints: TEXT`, or `# prints: TEXT`.
// In TEXT, `...` stands for anything, line breaks included. A sample with no such comment must print nothing.
import fs from 'node:fs'
import { delimiter, join } from 'node:path'
import { generateKey } from '../../lib/index.js'
import { BIN, startProcess } from './cli.js'
import { createSeededBytes, createTempDirectory } from './common.js'
import { ROOT } from './suite.js'

const UNREF_SERVERS = new URL('./unref-servers.js', import.meta.url).href

export const MANUAL = fs
  .readdirSync(join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)
export const PAGES = ['README.md', ...MANUAL]

/** Inserts the lines of `pageText` that create its first vault after the imports of `code`, if that needs one. */
function addVaultSetup(code, pageText) {
  if (!/\bvault\b/.test(code) || code.includes('createVault')) return code
  const setup = pageText.match(/^(import \{ (createVault|fileStore) \}|const vault =).*\n/gm).join('')
  return code.replace(/(^import .*\n)+/m, (imports) => imports + setup)
}

/** Returns the code blocks of `page` whose fence info string is exactly `kind`. */
export function extractSamples(page, kind) {
  const text = fs.readFileSync(join(ROOT, page), 'utf8')
  return [...text.matchAll(/^```(.*)\n([^]*?)^```$/gm)]
    .filter((match) => match[1] === kind)
    .map((match) => ({
      code: page === 'docs/web.md' ? addVaultSetup(match[2], text) : match[2],
      name: `${page}:${text.slice(0, match.index).split('\n').length}`,
    }))
}

/** Creates the project that the samples assume: the installed package, a key, and an input file. */
export function createSampleProject(t) {
  const cwd = createTempDirectory(t)
  const key = generateKey().export()
  const modules = join(cwd, 'node_modules')
  for (const directory of [join(modules, '.bin'), join(cwd, 'data')]) fs.mkdirSync(directory, { recursive: true })
  for (const name of fs.readdirSync(join(ROOT, 'node_modules'))) {
    if (!name.startsWith('.')) fs.symlinkSync(join(ROOT, 'node_modules', name), join(modules, name), 'junction')
  }
  fs.symlinkSync(ROOT, join(modules, 'chunkcrypt'), 'junction')
  fs.writeFileSync(join(modules, '.bin/chunkcrypt'), '#!/bin/sh\nexec "$SAMPLE_NODE" "$SAMPLE_BIN" "$@"\n', {
    mode: 0o755,
  })
  fs.writeFileSync(join(cwd, 'secret.key'), `${key}\n`)
  fs.writeFileSync(join(cwd, 'movie.mp4'), createSeededBytes(300_000))
  const PATH = join(modules, '.bin') + delimiter + process.env.PATH
  return {
    cwd,
    env: { CHUNKCRYPT_KEY: key, PORT: '0', PATH, SAMPLE_NODE: process.execPath, SAMPLE_BIN: BIN },
    timeout: 120_000,
  }
}

/** Returns the output that a sample's `prints:` comments specify, as text and as an anchored pattern. */
export function parseExpectedOutput(code) {
  const text = [...code.matchAll(/(?:\/\/|#) prints: ?(.*)$/gm)].map(([, line]) => line).join('\n')
  const literals = text.split('...').map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'))
  return { text, pattern: new RegExp(`^${literals.join('[^]*')}\\n?$`) }
}

async function checkSample(t, { name, code: source }, program, args, options) {
  const { code, stdout, stderr } = await startProcess(program, args, options).done
  t.equal(code, 0, `${name} runs`, { stderr })
  const { text, pattern } = parseExpectedOutput(source)
  t.ok(pattern.test(stdout), `${name} prints what its "prints:" comments say`, {
    expected: text,
    actual: stdout.slice(0, 2000),
  })
}

/** Registers a test for each sample in `pages`. With `servers` (their environment), for those that need servers. */
export function testSamples(t, pages, servers) {
  const suffix = servers ? ' servers' : ''
  function createSpawnOptions(t) {
    const options = createSampleProject(t)
    return { ...options, env: { ...options.env, ...servers } }
  }
  for (const page of pages) {
    for (const sample of extractSamples(page, `js${suffix}`)) {
      t.test(sample.name, async (t) => {
        const options = createSpawnOptions(t)
        fs.writeFileSync(join(options.cwd, 'sample.mjs'), sample.code)
        await checkSample(t, sample, process.execPath, ['--import', UNREF_SERVERS, 'sample.mjs'], options)
      })
    }
    const scripts = extractSamples(page, `sh${suffix}`)
    if (scripts.length === 0) continue
    t.test(`${page}, in the shell`, async (t) => {
      const options = createSpawnOptions(t)
      for (const script of scripts)
        await checkSample(t, script, 'bash', ['-eo', 'pipefail', '-c', script.code], options)
    })
  }
}
