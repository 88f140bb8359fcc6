// Paths that `node:path` or `realpath` resolve to another file than the kernel does.
import fs from 'node:fs'
import t from 'tap'
import { encrypt } from '../../lib/index.js'
import { writeFileTree } from '../support/backups.js'
import { BIN, createWorkspace, startProcess } from '../support/cli.js'

t.setTimeout(300_000)

/** In a shell line, `cc` is the CLI with a key, and `$latin1` is a name that is not valid UTF-8. */
async function setUp(t) {
  const { directory, path, key } = createWorkspace(t)
  writeFileTree(directory, { 'src/a': 'new', 'real/target/file': '' })
  fs.symlinkSync('real/target', path('link'))
  fs.mkdirSync(path('data'))
  fs.writeFileSync(path('data/a.ccr'), await encrypt('new', { key }))
  const prelude = String.raw`node=$1 bin=$2 root=$PWD; cc() { "$node" "$bin" "$@" -k "$root/key"; }; latin1=$(printf 'caf\351')`
  const runShell = (line) =>
    startProcess('sh', ['-c', `${prelude}; ${line}`, 'sh', process.execPath, BIN], { cwd: directory }).done
  return { path, runShell, listNames: (name) => fs.readdirSync(path(name)).sort() }
}

t.test('".." after a symbolic link is the parent of its target', async (t) => {
  const { path, runShell, listNames } = await setUp(t)
  t.match(await runShell('cc encrypt src -o archive.ccr'), { code: 0 })
  for (const [index, [command, output]] of [
    ['extract archive.ccr -f -C $out && cc compare archive.ccr -C $out', 'src/a'],
    ['decrypt -R data -f -o $out', 'a'],
    ['decrypt data/a.ccr -f -o $out', 'a'],
    ['import src $out -f && cc verify -R $out', 'a.ccr'],
  ].entries()) {
    writeFileTree(path(`out${index}`), { [output]: 'unrelated' })
    fs.mkdirSync(path(`real/out${index}`))
    t.match(await runShell(`out=link/../out${index}; cc ${command}`), { code: 0 }, command)
    t.ok(fs.existsSync(path(`real/out${index}/${output}`)), command)
    t.equal(fs.readFileSync(path(`out${index}/${output}`), 'utf8'), 'unrelated', command)
  }
  fs.mkdirSync(path('real/only'))
  t.match(await runShell('cc decrypt data/a.ccr -o link/../only/a && cc encrypt link/../only'), { code: 0 })
  t.same(listNames('real/only'), ['a'])
  t.ok(fs.existsSync(path('real/only.tar.ccr')))
})

t.test('a missing directory before or after "link/.." does not change its meaning', async (t) => {
  const { path, runShell } = await setUp(t)
  for (const [index, parent] of ['link/../missing/..', 'missing/../link/..'].entries()) {
    writeFileTree(path(`out${index}`), { a: 'unrelated' })
    t.match(await runShell(`cc decrypt -R data -f -o ${parent}/out${index}`), { code: 0 }, parent)
    t.equal(fs.readFileSync(path(`real/out${index}/a`), 'utf8'), 'new', parent)
    t.equal(fs.readFileSync(path(`out${index}/a`), 'utf8'), 'unrelated', parent)
  }
})

t.test('an output that links to a deleted file is refused', async (t) => {
  const { runShell, listNames } = await setUp(t)
  const names = listNames('.')
  for (const output of ['/proc/$$/fd/3', '/dev/fd/3']) {
    const result = await runShell(
      `echo old >deleted; exec 3<>deleted; rm deleted; cc decrypt data/a.ccr -f -o ${output}`,
    )
    t.match(result, { code: 1, stderr: /links to a file that is deleted/ })
    t.same(listNames('.'), names)
  }
})

t.test('an output that links to a name that is not valid UTF-8 is refused', async (t) => {
  const { runShell, listNames } = await setUp(t)
  const expected = { code: 1, stderr: /has no UTF-8 path/ }
  t.match(await runShell('ln -s "$latin1" src/link; cc decrypt data/a.ccr -o src/link'), expected)
  t.match(await runShell('echo old >"src/$latin1"; cc decrypt data/a.ccr -f -o src/link'), expected)
  t.equal(listNames('src').length, 3)
  await runShell('rm "src/$latin1"')
})

t.test('a relative directory is refused if the working directory is not valid UTF-8', async (t) => {
  const { runShell, listNames } = await setUp(t)
  t.match(await runShell('cc encrypt src -o archive.ccr && mkdir "real/$latin1"'), { code: 0 })
  for (const command of ['import "$root/src" out', 'decrypt -R "$root/data" -o out', 'extract "$root/archive.ccr"']) {
    t.match(await runShell(`cd "real/$latin1" && cc ${command}`), { code: 1, stderr: /not valid UTF-8/ }, command)
  }
  t.equal(listNames('real').length, 2)
  t.match(await runShell('rmdir "real/$latin1"'), { code: 0 })
})

t.test('an exclude pattern that reaches an input by another path is refused', async (t) => {
  const { path, runShell } = await setUp(t)
  writeFileTree(path('real'), { 'target/site/index': '', 'target/site/secret': '' })
  const listNames = (command) => runShell(`cc encrypt ${command} -f -o "$root/out.ccr" && cc list "$root/out.ccr"`)
  for (const command of [
    'link --exclude "$root/real/target/site/secret"',
    'real/target --exclude "$root/link/site/sec*"',
    'real --exclude "$root/link/*/secret"',
    'real --exclude "$root/real/target/../target/site/secret"',
    'real --exclude "./../${root##*/}/real/target/site/secret"',
    'real --exclude "../${root##*/}/real/target/site/secret"',
  ]) {
    const { code, stderr } = await listNames(command)
    t.match({ code, stderr }, { code: 2, stderr: /reaches an input by another path/ }, command)
    const suggestion = /Write ("[^"]+")/.exec(stderr)[1]
    const { stdout } = await listNames(`${command} --exclude ${suggestion}`)
    t.same([/site\/index/.test(stdout), /secret/.test(stdout)], [true, false], suggestion)
  }
  const { stdout } = await listNames('link real --exclude "$root/real/target/site/*" --exclude /no/such/directory')
  t.same(String(stdout).match(/.*secret/g), ['link/site/secret'])
})

t.test('an exclude pattern may start with $PWD if that has a symbolic link', async (t) => {
  const { path, runShell } = await setUp(t)
  writeFileTree(path('real'), { 'target/site/index': '', 'target/site/secret': '', 'src/a': '' })
  for (const [command, expectedNames] of [
    ['cc encrypt . --exclude "$PWD/site"', 'target/ target/file'],
    ['cc encrypt site --exclude "$PWD/*/secret"', 'site/ site/index'],
    ['cc encrypt site --exclude "$(pwd -P)/site/secret"', 'site/ site/index'],
    ['cc encrypt site ../src --exclude "$PWD/site"', 'src/ src/a'],
    // In these, $PWD joined with the input names another directory, whose patterns must not apply.
    ['cc encrypt ../src --exclude "$root/src/a"', 'src/ src/a'],
    ['cd ..; cd real; export PWD=$root; cc encrypt src --exclude "$root/src/a"', 'src/ src/a'],
  ]) {
    const result = await runShell(`cd link; ${command} -f -o "$root/out.ccr" && cc list "$root/out.ccr"`)
    t.equal(result.code, 0, command)
    t.equal(String(result.stdout).trim().replaceAll('\n', ' '), expectedNames, command)
  }
})
