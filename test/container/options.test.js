import t from 'tap'
import { serve, upload } from '../../lib/adapters/express/index.js'
import * as chunkcrypt from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { httpStore } from '../../lib/stores/http.js'
import { memoryStore } from '../../lib/stores/memory.js'

const { createVault, decrypt, encrypt, generateKey } = chunkcrypt
const key = generateKey()
const store = memoryStore()
const vault = createVault({ store, key })
await vault.put('a', 'text')
const container = await encrypt('text', { key })

t.test('an unknown option is rejected by name', async (t) => {
  const file = await vault.open('a')
  const calls = [
    ['contxt', (typo) => encrypt('a', { key, ...typo })],
    ['contxt', (typo) => chunkcrypt.createDecryptStream({ key, ...typo })],
    ['overwite', (typo) => chunkcrypt.encryptFile('missing', 'never', { key, ...typo })],
    ['keys', (typo) => chunkcrypt.inspect(container, typo)],
    ['reEncrypt', (typo) => chunkcrypt.rekey(container, { key, add: generateKey(), ...typo })],
    ['postquantum', (typo) => chunkcrypt.generateKeyPair(typo)],
    ['iterations', (typo) => chunkcrypt.password('a', typo)],
    ['workers', (typo) => chunkcrypt.createPool(typo)],
    ['bindId', (typo) => createVault({ store, key, ...typo })],
    ['context', (typo) => createVault({ store, key, ...typo })],
    ['keys', (typo) => vault.put('b', 'text', typo)],
    ['contxt', (typo) => vault.open('a', typo)],
    ['prefx', (typo) => vault.rekey(typo)],
    ['offset', (typo) => file.read(typo)],
    ['length', (typo) => file.createReadStream(typo)],
    ['permissions', (typo) => fileStore('never', typo)],
    ['header', (typo) => httpStore('http://127.0.0.1:1/', typo)],
  ]
  for (const [name, call] of calls) {
    await t.rejects(async () => call({ [name]: 1 }), { name: 'TypeError', message: `There is no option "${name}"` })
  }
})

t.test('one options object works for both writing and reading', async (t) => {
  const options = { key, cipher: 'aes-ctr', chunkSize: 512, metadata: { name: 'a' } }
  t.equal(String(await decrypt(await encrypt('text', options), options)), 'text')
})

t.test('a security option that is present but undefined is rejected', async (t) => {
  await t.rejects(vault.put('b', 'text', { key: undefined }), /"key" must be/)
  await t.rejects(vault.open('a', { key: undefined }), /"key" must be/)
  for (const create of [serve, upload]) t.throws(() => create(vault, { authorize: undefined }), /"authorize" must be/)
})

t.test('type errors name the invalid value', async (t) => {
  await t.rejects(encrypt('a', { key: Promise.resolve(key) }), /Await it/)
  for (const [field, value] of Object.entries({ body: Buffer.from('a'), modified: 0 })) {
    const read = async (...args) => ({ ...(await store.read(...args)), [field]: value })
    await t.rejects(createVault({ store: { read }, key }).open('a'), { message: `"${field}" must be` })
  }
})
