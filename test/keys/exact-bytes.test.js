// Two different passwords or contexts never open the same container.
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import t from 'tap'
import { decrypt, encrypt, generateKey, password, rekey } from '../../lib/index.js'
import { matchArgumentError, MINIMAL_ARGON2_COST } from '../support/common.js'

/** Two words in CP1251, which are the same seven U+FFFD when read as UTF-8. */
const [WORD, OTHER_WORD] = ['f0eeece0f8eae0', 'f2f0e0e2f3f8ea'].map((digits) => Buffer.from(digits, 'hex'))
const createPassword = (text) => password(text, MINIMAL_ARGON2_COST)
const decryptText = async (container, options) => String(await decrypt(container, options))

t.test('a password with replaced invalid UTF-8 cannot encrypt', async (t) => {
  const expectedError = { code: 'INVALID_KEY', message: /not UTF-8.*allowReplacementCharacter/ }
  await t.rejects(encrypt('text', { key: createPassword(String(WORD)) }), expectedError)
  const key = generateKey()
  await t.rejects(rekey(await encrypt('text', { key }), { key, add: createPassword(String(WORD)) }), expectedError)
})

t.test('a container sealed with such a password opens with a warning, and can be rekeyed', async (t) => {
  const container = readFileSync(new URL('../fixtures/keys/lossy-password.ccr', import.meta.url))
  const key = createPassword(String(WORD))
  const warned = once(process, 'warning')
  t.equal(await decryptText(container, { key }), 'Opened by a lossy password.\n')
  t.match((await warned)[0], { code: 'CHUNKCRYPT_LOSSY_PASSWORD', message: /Rekey/ })
  const rekeyed = await rekey(container, { key, to: createPassword('ромашка') })
  t.equal(await decryptText(rekeyed, { key: createPassword('ромашка') }), 'Opened by a lossy password.\n')
  await t.rejects(decrypt(rekeyed, { key }), { code: 'WRONG_KEY' })
})

t.test('allowReplacementCharacter treats U+FFFD as an ordinary character', async (t) => {
  const key = password('a\ufffd', { ...MINIMAL_ARGON2_COST, allowReplacementCharacter: true })
  const container = await encrypt('text', { key })
  t.equal(await decryptText(container, { key }), 'text')
  await t.rejects(decrypt(container, { key: createPassword('a?') }), { code: 'WRONG_KEY' })
  t.throws(() => password('a', { allowReplacementCharacter: 'no' }), matchArgumentError('"allowReplacementCharacter"'))
})

t.test('a lone surrogate is rejected, because it would be encoded as U+FFFD', async (t) => {
  for (const text of ['a\ud800', '\udc00a']) {
    t.throws(() => createPassword(text), /lone surrogate/)
    await t.rejects(encrypt('', { key: generateKey(), context: text }), /lone surrogate/)
  }
})

t.test('a context is exactly its bytes, and may be an id that holds U+FFFD', async (t) => {
  const key = generateKey()
  const contexts = [WORD, OTHER_WORD, String(WORD)]
  for (const context of contexts) {
    const container = await encrypt('text', { key, context })
    for (const candidate of contexts) {
      const outcome = await decryptText(container, { key, context: candidate }).catch(({ code }) => code)
      t.equal(outcome, candidate === context ? 'text' : 'WRONG_CONTEXT')
    }
  }
})
