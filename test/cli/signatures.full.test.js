import fs from 'node:fs'
import t from 'tap'
import { createWorkspace, startProcess } from '../support/cli.js'
import { assertSameBytes, createSeededBytes, MiB } from '../support/common.js'
import { editContainer, forgeChunk, SIGNER, OTHER_SIGNER } from '../support/signing.js'

t.setTimeout(600_000)
const { run: runCli, path, key, directory } = createWorkspace(t)
const run = (command, options) => runCli([...command.split(' '), '-k', 'key'], options)
const runSshKeygen = (args, input) => startProcess('ssh-keygen', args, { cwd: directory, input }).done
const read = (name) => fs.readFileSync(path(name))
const write = (name, data) => fs.writeFileSync(path(name), data)
const plaintext = createSeededBytes(300_000)
write('host', SIGNER.privateKey)
write('host.pub', SIGNER.publicKey)
write('stranger', OTHER_SIGNER.privateKey)
write('a', plaintext)
fs.mkdirSync(path('d'))
write('d/big', plaintext)
write('d/small', 'text')
await run('encrypt a --sign host')

t.test('ssh-keygen verifies the signatures of a frame and of the metadata', async (t) => {
  const encodeStrings = (...fields) =>
    Buffer.concat(fields.flatMap((field) => [Buffer.of(0, 0, 0, field.length), Buffer.from(field)]))
  write('allowed', `host ${SIGNER.publicKey}\n`)
  async function verifyWithSsh(namespace, signature, ...messageParts) {
    const publicKey = Buffer.from(SIGNER.publicKey.split(' ')[1], 'base64')
    const fields = encodeStrings(publicKey, namespace, '', 'sha256', encodeStrings('ssh-ed25519', signature))
    const blob = Buffer.concat([Buffer.from('SSHSIG\0\0\0\x01'), fields])
    write('sig', `-----BEGIN SSH SIGNATURE-----\n${blob.toBase64()}\n-----END SSH SIGNATURE-----\n`)
    const args = ['-Y', 'verify', '-f', 'allowed', '-I', 'host', '-n', namespace, '-s', 'sig']
    return (await runSshKeygen(args, Buffer.concat(messageParts))).code
  }
  await editContainer(read('a.ccr'), key, async ({ binding, frames, fields: { signature, ...fields } }) => {
    const verifyFrame = (index, nonce) =>
      verifyWithSsh(
        'chunkcrypt-frame',
        frames[index].signature,
        binding,
        Buffer.from(nonce, 'hex'),
        frames[index].chunk,
      )
    t.equal(await verifyFrame(1, '000000000000000100000000'), 0)
    t.equal(await verifyFrame(4, '000000000000000400000001'), 0)
    t.not(await verifyFrame(4, '000000000000000400000000'), 0)
    const json = Buffer.from(JSON.stringify(fields))
    t.equal(await verifyWithSsh('chunkcrypt-metadata', Buffer.from(signature.value, 'base64'), binding, json), 0)
  })
})

t.test('pipes, ranges and large files are signed and verified', async (t) => {
  const large = createSeededBytes(40 * MiB)
  for (const env of [{}, { CHUNKCRYPT_NATIVE: '0' }]) {
    const { bytes } = await run('encrypt --sign host', { input: large, env })
    assertSameBytes(t, (await run('decrypt --signer host.pub', { input: bytes })).bytes, large)
    const result = await run('decrypt --signer host.pub', { input: await forgeChunk(bytes, key, 600), env })
    t.match(result, { code: 3, stderr: 'Chunk 600 does not match its signature' })
    assertSameBytes(t, result.bytes, large.subarray(0, 600 * 65_536))
  }
  const range = await runCli(['decrypt', 'a.ccr', '--range', '70000-', '-k', 'key', '--signer', SIGNER.publicKey])
  assertSameBytes(t, range.bytes, plaintext.subarray(70_000))
})

