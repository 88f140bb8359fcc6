// The checks of `encryptFile` apply to the input of `compress` and `packFolders`, and not only to their output.

import fs from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import t from 'tap'
import { compress, packFolders } from '../../lib/archive/index.js'
import { encryptFile, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createTempDirectory } from '../support/common.js'

const key = generateKey()
const zstd = { format: 'zstd', threads: 1 }

t.test('failIfEmpty keeps the old output if a compressed or packed input is empty', async (t) => {
  const root = createTempDirectory(t)
  const [directory, file, output] = ['mount', 'dump', 'backup.ccr'].map((name) => join(root, name))
  fs.mkdirSync(directory)
  fs.writeFileSync(file, '')
  const sourceFactories = [
    () => compress(file, zstd),
    () => compress(fs.createReadStream(file), { threads: 1 }),
    () => packFolders(directory),
    () => packFolders([directory, file], { compress: zstd }),
    () => compress(packFolders(directory), zstd),
  ]
  fs.writeFileSync(output, 'old backup')
  for (const createSource of sourceFactories) {
    await t.rejects(encryptFile(createSource(), output, { key, failIfEmpty: true }), { code: 'EMPTY_INPUT' })
    await t.resolves(encryptFile(createSource(), null, { key }))
  }
  const compressedArchive = compress(packFolders(directory), { ...zstd, failIfEmpty: true })
  await t.rejects(encryptFile(compressedArchive, output, { key }), { code: 'EMPTY_INPUT' })
  t.equal(fs.readFileSync(output, 'utf8'), 'old backup')

  const reusedArchive = packFolders(directory)
  await t.rejects(encryptFile(reusedArchive, output, { key, failIfEmpty: true }), { code: 'EMPTY_INPUT' })
  fs.writeFileSync(file, 'data')
  await t.resolves(encryptFile(packFolders([file, directory]), output, { key, failIfEmpty: true }))
  fs.writeFileSync(join(directory, 'a'), 'data')
  for (const createSource of [...sourceFactories, () => reusedArchive]) {
    await t.resolves(encryptFile(createSource(), output, { key, failIfEmpty: true }))
  }
})

t.test('an output that is the input of compress or packFolders is SAME_FILE', async (t) => {
  const root = createTempDirectory(t)
  const file = join(root, 'data.ccr')
  fs.writeFileSync(file, 'original')
  await using handle = await fs.promises.open(file)
  const sourceFactories = [
    () => compress(file, zstd),
    () => compress(pathToFileURL(file), zstd),
    () => compress({ fd: handle.fd }, zstd),
    () => compress(fs.createReadStream(file), zstd),
    () => compress({ store: fileStore(root), id: 'data' }, zstd),
    () => packFolders(file),
    () => compress(packFolders(file), zstd),
  ]
  for (const createSource of sourceFactories) {
    await t.rejects(encryptFile(createSource(), file, { key }), { code: 'SAME_FILE' })
  }
  t.equal(fs.readFileSync(file, 'utf8'), 'original')
})
