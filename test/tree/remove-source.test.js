import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { generateKey } from '../../lib/index.js'
import { encryptAndRemove } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'

t.test(`a file that "keep" names is neither removed nor replaced`, async (t) => {
  const directory = createTempDirectory(t)
  writeFileTree(directory, { plain: 'text', kept: 'precious' })
  const [plaintextPath, protectedPath] = [join(directory, 'plain'), join(directory, 'kept')]
  const options = { key: generateKey(), keep: [protectedPath] }
  await t.rejects(encryptAndRemove(protectedPath, `${protectedPath}.ccr`, options), { code: 'NOT_REMOVABLE' })
  await t.rejects(encryptAndRemove(plaintextPath, protectedPath, options), { code: 'SAME_FILE' })
  t.same([fs.readFileSync(plaintextPath, 'utf8'), fs.readFileSync(protectedPath, 'utf8')], ['text', 'precious'])
})
