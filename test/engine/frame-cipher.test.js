import t from 'tap'
import { FrameCipher } from '../../lib/format/frame-cipher.js'

const RUN = { direction: 'seal', index: 0, last: true }
const CLOSED = { message: 'The file is closed.' }

for (const cipher of ['aes-gcm', 'aes-ctr', 'secretbox']) {
  const createFrameCipher = () =>
    new FrameCipher({ cipher, chunkSize: 512, key: Buffer.alloc(32, 1), macKey: Buffer.alloc(32, 2) })

  t.test(`${cipher}: a destroyed FrameCipher seals nothing`, async (t) => {
    const output = Buffer.alloc(20)
    const loaded = createFrameCipher()
    await loaded.load()
    loaded.destroy()
    t.throws(() => loaded.process(RUN, Buffer.from('text'), output), CLOSED)

    const loading = createFrameCipher()
    const sealing = loading.process(RUN, Buffer.from('text'), output)
    loading.destroy()
    await t.rejects(sealing, CLOSED)
    t.same(output, Buffer.alloc(20))
  })
}
