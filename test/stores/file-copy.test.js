import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { fileStore } from '../../lib/stores/file.js'
import { MiB, assertSameBytes, createSeededBytes, createTempDirectory } from '../support/common.js'
import { createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'

const { COPYFILE_FICLONE_FORCE } = fs.constants
const SOURCE_BYTES = createSeededBytes(3 * MiB)

/** Creates a store with the object "a", on a file system whose reflinks are made by `cloneFile`. */
async function createFixture(t, cloneFile) {
  const directory = createTempDirectory(t)
  const store = fileStore(directory)
  await store.write('a', createSegmentedSource(SOURCE_BYTES))
  const getCopyCalls = t.capture(fs.promises, 'copyFile', cloneFile)
  return { directory, store, getCopyFlags: () => getCopyCalls().map(({ args }) => args[2]) }
}

/** Like libuv, it unlinks the destination. */
async function rejectClone(_, destination) {
  fs.unlinkSync(destination)
  throw Object.assign(new Error('ENOTSUP: operation not supported'), { code: 'ENOTSUP', syscall: 'copyfile' })
}

for (const [name, cloneFile, expectedCallCount] of [
  ['with reflinks', async (source, destination) => fs.copyFileSync(source, destination), 2],
  ['without reflinks', rejectClone, 1],
]) {
  t.test(`a copy uses copyFile only to clone (${name})`, async (t) => {
    const { directory, store, getCopyFlags } = await createFixture(t, cloneFile)
    const header = Buffer.from('new')
    await store.copy('a', 'b', { header })
    await store.copy('a', 'c')
    assertSameBytes(t, await readBytes(store, 'b'), Buffer.concat([header, SOURCE_BYTES.subarray(header.length)]))
    assertSameBytes(t, await readBytes(store, 'c'), SOURCE_BYTES)
    t.same(getCopyFlags(), Array(expectedCallCount).fill(COPYFILE_FICLONE_FORCE))
    t.same(fs.readdirSync(directory).sort(), ['a.ccr', 'b.ccr', 'c.ccr'])
  })
}

for (const [size, code] of [
  [100, 'STORE_FAILED'],
  [4 * MiB, 'CHANGED'],
]) {
  t.test(`a copy rejects if its source is overwritten in place with ${size} bytes`, async (t) => {
    const { directory, store } = await createFixture(t, rejectClone)
    const { open } = fs.promises
    t.capture(fs.promises, 'open', async (...args) => {
      const handle = await open(...args)
      handle.write = (...writeArgs) => {
        delete handle.write
        fs.writeFileSync(join(directory, 'a.ccr'), Buffer.alloc(size))
        return handle.write(...writeArgs)
      }
      return handle
    })
    await t.rejects(store.copy('a', 'b'), { code })
    t.same(fs.readdirSync(directory), ['a.ccr'])
  })
}
