import fs from 'node:fs'
import t from 'tap'
import { startProcess, createWorkspace } from '../support/cli.js'

t.setTimeout(300_000)

t.test('new keys from ssh-keygen and age-keygen work with every flag that takes a key', async (t) => {
  const { run, directory, path } = createWorkspace(t)
  const runProgram = (program, ...args) => startProcess(program, args, { cwd: directory }).done
  await runProgram('ssh-keygen', '-t', 'ed25519', '-N', '', '-C', 'ann@example.com', '-f', 'ann')
  await runProgram('ssh-keygen', '-t', 'ed25519', '-N', 'two words', '-f', 'bob')
  await runProgram('ssh-keygen', '-t', 'ecdsa', '-N', '', '-f', 'old')
  // Newer versions of age make a post-quantum key by default, which gets a warning beside an SSH key.
  const help = await runProgram('age-keygen', '-h')
  const x25519Args = /-pq\b/.test(help.stdout + help.stderr) ? ['-pq=false'] : []
  await runProgram('age-keygen', ...x25519Args, '-o', 'cy')
  const recipient = (await runProgram('age-keygen', '-y', 'cy')).stdout.trim()
  const readPublicKey = (name) => fs.readFileSync(path(`${name}.pub`), 'utf8')
  fs.writeFileSync(path('passphrase'), 'two words\r\n')
  fs.writeFileSync(path('authorized_keys'), `no-pty ${readPublicKey('ann')}\n${readPublicKey('bob')}`)
  const passwordArgs = ['--key-password-file', 'passphrase']
  const runDecrypt = (key, ...flags) => run(['decrypt', 'a.ccr', '-o', '-', '-k', key, ...flags], { detached: true })

  t.match(await run(['encrypt', '-o', 'a.ccr', '-r', 'authorized_keys', '-r', recipient], { input: 'text' }), {
    code: 0,
  })
  for (const key of ['ann', 'bob', 'cy'])
    t.match(await runDecrypt(key, ...passwordArgs), { code: 0, stdout: 'text' }, key)
  t.match(await runDecrypt('bob'), { code: 2, stderr: /no terminal.*--key-password-file/ })
  t.match(await runDecrypt('bob', '--key-password-file', 'key'), { code: 3, stderr: /"bob".*passphrase/ })

  const checkKeyAbsent = (key) => run(['inspect', 'a.ccr', '--fail-if-key', key, ...passwordArgs], { detached: true })
  t.match(await checkKeyAbsent(readPublicKey('ann').trim()), { code: 1 })
  const removalArgs = [
    'rekey',
    'a.ccr',
    '-k',
    'cy',
    '--remove',
    readPublicKey('ann').trim(),
    '--remove',
    'bob',
    ...passwordArgs,
  ]
  t.match(await run(removalArgs, { detached: true }), { code: 0 })
  t.match(await checkKeyAbsent('bob'), { code: 0 })
  t.match(await runDecrypt('ann'), { code: 3 })
  t.match(await run(['rekey', 'a.ccr', '-k', 'cy', '--add', 'ann.pub']), { code: 0 })
  t.match(await runDecrypt('ann'), { code: 0, stdout: 'text' })

  fs.appendFileSync(path('authorized_keys'), readPublicKey('old'))
  t.match(await run(['encrypt', 'key', '-r', 'authorized_keys']), { code: 2, stderr: /line 4, .*ECDSA/ })
  t.match(await run(['encrypt', 'key', '-r', 'bob']), { code: 2, stderr: /-r takes public keys/ })
  t.match(await run(['encrypt', 'bob', '-r', 'bob.pub', '--remove-source']), { code: 2, stderr: /opens the output/ })
  t.notOk(fs.existsSync(path('key.ccr')))
})

t.test('keygen --protect writes an ordinary container, which -k opens', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('password'), 'two words\n')
  const passwordArgs = ['--key-password-file', 'password']
  const { stdout: recipient } = await run(['keygen', '--pair', '--protect', '-o', 'private', ...passwordArgs])
  t.equal(fs.statSync(path('private')).mode & 0o777, 0o600)
  t.match(await run(['decrypt', 'private', '-o', '-', '--password-file', 'password']), { stdout: /^CCPRIV1/m })
  await run(['encrypt', '-o', 'a.ccr', '-r', recipient.trim()], { input: 'text' })
  t.match(await run(['decrypt', 'a.ccr', '-o', '-', '-k', 'private', ...passwordArgs]), { code: 0, stdout: 'text' })
  t.match(await run(['keygen', '--protect', ...passwordArgs]), { code: 2, stdout: /^$/ })
  t.match(await run(['keygen', '-o', 'bare', ...passwordArgs]), { code: 2, stderr: /needs --protect/ })
})
