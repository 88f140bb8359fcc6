// Every callback of the library functions. test/http/support/options.js covers the hooks of the HTTP handlers.

import { once } from 'node:events'
import fs from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { setImmediate } from 'node:timers/promises'
import t from 'tap'
import { compareArchive, extractArchive, listArchive, packFolders } from '../../lib/archive/index.js'
import { createDecryptStream } from '../../lib/browser/streams.js'
import { createVault, decryptFile, encrypt, encryptFile, generateKey, rekey, verify } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { copyTree, decryptTree, importTree, inspectTree, rekeyTree, verifyTree } from '../../lib/tree/index.js'
import { writeFileTree } from '../support/backups.js'
import { MiB, createSeededBytes, createTempDirectory } from '../support/common.js'

const key = generateKey()
const directory = createTempDirectory(t)
const path = (name) => join(directory, name)
writeFileTree(directory, { 'source/a': 'text', large: createSeededBytes(9 * MiB) })
await encryptFile(path('large'), path('large.ccr'), { key })
await importTree(path('source'), path('tree'), { key })
const vault = createVault({ store: fileStore(path('tree')), key })
const container = await encrypt(createSeededBytes(200_000), { key })
const damaged = Buffer.from(container).fill(0, 1000, 1100)
const archive = await encrypt(await buffer(packFolders(path('source'))), { key })

// The file grows after its header has been read, so the archive records it as changed.
async function* packChangingFile(options) {
  fs.copyFileSync(path('large'), path('changing'))
  for await (const bytes of packFolders(path('changing'), options)) {
    fs.appendFileSync(path('changing'), '.')
    yield bytes
  }
}
fs.mkdirSync(path('changed'))
await encryptFile(packChangingFile({ allowChanged: true }), path('changed/a.ccr'), { key })
const allowChanged = { key, allowChanged: true }
const missingPath = { key, paths: ['missing'] }

fs.mkdirSync(path('sockets'))
const server = createServer().listen(path('sockets/a'))
await once(server, 'listening')
t.teardown(() => server.close())

/** Each operation has its callback names, and receives an unused path. If its last field is true, a failure leaves no file there. */
const OPERATIONS = [
  ['encryptFile', 'onProgress', (options, output) => encryptFile(container, output, { key, ...options }), true],
  [
    'encryptFile, on threads',
    'onProgress',
    (options, output) => encryptFile(path('large'), output, { key, ...options }),
    true,
  ],
  [
    'decryptFile',
    'onProgress onMetadata',
    (options, output) => decryptFile(container, output, { key, ...options }),
    true,
  ],
  [
    'decryptFile, on threads',
    'onProgress onMetadata',
    (options, output) => decryptFile(path('large.ccr'), output, { key, ...options }),
    true,
  ],
  [
    'decryptFile, a range',
    'onProgress onMetadata',
    (options, output) => decryptFile(container, output, { key, range: { start: 1 }, ...options }),
    true,
  ],
  [
    'decryptFile, salvage',
    'onDamage',
    (options, output) => decryptFile(damaged, output, { key, salvage: true, ...options }),
    true,
  ],
  ['verify', 'onProgress', (options) => verify(container, { key, ...options })],
  ['rekey, a file', 'onProgress', (options) => rekey(path('large.ccr'), { key, reencrypt: true, ...options })],
  [
    'rekey, an object',
    'onProgress',
    (options) => rekey({ store: fileStore(directory), id: 'large' }, { key, reencrypt: true, ...options }),
  ],
  [
    "the browser's createDecryptStream",
    'onMetadata',
    (options) =>
      buffer(
        ReadableStream.from(fs.createReadStream(path('large.ccr'))).pipeThrough(
          createDecryptStream({ key, ...options }),
        ),
      ),
  ],
  ['vault.put', 'beforePublish', (options) => vault.put('b', 'text', options)],
  ['vault.verify', 'onProgress', (options) => vault.verify('a', options)],
  ['vault.rekey', 'onProgress', (options) => vault.rekey(options)],
  ['vault.openRange', 'choose', ({ choose }) => vault.openRange('a', choose)],
  ['importTree', 'onFile onProgress', (options, output) => importTree(path('source'), output, { key, ...options })],
  ['decryptTree', 'onFile onProgress', (options, output) => decryptTree(path('tree'), output, { key, ...options })],
  ['copyTree', 'onFile onProgress', (options) => copyTree(path('tree'), memoryStore(), options)],
  ['inspectTree', 'onFile onProgress', (options) => inspectTree(path('tree'), options)],
  ['rekeyTree', 'onFile onProgress', (options) => rekeyTree(path('tree'), { key, reencrypt: true, ...options })],
  [
    'verifyTree',
    'onFile onProgress onWarning',
    (options) => verifyTree(path('changed'), { ...allowChanged, ...options }),
  ],
  [
    'packFolders',
    'onSkip onWarning',
    (options, output) => encryptFile(packFolders(path('sockets'), options), output, { key }),
    true,
  ],
  ['packFolders', 'onError', (options, output) => encryptFile(packChangingFile(options), output, { key }), true],
  ['listArchive', 'onError', (options) => Array.fromAsync(listArchive(archive, { ...missingPath, ...options }))],
  ['listArchive', 'onWarning', (options) => Array.fromAsync(listArchive(path('changed/a.ccr'), { key, ...options }))],
  ['extractArchive', 'onError', (options, output) => extractArchive(archive, output, { ...missingPath, ...options })],
  [
    'extractArchive',
    'onProgress onWarning',
    (options, output) => extractArchive(path('changed/a.ccr'), output, { ...allowChanged, ...options }),
  ],
  ['compareArchive', 'onError', (options) => compareArchive(archive, directory, { ...missingPath, ...options })],
  [
    'compareArchive',
    'onProgress onWarning',
    (options) => compareArchive(path('changed/a.ccr'), directory, { ...allowChanged, ...options }),
  ],
]

const callbackError = new Error('The callback failed')
const FAILING_CALLBACKS = {
  throws() {
    throw callbackError
  },
  rejects: () => setImmediate().then(() => Promise.reject(callbackError)),
}

let outputCount = 0
for (const [operationName, callbackNames, runOperation, isAtomic] of OPERATIONS) {
  t.test(`${operationName} rejects with the error of a callback`, async (t) => {
    for (const name of callbackNames.split(' ')) {
      for (const [failure, callback] of Object.entries(FAILING_CALLBACKS)) {
        const output = path(`output-${outputCount++}`)
        await t.rejects(runOperation({ [name]: callback }, output), callbackError, `${name} ${failure}`)
        if (isAtomic) t.notOk(fs.existsSync(output))
      }
    }
  })
}

t.test('a signal ends the wait for a pending callback', async (t) => {
  const controller = new AbortController()
  const onProgress = () => new Promise(() => setImmediate().then(() => controller.abort()))
  await t.rejects(verify(container, { key, onProgress, signal: controller.signal }), { name: 'AbortError' })
})

t.test('vault.openRange awaits the range', async (t) => {
  const { body } = await vault.openRange('a', async () => ({ start: 1, end: 2 }))
  t.equal(String(await buffer(body)), 'ex')
})
