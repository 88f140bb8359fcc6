import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { serve } from '../../lib/adapters/fetch.js'
import { unlockThroughPages } from '../../lib/browser/key-request.js'
import { createBytesSource } from '../../lib/container/source.js'
import { parseHeader } from '../../lib/format/header.js'
import { createVault, encrypt, generateKey, generateKeyPair, inspect, rekey } from '../../lib/index.js'
import { withFileSecret } from '../../lib/keys/envelope.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { decryptTree, importTree, inspectTree, rekeyTree, verifyTree } from '../../lib/tree/index.js'
import { SEGMENT_BYTES, startTusServer } from '../adapters/tus/support.js'
import { assertSameBytes, createSeededBytes, createTempDirectory, matchArgumentError } from '../support/common.js'
import { SIGNER, OTHER_SIGNER } from '../support/signing.js'

const BAD_SIGNATURE = { code: 'BAD_SIGNATURE' }
const INVALID_KEY = { code: 'INVALID_KEY' }
const key = generateKey()
const [signingKey, signers] = [SIGNER.privateKey, SIGNER.publicKey]
const plaintext = createSeededBytes(3 * SEGMENT_BYTES + 5)

/** Three vaults over one store, which holds the signed object "a". */
async function setUpVaults(options) {
  const store = memoryStore()
  const createWith = (signing) => createVault({ store, key, ...options, ...signing })
  const [writer, reader, unchecked] = [{ signingKey, signers }, { signers }, {}].map(createWith)
  await writer.put('a', plaintext, { metadata: { name: 'a' } })
  return { createWith, writer, reader, unchecked }
}

t.test("every read enforces the vault's signers", async (t) => {
  const { reader, unchecked } = await setUpVaults()
  assertSameBytes(t, await reader.get('a', { start: 70_000 }), plaintext.subarray(70_000))
  assertSameBytes(t, await reader.get('a'), plaintext, 'from the cached header')
  for (const options of [{}, { signingKey: OTHER_SIGNER.privateKey }]) {
    await unchecked.put('a', plaintext, options)
    for (const method of ['get', 'stat', 'open', 'verify']) await t.rejects(reader[method]('a'), BAD_SIGNATURE, method)
    await t.rejects(reader.get('a', { key }), BAD_SIGNATURE)
    await t.rejects(reader.inspect('a', { signers }), BAD_SIGNATURE)
    await t.rejects(reader.createReadStream('a').toArray(), BAD_SIGNATURE)
    await t.rejects(reader.copy('a', 'b'), BAD_SIGNATURE)
    await t.rejects(reader.update('a', { metadata: { name: 'b' } }), BAD_SIGNATURE)
    t.match(await Array.fromAsync(reader.list({ details: true })), [{ error: BAD_SIGNATURE }])
  }
  await t.rejects(reader.put('b', 'text'), INVALID_KEY)
  t.throws(() => reader.list({ signers }), matchArgumentError('"signers" needs "details"'))
  t.throws(() => createVault({ store: memoryStore(), key, signers: [] }), matchArgumentError('"signers" must hold'))
})

t.test("the header cache is not shared with a call's own signers", async (t) => {
  const { reader, unchecked } = await setUpVaults()
  await unchecked.put('b', 'text', { signingKey: OTHER_SIGNER.privateKey })
  await unchecked.get('b')
  await t.rejects(unchecked.get('b', { signers }), BAD_SIGNATURE)
  await t.rejects(unchecked.inspect('b', { signers }), BAD_SIGNATURE)
  t.equal(String(await reader.get('b', { signers: OTHER_SIGNER.publicKey })), 'text')
  await t.rejects(reader.get('b'), BAD_SIGNATURE)
})

t.test('copy, move and rekey keep the signature without the signing key', async (t) => {
  const { reader, createWith } = await setUpVaults()
  t.match(await reader.copy('a', 'b'), { size: plaintext.length })
  await reader.move('b', 'c')
  const newKey = generateKey()
  t.match(await createWith({ key: newKey, oldKeys: key, signers }).rekey(), { rekeyed: 2, failed: { length: 0 } })
  assertSameBytes(t, await reader.get('c', { key: newKey }), plaintext)
})

t.test('changing the metadata needs the key that signed the frames', async (t) => {
  const { writer, reader, unchecked } = await setUpVaults()
  const metadata = { name: 'b' }
  await t.rejects(unchecked.update('a', { metadata }), INVALID_KEY)
  await t.rejects(unchecked.update('a', { metadata, signingKey: OTHER_SIGNER.privateKey }), INVALID_KEY)
  t.same((await reader.stat('a')).metadata, { name: 'a' })
  await writer.update('a', { metadata })
  t.same(await reader.verify('a'), { size: plaintext.length, metadata })
})

