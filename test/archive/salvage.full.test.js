import fs from 'node:fs'
import t from 'tap'
import { parseJsonLines } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createSeededBytes } from '../support/common.js'
import { encryptAndCorrupt, packFiles, checkRandomCorruption } from './salvage-support.js'
import { COMPRESSIONS, key, generateFiles, encryptWithTestKey } from './support.js'

t.setTimeout(300_000)

for (const [kind, compress] of COMPRESSIONS) {
  t.test(`damage at any offset restores no corrupt file (${kind})`, (t) =>
    checkRandomCorruption(t, { compress, runs: 25 }),
  )
}

t.test('the command exits with 4 on damage, and with 0 on none', async (t) => {
  const { run, path } = createWorkspace(t)
  fs.writeFileSync(path('key'), key.export())
  const { plaintext } = await packFiles(
    t,
    generateFiles(100, (index) => createSeededBytes(2000, index)),
  )
  fs.writeFileSync(path('good.ccr'), await encryptWithTestKey(plaintext))
  fs.writeFileSync(path('bad.ccr'), await encryptAndCorrupt(plaintext, [plaintext.indexOf('file-7.txt')]))
  const extract = (line) => run(['extract', ...line.split(' '), '-k', 'key'])
  t.match(await extract('good.ccr --salvage -C 1'), { code: 0, stderr: /^$/ })
  t.match(await extract('bad.ccr -C 2'), { code: 4, stderr: /"extract --salvage" restores every whole file/ })
  const { code, stdout, stderr } = await extract('bad.ccr --salvage -C 3 --json')
  t.match([code, stderr], [4, /d\/part-0\/file-7\.txt: It is in a damaged range/])
  const lines = parseJsonLines(stdout)
  t.equal(lines.at(-1).entries + lines.length - 2, 103, 'each entry is restored or reported')
})
