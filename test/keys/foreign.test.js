// The fixtures were made by ssh-keygen, age-keygen and `keygen --protect`, and are frozen with a container for each.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { inspect } from 'node:util'
import { bech32 } from '@scure/base'
import t from 'tap'
import { mayContainAnyKey } from '../../lib/container/key-file.js'
import { protectKeyText } from '../../lib/container/protected-key.js'
import { decrypt, encrypt, generateKeyPair, parseKey, password, readKeyFile } from '../../lib/index.js'
import { MINIMAL_ARGON2_COST, flipBit, createSeededBytes, createTempDirectory } from '../support/common.js'

const PASSWORD = 'sésame ouvre'
const getFixturePath = (name) => fileURLToPath(new URL(`../fixtures/foreign-keys/${name}`, import.meta.url))
const readFixture = (name) => readFileSync(getFixturePath(name), 'utf8')
const path = join(createTempDirectory(t), 'a.key')
const readKeyContent = (content, options) => (writeFileSync(path, content), readKeyFile(path, options))
const readKeyIds = async (content) => Promise.all((await readKeyContent(content)).map((key) => key.id()))

const SSH = readFixture('ssh.pub').trim()
const [, BLOB] = SSH.split(' ')
const SSH_ID = await parseKey(SSH).id()

t.test('each key opens its frozen container, and a new one for its public half', async (t) => {
  for (const name of ['ssh', 'ssh-locked', 'age', 'age-pq', 'protected']) {
    const [key] = await readKeyFile(getFixturePath(name), { password: PASSWORD })
    const [recipient] = await readKeyFile(getFixturePath(`${name}.pub`))
    t.equal(String(await decrypt(readFileSync(getFixturePath(`${name}.ccr`)), { key })), `Opened by ${name}.\n`)
    t.same([key.type, recipient.type, await key.id()], ['private', 'public', await recipient.id()])
    const sealed = await encrypt('new', { key: recipient.export() })
    t.equal(String(await decrypt(sealed, { key: key.export() })), 'new', 'their exported text is the same keys')
  }
})

t.test('a password is requested only when needed, and a wrong one is reported', async (t) => {
  const noPromptOptions = { password: () => t.fail('asked') }
  for (const name of ['ssh', 'age', 'ssh.pub'])
    t.equal((await readKeyFile(getFixturePath(name), noPromptOptions)).length, 1)
  await t.rejects(readKeyFile(getFixturePath('ssh-rsa'), noPromptOptions), {
    code: 'INVALID_KEY',
    message: /line 1, .* RSA/,
  })
  await t.rejects(readKeyFile(getFixturePath('ssh.ccr'), noPromptOptions), {
    code: 'INVALID_KEY',
    message: /is an encrypted file/,
  })

  const locked = await protectKeyText(readFixture('age'), password(PASSWORD, MINIMAL_ARGON2_COST))
  for (const content of [readFixture('ssh-locked'), locked]) {
    await t.rejects(readKeyContent(content), { code: 'INVALID_KEY', message: /protected by a password/ })
    await t.rejects(readKeyContent(content, { password: 'wrong' }), {
      code: 'WRONG_KEY',
      message: /a\.key.* does not open/,
    })
    t.equal((await readKeyContent(content, { password: async () => PASSWORD }))[0].type, 'private')
  }
  await t.rejects(readKeyContent(flipBit(locked, -1), { password: PASSWORD }), {
    code: 'INVALID_KEY',
    message: /damaged/,
  })
})

t.test('key parsing tolerates encoding and copy-and-paste artifacts', async (t) => {
  const encodings = {
    CRLF: (text) => text.replaceAll('\n', '\r\n'),
    'a byte order mark': (text) => `\ufeff${text}`,
    'UTF-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
    'blank lines and indents': (text) => `\n${text.replaceAll('\n', '  \n\n\t')}`,
    'no last line ending': (text) => text.trim(),
  }
  for (const name of ['ssh', 'ssh.pub', 'age', 'age.pub', 'age-pq', 'age-pq.pub']) {
    const ids = await readKeyIds(readFixture(name))
    for (const [encodingName, encode] of Object.entries(encodings))
      t.same(await readKeyIds(encode(readFixture(name))), ids, `${name}: ${encodingName}`)
  }
  const pem = readFixture('ssh').trim()
  const forms = [pem.replaceAll('\n', ' '), JSON.stringify(pem), pem.replace(/^/gm, '> '), `"${SSH}"`, `> ${SSH}`]
  for (const text of forms) t.same(await readKeyIds(text), [SSH_ID])
  const wrapped = readFixture('age-pq.pub').replace(/.{70}/g, '$&\n').toUpperCase()
  t.same(await readKeyIds(wrapped), await readKeyIds(readFixture('age-pq')))
})

