import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createVault, generateKey, generateKeyPair, password } from '../../lib/index.js'
import { resolveKeys } from '../../lib/keys/parse.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { checkEarlierImport } from '../../lib/tree/earlier-import.js'
import { createImportMarker, readSaltMarker } from '../../lib/tree/import-marker.js'
import { importTree, rekeyTree } from '../../lib/tree/index.js'
import { createTempDirectory, MINIMAL_ARGON2_COST } from '../support/common.js'

const [secretKey, pair] = [generateKey(), await generateKeyPair()]

/** Summarizes the report of an import of one file as its outcome or error code. */
const getOutcome = ({ imported, failed }) => failed[0]?.error.code ?? (imported ? 'imported' : 'upToDate')

function setUp(t, { key, readKey = key, kind }) {
  const directory = createTempDirectory(t)
  const [source, data] = [join(directory, 'source'), join(directory, 'data')]
  const store = kind === 'directory' ? fileStore(data) : memoryStore()
  const destination = { directory: data, store, vault: createVault({ store, key }) }[kind]
  const app = createVault({ store, key: readKey })
  const path = join(source, 'a')
  fs.mkdirSync(source)
  /** Every version of the original has the same mtime. */
  function writeOriginal(text) {
    fs.writeFileSync(path, text)
    fs.utimesSync(path, 1e9, 1e9)
  }
  writeOriginal('one')
  return {
    app,
    store,
    source,
    path,
    writeOriginal,
    runImport: async (options, sourceDirectory = source) =>
      getOutcome(await importTree(sourceDirectory, destination, { ...(kind !== 'vault' && { key }), ...options })),
    readStored: async () => String(await (await app.open('a')).read()),
  }
}

t.jobs = 6
for (const kind of ['directory', 'store', 'vault']) {
  for (const keys of [{ key: secretKey }, { key: pair.publicKey, readKey: pair.privateKey }]) {
    const variant = `${kind}, ${keys.key.type} key`

    t.test(`new content with the old size and mtime is imported, also after a rekey (${variant})`, async (t) => {
      const { runImport, writeOriginal, readStored, store } = setUp(t, { ...keys, kind })
      t.equal(await runImport(), 'imported')
      for (const [text, overwrite] of [
        ['two', true],
        ['six', false],
      ]) {
        t.equal(await runImport({ overwrite }), 'upToDate')
        writeOriginal(text)
        const addedKey = generateKey()
        if (!overwrite) {
          await rekeyTree(store, { key: keys.readKey ?? keys.key, add: addedKey })
          await rekeyTree(store, { key: keys.readKey ?? keys.key, remove: await addedKey.id() })
        }
        t.same([await runImport({ overwrite }), await readStored()], ['imported', text])
      }
    })

    t.test(`a changed file loses a key that a rekey added only with overwrite (${variant})`, async (t) => {
      const { runImport, writeOriginal, readStored, store } = setUp(t, { ...keys, kind })
      const recoveryPair = await generateKeyPair()
      const readRecovered = async () => String(await createVault({ store, key: recoveryPair.privateKey }).get('a'))
      await runImport()
      await rekeyTree(store, { key: keys.readKey ?? keys.key, add: recoveryPair.publicKey })
      writeOriginal('two')
      t.same([await runImport(), await readRecovered()], ['EXISTS', 'one'])
      t.same([await runImport({ key: [keys.key, recoveryPair.publicKey] }), await readRecovered()], ['imported', 'two'])
      writeOriginal('six')
      t.same([await runImport({ overwrite: true }), await readStored()], ['imported', 'six'])
      await t.rejects(readRecovered(), { code: 'WRONG_KEY' })
    })

    t.test(`an edit with the import's size and metadata needs overwrite (${variant})`, async (t) => {
      const { runImport, writeOriginal, readStored, app, path } = setUp(t, { ...keys, kind })
      await runImport()
      await app.put('a', 'ONE', { metadata: (await app.open('a')).metadata })
      t.equal(await runImport(), 'EXISTS')
      fs.chmodSync(path, 0o600)
      t.equal(await runImport(), 'EXISTS', 'after a chmod of the original')
      writeOriginal('two')
      t.same([await runImport(), await readStored()], ['EXISTS', 'ONE'])
      t.same([await runImport({ overwrite: true }), await readStored()], ['imported', 'two'])
    })

    t.test(`another source with the same relative path needs overwrite (${variant})`, async (t) => {
      const { runImport, writeOriginal, readStored, source } = setUp(t, { ...keys, kind })
      await runImport()
      const otherSource = `${source}-other`
      fs.mkdirSync(otherSource)
      fs.writeFileSync(join(otherSource, 'a'), 'two')
      t.same([await runImport({}, otherSource), await readStored()], ['EXISTS', 'one'])
      fs.symlinkSync(source, `${source}-link`)
      writeOriginal('six')
      t.equal(await runImport({}, `${source}-link/`), 'imported', 'a symbolic link to the source is the same source')
      fs.renameSync(source, `${source}-old`)
      fs.renameSync(otherSource, source)
      t.same([await runImport(), await readStored()], ['EXISTS', 'six'], 'another directory at the same path')
      t.same([await runImport({ overwrite: true }), await readStored()], ['imported', 'two'])
    })

    t.test(`another file of the source that a prefix maps to the same id needs overwrite (${variant})`, async (t) => {
      const { runImport, app, source, path } = setUp(t, { ...keys, kind })
      await runImport({ prefix: 'b/' })
      fs.rmSync(path)
      fs.mkdirSync(join(source, 'b'))
      fs.writeFileSync(join(source, 'b/a'), 'two')
      t.same([await runImport(), String(await (await app.open('b/a')).read())], ['EXISTS', 'one'])
    })

    t.test(`a moved source is up to date, and needs overwrite once to replace (${variant})`, async (t) => {
      const { runImport, readStored, source } = setUp(t, { ...keys, kind })
      await runImport()
      const movedSource = `${source}-moved`
      fs.renameSync(source, movedSource)
      t.equal(await runImport({}, movedSource), 'upToDate')
      t.equal(await runImport({ overwrite: true }, movedSource), 'imported')
      fs.writeFileSync(join(movedSource, 'a'), 'two')
      t.same([await runImport({}, movedSource), await readStored()], ['imported', 'two'])
    })

    for (const method of ['copy', 'move']) {
      t.test(`a ${method} of an older import back to its id is an edit (${variant})`, async (t) => {
        const { runImport, writeOriginal, readStored, app } = setUp(t, { ...keys, kind })
        await runImport()
        await app.copy('a', 'versions/1')
        writeOriginal('two')
        t.equal(await runImport(), 'imported')
        const { etag } = await app[method]('versions/1', 'a')
        t.equal((await app.inspect('a')).etag, etag)
        t.same([await runImport(), await readStored()], ['EXISTS', 'one'])
      })
    }

    t.test(`an update of the metadata, or a copy of another import, is an edit (${variant})`, async (t) => {
      const { runImport, writeOriginal, app } = setUp(t, { ...keys, kind })
      await runImport()
      await app.update('a', { metadata: { user: { caption: 'edited' } } })
      t.equal(await runImport(), 'upToDate')
      writeOriginal('two')
      t.equal(await runImport(), 'EXISTS')
      await runImport({ prefix: 'other/' })
      await app.copy('other/a', 'a')
      writeOriginal('six')
      t.equal(await runImport(), 'EXISTS')
    })
  }
}

