import t from 'tap'
import { rejectMisspelledOptions } from '../../lib/arguments.js'
import { createVault, generateKey, readKeyFile } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { matchArgumentError, createTempDirectory } from '../support/common.js'
import { createSegmentedSource } from '../support/store-conformance/helpers.js'
import { listVaultIds } from '../support/vault-suite.js'

const key = generateKey()

t.test('a misspelt option differs from a valid name in case, separators or one edit', async (t) => {
  for (const name of [
    'ifmatch',
    'IfMatch',
    'if-match',
    'if_match',
    'ifMatches',
    'ifMach',
    'ifMatchh',
    'ifMacth',
    'ifNatch',
  ]) {
    const message = `There is no option "${name}". Did you mean "ifMatch"?`
    t.throws(() => rejectMisspelledOptions({ [name]: 1 }, ['ifMatch']), { name: 'TypeError', message })
  }
  t.doesNotThrow(() => rejectMisspelledOptions({ force: 1, ifNoneMatch: 1, '': 1 }, ['ifMatch']))
  t.doesNotThrow(
    () => rejectMisspelledOptions({ ifMatch: 1, ifmatch: 1 }, ['ifMatch']),
    'not a typo beside the valid name',
  )
})

t.test('a misspelt condition removes nothing', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  await vault.put('a', 'text')
  await t.rejects(vault.remove('a', { ifmatch: '"other"' }), { name: 'TypeError', message: '"ifMatch"' })
  await t.rejects(vault.inspect('a', { keys: key }), { name: 'TypeError', message: '"key"' })
  t.same(await listVaultIds(vault), ['a'])
})

t.test('an unknown option is a TypeError', async (t) => {
  const vault = createVault({ store: memoryStore(), key })
  await vault.put('a', 'text')
  await t.rejects(vault.remove('a', { force: true }), matchArgumentError('no option "force"'))
  await t.rejects(vault.inspect('a', { force: true }), matchArgumentError('no option "force"'))
  await t.rejects(readKeyFile('secret.key', { force: true }), matchArgumentError('no option "force"'))
  t.same(await listVaultIds(vault), ['a'])
})

t.test('a store that is called directly also rejects misspelt options', async (t) => {
  for (const store of [memoryStore(), fileStore(createTempDirectory(t))]) {
    await store.write('a', createSegmentedSource(Buffer.from('x')), { stray: true })
    const calls = [
      () => store.write('a', createSegmentedSource(Buffer.from('y')), { overWrite: false }),
      () => store.copy('a', 'b', { sourceversion: 'old' }),
      () => store.remove('a', { verison: 'old' }),
      () => store.read('a', { lenght: 1 }),
      () => listVaultIds(store, { prefx: 'b' }),
    ]
    for (const call of calls) await t.rejects(call(), { name: 'TypeError', message: 'Did you mean' })
  }
})
