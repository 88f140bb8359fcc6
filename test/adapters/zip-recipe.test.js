import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import express from 'express'
import t from 'tap'
import { serveZip } from '../../examples/recipes/zip.js'
import { corruptDataFrame, DATA } from '../http/support/serving.js'
import { assertSameBytes, MiB, waitUntil } from '../support/common.js'
import { createDiskVault, listen } from './express/support.js'

const END_OF_CENTRAL_DIRECTORY = Buffer.from('PK\x05\x06')
const CONTENTS = { 'a/é.txt': Buffer.from('text'), big: DATA, empty: Buffer.alloc(0) }

/** Returns the files of a zip that has no compression and no comment, from its central directory. */
function unzip(zip) {
  const files = {}
  for (let offset = zip.readUInt32LE(zip.length - 6); zip.readUInt32LE(offset) === 0x02014b50;) {
    const [nameLength, extraLength] = [zip.readUInt16LE(offset + 28), zip.readUInt16LE(offset + 30)]
    const localHeaderOffset = zip.readUInt32LE(offset + 42)
    const start =
      localHeaderOffset + 30 + zip.readUInt16LE(localHeaderOffset + 26) + zip.readUInt16LE(localHeaderOffset + 28)
    files[zip.toString('utf8', offset + 46, offset + 46 + nameLength)] = zip.subarray(
      start,
      start + zip.readUInt32LE(offset + 24),
    )
    offset += 46 + nameLength + extraLength
  }
  return files
}

/** `onOpen` is called before each file is opened, with the streams of the earlier ones. */
async function setUp(t, { authorize = (req, id) => id.startsWith('acme/'), onOpen } = {}) {
  const { vault, directory } = createDiskVault(t)
  for (const [name, bytes] of Object.entries(CONTENTS)) await vault.put(`acme/${name}`, bytes)
  for (const id of ['acme/.hidden', 'acme2/a']) await vault.put(id, 'excluded')
  const [streams, errors] = [[], []]
  const observedVault = {
    list: (options) => vault.list(options),
    createReadStream(id, options) {
      onOpen?.(streams, directory)
      streams.push(vault.createReadStream(id, options))
      return streams.at(-1)
    },
  }
  const app = express()
    .get('/zip/*prefix', serveZip(observedVault, { authorize }))
    // eslint-disable-next-line no-unused-vars
    .use((error, req, res, next) => errors.push(error) && res.end())
  return { vault, directory, streams, errors, ...(await listen(t, app)) }
}

t.test('the zip has the files of the prefix, which are opened one at a time', async (t) => {
  const onOpen = (streams) => t.ok(streams.every(({ readableEnded }) => readableEnded))
  const { get, streams } = await setUp(t, { onOpen })
  const files = unzip((await get('/zip/acme/')).body)
  t.same([Object.keys(files), streams.length], [Object.keys(CONTENTS), 3])
  for (const name in CONTENTS) assertSameBytes(t, files[name], CONTENTS[name])
  t.has(await get('/zip/acme/missing'), { status: 404 })
})

t.test('a name that starts like a drive letter is stored as a relative path', async (t) => {
  const { get, vault } = await setUp(t)
  await vault.put('acme/notes/Q: why.txt', 'text')
  t.same(unzip((await get('/zip/acme/notes')).body), { './Q: why.txt': Buffer.from('text') })
})

t.test('authorize must accept the prefix and every id', async (t) => {
  const { get, streams } = await setUp(t, { authorize: async (req, id) => id.startsWith('acme/') && id !== 'acme/big' })
  for (const prefix of ['acme', 'acme2', 'missing']) t.has(await get(`/zip/${prefix}`), { status: 403 }, prefix)
  t.equal(streams.length, 0)
})

for (const [code, damage] of Object.entries({
  CHUNK_DAMAGED: (path) => writeFileSync(path, corruptDataFrame(readFileSync(path), 10)),
  NOT_FOUND: (path) => rmSync(path),
})) {
  t.test(`${code} in the middle aborts the download, with no central directory`, async (t) => {
    const onOpen = (streams, directory) => streams.length === 1 && damage(join(directory, 'acme/big.ccr'))
    const { get, errors } = await setUp(t, { onOpen })
    const { complete, body } = await get('/zip/acme')
    t.same([complete, body.includes(END_OF_CENTRAL_DIRECTORY)], [false, false])
    t.match(errors, [{ code }])
  })
}

t.test('a client that disconnects closes the open file', async (t) => {
  const { vault, respond, streams, errors } = await setUp(t)
  await vault.put('acme/large/a', Buffer.alloc(32 * MiB))
  await vault.put('acme/large/b', 'never opened')
  ;(await respond('/zip/acme/large')).destroy()
  await waitUntil(() => streams[0].closed)
  t.same([streams.length, streams[0].readableEnded, errors], [1, false, []])
})
