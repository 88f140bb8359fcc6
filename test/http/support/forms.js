/** The `uploadForm` tests that every adapter must pass. */

import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { createVault } from '../../../lib/index.js'
import { collectResponse, createDiskVault, createFormRequest } from '../../adapters/express/support.js'
import { MiB, assertSameBytes, createSeededBytes, waitUntil } from '../../support/common.js'

const DATA = createSeededBytes(MiB)
const useFieldnameAsId = (req, { fieldname }) => (fieldname === 'random' ? undefined : fieldname)

/** Encodes a form as browsers do. Each entry is `[name, text]` or `[name, bytes, filename, type]`. */
async function encodeForm(...entries) {
  const form = new FormData()
  for (const [name, value, filename, type] of entries)
    form.append(name, filename === undefined ? value : new File([value], filename, { type }))
  const response = new Response(form)
  const body = Buffer.from(await response.arrayBuffer())
  return { method: 'POST', headers: { 'content-type': response.headers.get('content-type') }, body }
}

/** A file for each way of writing one: the open write, the batch, and a random id. */
const EARLIER_FILES = ['old', 'older', 'new', 'random'].map((name) => [name, `${name}.txt`, 'replacement'])

/** Returns a request whose valid files are followed by `tail`, which starts after a boundary. */
function createRequestWithTail(tail, headers) {
  const request = createFormRequest(...EARLIER_FILES)
  const body = Buffer.concat([request.body.subarray(0, -'--\r\n'.length), Buffer.from(tail, 'latin1')])
  return { ...request, body, headers: { ...request.headers, ...headers } }
}

const formatPart = (parameters, content, headers = '') =>
  `\r\nContent-Disposition: form-data; ${parameters}\r\n${headers}\r\n${content}\r\n--edge`

