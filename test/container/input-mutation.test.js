// A source that its owner has emptied must never be stored as an empty input.

import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import t from 'tap'
import { createEncryptStream, createVault, decrypt, encryptFile, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'

const key = generateKey()
const vault = createVault({ store: memoryStore(), key })
const consumers = {
  put: (source) => vault.put('id', source),
  encryptFile: (source) => encryptFile(source, null, { key }),
}

for (const [name, consume] of Object.entries(consumers)) {
  t.test(`${name} rejects strings that split a surrogate pair`, async (t) => {
    for (const source of [['a\ud83d', '\ude00'], Readable.from(['\ud83d', '', '\ude00b'])]) {
      await t.rejects(consume(source), { name: 'TypeError', message: /splits a surrogate pair/ })
    }
    t.match(await consume(['a\ud83d\ude00', '\ud83d\ude00']), { size: 9 })
  })

  t.test(`${name} stores an array as it was at the call`, async (t) => {
    const lines = ['one', 'two']
    const result = consume(lines)
    lines.length = 0
    t.equal((await result).size, 6)
  })

  t.test(`${name} rejects a buffer that is transferred during or before the call`, async (t) => {
    const bytes = new Uint8Array(100)
    const result = consume(bytes)
    bytes.buffer.transfer()
    await t.rejects(result, { code: 'CHANGED' })
    await t.rejects(consume(bytes), { name: 'TypeError', message: /detached/ })
  })
}

t.test('createEncryptStream rejects a consumed source, unless the caller writes its bytes', async (t) => {
  const source = Readable.from(['text'])
  const bytes = await buffer(source)
  await t.rejects(pipeline(source, createEncryptStream({ key }), buffer), { code: 'BODY_CONSUMED' })
  const stream = createEncryptStream({ key })
  stream.write(bytes)
  t.equal(String(await decrypt(await buffer(source.pipe(stream)), { key })), 'text')
})