t.test('a changed fingerprint with equal content is up to date, unless the mode changed', async (t) => {
  const { runImport, writeOriginal, app, path } = setUp(t, { key: secretKey, kind: 'store' })
  fs.chmodSync(path, 0o644)
  await runImport()
  writeOriginal('one')
  t.equal(await runImport(), 'upToDate')
  fs.chmodSync(path, 0o600)
  t.same([await runImport(), (await app.open('a')).metadata.mode], ['imported', 0o600])
})

t.test('a changed file can gain a key, but one password does not replace another', async (t) => {
  const { runImport, writeOriginal } = setUp(t, { key: secretKey, kind: 'store' })
  const [first, second] = ['first', 'second'].map((text) => password(text, MINIMAL_ARGON2_COST))
  await runImport()
  writeOriginal('two')
  t.equal(await runImport({ key: [secretKey, first] }), 'imported')
  writeOriginal('six')
  t.equal(await runImport({ key: [secretKey, second] }), 'EXISTS')
  t.equal(await runImport({ key: [secretKey, first] }), 'imported')
})

t.test('a source that is replaced during the import replaces no container', async (t) => {
  const { runImport, readStored, source, writeOriginal } = setUp(t, { key: secretKey, kind: 'store' })
  function onFile() {
    if (fs.existsSync(`${source}-old`)) return
    fs.renameSync(source, `${source}-old`)
    fs.mkdirSync(source)
    writeOriginal('two')
  }
  await t.rejects(runImport({ onFile }), { code: 'CHANGED', message: /unmounted/ })
  t.equal(await readStored(), 'one')
})

t.test('a destination that is moved during the import is an error', async (t) => {
  const { runImport, source } = setUp(t, { key: secretKey, kind: 'directory' })
  const onFile = () => fs.renameSync(join(source, '../data'), join(source, '../moved'))
  await t.rejects(runImport({ onFile }), { code: 'CHANGED', message: /unmounted/ })
})

