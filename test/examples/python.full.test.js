import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { encrypt, generateKey, generateKeyPair, password, rekey } from '../../lib/index.js'
import { startProcess } from '../support/cli.js'
import {
  MINIMAL_ARGON2_COST,
  CIPHERS,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
} from '../support/common.js'
import { getFixturePath } from '../support/fixtures.js'
import { loadVectors, createPatternBytes } from '../support/vectors.js'

t.setTimeout(600_000)
const IS_WINDOWS = process.platform === 'win32'
const SCRIPT = fileURLToPath(new URL('../../examples/decrypt.py', import.meta.url))
const VENV = fileURLToPath(new URL('../../.tools/python', import.meta.url))
const PYTHON = join(VENV, IS_WINDOWS ? 'Scripts/python.exe' : 'bin/python')
const installMarker = join(VENV, 'installed-with-bcrypt.txt')

if (!existsSync(installMarker)) {
  rmSync(VENV, { recursive: true, force: true })
  const stdio = ['ignore', 2, 2]
  execFileSync(IS_WINDOWS ? 'python' : 'python3', ['-m', 'venv', VENV], { stdio })
  execFileSync(PYTHON, ['-m', 'pip', 'install', '--quiet', 'cryptography', 'pynacl', 'bcrypt'], { stdio })
  writeFileSync(installMarker, '')
}

const keyFile = join(createTempDirectory(t), 'key')

function runScript(input, { key, password, context, signers }) {
  if (key) writeFileSync(keyFile, `# a comment\r\n\r\n${key}\r\n`)
  if (signers) writeFileSync(`${keyFile}.pub`, signers)
  const args = [
    SCRIPT,
    ...(signers ? ['--signer', `${keyFile}.pub`] : []),
    key ? keyFile : '-',
    ...(context ? [context] : []),
  ]
  return startProcess(PYTHON, args, { input, env: { CHUNKCRYPT_PASSWORD: password, PYTHONUTF8: '1' } }).done
}

t.test('decrypt.py matches every frozen vector, including error codes', async (t) => {
  for (const vector of [...loadVectors(), ...loadVectors('vectors-v1-signed.json')]) {
    const { code, stderr, bytes } = await runScript(vector.bytes, vector)
    const expected = vector.error ? [1, vector.error] : [0, '']
    t.same(
      [code, stderr.replace(/^decrypt.py: (\w+): .+\s*$/, '$1'), bytes],
      [...expected, createPatternBytes(vector.size ?? bytes.length)],
      vector.name,
    )
  }
})

t.test('decrypt.py decrypts containers from encrypt() and rekey()', async (t) => {
  const [secret, { privateKey }] = [generateKey(), await generateKeyPair()]
  const readers = [{ key: secret.export() }, { key: privateKey.export() }, { password: 'cafe\u0301' }]
  const plain = createSeededBytes(MiB + 7)
  const context = 'Zeile ü'
  for (const [index, cipher] of CIPHERS.entries()) {
    const written = await encrypt(plain, { key: secret, cipher, context, metadata: { name: 'ü' } })
    const container = await rekey(written, {
      key: secret,
      context,
      add: [privateKey, password('café', MINIMAL_ARGON2_COST)],
    })
    const reader = { ...readers[index], context }
    const intact = await runScript(container, reader)
    t.same([intact.code, intact.stderr], [0, ''], cipher)
    assertSameBytes(t, intact.bytes, plain)
    const damaged = await runScript(flipBit(container, 200_000), reader)
    t.match(damaged, { code: 1, stderr: /CHUNK_DAMAGED/ })
    assertSameBytes(t, damaged.bytes, plain.subarray(0, 3 * 65_536), 'no byte of the damaged chunk is output')
  }
  const mistyped = secret.export().replace(/.$/, (last) => (last === 'Q' ? 'P' : 'Q'))
  t.match(await runScript('', { key: mistyped }), { code: 1, stderr: /^decrypt.py: INVALID_KEY: .*mistyped\.\s*$/ })
})

const PASSPHRASE = readFileSync(getFixturePath('foreign-keys/password.txt'), 'utf8').trim()

/** Runs the script detached, so that it has no terminal for a password prompt. */
function runWithKeyFile(path, name, password) {
  const env = { CHUNKCRYPT_PASSWORD: password, PYTHONUTF8: '1' }
  return startProcess(PYTHON, [SCRIPT, path], {
    input: readFileSync(getFixturePath(`foreign-keys/${name}.ccr`)),
    env,
    detached: true,
  }).done
}

t.test('decrypt.py opens containers with SSH, age and protected keys', async (t) => {
  for (const name of ['ssh', 'ssh-locked', 'age', 'protected']) {
    const { code, stdout, stderr } = await runWithKeyFile(getFixturePath(`foreign-keys/${name}`), name, PASSPHRASE)
    t.same([code, stdout, stderr], [0, `Opened by ${name}.\n`, ''])
  }
  const both = ['age', 'ssh']
    .map((name) => readFileSync(getFixturePath(`foreign-keys/${name}`), 'utf8').replaceAll('\n', '\r\n'))
    .join('')
  writeFileSync(keyFile, `\ufeff${both}`, 'utf16le')
  for (const name of ['age', 'ssh'])
    t.match(await runWithKeyFile(keyFile, name), { code: 0 }, 'UTF-16 with CRLF, as from PowerShell')
})

t.test('decrypt.py reports why a key is unusable', async (t) => {
  for (const [name, password, stderr] of [
    ['ssh-locked', 'wrong', /WRONG_KEY: .*passphrase is wrong/],
    ['protected', 'wrong', /WRONG_KEY/],
    ['protected', undefined, /Set CHUNKCRYPT_PASSWORD/],
    ['ssh-rsa', undefined, /only Ed25519/],
    ['ssh.pub', undefined, /not a secret or private key/],
    ['age-pq', undefined, /cannot use a post-quantum key/],
    ['absent', undefined, /Cannot read the key file/],
  ]) {
    t.match(
      await runWithKeyFile(getFixturePath(`foreign-keys/${name}`), 'ssh', password),
      { code: 1, stdout: /^$/, stderr },
      name,
    )
  }
})

t.test('decrypt.py prints the pip command when its packages are missing', async (t) => {
  const result = await startProcess(PYTHON, ['-S', SCRIPT, keyFile]).done
  t.match(result, { code: 1, stderr: /^decrypt.py: .*pip install cryptography pynacl bcrypt\s*$/ })
})

t.test('decrypt.py checks the recorded id only if --id is given', async (t) => {
  const directory = fileURLToPath(new URL('../fixtures/ids/', import.meta.url))
  for (const [name, args, expected] of [
    ['users/alice', [], { code: 0, stdout: /^recorded$/ }],
    ['users/alice', ['--id', 'users/alice'], { code: 0, stdout: /^recorded$/ }],
    ['users/alice', ['--id', 'users/bob'], { code: 1, stdout: /^$/, stderr: /WRONG_CONTEXT/ }],
    ['unrecorded', ['--id', 'users/bob'], { code: 0, stdout: /^unrecorded$/ }],
  ]) {
    const input = readFileSync(join(directory, 'store', `${name}.ccr`))
    t.match(await startProcess(PYTHON, [SCRIPT, ...args, join(directory, 'key')], { input }).done, expected)
  }
})