export function testForms(t, adapter) {
  /** The vault holds two files, `old` and `older`. */
  function test(name, run) {
    t.test(`${adapter.name}: ${name}`, async (t) => {
      const disk = createDiskVault(t)
      const { vault, directory } = disk
      for (const id of ['old', 'older']) await vault.put(id, id)
      const listFiles = () =>
        disk.listFiles().filter((path) => statSync(join(directory, path), { throwIfNoEntry: false })?.isFile())
      async function assertUnchanged() {
        const texts = [String(await vault.get('old')), String(await vault.get('older'))]
        t.same([...listFiles(), ...texts], ['old.ccr', 'older.ccr', 'old', 'older'], 'nothing has changed')
      }
      async function start(uploadForm, otherVault = vault) {
        const client = await adapter.start(t, otherVault, { uploadForm })
        async function submit(request, path = '/forms/') {
          const { status, headers, body } = await client.send(path, await request)
          return { status, etag: headers.etag, ...JSON.parse(body) }
        }
        return { ...client, submit }
      }
      await run(t, { ...disk, listFiles, assertUnchanged, start })
    })
  }

  test('a form stores its files, and returns its fields', async (t, { start, vault }) => {
    const { submit } = await start()
    const name = 'é "語" 🎉.png'
    const { status, files, fields } = await submit(
      encodeForm(['títle', '\ufeffé'], ['f', DATA, name, 'image/png'], ['tag', 'a'], ['f', '', 'Ã©'], ['tag', '']),
    )
    t.strictSame([status, fields], [201, { títle: '\ufeffé', tag: ['a', ''] }])
    t.has(files, [
      { fieldname: 'f', originalname: name, mimetype: 'image/png', size: MiB, metadata: { name, type: 'image/png' } },
      { size: 0, metadata: { name: 'Ã©' } },
    ])
    assertSameBytes(t, await vault.get(files[0].id), DATA)
    t.equal((await vault.stat(files[1].id)).etag, files[1].etag)
  })

  test('a form of one file takes the id in its URL, and a condition', async (t, { start, vault, assertUnchanged }) => {
    const { submit } = await start()
    const request = createFormRequest(['f', 'a', 'new'])
    const conditional = { ...request, headers: { ...request.headers, 'if-none-match': '*' } }
    t.has(await submit(conditional, '/forms/old'), { status: 412, code: 'EXISTS' })
    const twoFiles = createFormRequest(['f', 'a', '1'], ['f', 'b', '2'])
    t.has(await submit(twoFiles, '/forms/old'), { status: 400, code: 'EXISTS' })
    await assertUnchanged()
    t.has(await submit(request, '/forms/old'), { status: 201, etag: (await vault.stat('old')).etag })
    t.equal(String(await vault.get('old')), 'new')
  })

  test('a form replaces two files only with overwrite: true', async (t, { start, vault, assertUnchanged }) => {
    const { submit } = await start({ id: useFieldnameAsId })
    const message = /"old", "older". Send one request for each file, or set "overwrite: true"/
    t.match(await submit(createRequestWithTail('--')), { status: 409, code: 'EXISTS', message })
    await assertUnchanged()
    t.has(await submit(createFormRequest(...EARLIER_FILES.slice(1))), { status: 201 })
    const overwriting = await start({ id: useFieldnameAsId, overwrite: true })
    t.has(await overwriting.submit(createRequestWithTail('--')), { status: 201 })
    t.equal(String(await vault.get('old')), 'replacement')
  })

  test("field names such as __proto__ are a form's own properties", async (t, { start }) => {
    const names = ['__proto__', '__proto__', 'constructor', 'toString', '__proto__[a]']
    const { submit } = await start({ metadata: (req, { fields }) => ({ name: Object.keys(fields).join() }) })
    const { fields, files } = await submit(encodeForm(...names.map((name) => [name, 'x']), ['__proto__', 'x', 'a']))
    t.equal(JSON.stringify(fields), '{"__proto__":["x","x"],"constructor":"x","toString":"x","__proto__[a]":"x"}')
    t.equal(files[0].metadata.name, names.slice(1).join(), 'a hook sees the earlier fields')
  })

  test('parts as different clients write them', async (t, { start }) => {
    const { submit } = await start({ minFiles: 0 })
    const submitPart = (...part) =>
      submit({ ...createFormRequest(), body: Buffer.from(`--edge${formatPart(...part)}--`, 'latin1') })
    for (const [parameters, name] of [
      ['name=f; filename="C:\\Users\\a.txt"', 'a.txt'],
      ['name="f"; filename="a\\"b.txt"', 'a"b.txt'],
      ['NAME="f"; FILENAME="\xe9.txt"', 'é.txt'],
      [`name=f; filename="_"; filename*=utf-8''%C3%A9.txt`, 'é.txt'],
      ['name="f"; filename="a;b.txt";', 'a;b.txt'],
      ['name="f"; filename=""', ''],
    ]) {
      t.has((await submitPart(parameters, 'x')).files, [{ originalname: name, size: 1 }], parameters)
    }
    const { status, files, fields } = await submitPart('name="f"; filename=""', '')
    t.strictSame([status, files, fields], [201, [], {}], 'an empty file input is no file')
    const forwarded = await submitPart('name="f"', '', 'Content-Type: application/octet-stream\r\n')
    t.strictSame([forwarded.status, forwarded.files], [201, []], "nor is one that Node's FormData has forwarded")
    for (const type of ['application/octet-stream', 'Application/Octet-Stream', 'application/octet-stream ; a=b']) {
      const unnamed = await submitPart('name="f"', 'x', `Content-Type: ${type}\r\n`)
      t.strictSame([unnamed.files.map(({ size }) => size), unnamed.fields], [[1], {}], `${type} identifies a file`)
    }
    const latin1Field = await submitPart('name="a"', '\xe9', 'Content-Type: text/plain; charset=iso-8859-1\r\n')
    t.same(latin1Field.fields, { a: 'é' })
    for (const content of ['\xfe\xff\0\xe9', '\xff\xfe\xe9\0', '\xe9\0']) {
      const utf16Field = await submitPart('name="a"', content, 'Content-Type: text/plain; charset=UTF-16\r\n')
      t.same(utf16Field.fields, { a: 'é' }, 'a BOM selects the byte order')
    }
    const recording = await submitPart('name=f; filename=blob', 'x', 'Content-Type: video/webm;codecs=vp8,opus\r\n')
    t.equal(recording.files[0].metadata.type, 'video/webm')
  })

  test('a form that is over a limit, truncated or malformed stores nothing', async (t, { start, assertUnchanged }) => {
    const limits = { limit: 100, maxFiles: 5, maxFields: 2, maxFieldBytes: 10 }
    const { submit } = await start({ id: useFieldnameAsId, overwrite: true, ...limits })
    const formatFile = (content, headers) => formatPart('name="random"; filename="a"', content, headers)
    const formatField = (content) => formatPart('name="a"', content)
    for (const [tail, status, code, message] of [
      [`${formatFile('x'.repeat(101))}--`, 413, 'TOO_LARGE', 'limit of 100 bytes'],
      [`${formatFile('x').repeat(2)}--`, 413, 'TOO_LARGE', 'limit of 5 files'],
      [`${formatField('').repeat(3)}--`, 413, 'TOO_LARGE', 'limit of 2 fields'],
      [`${formatField('12345').repeat(2)}--`, 413, 'TOO_LARGE', 'limit of 10 bytes of fields'],
      ['', 400, 'TRUNCATED', 'truncated'],
      [formatFile('content').slice(0, -10), 400, 'TRUNCATED', 'truncated'],
      [`${formatField('\xff')}--`, 400, 'UNSUPPORTED', 'is not text'],
      [`${formatPart('name="f"; filename="a', 'x')}--`, 400, 'UNSUPPORTED', 'Content-Disposition'],
      [`${formatFile('the boundary\r\n--edge occurs in the content')}--`, 400, 'UNSUPPORTED', 'Content-Disposition'],
      [`${formatFile('x', `X: ${'x'.repeat(17_000)}\r\n`)}--`, 400, 'UNSUPPORTED', 'exceed 16384 bytes'],
      [`${formatFile('eA==', 'Content-Transfer-Encoding: base64\r\n')}--`, 415, 'UNSUPPORTED', 'Encoding'],
    ]) {
      t.match(await submit(createRequestWithTail(tail)), { status, code, message })
      await assertUnchanged()
    }
    const atLimits = `${formatFile('x'.repeat(100))}${formatField('1234').repeat(2)}--`
    t.equal((await submit(createRequestWithTail(atLimits))).files.length, 5, 'each limit is inclusive')
  })

  test('a request that is not a form with a file is refused, with advice', async (t, { start, assertUnchanged }) => {
    const { submit } = await start({ authorize: () => false })
    t.match(await submit(encodeForm(['a', 'b'])), { status: 400, message: 'has 0 files and needs at least 1' })
    const noBoundary = createRequestWithTail('--', { 'content-type': 'multipart/form-data' })
    t.match(await submit(noBoundary), { status: 400, message: 'no valid boundary' })
    t.has(await submit(createRequestWithTail('--', { 'content-encoding': 'gzip' })), { status: 415 })
    if (!adapter.isPlugin) {
      t.match(await submit({ method: 'POST', body: 'x' }), { status: 415, message: 'use upload()' })
      const form = { ...createRequestWithTail('--'), method: 'PUT' }
      t.match(await submit(form, '/media/old'), { status: 415, code: 'UNSUPPORTED', message: 'use uploadForm()' })
    }
    await assertUnchanged()
  })

  test('a hook or a store that fails one file fails the form', async (t, { start, store, key, assertUnchanged }) => {
    const failWrite = (id, ...rest) => (id === 'old' ? Promise.reject(new Error('disk')) : store.write(id, ...rest))
    async function failPublish(id, source, options) {
      if (id !== 'old') return store.write(id, source, options)
      await Array.fromAsync(source)
      throw new Error('disk')
    }
    failPublish.supports = store.write.supports
    for (const [options, write, status] of [
      [{ authorize: (req, id) => id !== 'new' }, store.write, 403],
      [{ beforePublish: ({ id }) => id !== 'new' }, store.write, 403],
      [{}, failWrite, 500],
      [{}, failPublish, 500],
    ]) {
      const [outcomes, errors] = [new Set(), []]
      const hooks = { onAccess: (event) => outcomes.add(event.status), onError: ({ message }) => errors.push(message) }
      const vault = createVault({ store: { ...store, write }, key })
      const { submit } = await start({ id: useFieldnameAsId, overwrite: true, ...hooks, ...options }, vault)
      t.equal((await submit(createRequestWithTail('--'))).status, status)
      await assertUnchanged()
      t.same([[...outcomes], errors], [[status], status === 500 ? ['disk'] : []])
    }
  })

  test('a disconnect stores nothing, even after the closing boundary', async (t, { start, vault, assertUnchanged }) => {
    for (const tail of [
      formatPart('name="last"; filename="a"', 'x').slice(0, -8),
      `${formatPart('name="last"; filename="a"', 'x')}--`,
    ]) {
      const [ids, outcomes] = [[], []]
      const hooks = { authorize: (req, id) => ids.push(id), onAccess: ({ outcome }) => outcomes.push(outcome) }
      const { begin } = await start({ id: useFieldnameAsId, ...hooks })
      const { body, ...options } = createRequestWithTail(tail)
      const request = begin('/forms/', options)
      request.write(body)
      await waitUntil(() => ids.includes('last'))
      t.equal(String(await vault.get('old')), 'old', 'nothing is replaced before the end')
      request.destroy()
      await vault.idle()
      t.same(outcomes, Array(5).fill('cancelled'))
      await assertUnchanged()
    }
  })

  test('an over-limit file is refused before the rest of the body', async (t, { start }) => {
    const { body, ...options } = createFormRequest(['f', 'a', DATA])
    const request = (await start({ limit: 1000 })).begin('/forms/', options)
    request.write(body.subarray(0, 2000))
    t.equal((await collectResponse((await once(request, 'response'))[0])).status, 413)
    request.destroy()
  })

  test("every hook runs in its request's async context", async (t, { vault, key }) => {
    const storage = new AsyncLocalStorage()
    const calls = new Set()
    const results = {
      id: useFieldnameAsId,
      authorize: () => true,
      key: () => key,
      context: () => 'c',
      limit: () => MiB,
      metadata() {},
      beforePublish() {},
      onAccess() {},
    }
    const createHook =
      (name) =>
      (...parameters) => (calls.add(`${name} ${storage.getStore()}`), results[name](...parameters))
    const uploadForm = Object.fromEntries(Object.keys(results).map((name) => [name, createHook(name)]))
    const { send } = await adapter.start(t, vault, { uploadForm, wrapRequest: (next) => storage.run('request', next) })
    const files = ['a', 'b', 'random'].map((name) => [name, name, DATA])
    t.equal((await send('/forms/', createFormRequest(...files))).status, 201)
    t.same(
      [...calls].sort(),
      Object.keys(results)
        .map((name) => `${name} request`)
        .sort(),
    )
  })
}
