// Each header that describes content, on each kind of upload of each adapter. The upload is stored if the header holds
// for the bytes that arrive. Otherwise it is rejected, and the vault is unchanged.

import { hash } from 'node:crypto'
import { once } from 'node:events'
import express from 'express'
import multer from 'multer'
import t from 'tap'
import { multerStorage } from '../../lib/adapters/express/index.js'
import { createVault, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'
import { collectResponse, createFormRequest, listen } from '../adapters/express/support.js'
import { createSeededBytes, waitUntil } from '../support/common.js'
import { EXPRESS_5, FASTIFY, HONO } from './support/adapters.js'

t.setTimeout(600_000)

/** The longer one arrives in several buffers. */
const CONTENTS = ['', Buffer.from(createSeededBytes(40_000)).toString('hex')]
const ALGORITHMS = { 'sha-256': 'sha256', 'sha-512': 'sha512', sha: 'sha1', md5: 'md5' }

/** @returns {[status: number, headerName: string, value: string][]} The cases for a body or a part that holds `bytes`. */
function generateCases(bytes, isPart) {
  const [sha256, md5] = ['sha256', 'md5'].map((algorithm) => hash(algorithm, bytes, 'base64'))
  const generateDigestCases = (status, hashed) => [
    [status, 'Content-MD5', hash('md5', hashed, 'base64')],
    ...Object.entries(ALGORITHMS).map(([name, algorithm]) => [
      status,
      'Content-Digest',
      `${name}=:${hash(algorithm, hashed, 'base64')}:`,
    ]),
    [status, 'Repr-Digest', `a=:AA==:;b="c, md5=d", sha-256=:${sha256}:;e=1,\tmd5=:${hash('md5', hashed, 'base64')}:`],
    [status, 'Digest', `UNIXsum=30637, MD5=${md5},SHA-256=${hash('sha256', hashed, 'base64')}`],
  ]
  const lengthCases = [
    [201, 'Content-Length', String(bytes.length)],
    [400, 'Content-Length', String(bytes.length + 1)],
    [400, 'Content-Length', String(bytes.length - 1)],
  ]
  return [
    ...generateDigestCases(201, bytes),
    ...generateDigestCases(400, 'other content'),
    [201, 'Content-Digest', `sha-256=:${sha256.replace('=', '')}:`],
    [201, 'Content-Digest', 'unknown=:!:, constructor'],
    [400, 'Content-Digest', `sha-256=${sha256}`],
    [400, 'Content-Digest', 'sha-256'],
    [400, 'Digest', `SHA-256=${md5}`],
    [400, 'Content-MD5', '!'],
    [400, 'Content-Range', 'bytes 0-1/1000000'],
    [201, 'Upload-Offset', '0'],
    [400, 'Upload-Offset', '5'],
    [201, 'Upload-Complete', '?1'],
    [400, 'Upload-Complete', '?0'],
    [400, 'Upload-Incomplete', '?1'],
    [415, 'X-Amz-Decoded-Content-Length', '3'],
    [415, 'Content-Encoding', 'aws-chunked'],
    [201, 'Content-Encoding', 'identity'],
    [415, 'Content-Encoding', 'gzip'],
    [415, 'Content-Transfer-Encoding', 'base64'],
    ...(isPart ? lengthCases : []),
  ]
}

/** A form whose file `a` is accompanied by a file with a random id, and by a field. */
function createForm(content, { fileHeader = '', fieldHeader = '', isFirst = false } = {}) {
  const parts = [
    'name="random"; filename="b"\r\n\r\nfirst',
    `name="a"; filename="a"${fileHeader}\r\n\r\n${content}`,
    `name="field"${fieldHeader}\r\n\r\n${content}`,
  ]
  if (isFirst) parts.push(parts.shift())
  const body = `${parts.map((part) => `--edge\r\nContent-Disposition: form-data; ${part}\r\n`).join('')}--edge--\r\n`
  return { ...createFormRequest(), path: '/forms/', body }
}

const addHeader = (request, name, value) => ({ ...request, headers: { ...request.headers, [name]: value } })

const TARGETS = {
  'a raw body': {
    createRequest: (body, ...header) => addHeader({ method: 'PUT', path: '/media/a', body }, ...header),
  },
  'a form': {
    getDescribedBytes: (content) => createForm(content).body,
    createRequest: (content, ...header) => addHeader(createForm(content), ...header),
  },
  'a file part': {
    isPart: true,
    createRequest: (content, name, value) => createForm(content, { fileHeader: `\r\n${name}: ${value}` }),
  },
  'the first part': {
    isPart: true,
    createRequest: (content, name, value) =>
      createForm(content, { fileHeader: `\r\n${name}: ${value}`, isFirst: true }),
  },
  'a field': {
    isPart: true,
    createRequest: (content, name, value) => createForm(content, { fieldHeader: `\r\n${name}: ${value}` }),
  },
}

const FORM_OPTIONS = { id: (req, { fieldname }) => (fieldname === 'a' ? 'a' : undefined) }

const MULTER = {
  name: 'multer',
  targetNames: ['a file part', 'the first part'],
  start(t, vault) {
    const app = express()
      .post('/forms/', multer({ storage: multerStorage(vault, FORM_OPTIONS) }).any())
      .use((req, res) => res.sendStatus(201))
    return listen(t, app)
  },
}

const listIds = (vault) => Array.fromAsync(vault.list(), ({ id }) => id)

for (const adapter of [EXPRESS_5, HONO, FASTIFY, MULTER]) {
  for (const targetName of adapter.targetNames ?? Object.keys(TARGETS)) {
    t.test(`${adapter.name}: ${targetName}`, async (t) => {
      const { createRequest, getDescribedBytes = String, isPart } = TARGETS[targetName]
      const vault = createVault({ store: memoryStore(), key: generateKey() })
      const { send } = await adapter.start(t, vault, { uploadForm: FORM_OPTIONS })
      const failures = []
      await vault.put('a', 'old')
      for (const content of CONTENTS) {
        for (const [expectedStatus, name, value] of generateCases(getDescribedBytes(content), isPart)) {
          const request = createRequest(content, name, value)
          const { status, body } = await send(request.path, request)
          const [stored, ids] = [String(await vault.get('a')), await listIds(vault)]
          const isConsistent =
            status === 201 ? stored === content : stored === 'old' && ids.length === 1 && body.includes(name)
          if (status !== expectedStatus || !isConsistent)
            failures.push({ name, value, length: content.length, status, ids, body: String(body).slice(0, 300) })
          if (status !== 201) continue
          for (const id of ids) await vault.remove(id)
          await vault.put('a', 'old')
        }
      }
      t.same(failures, [])
    })
  }
}

for (const adapter of [EXPRESS_5, HONO, FASTIFY, MULTER]) {
  t.test(`${adapter.name}: a digest in a trailer is rejected, whether or not it is announced`, async (t) => {
    const vault = createVault({ store: memoryStore(), key: generateKey() })
    const { begin } = await adapter.start(t, vault, { uploadForm: FORM_OPTIONS })
    async function sendWithTrailer({ path, method, headers, body }, name, isAnnounced) {
      const announcement = isAnnounced ? { Trailer: `Server-Timing, ${name}` } : {}
      const request = begin(path, { method, headers: { ...headers, ...announcement, 'Transfer-Encoding': 'chunked' } })
      request.addTrailers({ [name]: 'sha-256=:AA==:' })
      return collectResponse((await once(request.end(body), 'response'))[0])
    }
    const requests = CONTENTS.flatMap((content) => [
      createForm(content),
      { ...createForm(content), body: createForm(content).body.replace('name="a"', 'name="random"') },
      ...(adapter === MULTER ? [] : [{ method: 'PUT', path: '/media/a', body: content }]),
    ])
    await vault.put('a', 'old')
    for (const request of requests) {
      for (const isAnnounced of [true, false]) {
        const { status, body } = await sendWithTrailer(request, 'Content-Digest', isAnnounced)
        t.match([status, String(body)], [400, /digest in a trailer/])
      }
    }
    t.same([await listIds(vault), String(await vault.get('a'))], [['a'], 'old'])
    for (const request of requests) t.equal((await sendWithTrailer(request, 'X-Other', true)).status, 201)
  })
}

t.test('a raw body must have the length that Upload-Length declares', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const { send } = await EXPRESS_5.start(t, vault)
  const put = (length) => send('/media/a', { method: 'PUT', headers: { 'Upload-Length': length }, body: 'abc' })
  t.same([(await put(6)).status, await listIds(vault)], [400, []])
  t.equal((await put(3)).status, 201)
})

