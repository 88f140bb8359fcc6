import t from 'tap'
import { decrypt, encrypt, password } from '../../lib/index.js'
import { runCli } from '../support/cli.js'
import { MINIMAL_ARGON2_COST, MiB, createSeededBytes, assertSameBytes } from '../support/common.js'

const WASM = { CHUNKCRYPT_NATIVE: '0' }

t.test('secretbox and Argon2 cross between the builds, workers included', async (t) => {
  const data = createSeededBytes(56 * MiB)
  const key = password('pass phrase', MINIMAL_ARGON2_COST)
  const container = await encrypt(data, { key, cipher: 'secretbox' })
  const opened = await runCli(['decrypt'], { input: container, env: { ...WASM, CHUNKCRYPT_PASSWORD: 'pass phrase' } })
  assertSameBytes(t, opened.bytes, data)
  t.equal(opened.stderr, '')

  const hexKey = '1f'.repeat(32)
  const sealed = await runCli(['encrypt', '--cipher', 'secretbox'], {
    input: data,
    env: { ...WASM, CHUNKCRYPT_KEY: hexKey },
  })
  assertSameBytes(t, await decrypt(sealed.bytes, { key: hexKey }), data)
})