t.test('every re-encryption needs a signing key, and signs no unsigned object', async (t) => {
  const tenantKey = generateKey()
  for (const options of [{ bindIds: true }, { key: (id) => (id === 'b' ? tenantKey : key) }]) {
    const { writer, reader, unchecked, createWith } = await setUpVaults(options)
    await t.rejects(unchecked.move('a', 'b'), INVALID_KEY)
    t.match(await unchecked.rekey({ reencrypt: true }), { rekeyed: 0, failed: [{ error: INVALID_KEY }] })
    await t.rejects(writer.move('a', 'b', { signingKey: OTHER_SIGNER.privateKey }), INVALID_KEY, 'it could not be read')
    await writer.move('a', 'b')
    await unchecked.put('unsigned', 'text')
    const report = await createWith({ signingKey }).rekey({ reencrypt: true })
    t.match(report, { rekeyed: 1, failed: [{ id: 'unsigned', error: BAD_SIGNATURE }] })
    assertSameBytes(t, await reader.get('b'), plaintext)
  }
})

t.test('a resumable upload is signed', async (t) => {
  const { writer, reader } = await setUpVaults()
  const { create, patch } = await startTusServer(t, writer, { id: () => 'upload' })
  const upload = await create(plaintext.length)
  t.match(await patch(upload, 0, plaintext.subarray(0, 100_000)), { status: 204 })
  t.match(await patch(upload, 100_000, plaintext.subarray(100_000)), { status: 204, offset: plaintext.length })
  assertSameBytes(t, await reader.get('upload'), plaintext)
})

t.test('a resumable upload signs only bytes that its signing key or one of its signers has staged', async (t) => {
  const { createWith, reader } = await setUpVaults()
  const startServer = (signing) => startTusServer(t, createWith(signing), { id: () => 'upload' })
  const server = await startServer({ signingKey })
  const otherSigning = { signingKey: OTHER_SIGNER.privateKey }
  for (const untrustedSigning of [{}, otherSigning]) {
    const untrusted = await startServer(untrustedSigning)
    const upload = await untrusted.create(6)
    t.match(await untrusted.patch(upload, 0, 'abc'), { status: 204 })
    t.match(await server.patch(upload, 3, 'def'), { status: 500 })
    t.match(server.errors.at(-1), BAD_SIGNATURE)
    t.equal(await reader.exists('upload'), false)
  }

  const other = await startServer(otherSigning)
  const upload = await other.create(6)
  await other.patch(upload, 0, 'abc')
  const trusting = await startServer({ signingKey, signers: [signers, OTHER_SIGNER.publicKey] })
  t.match(await trusting.patch(upload, 3, 'def'), { status: 204 })
  t.equal(String(await reader.get('upload')), 'abcdef')

  const ownUpload = await server.create(6)
  await server.patch(ownUpload, 0, 'ABC')
  t.match(await server.patch(ownUpload, 3, 'DEF'), { status: 204 })
  t.equal(String(await reader.get('upload')), 'ABCDEF')
})

function createSourceTree(t) {
  const [source, destination, output] = ['source', 'containers', 'output'].map((name) =>
    join(createTempDirectory(t), name),
  )
  fs.mkdirSync(join(source, 'd'), { recursive: true })
  fs.chmodSync(join(source, 'd'), 0o750)
  fs.writeFileSync(join(source, 'd/a'), plaintext)
  return { source, destination, output }
}

t.test('every operation on a directory enforces signers', async (t) => {
  const { source, destination, output } = createSourceTree(t)
  await importTree(source, destination, { key, signingKey })
  const unchecked = createVault({ store: fileStore(destination), key })
  await unchecked.copy('d/a', 'b')
  await unchecked.move('b', 'd/a')
  await unchecked.put('unsigned', 'text')
  const [options, failed] = [{ key, signers }, [{ id: 'unsigned', error: BAD_SIGNATURE }]]
  t.match(await rekeyTree(destination, { ...options, signingKey, reencrypt: true }), { rekeyed: 1, failed })
  t.match(await verifyTree(destination, options), { verified: 1, failed })
  t.match(await inspectTree(destination, options), { inspected: 1, size: plaintext.length, failed })
  t.match(await decryptTree(destination, output, options), { decrypted: 1, failed })
  t.same([fs.readdirSync(output), fs.statSync(join(output, 'd')).mode & 0o777], [['d'], 0o750])
  const errors = []
  const handler = serve(destination, { ...options, onError: (error) => errors.push(error.code) })
  const responses = await Array.fromAsync(['d/a', 'unsigned'], (id) => handler(new Request(`http://127.0.0.1/${id}`)))
  assertSameBytes(t, await responses[0].bytes(), plaintext)
  t.same([responses[1].status, errors], [500, ['BAD_SIGNATURE']])
  const rotation = { ...options, signingKey: OTHER_SIGNER.privateKey, reencrypt: true }
  for (const runName of ['a change of the signing key', 'its repetition']) {
    const report = await rekeyTree(destination, rotation)
    t.match(report, { rekeyed: 1, failed }, runName)
    t.equal(report.failed.length, 1)
  }
  t.match(await verifyTree(destination, { key, signers: OTHER_SIGNER.publicKey }), { verified: 1 })
  await t.rejects(inspectTree(destination, { signers }), matchArgumentError('"signers" needs "key"'))
})

