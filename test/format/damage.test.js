import * as fc from 'fast-check'
import t from 'tap'
import { decrypt, encrypt, generateKey, inspect, open, verify } from '../../lib/index.js'
import { CIPHERS, flipBit, createSeededBytes } from '../support/common.js'
import { createDamageChecks } from '../support/damage-sweep.js'
import { getFuzzSettings } from '../support/seeded.js'

const key = generateKey()
const data = createSeededBytes(512 + 40)

for (const cipher of CIPHERS) {
  t.test(`${cipher}: a sample of the full suite's bit flips and truncations`, async (t) => {
    const checks = await createDamageChecks(cipher)
    await t.resolves(
      fc.assert(
        fc.asyncProperty(fc.constantFrom(...checks), (check) => check()),
        getFuzzSettings(150),
      ),
    )
  })
}

t.test('a damage error names its chunk and range, and other ranges stay readable', async (t) => {
  const plaintext = createSeededBytes(5000)
  const container = await encrypt(plaintext, { key, chunkSize: 1000 })
  const { headerSize } = await inspect(container)
  const corrupted = [1, 2, 4].reduce((bytes, index) => flipBit(bytes, headerSize + index * 1016), container)
  const expected = { code: 'CHUNK_DAMAGED', index: 1, range: { start: 1000, end: 1999 }, message: /1000-1999/ }
  await t.rejects(decrypt(corrupted, { key }), expected)
  const error = await verify(corrupted, { key }).catch((error) => error)
  t.same(error.damaged, [
    { start: 1000, end: 2999 },
    { start: 4000, end: 4999 },
  ])
  const file = await open(corrupted, { key })
  t.same(await file.read({ start: 3000, end: 3999 }), plaintext.subarray(3000, 4000))
  await t.rejects(file.read({ start: 999, end: 1000 }), expected)
})

t.test('NOT_A_CONTAINER names the likely cause', async (t) => {
  const container = await encrypt(data, { key })
  const text = container.toString('latin1')
  const cases = [
    [Buffer.from(text.replaceAll('\r\n', '\n'), 'latin1'), /text-mode/],
    [Buffer.from(text.replaceAll('\n', '\r\n'), 'latin1'), /text-mode/],
    [Buffer.from(text.replace(/\r?\n/g, '\r\n'), 'latin1'), /text-mode/],
    [Buffer.from(`\ufeff${text.replace('\x89', 'ë')}`, 'utf16le'), /PowerShell/],
    [Buffer.from(container.toString('utf8')), /PowerShell/],
    [Buffer.from(text.replace('\x89', '?'), 'latin1'), /PowerShell/],
    [Buffer.from(container.toString('base64')), /base64/],
    [Buffer.from('age-encryption.org/v1\n-> X25519'), /age file/],
    [Buffer.from('RCLONE\0\0 and a nonce'), /rclone/],
    [Buffer.from('<!DOCTYPE html>'), /web page/],
    [Buffer.alloc(0), /empty/],
  ]
  for (const [bytes, message] of cases) await t.rejects(decrypt(bytes, { key }), { code: 'NOT_A_CONTAINER', message })
})
