// Headers with a valid checksum, and metadata with a valid tag, so that the input reaches the parsers behind those checks.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import * as fc from 'fast-check'
import t from 'tap'
import { decrypt, encrypt, generateKey, inspect, open, password } from '../../lib/index.js'
import { createSeededBytes, MINIMAL_ARGON2_COST } from '../support/common.js'
import { allowErrorCodes, anyJsonValue, applyEdits, assertFuzzCases, generateEdits } from '../support/fuzz.js'
import { editContainer, SIGNER } from '../support/signing.js'

const HEADER_CODES = ['NOT_A_CONTAINER', 'TRUNCATED', 'UNSUPPORTED', 'HEADER_DAMAGED']
const key = generateKey()
const plaintext = createSeededBytes(512 + 40)

t.test('an edited header is rejected by each kind of key', async (t) => {
  const keys = [key, password('x', { ...MINIMAL_ARGON2_COST, maxMemory: 64, maxPasses: 2 }), SIGNER.privateKey]
  const container = await encrypt(plaintext, { key: keys, chunkSize: 512, metadata: { name: 'a' } })
  const { headerSize } = await inspect(container)
  // The fields end well before the padding does, so most edits are directed at a prefix.
  const anyCase = fc.tuple(generateEdits(), fc.constantFrom(60, 400, headerSize - 8), fc.nat(keys.length - 1))
  await assertFuzzCases(t, anyCase, { runCount: 400 }, async ([edits, prefixLength, keyIndex]) => {
    const edited = Buffer.from(container)
    applyEdits(container.subarray(0, prefixLength), edits).copy(edited, 0, 0, prefixLength)
    if (edited.equals(container)) return
    const declaredLength = edited.readUInt32BE(48)
    const checksumOffset = (declaredLength >= 100 && declaredLength <= edited.length ? declaredLength : headerSize) - 8
    createHash('sha256').update(edited.subarray(0, checksumOffset)).digest().copy(edited, checksumOffset, 0, 8)
    const codes = [...HEADER_CODES, 'WRONG_KEY', 'WRONG_CONTEXT', 'LIMIT']
    assert.equal(await allowErrorCodes(codes, () => decrypt(edited, { key: keys[keyIndex] })), undefined)
    await allowErrorCodes(HEADER_CODES, () => inspect(edited))
  })
})

t.test('edited metadata of a signed container yields the signed values or an error', async (t) => {
  const metadata = { name: 'a', mode: 0, user: { owner: null, list: [0] } }
  const container = await encrypt(plaintext, { key, signingKey: SIGNER.privateKey, chunkSize: 512, metadata })
  const anyJson = fc.oneof(
    anyJsonValue.map((value) => JSON.stringify(value)),
    fc.constantFrom('-0', '1e999', '"\\ud800"', '{"owner":1e999,"list":[-0]}', '{"toJSON":1}', '{"__proto__":null}'),
    fc.constantFrom(`${'['.repeat(15_000)}${']'.repeat(15_000)}`, `${'{"0":'.repeat(5000)}0${'}'.repeat(5000)}`),
  )
  const fieldName = fc.constantFrom(...'name type modified mode user import signature id __proto__ toJSON'.split(' '))
  const anyCase = fc.tuple(
    fc.array(fc.tuple(fieldName, anyJson), { maxLength: 2 }),
    fc.oneof(fc.constant([]), generateEdits(['"', '\\', '{', ' ', '=', '\xef\xbb\xbf'])),
  )
  await assertFuzzCases(t, anyCase, { runCount: 120 }, async ([addedFields, edits]) => {
    const edited = await editContainer(container, key, ({ fields }) => {
      // Of duplicate keys, JSON.parse takes the last.
      const addedJson = addedFields.map(([name, json]) => `,"${name}":${json}`).join('')
      return String(applyEdits(Buffer.from(`${JSON.stringify(fields).slice(0, -1)}${addedJson}}`), edits))
    })
    await allowErrorCodes(['HEADER_DAMAGED', 'BAD_SIGNATURE'], async () => {
      await using file = await open(edited, { key, signers: SIGNER.publicKey })
      assert.deepEqual(file.metadata, metadata)
      assert.deepEqual(await file.read(), plaintext)
    })
  })
})
