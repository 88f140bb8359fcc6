import { readFileSync, writeFileSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import * as cc from '../../lib/index.js'
import {
  assertSameBytes,
  CIPHERS,
  createSeededBytes,
  createTempDirectory,
  flipBit,
  matchArgumentError,
  MiB,
  runTransform,
  splitBytes,
} from '../support/common.js'
import { editContainer, forgeChunk, SIGNER, OTHER_SIGNER } from '../support/signing.js'

const BAD_SIGNATURE = { code: 'BAD_SIGNATURE' }
const INVALID_KEY = { code: 'INVALID_KEY' }
const key = cc.generateKey()
const [signingKey, signers] = [cc.parseKey(SIGNER.privateKey), SIGNER.publicKey]
const plaintext = createSeededBytes(3 * 512 + 100)
const metadata = { name: 'a', modified: '2020-01-01T00:00:00.000Z', mode: 0o600, user: { owner: null } }
const sign = (data = plaintext, options) => cc.encrypt(data, { key, signingKey, chunkSize: 512, metadata, ...options })
const container = await sign()
const directory = createTempDirectory(t)
const [inputPath, outputPath] = [join(directory, 'in'), join(directory, 'out')]

const READERS = {
  decrypt: cc.decrypt,
  async stream(bytes, options) {
    const result = await runTransform(splitBytes(bytes, 100), cc.createDecryptStream(options))
    return result.error ? Promise.reject(result.error) : result.bytes
  },
  async file(bytes, options) {
    writeFileSync(inputPath, bytes)
    await cc.decryptFile(inputPath, outputPath, options)
    return readFileSync(outputPath)
  },
  async open(bytes, options) {
    await using file = await cc.open(bytes, options)
    return await file.read()
  },
  async frames(bytes, options) {
    const { headerSize, frameSize, open } = await cc.createFrameOpener(bytes, options)
    const frames = [...splitBytes(bytes.subarray(headerSize), frameSize)]
    return Buffer.concat(await Array.fromAsync(frames, async (frame, index) => (await open(index, frame)).data))
  },
}

t.test('every reader opens every cipher, at each chunk boundary', async (t) => {
  for (const cipher of CIPHERS) {
    for (const size of [0, 1, 511, 512, 513, 1024]) {
      const data = plaintext.subarray(0, size)
      const signed = await sign(data, { cipher })
      const info = await cc.inspect(signed)
      t.same([info.size, info.storedSize - info.headerSize], [size, size + 80 * (Math.floor(size / 512) + 1)])
      for (const [name, read] of Object.entries(READERS))
        assertSameBytes(t, await read(signed, { key, signers }), data, `${name}, ${cipher}, ${size} bytes`)
    }
  }
})

t.test('every reader refuses each forgery', async (t) => {
  const edit = (change) => editContainer(container, key, change)
  assertSameBytes(
    t,
    await cc.decrypt(await edit(() => {}), { key, signers }),
    plaintext,
    'resealing alone is no forgery',
  )
  let other, strangerSignature
  await editContainer(await sign(), key, (parts) => void (other = parts))
  const byStranger = await sign(plaintext, { signingKey: OTHER_SIGNER.privateKey })
  await editContainer(byStranger, key, ({ fields }) => void (strangerSignature = fields.signature))
  const forgeries = {
    unsigned: cc.encrypt(plaintext, { key }),
    'signed by a stranger': byStranger,
    "a stranger's file with the signer's public key": editContainer(byStranger, key, ({ fields }) => {
      fields.signature.key = other.fields.signature.key
    }),
    'a changed chunk': forgeChunk(container, key, 1),
    'a changed last chunk': forgeChunk(container, key, -1),
    'swapped frames': edit(({ frames }) => frames.splice(0, 2, frames[1], frames[0])),
    'a dropped frame': edit(({ frames }) => frames.splice(1, 1)),
    'a repeated frame': edit(({ frames }) => frames.unshift(frames[0])),
    "another file's frame": edit(({ frames }) => frames.splice(1, 1, other.frames[1])),
    "another file's metadata": edit(({ fields }) => Object.assign(fields, other.fields)),
    'an earlier end': edit(({ frames }) => frames.splice(1, 3, { ...frames[1], chunk: Buffer.alloc(0) })),
    'a later time': edit(({ fields }) => Object.assign(fields, { modified: '2030-01-01T00:00:00.000Z' })),
    'an added field': edit(({ fields }) => Object.assign(fields, { type: 'text/html' })),
    'a removed field': edit(({ fields }) => delete fields.mode),
    'an added import marker': edit(({ fields }) =>
      Object.assign(fields, { import: { id: 'a', directoryModes: [511] } }),
    ),
    "a stranger's signature": edit(({ fields }) => Object.assign(fields, { signature: strangerSignature })),
    'a malformed signature': edit(({ fields }) => Object.assign(fields, { signature: { key: [], value: 1 } })),
    'no metadata': edit(() => '{}'),
  }
  for (const [description, forgery] of Object.entries(forgeries)) {
    for (const [name, read] of Object.entries({ ...READERS, verify: cc.verify }))
      await t.rejects(read(await forgery, { key, signers }), BAD_SIGNATURE, `${description}: ${name}`)
  }
})

t.test('a value that serializes like the signed one reads as the signed one', async (t) => {
  const edited = await editContainer(container, key, ({ fields }) => JSON.stringify(fields).replace('null', '1e999'))
  t.strictSame((await cc.verify(edited, { key, signers })).metadata, metadata)
})

t.test('damage and truncation keep their own codes', async (t) => {
  await t.rejects(cc.decrypt(flipBit(container, container.length - 300), { key, signers }), { code: 'CHUNK_DAMAGED' })
  for (const [name, read] of Object.entries({ ...READERS, frames: cc.verify })) {
    for (const [length, code] of [
      [-1, 'END_DAMAGED'],
      [-100, 'END_DAMAGED'],
      [-101, 'TRUNCATED'],
      [-180, 'TRUNCATED'],
    ])
      await t.rejects(read(container.subarray(0, length), { key, signers }), { code }, `${name}, ${length}`)
  }
})

t.test('no byte of a forged chunk is released, and salvage keeps the others', async (t) => {
  const forgery = await forgeChunk(container, key, 1)
  const { bytes, error } = await runTransform([forgery], cc.createDecryptStream({ key, signers }))
  t.match(error, { ...BAD_SIGNATURE, index: 1, range: { start: 512, end: 1023 } })
  assertSameBytes(t, bytes, plaintext.subarray(0, 512))
  await using file = await cc.open(forgery, { key, signers })
  assertSameBytes(t, await file.read({ start: 1030 }), plaintext.subarray(1030))

  const options = { key, signers, salvage: true }
  const { damage } = await cc.decryptFile(forgery, outputPath, options)
  t.same([damage.first.code, damage.ranges, damage.missingFrom], ['BAD_SIGNATURE', [error.range], undefined])
  assertSameBytes(t, readFileSync(outputPath), Buffer.from(plaintext).fill(0, 512, 1024))
  t.match(await cc.decryptFile(await forgeChunk(container, key, -1), outputPath, options), {
    damage: { missingFrom: 1536 },
  })
  const absentPath = join(directory, 'absent')
  await t.rejects(cc.decryptFile(await cc.encrypt(plaintext, { key }), absentPath, options), BAD_SIGNATURE)
  t.notOk(existsSync(absentPath))
})

t.test('without signers, any signer is accepted, and inspect names it', async (t) => {
  assertSameBytes(t, await cc.decrypt(container, { key }), plaintext)
  await t.rejects(cc.decrypt(await forgeChunk(container, key, 0), { key }), BAD_SIGNATURE)
  t.match(await cc.inspect(container), { signed: true, signer: undefined })
  const info = await cc.inspect(container, { key })
  t.strictSame([`${info.signer.publicKey} signer`, info.metadata], [signers, metadata])
  await t.rejects(cc.inspect(container, { signers }), matchArgumentError('"signers" needs "key"'))
})

t.test('an option without a usable key is refused', async (t) => {
  const { publicKey } = await cc.generateKeyPair()
  for (const value of [undefined, null, [], [[]]]) {
    await t.rejects(cc.decrypt(container, { key, signers: value }), matchArgumentError('"signers" must hold'))
    await t.rejects(sign(plaintext, { signingKey: value }), matchArgumentError('"signingKey" must hold'))
  }
  for (const value of ['', '# nobody\n', publicKey, key]) {
    await t.rejects(cc.decrypt(container, { key, signers: value }), INVALID_KEY)
    await t.rejects(sign(plaintext, { signingKey: value }), INVALID_KEY)
  }
  for (const value of [signers, [signingKey, OTHER_SIGNER.privateKey]])
    await t.rejects(sign(plaintext, { signingKey: value }), INVALID_KEY)
  await t.rejects(cc.encrypt(plaintext, { key, signers }), INVALID_KEY)
  await t.rejects(sign(plaintext, { signers: OTHER_SIGNER.publicKey }), INVALID_KEY)
  const list = `\ufeff# team\r\n${publicKey.export()}\r\n${OTHER_SIGNER.publicKey}\r\nrestrict ${signers}\r\n`
  assertSameBytes(t, await cc.decrypt(container, { key, signers: list }), plaintext)
})

t.test('a rekey keeps the signature, and re-encrypting signs only what a known key signed', async (t) => {
  const to = cc.generateKey()
  assertSameBytes(t, await cc.decrypt(await cc.rekey(container, { key, to }), { key: to, signers }), plaintext)
  await t.rejects(cc.rekey(container, { key, to, signingKey }), matchArgumentError('needs "reencrypt"'))
  const reencrypt = (bytes, options) => cc.rekey(bytes, { key, reencrypt: true, ...options })
  await t.rejects(reencrypt(container), { ...INVALID_KEY, message: /would drop the signature/ })
  t.match(await cc.verify(await reencrypt(container, { signingKey }), { key, signers }), { metadata })
  await t.rejects(reencrypt(await cc.encrypt(plaintext, { key }), { signingKey }), BAD_SIGNATURE)
  await t.rejects(reencrypt(await forgeChunk(container, key, 1), { signingKey }), BAD_SIGNATURE)
  await t.rejects(reencrypt(container, { signingKey: OTHER_SIGNER.privateKey }), BAD_SIGNATURE)
  const rotated = await reencrypt(container, { signingKey: OTHER_SIGNER.privateKey, signers })
  assertSameBytes(t, await cc.decrypt(rotated, { key, signers: OTHER_SIGNER.publicKey }), plaintext)
  const repeated = await reencrypt(rotated, { signingKey: OTHER_SIGNER.privateKey, signers: [signers] })
  assertSameBytes(t, await cc.decrypt(repeated, { key, signers: OTHER_SIGNER.publicKey }), plaintext)
  await t.rejects(reencrypt(rotated, { signingKey, signers }), BAD_SIGNATURE)
})

t.test('workers sign and verify, and report a forgery', async (t) => {
  await using pool = cc.createPool({ threads: 2 })
  await pool.ready()
  const data = createSeededBytes(8 * MiB)
  const signed = await cc.encrypt(data, { key, signingKey, pool })
  const sealedBatchCount = pool.completed
  assertSameBytes(t, await cc.decrypt(signed, { key, signers, pool }), data)
  t.ok(sealedBatchCount > 0 && pool.completed > sealedBatchCount)
  assertSameBytes(t, await READERS.file(signed, { key, signers, pool }), data)
  const forgery = await editContainer(signed, key, ({ frames }) =>
    frames.slice(70, -1).map(({ chunk }) => chunk.fill(0)),
  )
  for (const read of [READERS.decrypt, READERS.file])
    await t.rejects(read(forgery, { key, signers, pool }), { ...BAD_SIGNATURE, index: 70 })
})
