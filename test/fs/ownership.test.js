import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { decryptFile, encrypt, generateKey } from '../../lib/index.js'
import { createTempDirectory } from '../support/common.js'

// Only root can change a file's owner. Other users can only select one of their own groups.
const isRoot = process.getuid() === 0
const owner = isRoot ? [1234, 5678] : [process.getuid(), process.getgroups().at(-1)]
const key = generateKey()

async function replaceAndReadOwner(directory) {
  const path = join(directory, 'dump.sql')
  fs.writeFileSync(path, 'old')
  fs.chownSync(path, ...owner)
  await decryptFile(await encrypt('new', { key }), path, { key })
  const { uid, gid } = fs.statSync(path)
  return [fs.readFileSync(path, 'utf8'), uid, gid]
}

t.test('a replaced file keeps its owner', async (t) =>
  t.same(await replaceAndReadOwner(createTempDirectory(t)), ['new', ...owner]),
)

t.test("in a sticky, world-writable directory, the owner of another user's file is not preserved", async (t) => {
  const directory = createTempDirectory(t)
  fs.chmodSync(directory, 0o1777)
  t.match(await replaceAndReadOwner(directory), ['new', process.getuid()])
})