t.test('multerStorage rejects a digest of the whole form, which it cannot verify', async (t) => {
  const vault = createVault({ store: memoryStore(), key: generateKey() })
  const { send } = await MULTER.start(t, vault)
  const request = addHeader(createForm('new'), 'Content-MD5', hash('md5', 'other content', 'base64'))
  const { status, body } = await send(request.path, request)
  t.same([status, await listIds(vault)], [400, []])
  t.match(String(body), /cannot verify .*Content-MD5.*uploadForm/)
})

for (const adapter of [EXPRESS_5, HONO, FASTIFY]) {
  t.test(`${adapter.name}: a body with a digest is subject to the limit, and to a disconnect`, async (t) => {
    const vault = createVault({ store: memoryStore(), key: generateKey() })
    const events = []
    let hasStarted = false
    const metadata = () => void (hasStarted = true)
    const upload = { limit: 1000, metadata, onAccess: ({ outcome, status }) => events.push([outcome, status]) }
    const { send, begin } = await adapter.start(t, vault, { upload })
    const createOptions = (body) => ({
      method: 'PUT',
      headers: { 'Transfer-Encoding': 'chunked', 'Content-MD5': hash('md5', body, 'base64') },
    })

    const request = begin('/media/a', createOptions('prefix'))
    request.write('prefix')
    await waitUntil(() => hasStarted)
    request.destroy()
    await waitUntil(() => events.length === 1)
    t.equal(events[0][0], 'cancelled')

    const body = CONTENTS[1]
    const response = await send('/media/a', { ...createOptions(body), body })
    t.same([response.status, await listIds(vault)], [413, []])
    t.match(String(response.body), /limit of 1000 bytes/)
  })
}
