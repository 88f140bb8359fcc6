import { existsSync, readdirSync, readFileSync, renameSync, statSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import t from 'tap'
import { createSeededBytes, createTempDirectory, waitUntil } from '../support/common.js'
import { startMediaVault } from '../support/listening.js'
import { createHttpClient } from '../adapters/express/support.js'

t.setTimeout(600_000)

t.test(
  'the example starts in an empty directory, and its key and files persist across a restart',
  { timeout: 90_000 },
  async (t) => {
    const directory = createTempDirectory(t)
    const first = await startMediaVault(t, directory)
    t.match(first.output, 'the bytes match the original')
    t.match(first.output, /video of \d\d+ MiB at \d+ MiB\/s\.\nThreads: the main one/)
    t.notOk(readFileSync(join(directory, 'files/sample.mp4.ccr')).includes('ftypisom'))
    if (process.platform !== 'win32') t.equal(statSync(join(directory, 'vault.key')).mode & 0o777, 0o600)
    const { id } = JSON.parse(
      (await createHttpClient(t, first.port).send('/media', { method: 'POST', body: 'kept' })).body,
    )
    await first.stop()

    const keyPath = join(directory, 'vault.key')
    renameSync(keyPath, `${keyPath}.moved`)
    await t.rejects(startMediaVault(t, directory), /vault\.key is missing, but the store has encrypted files/)
    t.equal(existsSync(keyPath), false, 'no key is created for existing files')
    renameSync(`${keyPath}.moved`, keyPath)

    const { get, send } = createHttpClient(t, (await startMediaVault(t, directory)).port)
    t.equal(String((await get(`/media/${id}`)).body), 'kept')
    t.equal((await get('/api/files', { host: 'other.test' })).status, 403)
    t.equal((await send('/media', { method: 'POST', headers: { origin: 'http://other.test' } })).status, 403)
    await send(`/media/${id}`, { method: 'DELETE' })
    t.match(JSON.parse((await get('/api/files')).body).files, { length: 1, 0: { id: 'sample.mp4' } })
  },
)

t.test(
  'SIGINT during an upload leaves no temporary file, and a deleted sample is not recreated',
  { timeout: 90_000 },
  async (t) => {
    const directory = createTempDirectory(t)
    const first = await startMediaVault(t, directory)
    const { send } = createHttpClient(t, first.port)
    await send('/media/sample.mp4', { method: 'DELETE' })
    const tus = { 'tus-resumable': '1.0.0' }
    const created = await send('/uploads', { method: 'POST', headers: { ...tus, 'upload-length': 50e6 } })
    const patch = { ...tus, 'upload-offset': 0, 'content-type': 'application/offset+octet-stream' }
    for (const [path, method, headers] of [
      [created.headers.location, 'PATCH', patch],
      ['/media', 'POST', {}],
    ]) {
      request(first.url + path, { method, headers })
        .on('error', () => {})
        .write(createSeededBytes(2e6))
    }
    const listTemporaryFiles = () =>
      readdirSync(join(directory, 'files'), { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile() && !entry.name.endsWith('.ccr'))
        .map(({ name }) => name)
    await waitUntil(() => listTemporaryFiles().length >= 2, 60_000)
    await first.stop('SIGINT')
    t.same(listTemporaryFiles(), [])

    const { get } = createHttpClient(t, (await startMediaVault(t, directory)).port)
    t.same(JSON.parse((await get('/api/files')).body), { files: [], more: false })
  },
)