t.test('every command accepts the signer, and refuses any other before its output', async (t) => {
  const commands = [
    'decrypt x/d.ccr -o -',
    'decrypt x/d.ccr --range 0-9',
    'decrypt x/d.ccr --salvage -o -',
    'decrypt -R x -q -o out',
    'verify x/d.ccr',
    'verify -R x -q',
    'inspect x/d.ccr',
    'list x/d.ccr',
    'compare x/d.ccr',
    'extract x/d.ccr d/small -O',
    'extract x/d.ccr --salvage -C out',
    'rekey x/d.ccr --reencrypt --sign host',
  ]
  fs.mkdirSync(path('x'))
  for (const [flags, code] of [
    [' --sign host', 0],
    [' --sign stranger', 3],
    ['', 3],
  ]) {
    await run(`encrypt d --zstd -f -o x/d.ccr${flags}`)
    for (const command of commands) {
      fs.rmSync(path('out'), { recursive: true, force: true })
      fs.mkdirSync(path('out'))
      const result = await run(`${command} --signer host.pub`)
      t.equal(result.code, code, `${command} after encrypt${flags}: ${result.stderr}`)
      if (code !== 0) t.same([result.stdout, fs.readdirSync(path('out'))], ['', []])
    }
  }
  t.match(await run('serve x --port 0 --signer host.pub', { timeout: 30_000 }), { code: 3, stderr: 'is not signed' })
  const args = ['decrypt', 'x/d.ccr', '-k', 'key', '--signer', 'host.pub', '--exec', '--', 'touch', 'started']
  t.same([(await runCli(args)).code, fs.existsSync(path('started'))], [3, false])
})

t.test("a reader can forge neither an archive's index, nor its files, nor its time", async (t) => {
  await run('encrypt d --sign host --chunk-size 512')
  const archive = read('d.tar.ccr')
  write(
    'index.ccr',
    await editContainer(archive, key, ({ frames }) => {
      for (const { chunk } of frames.slice(590, -1)) chunk[0] ^= 1
    }),
  )
  t.match(await run('list index.ccr --signer host.pub'), { code: 3, stdout: /^$/ })
  write('file.ccr', await forgeChunk(archive, key, 100))
  t.match(await run('verify file.ccr --signer host.pub'), { code: 3, stderr: /forged[^]*51200-51711/ })
  fs.mkdirSync(path('salvaged'))
  t.match(await run('extract file.ccr --salvage -C salvaged --signer host.pub'), { code: 3 })
  t.same(fs.readdirSync(path('salvaged/d')), ['small'])

  fs.utimesSync(path('a'), 1, 1)
  await run('encrypt a -o old.ccr --sign host')
  t.match(await run('verify old.ccr --max-age 1d --signer host.pub'), { code: 1 })
  write('old.ccr', await editContainer(read('old.ccr'), key, ({ fields }) => (fields.modified = new Date())))
  t.match(await run('verify old.ccr --max-age 1d --signer host.pub'), { code: 3 })
})

t.test('inspect shows the signer as ssh-keygen does', async (t) => {
  const fingerprint = (await runSshKeygen(['-l', '-f', 'host.pub'])).stdout.split(' ')[1]
  t.match((await run('inspect a.ccr')).stdout, `signer   ${fingerprint}`)
  t.match(JSON.parse((await run('inspect a.ccr --json')).stdout), { signed: true, signer: { fingerprint } })
  t.match((await runCli(['inspect', 'a.ccr'])).stdout, 'signer   unknown')
  t.match(await runCli(['inspect', 'a.ccr', '--signer', 'host.pub']), { code: 2, stderr: '--signer needs a key' })
})

t.test('a signing key may have a passphrase, and is never imported', async (t) => {
  await runSshKeygen(['-t', 'ed25519', '-a', '1', '-N', 'phrase', '-f', 'd/locked'])
  write('passphrase', 'phrase')
  t.match(await run('import d tree --sign d/locked --key-password-file passphrase'), { code: 0 })
  t.notOk(fs.existsSync(path('tree/locked.ccr')))
  t.match(await run('verify -R tree --signer host.pub --signer d/locked.pub'), { code: 0 })
})

