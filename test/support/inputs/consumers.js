// Every function that consumes bytes. `prepare(t, oldContent)` returns `consume(source, options)`, which must call the function
// before its first `await`, and `output()`, which returns what the function has published, or undefined. `input` is
// the content of its sources. A function that replaces an output starts with `oldContent` in it, if that is set.

import fs from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { gunzipSync } from 'node:zlib'
import { Upload } from '@tus/server'
import { multerStorage, upload } from '../../../lib/adapters/express/index.js'
import * as web from '../../../lib/adapters/fetch.js'
import { tusStore } from '../../../lib/adapters/tus/index.js'
import { compress, extractArchive, listArchive, packFolders } from '../../../lib/archive/index.js'
import { createVault, decrypt, decryptFile, encrypt, encryptFile, keyService, verify } from '../../../lib/index.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { createSeededBytes, createTempDirectory } from '../common.js'
import { bindToTusRequest } from '../tus-request.js'

/** It fits in a pipe, so that a child can exit before its output is read. */
export const DATA = createSeededBytes(40_000)
/** How long each use of the key takes. */
export const keyLatency = { delayMs: 0 }
async function copyAfterDelay(bytes) {
  if (keyLatency.delayMs > 0) await sleep(keyLatency.delayMs)
  return Buffer.from(bytes)
}
const key = keyService({ name: 'test', wrap: copyAfterDelay, unwrap: copyAfterDelay, cacheTime: 0 })
const CONTAINER = await encrypt(DATA, { key, chunkSize: 4096 })

const readIfExists = (path) => (fs.existsSync(path) ? fs.readFileSync(path) : undefined)

export async function createDataArchive(t) {
  const directory = join(createTempDirectory(t), 'directory')
  fs.mkdirSync(directory)
  fs.writeFileSync(join(directory, 'file'), DATA)
  const buffers = []
  await encryptFile(
    packFolders([directory]),
    { write: (buffer) => void buffers.push(buffer) },
    { key, chunkSize: 4096 },
  )
  return Buffer.concat(buffers)
}

/** Builds `prepare` for a function that stores the object `a` in a vault. */
const prepareVaultConsumer = (createConsumer) => async (t, oldContent) => {
  const vault = createVault({ store: memoryStore(), key })
  if (oldContent) await vault.put('a', oldContent)
  const output = async () =>
    (await Array.fromAsync(vault.list())).length > 0 ? (await vault.open('a')).read() : undefined
  return { consume: await createConsumer(vault, t), output }
}

/** Builds `prepare` for a function whose output is its return value. */
const prepareResultConsumer = (consume) => () => {
  let result
  return { consume: async (...parameters) => (result = await consume(...parameters)), output: () => result }
}

export const createLibraryConsumers = (archive) => ({
  put: { input: DATA, prepare: prepareVaultConsumer((vault) => (source, options) => vault.put('a', source, options)) },
  encryptFile: {
    input: DATA,
    async prepare(t, oldContent) {
      const path = join(createTempDirectory(t), 'out')
      if (oldContent) fs.writeFileSync(path, await encrypt(oldContent, { key }))
      return {
        consume: (source, options) => encryptFile(source, path, { key, ...options }),
        output: () => readIfExists(path) && decrypt(readIfExists(path), { key }),
      }
    },
  },
  decryptFile: {
    input: CONTAINER,
    prepare(t, oldContent) {
      const path = join(createTempDirectory(t), 'out')
      if (oldContent) fs.writeFileSync(path, oldContent)
      return {
        consume: (source, options) => decryptFile(source, path, { key, ...options }),
        output: () => readIfExists(path),
      }
    },
  },
  verify: {
    input: CONTAINER,
    prepare: prepareResultConsumer(async (source, options) =>
      DATA.subarray(0, (await verify(source, { key, ...options })).size),
    ),
  },
  compress: {
    input: DATA,
    prepare: prepareResultConsumer(async (source, options) => {
      const buffers = compress(source, options)
      // Its consumer may start to read much later.
      await new Promise((resolve) => setImmediate(resolve))
      return gunzipSync(Buffer.concat(await Array.fromAsync(buffers)))
    }),
  },
  listArchive: {
    input: archive,
    prepare: prepareResultConsumer(async (source, options) => {
      const entries = listArchive(source, { key, ...options })
      await new Promise((resolve) => setImmediate(resolve))
      return DATA.subarray(0, (await Array.fromAsync(entries)).find(({ path }) => path === 'directory/file').size)
    }),
  },
  extractArchive: {
    input: archive,
    prepare(t) {
      const directory = createTempDirectory(t)
      return {
        consume: (source, options) => extractArchive(source, directory, { key, ...options }),
        output: () => readIfExists(join(directory, 'directory/file')),
      }
    },
  },
})

const UPLOAD_OPTIONS = { id: async () => 'a', onError() {} }
const createCallback = (resolve, reject) => (error) => (error ? reject(error) : resolve())

/** Adds `method` and `headers` to a stream that is not a real request. */
const toRequest = (stream, headers = {}) =>
  stream.headers ? stream : Object.assign(stream, { method: 'PUT', headers })

/** Upload handlers that accept Node streams. */
export const NODE_UPLOADS = {
  'upload in Express': {
    input: DATA,
    prepare: prepareVaultConsumer(
      (vault) => (stream) =>
        new Promise((...settle) =>
          upload(vault, UPLOAD_OPTIONS)(toRequest(stream), { once() {}, setHeader() {} }, createCallback(...settle)),
        ),
    ),
  },
  multer: {
    input: DATA,
    prepare: prepareVaultConsumer((vault) => (stream) => {
      const file = { stream, originalname: 'a', mimetype: 'video/mp4' }
      const req = { method: 'POST', headers: {} }
      return new Promise((...settle) =>
        multerStorage(vault, UPLOAD_OPTIONS)._handleFile(req, file, createCallback(...settle)),
      )
    }),
  },
  tus: {
    input: DATA,
    prepare: prepareVaultConsumer(async (vault) => {
      const store = await bindToTusRequest(tusStore(vault, UPLOAD_OPTIONS))
      const { id } = await store.create(new Upload({ id: 'upload', size: DATA.length, offset: 0 }))
      return (stream) => store.write(stream, id, 0)
    }),
  },
}

export const FETCH_UPLOAD = {
  'upload in fetch': {
    input: DATA,
    prepare: prepareVaultConsumer((vault) => async (body) => {
      const response = await web.upload(
        vault,
        UPLOAD_OPTIONS,
      )(new Request('http://localhost/', { method: 'PUT', body, duplex: 'half' }))
      if (!response.ok) throw Object.assign(new Error(), await response.json())
    }),
  },
}
