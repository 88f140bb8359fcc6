// Private keys from the real ssh-keygen and from OpenSSL, in each of their formats.
import { generateKeyPairSync } from 'node:crypto'
import fs from 'node:fs'
import t from 'tap'
import { mayContainAnyKey } from '../../lib/container/key-file.js'
import { protectKeyText } from '../../lib/container/protected-key.js'
import { decrypt, encrypt, generateKey, parseKey, password, readKeyFile } from '../../lib/index.js'
import { encodeSshPublicKey } from '../../lib/format/ssh-public-key.js'
import { getSshIdentity, getSshKeyPair } from '../../lib/keys/ssh-identity.js'
import { createWorkspace, startProcess } from '../support/cli.js'
import { flipBit, MINIMAL_ARGON2_COST } from '../support/common.js'

t.setTimeout(300_000)
const PASSPHRASE = 'sésame ouvre'
const { run, directory, path } = createWorkspace(t)
const runProgram = async (program, ...args) => (await startProcess(program, args, { cwd: directory }).done).stdout
const generateSshKey = (name, passphrase, ...args) =>
  runProgram('ssh-keygen', '-t', 'ed25519', '-a', '1', '-C', 'Zoë at work', '-N', passphrase, '-f', name, ...args)
const readText = (name) => fs.readFileSync(path(name), 'utf8')
fs.writeFileSync(path('passphrase'), PASSPHRASE)

const pkcs8Pair = generateKeyPairSync('ed25519')
const pkcs8PublicKey = Buffer.from(pkcs8Pair.publicKey.export({ format: 'jwk' }).x, 'base64url')
const pkcs8Recipient = `ssh-ed25519 ${encodeSshPublicKey(pkcs8PublicKey).toBase64()}`
const exportPkcs8 = (options) => pkcs8Pair.privateKey.export({ type: 'pkcs8', format: 'pem', ...options })
fs.writeFileSync(path('pkcs8-locked'), exportPkcs8({ cipher: 'aes-128-cbc', passphrase: PASSPHRASE }))

t.test('a key opens under every cipher of ssh-keygen, and rejects an incorrect passphrase', async (t) => {
  const ciphers = (await runProgram('ssh', '-Q', 'cipher')).trim().split('\n')
  t.ok(ciphers.includes('chacha20-poly1305@openssh.com'))
  for (const cipher of ciphers) {
    await generateSshKey(cipher, PASSPHRASE, '-Z', cipher)
    const [key] = await readKeyFile(path(cipher), { password: PASSPHRASE })
    const container = await encrypt(cipher, { key: readText(`${cipher}.pub`) })
    t.equal(String(await decrypt(container, { key })), cipher)
    const { fingerprint, comment } = await getSshIdentity(key)
    t.equal(`256 ${fingerprint} ${comment} (ED25519)\n`, await runProgram('ssh-keygen', '-lf', `${cipher}.pub`))
    fs.writeFileSync(path('exported'), `${key.export()}\n`, { mode: 0o600 })
    t.equal(await runProgram('ssh-keygen', '-yf', 'exported'), readText(`${cipher}.pub`), 'ssh-keygen reads the export')
    await t.rejects(readKeyFile(path(cipher), { password: 'incorrect' }), { code: 'WRONG_KEY' })
  }
})

t.test('PKCS #8 opens in version 1, in version 2 and encrypted', async (t) => {
  const seed = Buffer.from(pkcs8Pair.privateKey.export({ format: 'jwk' }).d, 'base64url')
  const version2 = `3051020101300506032b657004220420${seed.toHex()}812100${pkcs8PublicKey.toHex()}`
  fs.writeFileSync(path('pkcs8'), exportPkcs8())
  fs.writeFileSync(path('pkcs8-v2'), exportPkcs8().replace(/\n.*/, `\n${Uint8Array.fromHex(version2).toBase64()}`))
  const container = await encrypt('text', { key: pkcs8Recipient })
  for (const name of ['pkcs8', 'pkcs8-v2', 'pkcs8-locked']) {
    const [key] = await readKeyFile(path(name), { password: PASSPHRASE })
    t.equal(String(await decrypt(container, { key })), 'text', name)
    t.equal(`${key.export()}\n`, exportPkcs8())
    t.same(await getSshKeyPair(key), { seed: new Uint8Array(seed), publicKey: new Uint8Array(pkcs8PublicKey) })
    t.equal(await mayContainAnyKey(path(name), [parseKey(pkcs8Recipient)]), true)
  }
  await t.rejects(readKeyFile(path('pkcs8-locked'), { password: 'incorrect' }), { code: 'WRONG_KEY' })
  const otherKey = generateKeyPairSync('x25519').privateKey.export({ type: 'pkcs8', format: 'pem' })
  t.throws(() => parseKey(otherKey), { code: 'INVALID_KEY', message: /another algorithm than Ed25519/ })
})

