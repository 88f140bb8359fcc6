import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { readKeyFile, readPasswordFile, writeKeyFile } from '../../lib/index.js'
import { generateKey } from '../../lib/index.js'
import { createTempDirectory } from '../support/common.js'

const encodeUtf16 = (text) => Buffer.from(text, 'utf16le')
const ENCODINGS = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a byte order mark': (text) => Buffer.from(`\ufeff${text}`),
  'UTF-16LE': encodeUtf16,
  'UTF-16LE with a byte order mark': (text) => encodeUtf16(`\ufeff${text}`),
  'UTF-16BE': (text) => encodeUtf16(text).swap16(),
  'UTF-16BE with a byte order mark': (text) => encodeUtf16(`\ufeff${text}`).swap16(),
}

for (const [name, encode] of Object.entries(ENCODINGS)) {
  t.test(`key and password files in ${name}`, async (t) => {
    const path = join(createTempDirectory(t), 'file')
    const key = generateKey().export()
    for (const ending of ['', '\n', '\r\n', '\r']) {
      fs.writeFileSync(path, encode(`pass wörd ${ending}`))
      t.equal(await readPasswordFile(path), 'pass wörd ')
      fs.writeFileSync(path, encode(key + ending))
      t.equal((await readKeyFile(path))[0].export(), key)
    }
  })
}

t.test('a password file that is not Unicode is rejected instead of decoded lossily', async (t) => {
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, Buffer.from('pass wörd', 'latin1'))
  await t.rejects(readPasswordFile(path), { code: 'INVALID_KEY', message: /Save it as UTF-8/ })
})

t.test('a key file has mode 0600, must contain a key, and is replaced only with overwrite', async (t) => {
  const path = join(createTempDirectory(t), 'key')
  const [first, second] = [generateKey().export(), generateKey().export()]
  await writeKeyFile(path, first)
  t.equal(fs.statSync(path).mode & 0o777, 0o600)
  await t.rejects(writeKeyFile(path, second), { code: 'EXISTS', message: /lost with it/ })
  await t.rejects(writeKeyFile(path, String(generateKey()), { overwrite: true }), { code: 'INVALID_KEY' })
  t.equal(fs.readFileSync(path, 'utf8'), first)
  await writeKeyFile(path, second, { overwrite: true })
  t.equal((await readKeyFile(path))[0].export(), second)
})
