// No function reads its arguments after it has returned, because the caller may reuse them while the call is pending.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import * as archive from '../../lib/archive/index.js'
import * as chunkcrypt from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import * as tree from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'

const [key, otherKey] = [chunkcrypt.generateKey(), chunkcrypt.generateKey()]
const metadata = { name: 'a', user: { tags: ['b'] } }
const range = { start: 0, end: 1 }

/** Wraps every plain object and array in `value`, and calls `onRead` with the path of each property that is read. */
function traceReads(value, path, onRead) {
  const isPlain = Array.isArray(value) || (value?.constructor === Object && !('read' in value))
  if (!isPlain) return value
  return new Proxy(value, {
    get(target, name) {
      onRead(`${path}.${String(name)}`)
      return traceReads(target[name], `${path}.${String(name)}`, onRead)
    },
  })
}

async function createFixture(t) {
  const directory = createTempDirectory(t)
  const path = (name) => join(directory, name)
  writeFileTree(directory, { 'plain/a': 'data' })
  await chunkcrypt.encryptFile(path('plain/a'), path('a.ccr'), { key })
  await chunkcrypt.encryptFile(archive.packFolders(path('plain')), path('tar.ccr'), { key })
  await tree.importTree(path('plain'), path('tree'), { key })
  const store = memoryStore()
  const vault = chunkcrypt.createVault({ store, key })
  await vault.put('d/a', 'data')
  return { path, store, vault, bytes: fs.readFileSync(path('a.ccr')) }
}

const keys = { key: [key] }
const selection = { ...keys, paths: ['plain'], include: ['a'], exclude: ['b'] }
const closeFile = (opening) => opening.then((file) => file.close())

/** Each returns a function and its arguments. */
const CALLS = {
  encrypt: () => [chunkcrypt.encrypt, 'data', { ...keys, metadata }],
  decrypt: ({ bytes }) => [chunkcrypt.decrypt, bytes, keys],
  createEncryptStream: () => [(options) => chunkcrypt.createEncryptStream(options).end('data'), { ...keys, metadata }],
  createDecryptStream: ({ bytes }) => [(options) => chunkcrypt.createDecryptStream(options).end(bytes), keys],
  encryptFile: ({ path }) => [chunkcrypt.encryptFile, path('plain/a'), path('b'), { ...keys, metadata, keep: ['k'] }],
  'encryptFile to a store': ({ path, store }) => [chunkcrypt.encryptFile, path('plain/a'), { store, id: 'b' }, keys],
  decryptFile: ({ path }) => [chunkcrypt.decryptFile, path('a.ccr'), path('b'), { ...keys, range, keep: ['k'] }],
  'decryptFile from a store': ({ path, store }) => [chunkcrypt.decryptFile, { store, id: 'd/a' }, path('b'), keys],
  open: ({ path }) => [(...parameters) => closeFile(chunkcrypt.open(...parameters)), path('a.ccr'), keys],
  verify: ({ path }) => [chunkcrypt.verify, path('a.ccr'), keys],
  inspect: ({ path }) => [chunkcrypt.inspect, path('a.ccr'), keys],
  rekey: ({ path }) => [chunkcrypt.rekey, path('a.ccr'), { ...keys, add: [otherKey], remove: [key] }],
  'rekey in a store': ({ store }) => [chunkcrypt.rekey, { store, id: 'd/a' }, { ...keys, to: [otherKey] }],
  writeKeyFile: ({ path }) => [chunkcrypt.writeKeyFile, path('key'), key.export(), { overwrite: true }],
  packFolders: ({ path }) => [
    archive.packFolders,
    [path('plain')],
    { compress: { level: 1 }, exclude: ['b'], ignoreFiles: ['.ignore'], leaveOut: ['k'] },
  ],
  compress: () => [archive.compress, Buffer.from('data'), { level: 1 }],
  listArchive: ({ path }) => [archive.listArchive, path('tar.ccr'), selection],
  extractArchive: ({ path }) => [archive.extractArchive, path('tar.ccr'), path('b'), { ...selection, keep: ['k'] }],
  compareArchive: ({ path }) => [archive.compareArchive, path('tar.ccr'), path('.'), selection],
  importTree: ({ path }) => [tree.importTree, path('plain'), path('b'), { ...keys, leaveOut: ['k'] }],
  verifyTree: ({ path }) => [tree.verifyTree, path('tree'), keys],
  inspectTree: ({ path }) => [tree.inspectTree, path('tree'), { ...keys, failIfKey: [otherKey] }],
  decryptTree: ({ path }) => [tree.decryptTree, path('tree'), path('b'), { ...keys, keep: ['k'] }],
  rekeyTree: ({ path }) => [tree.rekeyTree, path('tree'), { ...keys, add: [otherKey], remove: [key] }],
  copyTree: ({ path }) => [tree.copyTree, path('tree'), path('b'), { prefix: '' }],
  encryptAndRemove: ({ path }) => [tree.encryptAndRemove, path('plain/a'), path('b'), { ...keys, metadata }],
  'encryptAndRemove to a store': ({ path, store }) => [
    tree.encryptAndRemove,
    path('plain/a'),
    { store, id: 'b' },
    keys,
  ],
  'vault.open': ({ vault }) => [(...parameters) => closeFile(vault.open(...parameters)), 'd/a', keys],
}

const VAULT_ARGUMENTS = {
  put: ['b', 'data', { ...keys, metadata }],
  get: ['d/a', { ...keys, ...range }],
  createReadStream: ['d/a', { ...keys, ...range }],
  stat: ['d/a', keys],
  inspect: ['d/a', keys],
  verify: ['d/a', keys],
  list: [{ prefix: 'd/' }],
  update: ['d/a', { ...keys, metadata }],
  copy: ['d/a', 'b', keys],
  move: ['d/a', 'b', keys],
  remove: ['d/a', {}],
  removeAll: [{ prefix: 'd/' }],
  rekey: [{ ids: ['d/a'] }],
  sweep: [{}],
}
for (const [method, parameters] of Object.entries(VAULT_ARGUMENTS))
  CALLS[`vault.${method}`] = ({ vault }) => [vault[method].bind(vault), ...parameters]

for (const [name, describeCall] of Object.entries(CALLS)) {
  t.test(name, async (t) => {
    const [startCall, ...parameters] = describeCall(await createFixture(t))
    const readPaths = new Set()
    const pendingResult = startCall(
      ...parameters.map((value, index) => traceReads(value, String(index), (path) => readPaths.add(path))),
    )
    readPaths.clear()
    const result = await pendingResult
    if (result?.[Symbol.asyncIterator]) await Array.fromAsync(result)
    t.same([[...readPaths], result?.failed ?? []], [[], []])
  })
}