t.test('the sealed marker survives re-encryption', async (t) => {
  const { runImport, writeOriginal, store } = setUp(t, { key: secretKey, kind: 'store' })
  await runImport()
  await rekeyTree(store, { key: secretKey, reencrypt: true })
  writeOriginal('two')
  t.equal(await runImport(), 'imported')
})

t.test('a container without a marker is up to date only if its content is equal', async (t) => {
  const { runImport, writeOriginal, app, path } = setUp(t, { key: pair.privateKey, kind: 'directory' })
  const { mtime, mode } = fs.statSync(path)
  await app.put('a', 'one', { metadata: { name: 'a', modified: mtime, mode: mode & 0o777 } })
  t.equal(await runImport(), 'upToDate')
  t.equal(await runImport({ key: pair.publicKey }), 'EXISTS', 'a public key cannot compare')
  writeOriginal('two')
  t.equal(await runImport(), 'EXISTS')
  t.equal(await runImport({ overwrite: true }), 'imported')
})

t.test('with only a public key, a container of another context is not up to date', async (t) => {
  const { runImport, store } = setUp(t, { key: pair.publicKey, kind: 'store' })
  for (const overwrite of [false, true]) {
    for (const settings of [{ context: 'first' }, { context: Uint8Array.of(0, 255) }, { bindIds: true }]) {
      t.equal(await runImport({ ...settings, overwrite }), 'imported')
      const vault = createVault({ store, key: pair.privateKey, bindIds: settings.bindIds })
      t.equal(String(await vault.get('a', { context: settings.context })), 'one')
      t.equal(await runImport({ ...settings, overwrite }), 'upToDate')
    }
  }
})

t.test('the store cannot test a guess at the content, or at any fingerprint if a key can decrypt', async (t) => {
  for (const [key, isFingerprintSecret, isTestable] of [
    [pair.publicKey, false, true],
    [pair.publicKey, true, false],
    [secretKey, false, false],
  ]) {
    const original = { source: 'source', fingerprint: 'guess', isFingerprintSecret, metadata: {}, directoryModes: [] }
    const header = { preamble: (await createImportMarker('a', original, [key])).salt, sealedMetadata: [] }
    t.strictSame(await readSaltMarker(header, 'a', original), {
      isUneditedImport: true,
      hasSameSource: true,
      hasSameFingerprint: isTestable,
    })
  }
  const { runImport, store } = setUp(t, { key: pair.publicKey, kind: 'directory' })
  await runImport()
  t.not((await store.read('a', { length: 0 })).modified.getTime(), 1e12, "a container does not have the file's mtime")
})

t.test('frozen containers with and without a marker are classified', async (t) => {
  const fixtures = new URL('../fixtures/import/', import.meta.url)
  const privateKey = fs.readFileSync(new URL('private.key', fixtures), 'utf8').trim()
  const publicKey = fs.readFileSync(new URL('public.key', fixtures), 'utf8').trim()
  for (const [name, key, text, expected] of [
    ['marked', privateKey, 'one', 'upToDate'],
    ['marked', privateKey, 'two', 'EXISTS'],
    ['marked', publicKey, 'two', 'EXISTS'],
    ['unmarked', privateKey, 'one', 'upToDate'],
    ['unmarked', privateKey, 'two', 'EXISTS'],
    ['unmarked', publicKey, 'two', 'EXISTS'],
  ]) {
    const { runImport, writeOriginal, store } = setUp(t, { key, kind: 'store' })
    await store.write('a', fs.createReadStream(new URL(`${name}.ccr`, fixtures)))
    writeOriginal(text)
    t.equal(await runImport(), expected, `${name}, ${text}`)
  }

  const store = memoryStore()
  const { version } = await store.write('a', fs.createReadStream(new URL('marked.ccr', fixtures)))
  const changedOriginal = { source: '["file","/source/","2","1000000000000000000","a"]', size: 4, fingerprint: '' }
  for (const key of [privateKey, publicKey]) {
    const options = { key: resolveKeys(key).keys, overwrite: false }
    const result = await checkEarlierImport({ store, id: 'a', name: 'a', version }, changedOriginal, options)
    t.equal(result, undefined, 'the source that the marker names may replace the container')
  }
})

t.test('an mtime that changed by less than a millisecond is imported', async (t) => {
  const { app, path, runImport } = setUp(t, { key: secretKey, kind: 'store' })
  await runImport()
  fs.utimesSync(path, 1e9, 1e9 + 2 ** -11)
  t.equal(await runImport(), 'imported')
  t.match((await app.open('a')).metadata.modified, /^2001-09-09T01:46:40\.000488/)
  fs.chmodSync(path, fs.statSync(path).mode)
  t.equal(await runImport(), 'upToDate', 'a new ctime alone is no change')
})