t.test('an archive does not contain its signing key, under any name', async (t) => {
  fs.mkdirSync(path('etc'))
  // More than 100 files enable the native reader.
  for (let index = 0; index < 150; index++) write(`etc/file${index}`, 'text')
  write('etc/key', SIGNER.privateKey)
  const listKeyNames = async () => String((await run('list etc.tar.ccr')).stdout).match(/etc\/(key|link)/g)
  t.match(await run('encrypt etc -q --sign etc/key'), { code: 0, stderr: '"etc/key" is the signing key' })
  t.equal(await listKeyNames(), null)
  fs.linkSync(path('etc/key'), path('etc/link'))
  t.match(await run('encrypt etc -q -f --sign etc/key'), { code: 0, stderr: 'is the signing key' })
  t.equal(await listKeyNames(), null)
  t.match(await run('encrypt etc -q -f --sign etc/key --exclude key --exclude link'), { code: 0, stderr: /^$/ })
  t.match(await run('encrypt etc -q -f --sign host'), { code: 0, stderr: '"etc/key" is the signing key' })
  t.equal(await listKeyNames(), null, 'copies of the key file are left out')
  t.match(await run('import etc etc-tree --sign host'), { code: 0, stderr: 'is a key file' })
  t.equal(fs.readdirSync(path('etc-tree')).length, 150)
  await startProcess('mkfifo', [path('key-pipe')]).done
  async function runWithPipedKey(command) {
    const [result] = await Promise.all([
      run(`${command} --sign key-pipe`),
      fs.promises.writeFile(path('key-pipe'), SIGNER.privateKey),
    ])
    return result
  }
  t.match(await runWithPipedKey('encrypt etc -q -f'), { code: 0, stderr: '"etc/key" is the signing key' })
  t.equal(await listKeyNames(), null, 'a key from a pipe is recognized too')
  t.match(await runWithPipedKey('import etc piped-tree'), { code: 0, stderr: 'is a key file' })
  t.equal(fs.readdirSync(path('piped-tree')).length, 150)
  await run('encrypt etc -f --sign stranger')
  t.same(await listKeyNames(), ['etc/key', 'etc/link'])
})

t.test('the signing key is not encrypted as one of several inputs, under any name', async (t) => {
  fs.mkdirSync(path('separate'))
  fs.symlinkSync('host', path('host-symlink'))
  write('host-copy', SIGNER.privateKey)
  for (const name of ['host', 'host-symlink', 'host-copy']) {
    const result = await run(`encrypt ${name} a --sign host -f -o separate`)
    t.match(result, { code: 2, stderr: `${name}: It is the signing key` })
    t.same(fs.readdirSync(path('separate')), ['a.ccr'])
  }
  t.match(await run('encrypt host --sign host -o separate'), { code: 0 }, 'a sole input is encrypted')
})

t.test('unusable flags are usage errors', async (t) => {
  write('empty', '# nobody\n')
  await runCli(['keygen', '--pair', '-o', 'pair']).then(({ stdout }) => write('pair.pub', stdout))
  for (const [command, stderr] of [
    ['verify a.ccr --signer empty', 'holds no key'],
    ['verify a.ccr --signer=', '--signer is empty'],
    ['verify a.ccr --signer host', 'takes public keys'],
    ['verify a.ccr --signer pair.pub', 'needs an ssh-ed25519 key'],
    ['encrypt a -o - --sign host.pub', '--sign takes'],
    ['encrypt a -o - --sign key', '--sign takes'],
    ['encrypt a -o - --sign host --sign stranger', '--sign takes one value'],
    ['encrypt a -o host -f --sign host', 'host'],
    ['rekey a.ccr --add pair.pub --sign host', '--sign needs --reencrypt'],
    ['rekey a.ccr --reencrypt', 'would drop the signature, so nothing was changed. Pass --sign.'],
  ]) {
    t.match(await run(command), { code: 2, stderr }, command)
  }
})
