import fs from 'node:fs'
import { decrypt } from '../../../lib/index.js'
import { parseJsonLines, writeFileTree } from '../../support/backups.js'
import { createWorkspace } from '../../support/cli.js'
import { MiB, createSeededBytes } from '../../support/common.js'

export const FILES = {
  'a.txt': Buffer.from('text'),
  empty: Buffer.alloc(0),
  'films/é 1.mp4': createSeededBytes(2 * MiB),
  z: createSeededBytes(9),
}
export const STORED_NAMES = ['a.txt.ccr', 'empty.ccr', 'films', 'films/é 1.mp4.ccr', 'z.ccr']

export function setUpImport(t) {
  const testWorkspace = createWorkspace(t)
  writeFileTree(testWorkspace.path('src'), FILES)
  async function runImport(args = ['-k', 'key'], { to = 'data', ...options } = {}) {
    const result = await testWorkspace.run(['import', 'src', to, '--json', ...args], options)
    const lines = result.stdout ? parseJsonLines(result.stdout) : []
    return { ...result, ...lines.pop(), failures: lines.map(({ input, code }) => `${code} ${input}`).sort() }
  }
  const readStored = (id, key = testWorkspace.key) =>
    decrypt(fs.readFileSync(testWorkspace.path(`data/${id}.ccr`)), { key })
  return { ...testWorkspace, runImport, readStored }
}