t.test('an authorized_keys file yields every key, and no key that an option only quotes', async (t) => {
  const other = readFixture('ssh-locked.pub').trim()
  const lines = [
    '# the team',
    `ssh-ed25519\t${BLOB}`,
    `from="10.0.0.0/8",command="echo \\" ${other}",no-pty ssh-ed25519 ${BLOB} Jo's laptop #2`,
    other,
    readFixture('age.pub'),
  ]
  t.same(await readKeyIds(lines.join('\n')), [
    SSH_ID,
    SSH_ID,
    ...(await readKeyIds(other)),
    ...(await readKeyIds(readFixture('age'))),
  ])
})

t.test('a key that cannot be used is an error that names its line, and shows no secret', async (t) => {
  const encodeAgeKey = (prefix) => bech32.encode(prefix, bech32.toWords(createSeededBytes(33)), false)
  const pem = readFixture('ssh')
  const unusable = [
    [readFixture('ssh-rsa.pub'), /RSA/],
    [`no-pty ecdsa-sha2-nistp256 AAAAE2VjZHNh`, /ECDSA/],
    [`sk-ssh-ed25519@openssh.com AAAAGnNrLXNz me`, /security key/],
    [`ssh-ed25519-cert-v01@openssh.com AAAAIHNzaC1l`, /certificate/],
    [`cert-authority ${SSH}`, /certificate authority/],
    [`@revoked ${SSH}`, /revoked/],
    [encodeAgeKey('age1yubikey'), /age plugin/],
    [encodeAgeKey('age-plugin-yubikey-').toUpperCase(), /age plugin/],
    [`${SSH}${readFixture('ssh-locked.pub')}`, /several keys on one line/],
    [`${SSH}${readFixture('age.pub')}`, /several keys on one line/],
    [`${readFixture('age.pub').trim()}${SSH}`, /several keys on one line/],
    [`${pem.trim()}${SSH}`, /several keys on one line/],
    [`ssh-ed25519 ${BLOB.slice(0, -1)}`, /mistyped or truncated/],
    [`ssh-ed25519 ${BLOB.slice(0, 25)}${'A'.repeat(43)}`, /mistyped or truncated/],
    [SSH.toUpperCase(), /letter case/],
    [`ssh-ed25519\n${BLOB}`, /part of an SSH key/],
    [pem.split('\n').slice(0, 4).join('\n'), /truncated/],
    [pem.split('\n').toSpliced(4, 2).join('\n'), /damaged/],
    ['age-encryption.org/v1\n-> scrypt', /age -d/],
  ]
  for (const [text, reason] of unusable) {
    const error = await readKeyContent(`${SSH}\n\n${text}`).catch((error) => error)
    t.match(error, { code: 'INVALID_KEY', message: new RegExp(`line 3, .*${reason.source}`) }, reason.source)
    t.notMatch(inspect(error, { depth: null }), pem.split('\n')[3])
  }
})

t.test('a private key whose seed starts with a zero byte is parsed correctly', async (t) => {
  const key = await readKeyFile(getFixturePath('ssh-zero'))
  t.equal(await key[0].id(), await parseKey(readFixture('ssh-zero.pub')).id())
})

t.test('a key file that matches a recipient is detected without its password', async (t) => {
  const { publicKey: unrelatedKey } = await generateKeyPair()
  for (const name of ['ssh', 'ssh-locked', 'age', 'protected']) {
    const recipients = await readKeyFile(getFixturePath(`${name}.pub`))
    t.equal(await mayContainAnyKey(getFixturePath(name), recipients), true, name)
    t.equal(await mayContainAnyKey(getFixturePath(name), [unrelatedKey]), name === 'protected')
    for (const extension of ['pub', 'ccr'])
      t.equal(await mayContainAnyKey(getFixturePath(`${name}.${extension}`), recipients), false)
  }
})
