import { inspect as inspectValue } from 'node:util'
import t from 'tap'
import { encodeKey } from '../../lib/keys/random-keys.js'
import {
  createVault,
  decrypt,
  encrypt,
  generateKey,
  generateKeyPair,
  inspect,
  parseKey,
  password,
  secretKey,
} from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import {
  matchArgumentError,
  matchOptionError,
  MINIMAL_ARGON2_COST,
  createSeededBytes,
  waitUntil,
} from '../support/common.js'
import { createLocalKeyService } from '../support/rekey/service.js'

const warnings = []
process.removeAllListeners('warning').on('warning', ({ code }) => warnings.push(code))

async function createKeysOfEachType(text) {
  const pairs = [await generateKeyPair(), await generateKeyPair({ postQuantum: true })]
  const shared = [generateKey(), password(text, MINIMAL_ARGON2_COST), createLocalKeyService().key]
  return [...shared.map((key) => ({ publicKey: key, privateKey: key })), ...pairs]
}
const [recipientKeys, unrelatedKeys] = [
  await createKeysOfEachType('our password'),
  await createKeysOfEachType('their password'),
]
const [{ privateKey: secret }, , , x25519Pair, xwingPair] = recipientKeys
const tryDecrypt = (container, key, context) => decrypt(container, { key, context }).then(String, ({ code }) => code)

t.test('only an X25519 slot combined with a post-quantum slot emits a warning', async (t) => {
  await encrypt('', { key: [xwingPair.publicKey, secret, recipientKeys[1].publicKey] })
  await new Promise(setImmediate)
  t.same(warnings, [])
  await encrypt('', { key: [xwingPair.publicKey, x25519Pair.publicKey] })
  await waitUntil(() => warnings.length > 0)
  t.same(warnings, ['CHUNKCRYPT_WEAKER_SLOT'])
})

t.test('each key type opens only its own containers', async (t) => {
  const all = await encrypt('text', { key: recipientKeys.map(({ publicKey }) => publicKey) })
  t.same(
    (await inspect(all)).slots.map(({ type }) => type),
    ['secret', 'password', 'service', 'x25519', 'xwing'],
  )
  for (const owner of recipientKeys) {
    const container = await encrypt('text', { key: owner.publicKey })
    for (const reader of [...recipientKeys, ...unrelatedKeys]) {
      t.equal(await tryDecrypt(container, reader.privateKey), reader === owner ? 'text' : 'WRONG_KEY')
    }
    t.equal(await tryDecrypt(all, [...unrelatedKeys.map(({ privateKey }) => privateKey), owner.privateKey]), 'text')
    const bound = await encrypt('text', { key: owner.publicKey, context: 'a' })
    t.equal(
      await tryDecrypt(bound, owner.privateKey, 'b'),
      owner.publicKey.type === 'password' ? 'WRONG_KEY' : 'WRONG_CONTEXT',
    )
  }
})

t.test('key pairs', async (t) => {
  for (const { publicKey, privateKey } of [x25519Pair, xwingPair]) {
    const container = await encrypt('text', { key: [privateKey, publicKey.export()] })
    t.same(
      (await inspect(container)).slots.map(({ keyId }) => keyId),
      [await publicKey.id()],
      'both halves share a slot',
    )
    t.equal(await tryDecrypt(container, privateKey.export()), 'text')
    t.equal((await parseKey(privateKey.export()).publicKey()).export(), publicKey.export())
    for (const key of [publicKey, [publicKey, generateKey()]]) {
      await t.rejects(decrypt(container, { key }), { code: 'WRONG_KEY', message: /takes the private key/ })
    }
  }
  for (const key of [encodeKey('ccpub', Buffer.alloc(32)), encodeKey('ccpubpq', Buffer.alloc(1216, 0xff))]) {
    await t.rejects(encrypt('', { key }), { code: 'INVALID_KEY' }, 'a degenerate public key')
  }
  await t.rejects(generateKeyPair({ postQuantum: 'false' }), matchArgumentError('"postQuantum"'))
})

t.test('passwords', async (t) => {
  const container = await encrypt('text', { key: password('cafe\u0301', { memory: 16, passes: 2 }) })
  t.equal(await tryDecrypt(container, password('café')), 'text')
  t.equal(await tryDecrypt(container, password('café ')), 'WRONG_KEY')
  for (const limits of [{ maxMemory: 8 }, { maxPasses: 1 }])
    t.equal(await tryDecrypt(container, password('café', limits)), 'LIMIT')
  const fivePasswords = [...'abcde'].map((text) => password(text, MINIMAL_ARGON2_COST))
  await t.rejects(encrypt('', { key: fivePasswords }), { code: 'LIMIT' })
  for (const text of ['', '\ud800', createSeededBytes(4)])
    t.throws(() => password(text), matchArgumentError(/"(text|password)" must be/))
  for (const options of [{ memory: 7 }, { passes: 17 }])
    t.throws(() => password('a', options), matchOptionError(options, RangeError))
})

t.test('the recipient limit is 255', async (t) => {
  const keys = Array.from({ length: 255 }, generateKey)
  t.equal(await tryDecrypt(await encrypt('text', { key: keys }), keys.at(-1)), 'text')
  await t.rejects(encrypt('', { key: [...keys, secret] }), { code: 'LIMIT' })
})

t.test('a destroyed key throws and seals nothing, even if destroyed during use', async (t) => {
  for (const { publicKey, privateKey } of await createKeysOfEachType('short-lived')) {
    const container = await encrypt('text', { key: publicKey })
    const pending = encrypt('text', { key: privateKey })
    privateKey.destroy()
    await t.rejects(pending, { code: 'INVALID_KEY' })
    t.equal(await tryDecrypt(container, privateKey), 'INVALID_KEY')
  }
  const bytes = createSeededBytes(32)
  const copied = secretKey(bytes)
  copied.destroy()
  t.same(bytes, createSeededBytes(32), "the caller's bytes are not zeroed")
})

t.test('printing shows no secret', async (t) => {
  const serializeFully = (value) =>
    inspectValue(value, { depth: null, showHidden: true, getters: true }) + JSON.stringify(value)
  for (const { privateKey } of recipientKeys) {
    t.equal(serializeFully(privateKey), `Key { type: '${privateKey.type}' }{"type":"${privateKey.type}"}`)
    t.equal(`${privateKey}`, `[chunkcrypt ${privateKey.type} key]`)
  }
  const text = secret.export()
  const vault = createVault({ store: memoryStore(), key: text, oldKeys: password('our password') })
  await vault.put('a', 'text')
  const invalidOptions = [
    { key: { text } },
    { key: [Buffer.from(text)] },
    { key: 'our password' },
    { key: secret, chunkSize: text },
  ]
  const errors = await Promise.all(invalidOptions.map((options) => encrypt('', options).catch((error) => error)))
  t.match(errors, [
    matchArgumentError('"key"'),
    matchArgumentError('"key"'),
    { code: 'INVALID_KEY' },
    matchArgumentError('"chunkSize"'),
  ])
  for (const value of [vault, await vault.open('a'), ...errors]) {
    t.notMatch(serializeFully(value), new RegExp(`${text.slice(6, 20)}|our password|Uint8Array\\(32\\)`, 'i'))
  }
})