t.test('a flipped bit in a key file is an error, or leaves the key unchanged', async (t) => {
  await generateSshKey('original', '')
  const [header, ...lines] = readText('original').trim().split('\n')
  const footer = lines.pop()
  const bytes = Buffer.from(lines.join(''), 'base64')
  const results = new Set()
  for (let offset = 0; offset < bytes.length; offset++) {
    fs.writeFileSync(path('damaged'), [header, flipBit(bytes, offset).toBase64(), footer].join('\n'))
    results.add(
      await readKeyFile(path('damaged')).then(
        ([key]) => key.id(),
        ({ code }) => code,
      ),
    )
  }
  t.same(results, new Set(['INVALID_KEY', await parseKey(readText('original.pub')).id()]))
})

t.test('a passphrase is requested only for a key that a container needs', async (t) => {
  await Promise.all([
    generateSshKey('plain', ''),
    generateSshKey('locked', PASSPHRASE),
    generateSshKey('other', 'another'),
  ])
  const protectedKey = generateKey()
  fs.writeFileSync(
    path('protected'),
    await protectKeyText(protectedKey.export(), password(PASSPHRASE, MINIMAL_ARGON2_COST)),
  )
  // A detached process has no terminal, so a prompt fails with exit code 2.
  const runDetached = (line) => run(line.split(' '), { detached: true, input: 'text' })
  const lockedKeys = '-k other -k pkcs8-locked -k protected -k locked'
  t.match(await runDetached('encrypt -o both.ccr -k locked -k other -r plain.pub'), { code: 0 })
  t.match(await runDetached(`verify both.ccr ${lockedKeys} -k plain`), { code: 0 })
  t.match(await runDetached('verify both.ccr -k locked'), { code: 2, stderr: /no terminal/ })
  t.match(await runDetached(`verify both.ccr ${lockedKeys} --key-password-file passphrase`), { code: 0 })
  t.match(await runDetached('rekey both.ccr -k plain --remove locked'), { code: 0 })
  t.match(await runDetached('verify both.ccr -k locked'), { code: 3, stderr: /Wrong key/ })
  t.match(await runDetached('verify both.ccr -k other --key-password-file passphrase'), {
    code: 3,
    stderr: /"other".*passphrase/,
  })

  t.match(await runDetached('encrypt -o protected.ccr -k protected'), { code: 2, stderr: /no terminal/ })
  fs.mkdirSync(path('tree'))
  fs.writeFileSync(path('tree/a.ccr'), await encrypt('text', { key: protectedKey }))
  fs.writeFileSync(path('tree/b.ccr'), await encrypt('text', { key: pkcs8Recipient }))
  t.match(await runDetached(`verify -R tree ${lockedKeys} --key-password-file passphrase`), { code: 0 })
  t.match(
    await runDetached('serve tree -f --port 0 -k locked'),
    { code: 2, stderr: /no terminal/ },
    'serve prompts at once',
  )
  t.match(await runDetached('import tree copy -k other --key-password-file passphrase'), {
    code: 3,
    stderr: /passphrase/,
  })
  t.match(await runDetached('encrypt key -k locked --remove-source'), { code: 2, stderr: /no terminal/ })
  t.notOk(fs.existsSync(path('key.ccr')))
  t.match(await runDetached('verify -R tree -k protected'), { code: 2, stderr: /no terminal/ })
})
