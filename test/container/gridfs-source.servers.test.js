// The MongoDB driver's download stream as a source. It ends normally if the last chunks of its file are missing.

import { buffer } from 'node:stream/consumers'
import { finished } from 'node:stream/promises'
import { GridFSBucket } from 'mongodb'
import t from 'tap'
import { createEncryptStream, createVault, encryptFile, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { assertSameBytes, createSeededBytes } from '../support/common.js'
import { useServer } from '../support/store-conformance/server.js'
import { gridfs } from '../support/stores/backends.js'

const key = generateKey()
const server = await useServer(t, gridfs)

async function uploadPlaintext(t, bytes) {
  const { driver, storeConfig } = await server.open(t)
  const bucket = new GridFSBucket(driver, { bucketName: storeConfig.name, chunkSizeBytes: 1000 })
  await finished(bucket.openUploadStream('a').end(bytes))
  return {
    vault: createVault({ store: memoryStore(), key }),
    chunks: driver.collection(`${storeConfig.name}.chunks`),
    openDownload: (range) => bucket.openDownloadStreamByName('a', range),
  }
}

t.test('a complete download or range is stored', async (t) => {
  for (const size of [0, 3000, 3500]) {
    const bytes = createSeededBytes(size)
    const { vault, openDownload } = await uploadPlaintext(t, bytes)
    const ranges = [{ start: 2500, end: size }, { end: 1000 }, { start: 1500, end: 2500 }, { start: 5, end: 5 }]
    for (const range of [undefined, ...ranges]) {
      await vault.put('a', openDownload(range))
      assertSameBytes(t, await vault.get('a'), bytes.subarray(range?.start, range?.end), JSON.stringify([size, range]))
    }
    await t.resolves(buffer(openDownload().pipe(createEncryptStream({ key }))))
  }
})

t.test('a download whose last chunks are missing is TRUNCATED', async (t) => {
  const { vault, chunks, openDownload } = await uploadPlaintext(t, createSeededBytes(3500))
  for (const chunkCount of [3, 1, 0]) {
    await chunks.deleteMany({ n: { $gte: chunkCount } })
    await t.rejects(vault.put('a', openDownload()), { code: 'TRUNCATED' })
    await t.rejects(vault.put('a', openDownload({ start: 0, end: 3200 })), { code: 'TRUNCATED' })
    await t.rejects(buffer(openDownload().pipe(createEncryptStream({ key }))), { code: 'TRUNCATED' })
  }
  t.notOk(await vault.exists('a'))
})

t.test('a download that is aborted before its file is found is TRUNCATED', async (t) => {
  const { vault, openDownload } = await uploadPlaintext(t, createSeededBytes(3500))
  const store = memoryStore()
  for (const [consumerName, consume] of Object.entries({
    put: (download) => vault.put('a', download),
    encryptFile: (download) => encryptFile(download, { store, id: 'a' }, { key }),
  })) {
    for (const [timing, scheduleAbort] of Object.entries({
      'before the call': (download) => download.abort(),
      'after the call': (download) => queueMicrotask(() => download.abort()),
      'during the lookup': (download) =>
        download.on('newListener', (event) => event === 'file' && queueMicrotask(() => download.abort())),
    })) {
      const download = openDownload()
      scheduleAbort(download)
      await t.rejects(consume(download), { code: 'TRUNCATED' }, `${consumerName}, ${timing}`)
    }
  }
  t.notOk(await vault.exists('a'))
  await t.rejects(store.read('a'), { code: 'NOT_FOUND' })
})
