// Every public function that takes a path resolves "link/.." as the kernel does: to the parent of the link's target.

import fs from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import t from 'tap'
import { compareArchive, extractArchive, listArchive, packFolders } from '../../lib/archive/index.js'
import * as chunkcrypt from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import * as tree from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'

const key = chunkcrypt.generateKey()
const container = await chunkcrypt.encrypt('text', { key })
const options = { key }

async function listPackedPaths(...parameters) {
  const archive = await chunkcrypt.encrypt(await buffer(packFolders(...parameters)), options)
  return Array.fromAsync(listArchive(archive, options), ({ path }) => path)
}

/**
 * `parent` is "ROOT/link/..", which is "ROOT/real". Only that directory has the inputs. Each entry has the operation, and
 * the file that it creates in `parent`, if any.
 */
const OPERATIONS = {
  encryptFile: [(parent) => chunkcrypt.encryptFile(`${parent}/source/a`, `${parent}/new`, options), 'new'],
  decryptFile: [(parent) => chunkcrypt.decryptFile(`${parent}/data/a.ccr`, `${parent}/new`, options), 'new'],
  verify: [(parent) => chunkcrypt.verify(`${parent}/data/a.ccr`, options)],
  inspect: [(parent) => chunkcrypt.inspect(`${parent}/data/a.ccr`)],
  open: [async (parent) => (await chunkcrypt.open(`${parent}/data/a.ccr`, options)).close()],
  rekey: [(parent) => chunkcrypt.rekey(`${parent}/data/a.ccr`, { key, add: chunkcrypt.generateKey() })],
  'rekey with reencrypt': [(parent) => chunkcrypt.rekey(`${parent}/data/a.ccr`, { key, reencrypt: true })],
  fileMetadata: [(parent) => chunkcrypt.fileMetadata(`${parent}/source/a`, fs.statSync(`${parent}/source/a`))],
  'writeKeyFile and readKeyFile': [
    (parent) =>
      chunkcrypt.writeKeyFile(`${parent}/new`, key.export()).then(() => chunkcrypt.readKeyFile(`${parent}/new`)),
    'new',
  ],
  'fileStore, a read': [(parent) => chunkcrypt.createVault({ store: fileStore(`${parent}/data`), key }).get('a')],
  'fileStore, a write': [
    (parent) => chunkcrypt.createVault({ store: fileStore(`${parent}/new`), key }).put('a', 'text'),
    'new/a.ccr',
  ],
  importTree: [(parent) => tree.importTree(`${parent}/source`, `${parent}/new`, options), 'new/a.ccr'],
  decryptTree: [(parent) => tree.decryptTree(`${parent}/data`, `${parent}/new`, options), 'new/a'],
  copyTree: [(parent) => tree.copyTree(`${parent}/data`, `${parent}/new`), 'new/a.ccr'],
  verifyTree: [async (parent, t) => t.equal((await tree.verifyTree(`${parent}/data`, options)).verified, 1)],
  inspectTree: [async (parent, t) => t.equal((await tree.inspectTree(`${parent}/data`, options)).inspected, 1)],
  rekeyTree: [
    async (parent, t) => t.equal((await tree.rekeyTree(`${parent}/data`, { key, reencrypt: true })).rekeyed, 1),
  ],
  encryptAndRemove: [(parent) => tree.encryptAndRemove(`${parent}/source/a`, `${parent}/new`, options), 'new'],
  'packFolders, the name': [async (parent, t) => t.match(await listPackedPaths(parent), ['real', 'real/data'])],
  'packFolders, an absolute exclusion': [
    async (parent, t) =>
      t.same(await listPackedPaths(`${parent}/source`, { exclude: [`${fs.realpathSync.native(parent)}/source/a`] }), [
        'source',
      ]),
  ],
  'packFolders, two inputs of one name': [
    async (parent, t) => {
      const inputs = [`${parent}/source`, `${parent}/target/source`]
      fs.mkdirSync(inputs[1])
      t.match((await listPackedPaths(inputs)).join(), '/real/source/a,')
    },
  ],
  'extractArchive and compareArchive': [
    async (parent, t) => {
      await chunkcrypt.encryptFile(packFolders(`${parent}/source`), `${parent}/archive`, options)
      await extractArchive(`${parent}/archive`, `${parent}/new`, options)
      t.ok((await compareArchive(`${parent}/archive`, `${parent}/new`, options)).equal)
    },
    'new/source/a',
  ],
}

for (const [name, [runOperation, output]] of Object.entries(OPERATIONS)) {
  t.test(name, async (t) => {
    const root = createTempDirectory(t)
    writeFileTree(root, { 'real/source/a': 'text', 'real/data/a.ccr': container, 'real/target/file': '' })
    fs.symlinkSync('real/target', join(root, 'link'))
    await runOperation(`${root}/link/..`, t)
    if (output) t.ok(fs.existsSync(join(root, 'real', output)))
    t.same(fs.readdirSync(root).sort(), ['link', 'real'])
  })
}
