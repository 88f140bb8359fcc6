// Usage errors that could cause the loss of a key or a backup.
import fs from 'node:fs'
import t from 'tap'
import { createWorkspace } from '../support/cli.js'

t.setTimeout(300_000)
t.jobs = 2

async function setUp(t) {
  const testWorkspace = createWorkspace(t)
  fs.writeFileSync(testWorkspace.path('a'), 'data')
  fs.writeFileSync(
    testWorkspace.path('public'),
    (await testWorkspace.run(['keygen', '--pair', '-o', 'private'])).stdout,
  )
  return { ...testWorkspace, fileExists: (name) => fs.existsSync(testWorkspace.path(name)) }
}

t.test('--remove-source keeps the key that opens the output, though no flag names it', async (t) => {
  const { run, fileExists, key } = await setUp(t)
  const expectedRejection = { code: 2, stderr: /opens the output/ }
  t.match(await run(['encrypt', 'private', 'a', '-r', 'public', '--remove-source']), expectedRejection)
  t.match(
    await run(['encrypt', 'key', '--remove-source'], { env: { CHUNKCRYPT_KEY: key.export() } }),
    expectedRejection,
  )
  t.same(['private', 'key', 'a'].map(fileExists), [true, true, false])
  t.match(await run(['encrypt', 'key', '-r', 'public', '--remove-source']), { code: 0 }, 'another key is only data')
})

t.test('encrypt neither removes nor replaces the file of its password, though no flag names it', async (t) => {
  const { run, path, fileExists } = await setUp(t)
  const env = { CHUNKCRYPT_PASSWORD: 'generated password' }
  const passwordFileText = `${env.CHUNKCRYPT_PASSWORD}\r\n`
  for (const name of ['password', 'copy']) fs.writeFileSync(path(name), passwordFileText)
  const expectedRejection = { code: 2, stderr: /key file/ }
  t.match(await run('encrypt copy --password-file password --remove-source'.split(' ')), expectedRejection)
  t.match(await run('encrypt a -f -o password'.split(' '), { env }), expectedRejection)
  t.match(await run('encrypt password a --remove-source'.split(' '), { env }), expectedRejection)
  t.same(['copy', 'a', 'a.ccr'].map(fileExists), [true, false, true])
  t.equal(fs.readFileSync(path('password'), 'utf8'), passwordFileText)
})

t.test('a second -o or -C is rejected, unless it repeats the first', async (t) => {
  const { run, path, fileExists } = await setUp(t)
  fs.mkdirSync(path('tree'))
  for (const name of ['x', 'y']) fs.writeFileSync(path(`tree/${name}`), name)
  t.match(await run('encrypt tree -k key -o tree.ccr -o tree.ccr'.split(' ')), { code: 0 })
  for (const line of [
    'keygen -o first -o second',
    'encrypt a -k key -o first --output second',
    'decrypt tree.ccr -k key -o first -o second',
    'extract tree.ccr -k key -f -C first tree/x -C second tree/y',
    'compare tree.ccr -k key -C first -C .',
  ]) {
    t.match(await run(line.split(' ')), { code: 2, stderr: /takes one value/ }, line)
  }
  t.same(['first', 'second'].filter(fileExists), [])
})

t.test('import does not report a container that lacks a key as up to date', async (t) => {
  const { run, path } = await setUp(t)
  fs.mkdirSync(path('tree'))
  fs.renameSync(path('a'), path('tree/a'))
  const command = ['import', 'tree', 'data', '-k', 'key']
  await run(command)
  t.match(await run([...command, '-r', 'public']), { code: 1, stderr: /lacks one of the keys/ })
  t.match(await run([...command, '-r', 'public', '-f']), { code: 0, stdout: /^1 imported/ })
  t.match(await run([...command, '-r', 'public']), { code: 0, stdout: /1 up to date/ })
  t.match(await run(['decrypt', 'data/a.ccr', '-k', 'private', '-o', '-']), { code: 0, stdout: 'data' })
})

t.test('keys and passwords in the wrong argument are rejected', async (t) => {
  const { run, fileExists } = await setUp(t)
  for (const file of ['private', 'key']) {
    t.match(await run(['encrypt', 'a', '-r', file]), { code: 2, stderr: /-r takes public keys/ })
  }
  const sharedStdinResult = await run(['encrypt', '--password-file', '/dev/stdin', '-o', 'a.ccr'], {
    input: 'pw\ndata\n',
  })
  t.match(sharedStdinResult, { code: 2, stderr: /both the key and the data/ })
  const inlinePasswordResult = await run(['encrypt', 'a', '-p', 'hunter2'])
  t.match(inlinePasswordResult, { code: 2, stderr: /-p takes no value/ })
  t.notMatch(inlinePasswordResult.stderr, /hunter2/)
  t.notOk(fileExists('a.ccr'))
  t.match(await run(['keygen', '-o', 'key']), { code: 1, stderr: /is lost with it/ })
})

t.test('blank lines in a password file produce a warning', async (t) => {
  const { run, path } = await setUp(t)
  fs.writeFileSync(path('password'), 'hush\n\n')
  t.match(await run(['encrypt', 'a', '--password-file', 'password']), { code: 0, stderr: /extra lines/ })
})

t.test('a flag of age or tar produces a hint with the equivalent flag', async (t) => {
  const { run } = await setUp(t)
  t.match(await run(['decrypt', '-i', 'key', 'a.ccr']), { code: 2, stderr: /'-i'\nA key file is given with -k/ })
  t.match(await run(['encrypt', '-R', 'public', 'a']), { code: 2, stderr: /public keys is given with -r/ })
  t.match(await run(['encrypt', '-z', 'a']), { code: 2, stderr: /--compress/ })
})

t.test('the error for a damaged header suggests --salvage', async (t) => {
  const { run, path } = await setUp(t)
  await run(['encrypt', 'a', '-k', 'key'])
  fs.writeFileSync(path('a.ccr'), fs.readFileSync(path('a.ccr')).fill(1, 500, 504))
  const command = ['decrypt', 'a.ccr', '-k', 'key', '-o', '-']
  t.match(await run(command), { code: 4, stdout: /^$/, stderr: /padding.*--salvage/ })
  t.match(await run([...command, '--salvage']), { code: 4, stdout: 'data' })
})
