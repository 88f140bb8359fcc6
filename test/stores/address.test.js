import express from 'express'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import t from 'tap'
import { decryptFile, encrypt, generateKey } from '../../lib/index.js'
import { isAddress, openAddress, openPrefix } from '../../lib/stores/address.js'
import { redactAddress } from '../../lib/stores/address/names.js'
import { createSeededBytes, assertSameBytes, createTempDirectory } from '../support/common.js'
import { createSegmentedSource, readBytes, readObjectVersion } from '../support/store-conformance/helpers.js'

const key = generateKey()
const plaintext = createSeededBytes(300_000)
const container = await encrypt(plaintext, { key })

/** Serves the container as "a b", to a GET that is signed or has the password, as a bucket's presigned URL would. */
async function startHost(t) {
  const root = createTempDirectory(t)
  writeFileSync(join(root, 'a b'), container)
  writeFileSync(join(root, 'empty'), '')
  const basic = `Basic ${btoa('me:hunter@2')}`
  const mayRead = (req) => req.method === 'GET' && (req.query.sig === 'hunter2' || req.get('authorization') === basic)
  const server = express()
    .use((req, res, next) => (mayRead(req) ? next() : res.sendStatus(403)))
    .use(express.static(root))
    // eslint-disable-next-line no-unused-vars
    .use((error, req, res, next) => res.sendStatus(error.status))
    .listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(() => server.close().closeAllConnections())
  return { server, host: `127.0.0.1:${server.address().port}` }
}

t.test('an address is known by its scheme, and named without its secrets', async (t) => {
  t.same(['s3://b/k', 'S3://b', 'HTTPS://h/x', 'http://h'].map(isAddress), [true, true, true, true])
  t.same(['s3:b', './s3://b', 'file:///a', undefined].map(isAddress), [false, false, false, false])
  const names = {
    'https://me:hunter2@h:8/a%20b?sig=hunter2#hunter2': 'https://h:8/a%20b',
    'https://me:hunter/2@h/a': 'https://...',
    's3://me:hunter/2@b/k': 's3://b/k',
    's3://b/me@home:1?x\x1b': 's3://b/me@home:1?x\\u001b',
    'a/path?x': 'a/path?x',
  }
  for (const [address, name] of Object.entries(names)) t.equal(redactAddress(address), name)
})

t.test('a bad address is refused, and says what to type', async (t) => {
  const faults = {
    's3://': /no bucket/,
    's3://me:hunter2@b/k': /^"s3:\/\/b\/k" names no bucket/,
    's3://b': /no object/,
    's3://b/directory/': /no object/,
    [`s3://b/${'k'.repeat(1025)}`]: /1024 bytes/,
    'http://127.0.0.1:99999/?hunter2': /^"http:\/\/\.\.\." is not a valid URL/,
    'a/path': /not an address/,
  }
  for (const [address, message] of Object.entries(faults)) {
    await t.rejects(openAddress(address), { code: 'INVALID_ID', message })
  }
  await t.rejects(openPrefix('http://127.0.0.1/a/'), { code: 'INVALID_ID', message: /cannot be listed/ })
  await t.rejects(openPrefix(`s3://b/${'p'.repeat(220)}`), { code: 'INVALID_ID', message: /220 bytes/ })
})

t.test('a presigned URL, or one with a password, is read by ranges', async (t) => {
  const { host } = await startHost(t)
  for (const address of [`http://${host}/a%20b?sig=hunter2`, `http://me:hunter%402@${host}/a b`]) {
    const { store, id, name, baseName } = await openAddress(address)
    t.same([name, baseName], [`http://${host}/a%20b`, 'a b'])
    const version = await readObjectVersion(store, id)
    assertSameBytes(
      t,
      await readBytes(store, id, { version, offset: 9, length: 90 }),
      container.subarray(9, 99),
      'a range',
    )
    t.equal((await readBytes(store, id, { offset: container.length })).length, 0)
    const buffers = []
    await decryptFile(
      { store, id },
      { name: 'memory', write: async (bytes) => buffers.push(Buffer.from(bytes)) },
      { key },
    )
    assertSameBytes(t, Buffer.concat(buffers), plaintext, 'the whole')
  }
  const { store, id } = await openAddress(`http://${host}/empty?sig=hunter2`)
  t.equal((await store.read(id)).size, 0)
})

t.test("no failure shows a URL's query or password", async (t) => {
  const { host, server } = await startHost(t)
  async function assertRedacted(address, act, expected) {
    const { store, id } = await openAddress(address)
    const error = await act(store, id).catch((error) => error)
    t.match(error, expected)
    t.notMatch(inspect(error, { depth: 9 }), /hunter/)
  }
  await assertRedacted(`http://${host}/none?sig=hunter2`, readBytes, {
    code: 'NOT_FOUND',
    message: `http://${host}/none`,
  })
  await assertRedacted(`http://me:hunter3@${host}/a?sig=hunter3`, readBytes, { code: 'STORE_FAILED', message: /403/ })
  await assertRedacted(
    `http://${host}/a?sig=hunter2`,
    (store, id) => store.write(id, createSegmentedSource(createSeededBytes(1))),
    {
      code: 'UNSUPPORTED',
    },
  )
  server.close().closeAllConnections()
  await assertRedacted(`http://${host}/a?sig=hunter2`, readBytes, { code: 'STORE_FAILED', message: /ECONN|SOCKET/ })
})
