import fs from 'node:fs'
import t from 'tap'
import { reserveTemporaryFile, getWriterStatus } from '../../lib/fs/temporary.js'
import { createTempDirectory, waitUntil } from '../support/common.js'

t.test("a temporary file's heartbeat preserves its mtime, and its writer is alive until release", async (t) => {
  const temporary = await reserveTemporaryFile(createTempDirectory(t))
  const modified = new Date('2001-02-03T04:05:06Z')
  fs.writeFileSync(temporary.path, '')
  await temporary.setModified({ mtime: modified / 1000 })
  const { ctimeMs } = fs.statSync(temporary.path)
  await waitUntil(() => fs.statSync(temporary.path).ctimeMs > ctimeMs)
  t.same(fs.statSync(temporary.path).mtime, modified)
  t.equal(await getWriterStatus(temporary.path), 'alive')
  temporary.release()
  t.equal(await getWriterStatus(temporary.path), 'dead')
})
