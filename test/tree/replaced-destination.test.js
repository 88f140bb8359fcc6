import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { decryptTree, importTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'

t.test('a destination that the run creates must not be replaced during it', async (t) => {
  const [directory, key] = [createTempDirectory(t), generateKey()]
  const [source, tree] = [join(directory, 'source'), join(directory, 'tree')]
  writeFileTree(source, { a: 'a' })
  await importTree(source, tree, { key })
  for (const [name, startCall] of Object.entries({
    importTree: (output, onFile) => importTree(source, createVault({ store: fileStore(output), key }), { onFile }),
    decryptTree: (output, onFile) => decryptTree(tree, output, { key, onFile }),
  })) {
    const output = join(directory, name)
    function replaceOutput() {
      fs.renameSync(output, `${output}.moved`)
      fs.mkdirSync(output)
    }
    await t.rejects(
      startCall(output, replaceOutput),
      { code: 'CHANGED', message: /moved, replaced or unmounted/ },
      name,
    )
  }
})

t.test('an existing destination must not be replaced before the first file is written', async (t) => {
  const [directory, key] = [createTempDirectory(t), generateKey()]
  writeFileTree(directory, { 'source/a': 'a', 'output/': '' })
  const output = join(directory, 'output')
  function replaceOutputAndGetKey() {
    if (fs.existsSync(`${output}.moved`)) return key
    fs.renameSync(output, `${output}.moved`)
    fs.mkdirSync(output)
    return key
  }
  const vault = createVault({ store: fileStore(output), key: replaceOutputAndGetKey })
  await t.rejects(importTree(join(directory, 'source'), vault), { code: 'CHANGED', message: /moved, replaced/ })
})
