// Edited copies of the frozen key files, of every format.

import assert from 'node:assert/strict'
import * as fc from 'fast-check'
import t from 'tap'
import { parseKeys } from '../../lib/keys/parse.js'
import { readFixture } from '../support/fixtures.js'
import { allowErrorCodes, applyEdits, assertFuzzCases, generateEdits, runWithinLimits } from '../support/fuzz.js'

const SSH_PUBLIC_KEY = String(readFixture('foreign-keys/ssh.pub')).trim()

/** Returns the BEGIN line, the decoded body and the END line of a fixture. */
function splitPem(name) {
  const [, startLine, base64, endLine] = /^(.*\n)([^-]*)(-[^]*)$/.exec(String(readFixture(name)))
  return [startLine, Buffer.from(base64, 'base64'), endLine]
}

/** Returns the id of each key, or undefined if `text` is rejected. An SSH key is validated when its id is computed. */
const readKeyIds = (text) =>
  allowErrorCodes(['INVALID_KEY'], () => Promise.all(parseKeys(text, 'The text').map((key) => key.id())))

t.test('edited key text is rejected, or yields the original key if its format can detect a change', async (t) => {
  const checkedNames = ['keys/secret.key', 'keys/x25519.key', 'keys/xwing.pub', 'foreign-keys/age', 'foreign-keys/ssh']
  const otherNames = ['keys/hex.key', 'foreign-keys/ssh.pub', 'foreign-keys/ssh-rsa', 'foreign-keys/ssh-locked']
  const tokens = ['\n', '\r', ' ', '#', '"', '\\', '>', ',', '=', '1', 'q', 'A', '-----', 'expiry-time="1" ', 'pty ']
  const anyCase = fc.tuple(fc.constantFrom(...checkedNames, ...otherNames), generateEdits(tokens))
  await assertFuzzCases(t, anyCase, { runCount: 600 }, async ([name, edits]) => {
    const original = readFixture(name)
    const ids = await readKeyIds(String(applyEdits(original, edits)))
    if (!ids || !checkedNames.includes(name)) return
    // An edit can turn the comment that holds the public key into a line of its own.
    assert.deepEqual([...new Set(ids)], await readKeyIds(String(original)))
  })
})

t.test('an OpenSSH private key with edited fields is rejected, or yields the original key', async (t) => {
  const [startLine, bytes, endLine] = splitPem('foreign-keys/ssh')
  const expectedIds = await readKeyIds(String(readFixture('foreign-keys/ssh')))
  await assertFuzzCases(t, generateEdits(['\0\0\0\x06bcrypt', '\0\0\0\x20']), { runCount: 400 }, async (edits) => {
    const edited = applyEdits(bytes, edits).toString('base64')
    assert.deepEqual((await readKeyIds(`${startLine}${edited}\n${endLine}`)) ?? expectedIds, expectedIds)
  })
})

t.test('repetitive text up to the size limit is parsed within the limits', async (t) => {
  const units = [' ', '>', '"', '\\"', 'q\n', '\r', 'a,', 'ssh-', 'cckey1', '.', '-----BEGIN PRIVATE KEY-----']
  const anyCase = fc.record({
    prefix: fc.constantFrom('', 'cckey1', 'age1', 'command="', 'ssh-ed25519 ', '-----BEGIN PRIVATE KEY-----'),
    unit: fc.constantFrom(...units),
    length: fc.constantFrom(16_000, 1_000_000),
    suffix: fc.constantFrom('x', ` ${SSH_PUBLIC_KEY}`, `" ${SSH_PUBLIC_KEY}`, '-----END PRIVATE KEY-----'),
  })
  await assertFuzzCases(t, anyCase, { runCount: 20 }, ({ prefix, unit, length, suffix }) =>
    readKeyIds(prefix + ''.padEnd(length, unit) + suffix),
  )
  const paddedKeys = ' '.repeat(500_000) + `${'0f'.repeat(32)}\n`.repeat(8000)
  await runWithinLimits((text) => t.equal(parseKeys(text, 'The text').length, 8000), paddedKeys)
})

t.test('an OpenSSH private key with an excessive round count is rejected before its passphrase is used', async (t) => {
  const [startLine, bytes, endLine] = splitPem('foreign-keys/ssh-locked')
  // The name of the KDF is followed by two lengths, a 16-byte salt and the round count.
  bytes.writeUInt32BE(2 ** 24, bytes.indexOf('bcrypt') + 'bcrypt'.length + 24)
  const text = `${startLine}${bytes.toString('base64')}\n${endLine}`
  t.throws(() => parseKeys(text, 'The text'), { code: 'INVALID_KEY', message: /16777216 KDF rounds/ })
})
