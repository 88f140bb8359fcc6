// Commands that must not lose a file, even with -f.
import fs from 'node:fs'
import { Readable } from 'node:stream'
import t from 'tap'
import { decrypt, encrypt } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { encryptAndRemove } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'

t.setTimeout(300_000)

function setUpFiles(t, files) {
  const workspace = createWorkspace(t)
  const { run, path, directory, key } = workspace
  writeFileTree(directory, files)
  return {
    ...workspace,
    runCommand: (line, options) => run(`${line} -k key`.split(' '), options),
    readText: (name) => fs.readFileSync(path(name), 'utf8'),
    decryptText: async (name) => String(await decrypt(fs.readFileSync(path(name)), { key })),
  }
}

t.test('--remove-source keeps a source whose output is a link to an earlier output', async (t) => {
  for (const [first, second] of ['pq', 'qp']) {
    const { runCommand, path, readText, decryptText } = setUpFiles(t, { p: 'p', q: 'q' })
    fs.symlinkSync('p.ccr', path('q.ccr'))
    t.match(await runCommand(`encrypt ${first} ${second} -f --remove-source`), { code: 2, stderr: /another input/ })
    t.same([await decryptText('p.ccr'), readText(second), fs.existsSync(path(first))], [first, second, false])
  }
})

t.test('outputs that are hard links to each other become separate files', async (t) => {
  const { runCommand, path, decryptText } = setUpFiles(t, { p: 'p', q: 'q', 'p.ccr': '' })
  fs.linkSync(path('p.ccr'), path('q.ccr'))
  t.match(await runCommand('encrypt p q -f --remove-source'), { code: 0 })
  t.same([await decryptText('p.ccr'), await decryptText('q.ccr')], ['p', 'q'])
})

t.test('decrypt does not replace an earlier output, or redirected standard output', async (t) => {
  const { runCommand, path, key, readText } = setUpFiles(t, {})
  for (const name of 'pq') fs.writeFileSync(path(`${name}.ccr`), await encrypt(name, { key }))
  fs.symlinkSync('p', path('q'))
  t.match(await runCommand('decrypt p.ccr q.ccr -f'), { code: 2 })
  t.equal(readText('p'), 'p')

  await using stdout = await fs.promises.open(path('p'), 'w')
  const options = { stdio: ['pipe', stdout.fd, 'pipe'], input: fs.readFileSync(path('q.ccr')) }
  t.match(await runCommand('decrypt p.ccr - -f', options), { code: 2 })
  t.equal(readText('p'), 'q')
})

t.test('decrypt -R does not follow a link to an input or an output of another tree', async (t) => {
  const { runCommand, path, directory, key, readText, decryptText } = setUpFiles(t, {})
  for (const name of ['a/p', 'a/r', 'b/q']) writeFileTree(directory, { [`${name}.ccr`]: await encrypt(name, { key }) })
  fs.symlinkSync('../a/p', path('b/q'))
  fs.symlinkSync('../b/q.ccr', path('a/r'))
  t.match(await runCommand('decrypt -R a b -f'), { code: 1, stderr: /r" is a symbolic link.*q" is a symbolic link/s })
  t.same([readText('a/p'), await decryptText('b/q.ccr')], ['a/p', 'b/q'])
})

t.test('decrypt -R does not replace an output of an overlapping tree', async (t) => {
  const { runCommand, directory, key } = setUpFiles(t, {})
  writeFileTree(directory, { 'a/b/p.ccr': await encrypt('p', { key }) })
  t.match(await runCommand('decrypt -R a a/b -f'), { code: 2, stderr: /another input/ })
})

t.test('import does not store two files in one container', async (t) => {
  const { runCommand, path, decryptText } = setUpFiles(t, { 'source/p': 'p', 'source/q': 'q', 'data/other': '' })
  fs.symlinkSync('p.ccr', path('data/q.ccr'))
  const { code } = await runCommand('import source data -f')
  const contents = [await decryptText('data/p.ccr'), await decryptText('data/q.ccr')]
  t.ok(code !== 0 || contents.join() === 'p,q', `exit code ${code}, contents ${contents}`)
})

t.test('an archive replaces an earlier archive in its directory, but no other file there', async (t) => {
  const { runCommand, readText } = setUpFiles(t, { 'd/notes': 'notes' })
  t.match(await runCommand('encrypt d -f -o d/notes'), { code: 2, stderr: /also an input/ })
  t.equal(readText('d/notes'), 'notes')
  for (const run of [1, 2]) t.match(await runCommand('encrypt d -f -o d/all.ccr'), { code: 0 }, `run ${run}`)
})

