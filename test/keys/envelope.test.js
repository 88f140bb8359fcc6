import t from 'tap'
import { parseHeader } from '../../lib/format/header.js'
import { openMetadata, sealMetadata } from '../../lib/format/metadata.js'
import { decrypt, encrypt, generateKey, generateKeyPair } from '../../lib/index.js'
import { openEnvelope, withFileSecret } from '../../lib/keys/envelope.js'
import { createReadBackKey } from '../../lib/keys/random-keys.js'
import { matchArgumentError, createSeededBytes } from '../support/common.js'

t.test('a file key opens its own container without a key, and no other', async (t) => {
  const key = generateKey()
  const createHeader = async () => parseHeader(await encrypt('text', { key, metadata: { name: 'a' } }))
  const [header, otherHeader] = [await createHeader(), await createHeader()]
  const fileKey = await withFileSecret(header, { keys: [key] }, async (secret) => Buffer.from(secret.fileKey))
  for (const attempt of ['once', 'again'])
    t.same((await openEnvelope(header, { keys: [], fileKey })).metadata, { name: 'a' }, attempt)
  await t.rejects(openEnvelope(otherHeader, { keys: [], fileKey }), { code: 'HEADER_DAMAGED' })
})

t.test('a read-back key opens what it sealed, and nothing else that is sealed to its public key', async (t) => {
  for (const postQuantum of [false, true]) {
    const { publicKey, privateKey } = await generateKeyPair({ postQuantum })
    const key = createReadBackKey(publicKey)
    const containers = [await encrypt('0', { key }), await encrypt('1', { key })]
    for (const [index, container] of containers.entries()) {
      for (const reader of [key, privateKey]) t.equal(String(await decrypt(container, { key: reader })), `${index}`)
    }
    await t.rejects(decrypt(await encrypt('', { key: publicKey }), { key }), { code: 'WRONG_KEY' })
    key.destroy()
    await t.rejects(decrypt(containers[0], { key }), { code: 'INVALID_KEY' })
    t.equal(await publicKey.id(), await privateKey.id(), 'the public key is not destroyed')
    t.throws(() => createReadBackKey(privateKey), matchArgumentError('public'))
  }
})

t.test('metadata is padded to an even length, and to an odd one when it is revised', async (t) => {
  const createJson = (length) => JSON.stringify({ later: 'x'.repeat(length - 12) })
  for (const length of [12, 63, 64, 65, 65_471, 65_472, 65_507]) {
    for (const revised of [false, true]) {
      const sealed = await sealMetadata(createJson(length), createSeededBytes(32), { revised })
      t.same([sealed.length % 2, sealed.length <= 65_536], [Number(revised), true])
      t.equal(JSON.stringify(await openMetadata(sealed, createSeededBytes(32))), createJson(length))
    }
  }
  await t.rejects(sealMetadata(createJson(65_508), createSeededBytes(32), { revised: true }), { code: 'LIMIT' })
})
