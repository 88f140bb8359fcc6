// A call must use its options as they were when it started, even if the caller modifies them while it is pending.

import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, decryptFile, encrypt, encryptFile, generateKey, verify } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { decryptTree, encryptAndRemove } from '../../lib/tree/index.js'
import { createTempDirectory } from '../support/common.js'

const key = generateKey()

for (const createCollection of [(ids) => [...ids], (ids) => new Set(ids)]) {
  t.test(`vault.rekey rotates every id of a cleared ${createCollection([]).constructor.name}`, async (t) => {
    const [store, oldKey] = [memoryStore(), generateKey()]
    const allIds = ['a', 'b', 'c']
    for (const id of allIds) await createVault({ store, key: oldKey }).put(id, id)
    const ids = createCollection(allIds)
    const rotation = createVault({ store, key, oldKeys: oldKey }).rekey({ ids })
    if (Array.isArray(ids)) ids.length = 0
    else ids.clear()
    t.same(await rotation, { rekeyed: 3, skipped: 0, failed: [] })
    for (const id of allIds) t.equal(String(await createVault({ store, key }).get(id)), id)
  })
}

t.test('encryptAndRemove stores each file with the metadata and context of its own call', async (t) => {
  const directory = createTempDirectory(t)
  const names = ['a', 'b', 'c']
  const options = { key, metadata: { user: {} }, context: Buffer.alloc(1) }
  const pendingCalls = names.map((name) => {
    fs.writeFileSync(join(directory, name), name)
    options.metadata.name = options.metadata.user.owner = name
    options.context.write(name)
    return encryptAndRemove(join(directory, name), join(directory, `${name}.ccr`), options)
  })
  await Promise.all(pendingCalls)
  for (const name of names) {
    const { metadata } = await verify(join(directory, `${name}.ccr`), { key, context: name })
    t.same(metadata, { name, user: { owner: name } })
  }
})

t.test('a file in keep is not replaced after the array is cleared', async (t) => {
  const [directory, store] = [createTempDirectory(t), memoryStore()]
  const path = join(directory, 'secret.key')
  const container = await encrypt('replacement', { key })
  await createVault({ store, key }).put('secret.key', 'replacement')
  const calls = {
    encryptFile: (options) => encryptFile(Buffer.from('replacement'), path, options),
    decryptFile: (options) => decryptFile(container, path, options),
    decryptTree: (options) => decryptTree(store, directory, options).then(({ failed }) => failed[0]?.error),
  }
  for (const [name, startCall] of Object.entries(calls)) {
    fs.writeFileSync(path, 'original')
    const keep = [path]
    const pendingCall = startCall({ key, keep, overwrite: true })
    keep.length = 0
    t.equal((await pendingCall.catch((error) => error))?.code, 'SAME_FILE', name)
    t.equal(fs.readFileSync(path, 'utf8'), 'original', name)
  }
})
