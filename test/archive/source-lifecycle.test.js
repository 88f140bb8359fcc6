// The results of `packFolders`, `compress` and `listArchive` when they are used twice, or abandoned.

import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import t from 'tap'
import { compress, packFolders } from '../../lib/archive/index.js'
import { createVault, encryptFile } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { writeFileTree } from '../support/backups.js'
import { assertSameBytes, createSeededBytes, createTempDirectory, MiB } from '../support/common.js'
import { collect, key, packToBuffer } from './support.js'

const root = join(createTempDirectory(t), 'd')
writeFileTree(root, { a: createSeededBytes(3 * MiB), b: createSeededBytes(MiB, 1) })

const FIRST_USES = {
  'a put': (vault, source) => vault.put('other', source),
  'a failed put': (vault, source) => vault.put('other', source, { size: 10 }).catch(() => {}),
  'a loop': (_, source) => collect(source),
  'one read': (_, source) => source[Symbol.asyncIterator]().next(),
}

for (const [name, useSource] of Object.entries(FIRST_USES)) {
  t.test(`after ${name}, packFolders is read again in full, and compress is BODY_CONSUMED`, async (t) => {
    const vault = createVault({ store: memoryStore(), key })
    const readBackup = async () => (await vault.open('backup')).read()
    const expected = await packToBuffer(root)
    const tar = packFolders(root)
    await useSource(vault, tar)
    await vault.put('backup', tar)
    assertSameBytes(t, await readBackup(), expected)

    const gzip = compress(join(root, 'b'), { level: 1 })
    await useSource(vault, gzip)
    await t.rejects(vault.put('backup', gzip), { code: 'BODY_CONSUMED' })
    assertSameBytes(t, await readBackup(), expected)
  })
}

t.test('an abandoned iterator closes its descriptors when it is garbage collected', async (t) => {
  const archivePath = `${root}.ccr`
  await encryptFile(packFolders(root), archivePath, { key })
  const script = `
    import fs from 'node:fs'
    import { setTimeout } from 'node:timers/promises'
    import { compress, listArchive, packFolders } from '${import.meta.resolve('../../lib/archive/index.js')}'
    import { parseKey } from '${import.meta.resolve('../../lib/index.js')}'
    const [root, archivePath, keyText] = process.argv.slice(1)
    const key = await parseKey(keyText)
    const identities = [root + '/a', root + '/b', archivePath].map((path) => fs.statSync(path).ino)
    const countOpenFiles = () =>
      fs.readdirSync('/dev/fd').filter((fd) => identities.includes(fs.statSync('/dev/fd/' + fd, { throwIfNoEntry: false })?.ino)).length
    const sources = () => [packFolders(root), compress(root + '/a', { threads: 1 }), listArchive(archivePath, { key })]
    const iterators = sources().map((source) => source[Symbol.asyncIterator]())
    await Promise.all(iterators.map((iterator) => iterator.next()))
    const countBefore = countOpenFiles()
    iterators.length = 0
    for (let attempt = 0; attempt < 2000 && countOpenFiles() > 0; attempt++) await setTimeout(10, gc())
    console.log(countBefore, countOpenFiles())`
  const args = ['--expose-gc', '--input-type=module', '-e', script, root, archivePath, key.export()]
  t.same(await promisify(execFile)(process.execPath, args), { stdout: '4 0\n', stderr: '' })
})
