// Input that is well formed, but would overflow the stack or block the thread.

import { generateKeyPairSync } from 'node:crypto'
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { getPkcs8Cost } from '../../lib/crypto/node/ssh-ciphers.js'
import { decrypt, generateKey, readKeyFile, rekey } from '../../lib/index.js'
import { createEnvelope } from '../../lib/keys/envelope.js'
import { createTempDirectory } from '../support/common.js'

t.test('metadata that is nested too deeply to serialize is refused when it is opened', async (t) => {
  const key = generateKey()
  // With an integer key, V8 serializes recursively.
  const userJson = `${'{"0":'.repeat(10_000)}1${'}'.repeat(10_000)}`
  const settings = { keys: [key], cipher: 'aes-gcm', chunkSize: 65536, metadataJson: `{"user":${userJson}}` }
  const container = Buffer.concat([(await createEnvelope(settings, 0)).header, Buffer.alloc(16)])
  const expected = { code: 'HEADER_DAMAGED', message: /metadata/ }
  await t.rejects(rekey(container, { key, add: generateKey() }), expected)
  await t.rejects(decrypt(container, { key }), expected)
})

t.test('a PKCS #8 key with an excessive KDF cost is refused', async (t) => {
  const options = { type: 'pkcs8', format: 'der', cipher: 'aes-128-cbc', passphrase: 'text' }
  const der = generateKeyPairSync('ed25519').privateKey.export(options)
  t.equal(getPkcs8Cost(der), 2048)
  const path = join(createTempDirectory(t), 'key')
  const readDer = (bytes) => {
    const label = 'ENCRYPTED PRIVATE KEY-----'
    fs.writeFileSync(path, `-----BEGIN ${label}\n${bytes.toBase64()}\n-----END ${label}\n`)
    return readKeyFile(path, { password: 'text' })
  }
  t.equal((await readDer(der)).length, 1)
  // Takes two bytes from the salt for the count, so that every enclosing length stays valid.
  const countOffset = der.lastIndexOf('02020800', 60, 'hex')
  const saltLengthOffset = der.indexOf('2a864886f70d01050c', 'hex') + 12
  der[saltLengthOffset] -= 2
  der.write('02047fffffff', countOffset - 2, 'hex')
  await t.rejects(readDer(der), { code: 'INVALID_KEY', message: /2147483647 KDF rounds/ })
  const scryptParameters = Uint8Array.fromHex('301b06092b06010401da47040b300e040002024000020108020300ffff')
  t.equal(getPkcs8Cost(scryptParameters), 16384 * 8 * 65535)
})
