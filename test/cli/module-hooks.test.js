import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { load, resolve } from '../../lib/cli/module-hooks.js'
import { createWorkspace, startProcess } from '../support/cli.js'
import { ROOT } from '../support/suite.js'

const LIB_URL = new URL('../../lib/', import.meta.url)

t.test('every module of lib/ keeps its line numbers, and has no import of a built-in module left', async (t) => {
  const urls = fs.globSync('**/*.js', { cwd: LIB_URL }).map((name) => new URL(name, LIB_URL))
  t.ok(urls.length > 100)
  const isConverted = (url) => {
    const { source } = load(url.href, {}, t.fail)
    const hasSameLineCount = source.split('\n').length === fs.readFileSync(url, 'utf8').split('\n').length
    return hasSameLineCount && !/^(import|\}) .*from 'node:/m.test(source)
  }
  t.same(urls.filter((url) => !isConverted(url)).map(String), [])
})

t.test("other packages are left to Node's loader", async (t) => {
  const url = new URL('../node_modules/ms/index.js', LIB_URL).href
  const callDefaultStep = () => 'default'
  t.equal(resolve('./other.js', { parentURL: url }, callDefaultStep), 'default')
  t.equal(load(url, {}, callDefaultStep), 'default')
})

t.test('the CLI runs from a path that needs escaping in a URL, through a symbolic link', async (t) => {
  const { directory, path } = createWorkspace(t)
  const packageDirectory = path('a #%20é')
  for (const name of ['bin', 'lib', 'package.json']) {
    fs.cpSync(join(ROOT, name), join(packageDirectory, name), { recursive: true })
  }
  fs.symlinkSync(join(ROOT, 'node_modules'), path('node_modules'))
  fs.symlinkSync(join(packageDirectory, 'bin/chunkcrypt.js'), path('command'))
  const args = ['command', 'encrypt', 'key', '-k', 'key']
  t.match(await startProcess(process.execPath, args, { cwd: directory }).done, { code: 0, stderr: /^$/ })
  t.ok(fs.existsSync(path('key.ccr')))
})
