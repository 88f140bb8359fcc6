// Records every key that is passed to node:crypto, and checks that it is zeroed when the operation ends.
import crypto from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { join } from 'node:path'
import t from 'tap'
import * as chunkcrypt from '../../lib/index.js'
import { flipBit, MiB, createSeededBytes, createTempDirectory, runTransform } from '../support/common.js'

const observedKeys = new Set()
for (const name of ['createCipheriv', 'createDecipheriv', 'createHmac', 'hkdfSync']) {
  const original = crypto[name]
  crypto[name] = (algorithm, key, ...args) => {
    observedKeys.add(key)
    return original(algorithm, key, ...args)
  }
}

const data = createSeededBytes(MiB)
const key = chunkcrypt.generateKey().export()
const directory = createTempDirectory(t)
const [plaintextPath, containerPath, outputPath] = ['plain', 'sealed', 'opened'].map((name) => join(directory, name))
writeFileSync(plaintextPath, data)
syncBuiltinESMExports()

for (const cipher of ['aes-gcm', 'aes-ctr']) {
  const options = { key, cipher, metadata: { name: 'a' } }
  const container = await chunkcrypt.encrypt(data, options)
  const damaged = flipBit(container, 500_000)
  const jobs = {
    encrypt: () => chunkcrypt.encrypt(data, options),
    decrypt: () => chunkcrypt.decrypt(container, { key }),
    'decrypt, with damaged input': () => chunkcrypt.decrypt(damaged, { key }).catch(() => {}),
    'an encrypting stream': () => runTransform([data], chunkcrypt.createEncryptStream(options)),
    'a decrypting stream': () => runTransform([container], chunkcrypt.createDecryptStream({ key })),
    'a decrypting stream, with damaged input': () => runTransform([damaged], chunkcrypt.createDecryptStream({ key })),
    encryptFile: () => chunkcrypt.encryptFile(plaintextPath, containerPath, options),
    decryptFile: () => chunkcrypt.decryptFile(containerPath, outputPath, { key }),
    verify: () => chunkcrypt.verify(containerPath, { key }),
    inspect: () => chunkcrypt.inspect(containerPath, { key }),
    'open and close': async () => (await chunkcrypt.open(containerPath, { key })).close(),
    'a frame opener': async () => (await chunkcrypt.createFrameOpener(container, { key })).close(),
    rekey: () => chunkcrypt.rekey(container, { key, to: chunkcrypt.generateKey().export() }),
    reencrypt: () => chunkcrypt.rekey(containerPath, { key, reencrypt: true }),
  }
  await t.test(cipher, async (t) => {
    for (const [name, job] of Object.entries(jobs)) {
      observedKeys.clear()
      await job()
      const unzeroedKeys = [...observedKeys].filter((bytes) => bytes.some(Boolean))
      t.same(
        { hasObservedKeys: observedKeys.size > 2, unzeroedCount: unzeroedKeys.length },
        { hasObservedKeys: true, unzeroedCount: 0 },
        name,
      )
    }
  })
}