t.test('an import neither accepts an unsigned container as signed, nor drops a signature', async (t) => {
  const failed = [{ error: { code: 'EXISTS', message: /sign/ } }]
  for (const importKey of [key, (await generateKeyPair()).publicKey]) {
    const { source, destination } = createSourceTree(t)
    const runImport = (options) => importTree(source, destination, { key: importKey, ...options })
    await runImport()
    t.match(await runImport({ signingKey }), { upToDate: 0, failed })
    t.match(await runImport({ signingKey, overwrite: true }), { imported: 1 })
    t.match(await runImport({ signingKey }), { upToDate: 1 })
    if (importKey === key) t.match(await runImport({ signingKey: OTHER_SIGNER.privateKey }), { upToDate: 0, failed })
    fs.appendFileSync(join(source, 'd/a'), 'more')
    for (const overwrite of [false, true])
      t.match(await runImport({ overwrite }), { imported: 0, failed: [{ error: INVALID_KEY }] })
    t.match(await runImport({ signingKey }), { imported: 1 })
    t.match(
      await runImport({ signingKey: OTHER_SIGNER.privateKey, overwrite: true }),
      { imported: 1 },
      'a new signing key',
    )
  }
})

t.test('an import with overwrite keeps a signed container that it cannot open or recognize', async (t) => {
  const { source, destination } = createSourceTree(t)
  await importTree(source, destination, { key, signingKey })
  const expectedReport = { imported: 0, failed: [{ error: { ...INVALID_KEY, message: /drop its signature/ } }] }
  const { publicKey } = await generateKeyPair()
  for (const options of [{ key: generateKey() }, { key: publicKey }, { key, context: 'other' }])
    t.match(await importTree(source, destination, { ...options, overwrite: true }), expectedReport)
  const movedSource = `${source}-moved`
  fs.renameSync(source, movedSource)
  t.match(await importTree(movedSource, destination, { key, overwrite: true }), expectedReport)
  t.match(await verifyTree(destination, { key, signers }), { verified: 1, failed: [] })
  t.match(await importTree(movedSource, destination, { key: publicKey, signingKey, overwrite: true }), { imported: 1 })
})

t.test('a rekey that has nothing to change still enforces signers', async (t) => {
  const { source, destination } = createSourceTree(t)
  await importTree(source, destination, { key, signingKey })
  await createVault({ store: fileStore(destination), key }).put('unsigned', 'text')
  const [options, failed] = [{ key, signers, add: key }, [{ id: 'unsigned', error: BAD_SIGNATURE }]]
  t.match(await rekeyTree(destination, options), { skipped: 1, failed })
  await t.rejects(rekey(join(destination, 'unsigned.ccr'), { ...options, ifNeeded: true }), BAD_SIGNATURE)
  const rotation = { key, signers, to: (await generateKeyPair()).publicKey }
  t.match(await rekeyTree(destination, rotation), { rekeyed: 1, failed })
})

t.test('a rekey with signers fails a container that has the new keys and that it cannot open', async (t) => {
  const store = memoryStore()
  const { publicKey } = await generateKeyPair()
  await createVault({ store, key: publicKey, signingKey: OTHER_SIGNER.privateKey }).put('forged', 'text')
  const expected = { skipped: 0, failed: [{ error: { code: 'WRONG_KEY', message: /signer cannot be checked/ } }] }
  t.match(await rekeyTree(store, { key, signers, to: publicKey }), expected)
  t.match(await createVault({ store, key: publicKey, oldKeys: key, signers }).rekey(), expected)
  t.match(await rekeyTree(store, { key, to: publicKey }), { skipped: 1 })
  await createVault({ store, key: publicKey }).put('forged', 'unsigned', { context: 'other' })
  t.match(await rekeyTree(store, { key, signers, to: publicKey }), { failed: [{ error: { code: 'WRONG_CONTEXT' } }] })
})

t.test('a verified header is not read again, since the store could answer with another', async (t) => {
  const user = { padding: 'x'.repeat(5000) }
  const container = await encrypt('text', { key, signingKey, metadata: { user } })
  const page = {
    async postMessage({ header }, [port]) {
      const reply = async ({ fileKey }) => port.postMessage({ grant: { fileKey } })
      await withFileSecret(await parseHeader(header), { keys: [key], signers }, reply)
    },
  }
  const { headerSize } = await inspect(container)
  const { read } = createBytesSource(container)
  const offsets = []
  const recordingSource = { read: (range) => (offsets.push(range.offset), read(range)) }
  ;(await unlockThroughPages(recordingSource, { id: 'a' }, [page], 10_000)).frames.destroy()
  t.same(offsets, [0, 0, headerSize], 'the service worker opens the header that the page has verified')
  offsets.length = 0
  await inspect({ store: { read: (_, range) => recordingSource.read(range) }, id: 'a' }, { key, signers })
  t.same(offsets, [0, 0, headerSize], 'inspect describes the header that it has verified')
})
