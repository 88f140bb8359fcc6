import fs from 'node:fs'
import t from 'tap'
import { compareArchive, extractArchive, packFolders } from '../../lib/archive/index.js'
import { createVault, decryptFile, encryptFile, generateKey, writeKeyFile } from '../../lib/index.js'
import { openAddress, openPrefix } from '../../lib/stores/address.js'
import { fileStore } from '../../lib/stores/file.js'
import { copyTree, decryptTree, encryptAndRemove, importTree, verifyTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createWorkspace } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'

const key = generateKey()
const NORMALIZED_ADDRESSES = [
  's3:/bucket/a',
  'S3:/user:secret@bucket/a',
  'http:/127.0.0.1:1/a',
  'https:/user:secret@127.0.0.1:1/a',
]

/** @type {Record<string, (path: string) => unknown>} */
const CALLS = {
  fileStore: (path) => createVault({ store: fileStore(path), key }).put('a', 'text'),
  encryptFile: (path) => encryptFile('plain/a', path, { key }),
  decryptFile: (path) => decryptFile('data/a.ccr', path, { key }),
  writeKeyFile: (path) => writeKeyFile(path, key.export()),
  importTree: (path) => importTree('plain', path, { key }),
  copyTree: (path) => copyTree('data', path),
  decryptTree: (path) => decryptTree('data', path, { key }),
  verifyTree: (path) => verifyTree(path, { key }),
  encryptAndRemove: (path) => encryptAndRemove('plain/a', path, { key }),
  extractArchive: (path) => extractArchive('plain.tar.ccr', path, { key }),
  compareArchive: (path) => compareArchive('plain.tar.ccr', path, { key }),
}

t.test('text that starts with a URL scheme is not used as a relative path', async (t) => {
  const originalDirectory = process.cwd()
  process.chdir(createTempDirectory(t))
  t.teardown(() => process.chdir(originalDirectory))
  writeFileTree('plain', { a: 'text' })
  await importTree('plain', 'data', { key })
  await encryptFile(packFolders('plain'), 'plain.tar.ccr', { key })

  const urls = ['s3://bucket/a', 'S3://bucket/a', 'gs://bucket/a', 'sftp://user:secret@host/a', 'file:///a']
  for (const url of [...urls, ...NORMALIZED_ADDRESSES]) {
    for (const [name, call] of Object.entries(CALLS)) {
      const error = await Promise.try(call, url).catch((error) => error)
      t.match(error, { name: 'TypeError', message: /must be a local path/ }, `${name} rejects ${url}`)
      t.notMatch(error.message, /secret/)
    }
  }
  t.same(fs.readdirSync('.', { recursive: true }).sort(), ['data', 'data/a.ccr', 'plain', 'plain.tar.ccr', 'plain/a'])

  for (const path of ['./s3://bucket/a', 'host:/a']) {
    t.match(await copyTree('data', path), { copied: 1, failed: { length: 0 } })
    t.match(await verifyTree(path, { key }), { verified: 1, failed: { length: 0 } })
  }
  t.match(await importTree('./s3:', './http:', { key }), { imported: 1, failed: { length: 0 } })
  t.match(await decryptTree('./http:', './https:', { key }), { decrypted: 1, failed: { length: 0 } })
  t.match(await verifyTree('.', { key }), { verified: 6, failed: { length: 0 } })
})

t.test('an address with a single slash is not opened', async (t) => {
  const expected = { code: 'INVALID_ID', message: /^An address that starts with "\w+:\/" needs a second slash/ }
  for (const address of NORMALIZED_ADDRESSES) {
    await t.rejects(openAddress(address), expected)
    await t.rejects(openPrefix(address), expected)
    await t.rejects(importTree(address, createTempDirectory(t), { key }), expected)
  }
})

t.test('the CLI writes nothing for an address with a single slash, even if such a directory exists', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileTree(path('.'), { 'plain/a': 'text', 's3:/bucket/b': 'text' })
  for (const line of [
    'import plain s3:/bucket/data',
    'encrypt plain/a -o s3:/bucket/a.ccr',
    'encrypt plain/a -o s3:/bucket/',
  ])
    t.match(await run([...line.split(' '), '-k', 'key']), { code: 1, stderr: /needs a second slash/ }, line)
  t.same(fs.readdirSync(path('s3:/bucket')), ['b'])
  t.match(await run(['encrypt', 'plain/a', '-o', './s3:/bucket/', '-k', 'key']), { code: 0 })
  t.same(fs.readdirSync(path('s3:/bucket')).sort(), ['a.ccr', 'b'])
})
