// Abandons the object that argv[2] names, and collects garbage until its descriptors and temporary files are released.

import fs from 'node:fs'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { extractArchive, listArchive, packFolders } from '../../lib/archive/index.js'
import { createVault, decryptFile, encryptFile, generateKey, open } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'

const [scenario, directory] = process.argv.slice(2)
const key = generateKey()
const store = fileStore(join(directory, 'store'))
const vault = createVault({ store, key })
const [source, container, archive] = ['source', 'store/a.ccr', 'source.tar.ccr'].map((name) => join(directory, name))
const data = Buffer.alloc(3 * 2 ** 20, 1)

/** Counts this process's descriptors of files below `directory`, and the temporary files there. */
function countResources() {
  const isBelowDirectory = (fd) => {
    try {
      return fs.readlinkSync(`/proc/self/fd/${fd}`).startsWith(directory)
    } catch {
      return false
    }
  }
  const descriptors = fs.existsSync('/proc/self/fd') ? fs.readdirSync('/proc/self/fd').filter(isBelowDirectory) : []
  const temporaryFiles = fs.readdirSync(directory, { recursive: true }).filter((name) => name.includes('.chunkcrypt-'))
  return descriptors.length + temporaryFiles.length
}

/** Starts `job` on a stream that never ends, and resolves once the job has read `bytes`. */
async function startStalledJob(bytes, job) {
  const stream = new PassThrough()
  job(stream)
  await new Promise((resolve) => stream.write(bytes, resolve))
  while (countResources() === 0) await sleep(5)
}

const readFirst = (iterable) => iterable[Symbol.asyncIterator]().next()
const readPrefix = (path) => fs.readFileSync(path).subarray(0, 2 * 2 ** 20)
const createArchive = () => encryptFile(packFolders(source), archive, { key })

const SCENARIOS = {
  put: () => startStalledJob(data, (stream) => vault.put('b', stream)),
  encryptFile: () => startStalledJob(data, (stream) => encryptFile(stream, join(directory, 'output'), { key })),
  decryptFile: () =>
    startStalledJob(readPrefix(container), (stream) => decryptFile(stream, join(directory, 'output'), { key })),
  writer: () =>
    new Promise((resolve) => decryptFile(container, { write: () => new Promise(() => resolve()) }, { key })),
  open: async () => void (await open(container, { key })),
  openStream: async () => readFirst((await open(container, { key })).createReadStream()),
  vaultOpen: async () => readFirst((await vault.open('a')).pieces()),
  vaultStream: async () => readFirst((await vault.open('a')).createReadStream({ start: 5 })),
  storeBody: async () => void (await store.read('a')),
  listing: () => readFirst(vault.list({ details: true })),
  packing: async () => {
    const tar = packFolders(source)[Symbol.asyncIterator]()
    while (countResources() === 0) await tar.next()
  },
  archiveListing: async () => (await createArchive(), readFirst(listArchive(archive, { key }))),
  extraction: async () => {
    await createArchive()
    await startStalledJob(readPrefix(archive), (stream) => extractArchive(stream, join(directory, 'output'), { key }))
  },
}

fs.mkdirSync(source)
fs.writeFileSync(join(source, 'large'), data)
await vault.put('a', data)
await SCENARIOS[scenario]().then(() => {})
let resourceCount
for (let attempt = 1; attempt <= 3 || (resourceCount > 0 && attempt <= 1000); attempt++) {
  globalThis.gc()
  await sleep(attempt <= 3 ? 5 : 50)
  resourceCount = countResources()
}
console.log(resourceCount)
