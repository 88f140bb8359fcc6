import fs from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { BIN, createWorkspace, startProcess } from '../support/cli.js'
import { ROOT } from '../support/suite.js'

/**
 * Runs Node in `directory`, and returns the URL of every script that it loaded, from V8's coverage.
 * @returns {Promise<string[]>}
 */
async function listLoadedScripts(t, directory, args) {
  const coverageDirectory = fs.mkdtempSync(join(directory, 'coverage-'))
  const options = { cwd: directory, env: { NODE_V8_COVERAGE: coverageDirectory } }
  t.match(await startProcess(process.execPath, args, options).done, { code: 0 })
  return fs
    .readdirSync(coverageDirectory)
    .flatMap((name) => JSON.parse(fs.readFileSync(join(coverageDirectory, name))).result.map(({ url }) => url))
}

function checkLoadedScripts(t, urls, { maxModuleCount, unusedPatterns }) {
  const moduleCount = urls.filter((url) => url.startsWith('file:')).length
  t.ok(urls.some((url) => url.endsWith('/lib/errors.js')))
  t.ok(moduleCount <= maxModuleCount, `${moduleCount} modules are loaded, and the limit is ${maxModuleCount}`)
  t.same(
    urls.filter((url) => unusedPatterns.some((pattern) => pattern.test(url))),
    [],
  )
}

const LARGE_PACKAGES =
  /\/(piscina|express|@aws-sdk|bcrypt-pbkdf|p-map|ignore|mime-db|sodium-native|libsodium-wrappers|hash-wasm)\//
// Every command loads address/names.js to detect addresses, and that module loads no store.
const OPTIONAL_FEATURES =
  /\/lib\/(archive|tree|vault|http|adapters|stores\/(s3|http|verify-download|address(?!\/names\.js))|keys\/(password|signing)|format\/signatures|cli\/prompt)/
// An import of node:util evaluates its lazy getters, which load this module among others.
const UTIL_GETTERS = /^node:internal\/util\/diff$/

t.test('a command on a small file loads only the modules that it needs', { timeout: 120_000 }, async (t) => {
  const { directory, path } = createWorkspace(t)
  // The ACL of a private file cannot matter, and a whole second is set exactly by Node, so no native call is needed.
  fs.writeFileSync(path('a.pdf'), 'text', { mode: 0o600 })
  fs.utimesSync(path('a.pdf'), 1, 1)
  for (const [command, maxModuleCount] of [
    ['encrypt a.pdf -k key', 112],
    ['encrypt a.pdf -k key -f', 112],
    ['decrypt a.pdf.ccr -k key -o copy', 112],
    ['keygen', 80],
  ]) {
    await t.test(command, async (t) => {
      const urls = await listLoadedScripts(t, directory, [BIN, ...command.split(' ')])
      const unusedPatterns = [
        LARGE_PACKAGES,
        OPTIONAL_FEATURES,
        UTIL_GETTERS,
        /\/koffi\/|^node:(child_process|net|tty)$/,
      ]
      checkLoadedScripts(t, urls, { maxModuleCount, unusedPatterns })
    })
  }
})

t.test('the main entry loads no large package, and no unused built-in module', { timeout: 120_000 }, async (t) => {
  const { directory, path } = createWorkspace(t)
  fs.writeFileSync(path('main.mjs'), `import '${pathToFileURL(join(ROOT, 'lib/index.js'))}'`)
  checkLoadedScripts(t, await listLoadedScripts(t, directory, ['main.mjs']), {
    maxModuleCount: 145,
    unusedPatterns: [LARGE_PACKAGES, UTIL_GETTERS, /\/koffi\/|\/lib\/(archive|tree|http|cli)\/|^node:(net|tty)$/],
  })
})

t.test("Node's warnings reach previously registered listeners", { timeout: 120_000 }, async (t) => {
  const { run } = createWorkspace(t)
  const preload = `process.on('warning', () => console.log('heard')).once('beforeExit', () => process.emitWarning('w'))`
  const { stdout } = await run(['keygen', '-o', 'new'], {
    node: ['--import', `data:text/javascript,${preload}`],
    warns: /: w$/,
  })
  t.match(stdout, 'heard')
})