t.test('keygen does not replace the password file of the new key', async (t) => {
  const { run, readText } = setUpFiles(t, { password: 'secret' })
  t.match(await run('keygen --protect -f -o password --key-password-file password'.split(' ')), { code: 2 })
  t.equal(readText('password'), 'secret')
})

t.test('an empty stream or directory replaces an output only with --no-fail-if-empty', async (t) => {
  const { run, runCommand, path, decryptText } = setUpFiles(t, {})
  fs.mkdirSync(path('unmounted'))
  await runCommand('encrypt -o backup', { input: 'good' })
  for (const args of [[], ['--compress'], ['unmounted'], ['--exec', '--', 'true']]) {
    const result = await run(['encrypt', '-k', 'key', '-f', '-o', 'backup', ...args])
    t.match(result, { code: 1, stderr: /--no-fail-if-empty/ }, args.join(' '))
  }
  t.equal(await decryptText('backup'), 'good')
  t.match(await runCommand('encrypt -f -o new'), { code: 0 })
  t.match(await runCommand('encrypt -f -o backup --no-fail-if-empty'), { code: 0 })
  t.equal(await decryptText('backup'), '')
})

t.test('encryptAndRemove replaces an earlier container only with "overwrite"', async (t) => {
  const { path, key, readText, decryptText } = setUpFiles(t, { a: 'first' })
  await encryptAndRemove(path('a'), path('a.ccr'), { key })
  fs.writeFileSync(path('a'), 'second')
  for (const options of [{ key }, { key, overwrite: undefined }])
    await t.rejects(encryptAndRemove(path('a'), path('a.ccr'), options), { code: 'EXISTS' })
  t.same([readText('a'), await decryptText('a.ccr')], ['second', 'first'])
  await encryptAndRemove(path('a'), path('a.ccr'), { key, overwrite: true })
  t.equal(await decryptText('a.ccr'), 'second')
})

t.test('a source is kept if its container is replaced during the comparison', async (t) => {
  const { path, key, readText } = setUpFiles(t, { a: 'text' })
  const store = memoryStore()
  const other = await encrypt('other', { key })
  let isCompared = false
  async function read(id, options) {
    const result = await store.read(id, options)
    if (options.version === undefined || isCompared) return result
    const buffers = await Array.fromAsync(result.body)
    isCompared = true
    await store.write(id, Readable.from([other]))
    return { ...result, body: Readable.from(buffers) }
  }
  await t.rejects(
    encryptAndRemove(path('a'), { store: { ...store, read }, id: 'a' }, { key }),
    /was replaced\. Encrypt/,
  )
  t.equal(readText('a'), 'text')
})

t.test('a source that a process has open for writing is kept', async (t) => {
  const { runCommand, path } = setUpFiles(t, { log: 'line', read: 'text' })
  await using writer = await fs.promises.open(path('log'), 'a')
  await using reader = await fs.promises.open(path('read'), 'r')
  const stderr = `process ${process.pid} has it open for writing`
  t.match(await runCommand('encrypt log read --remove-source'), { code: 2, stderr })
  t.same([(await writer.stat()).nlink, (await reader.stat()).nlink], [1, 0])
})

t.test('extract -O does not append to the archive or to a key file', async (t) => {
  const { runCommand, path } = setUpFiles(t, { 'd/a': 'a' })
  await runCommand('encrypt d')
  for (const name of ['d.tar.ccr', 'key']) {
    const original = fs.readFileSync(path(name))
    await using output = await fs.promises.open(path(name), 'a')
    const result = await runCommand('extract d.tar.ccr -O', { stdio: ['ignore', output.fd, 'pipe'] })
    t.match(result, { code: 2, stderr: /also an input/ })
    t.same(fs.readFileSync(path(name)), original)
  }
})

t.test('rekey does not encrypt a protected key file to its own key', async (t) => {
  const { run, path } = setUpFiles(t, { password: 'correct horse' })
  await run('keygen --protect -o locked --key-password-file password'.split(' '))
  const original = fs.readFileSync(path('locked'))
  const result = await run(
    'rekey locked --password-file password --to ./locked --key-password-file password'.split(' '),
  )
  t.match(result, { code: 2, stderr: /encrypted to itself/ })
  t.same(fs.readFileSync(path('locked')), original)
})
