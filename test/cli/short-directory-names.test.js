import fs from 'node:fs'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'

t.test('a relative output directory with a one-character name is created', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileTree(path('photos'), { 'a/b': Buffer.from('text') })
  const options = { timeout: 60_000 }
  t.match(await run(['import', 'photos', 'd', '-k', 'key'], options), { code: 0 })
  t.match(await run(['decrypt', '-R', 'd', '-o', 'e/f', '-k', 'key'], options), { code: 0 })
  t.equal(fs.readFileSync(path('e/f/a/b'), 'utf8'), 'text')
})
