import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { nativePageCache } from '../../lib/native/page-cache.js'
import { fileStore } from '../../lib/stores/file.js'
import { createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'

const DATA = createSeededBytes(300_000)

t.test('readIfCached fills exactly the buffer, or returns false', async (t) => {
  const native = nativePageCache.load()
  if (!native) return t.type(nativePageCache.getUnavailableReason(), 'string')
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, DATA)
  const fd = fs.openSync(path)
  t.teardown(() => fs.closeSync(fd))
  const buffer = Buffer.alloc(300)
  // Some file systems, such as an older tmpfs, do not support RWF_NOWAIT.
  const expected = native.readIfCached(fd, buffer.subarray(100, 200), 5000)
    ? DATA.subarray(5000, 5100)
    : Buffer.alloc(100)
  assertSameBytes(t, buffer, Buffer.concat([Buffer.alloc(100), expected, Buffer.alloc(100)]))
  t.notOk(native.readIfCached(fd, buffer, DATA.length - 1), 'past the end')
  t.notOk(native.readIfCached(fd, buffer, -1), 'a negative position')
  t.notOk(native.readIfCached(-1, buffer, 0), 'no descriptor')
})

t.test('concurrent short ranges of one file each return their own bytes', async (t) => {
  const vault = createVault({ store: fileStore(createTempDirectory(t)), key: generateKey() })
  await vault.put('a', DATA)
  async function readRange(start, end) {
    const buffers = []
    for await (const buffer of (await vault.openRange('a', () => ({ start, end }))).body) buffers.push(buffer)
    return { start, end, buffers }
  }
  const results = []
  for (let round = 0; round < 10; round++) {
    const starts = Array.from({ length: 20 }, (_, n) => ((round * 20 + n) * 32_749) % 230_000)
    results.push(
      ...(await Promise.all(starts.map((start, n) => readRange(start, start + [0, 4095, 65_535, 69_999][n % 4])))),
    )
  }
  const mismatches = results.filter(
    ({ start, end, buffers }) => !Buffer.concat(buffers).equals(DATA.subarray(start, end + 1)),
  )
  t.same([results.length, mismatches.length], [200, 0])
})

t.test('a loop of cached reads does not starve the event loop', async (t) => {
  const vault = createVault({ store: fileStore(createTempDirectory(t)), key: generateKey() })
  await vault.put('a', DATA)
  const file = await vault.open('a')
  const readOnce = () => file.read({ start: 70_000, end: 70_000 })
  for (let count = 0; count < 50; count++) await readOnce()
  let [hasYielded, readCount] = [false, 0]
  setImmediate(() => (hasYielded = true))
  while (!hasYielded && ++readCount < 500) await readOnce()
  t.ok(hasYielded)
})
