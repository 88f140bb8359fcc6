import { generateKeyPair } from '../../../lib/index.js'
import { importTree } from '../../../lib/tree/index.js'
import { writeFileTree } from '../../support/backups.js'
import { createWorkspace } from '../../support/cli.js'
import { createSeededBytes } from '../../support/common.js'

export const FILES = { 'a.txt': 'text', 'films/b.mp4': createSeededBytes(200_000), z: '' }

/** `data` contains `FILES`, encrypted to `key` and to a key pair that the tests revoke. */
export async function setUpTree(t, { bindIds } = {}) {
  const testWorkspace = createWorkspace(t)
  const runCommand = (line) => testWorkspace.run(line.trim().split(' '))
  writeFileTree(testWorkspace.path('src'), FILES)
  const { publicKey, privateKey } = await generateKeyPair()
  writeFileTree(testWorkspace.directory, { 'revoked.pub': publicKey.export(), 'revoked.key': privateKey.export() })
  await importTree(testWorkspace.path('src'), testWorkspace.path('data'), {
    key: [testWorkspace.key, publicKey],
    bindIds,
  })
  return { ...testWorkspace, runCommand, revokedKeyId: await publicKey.id() }
}
