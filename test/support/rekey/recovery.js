import fs from 'node:fs'
import { rekey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { MiB } from '../common.js'
import {
  ONLY_NEW_KEY_OPENS,
  createContainerFile,
  NEW_KEY,
  OLD_KEY,
  getDecryptOutcomes,
  startPausedRekey,
  snapshotTornFile,
  TORN_HEADER_FAULT,
  createTornFile,
} from './setup.js'

export const FILE_VARIANTS = {
  'a small file': {},
  'a large file with a long header': { size: 3 * MiB, metadata: { user: { note: 'x'.repeat(20_000) } } },
}

/** Each function in `readers` reads a file, and resolves to whether the plaintext is correct. */
export function testRecovery(t, readers) {
  for (const [variant, options] of Object.entries(FILE_VARIANTS)) {
    t.test(`every read API recovers ${variant}`, async (t) => {
      const file = await createTornFile(t, options)
      const restoreTornFile = snapshotTornFile(file)
      for (const [name, read] of Object.entries(readers)) {
        restoreTornFile()
        t.ok(await read(file), name)
        t.same([file.bytes.equals(fs.readFileSync(file.path)), file.listOrphans()], [true, []], 'and repairs it')
      }
      restoreTornFile()
      t.match(await rekey(file.path, { key: OLD_KEY, to: NEW_KEY }), { inPlace: true })
      t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
    })

    t.test(`readers do not modify ${variant} while a rekey is writing it`, async (t) => {
      const file = await createContainerFile(t, options)
      const { resume } = await startPausedRekey(t, file.path, TORN_HEADER_FAULT)
      const torn = fs.readFileSync(file.path)
      for (const [name, read] of Object.entries(readers)) t.ok(await read(file), name)
      t.same(await fileStore(file.directory).sweep({ olderThan: 0 }), { removed: 0 })
      t.ok(torn.equals(fs.readFileSync(file.path)))
      t.equal(await resume(), 0)
      t.same([await getDecryptOutcomes(file), file.listOrphans()], [ONLY_NEW_KEY_OPENS, []])
    })
  }
}
