/** The raw upload tests that every adapter must pass. */

import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { once } from 'node:events'
import { connect } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import { createVault, generateKey } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { memoryStore } from '../../../lib/stores/memory.js'
import { collectResponse, createDiskVault } from '../../adapters/express/support.js'
import { MiB, createSeededBytes, assertSameBytes, waitUntil } from '../../support/common.js'
import { getRequestHeader, HONO } from './adapters.js'

const [WITHIN_LIMIT, OVER_LIMIT] = [createSeededBytes(MiB), createSeededBytes(2 * MiB)]
const CHUNKED = { 'transfer-encoding': 'chunked' }
const createPutOptions = (body, headers) => ({ method: 'PUT', body, headers })
const getStatusAndCode = ({ status, body }) => [status, JSON.parse(body).code]

export function testUploads(t, adapter) {
  /** The vault holds one file, `old`. */
  function test(name, run) {
    t.test(`${adapter.name}: ${name}`, async (t) => {
      const { directory, key, listFiles } = createDiskVault(t)
      const vault = createVault({ store: fileStore(directory), key })
      const old = await vault.put('old', 'the older version')
      const read = (id) => vault.get(id)
      async function assertUnchanged() {
        t.same([listFiles(), String(await read('old'))], [['old.ccr'], 'the older version'], 'nothing has changed')
      }
      await run(t, {
        old,
        listFiles,
        read,
        assertUnchanged,
        start: (upload, otherVault) => adapter.start(t, otherVault ?? vault, { upload }),
      })
    })
  }

  test('the stored file equals the request body', async (t, { start, read }) => {
    const { send, get } = await start()
    for (const [bytes, headers] of [[WITHIN_LIMIT], [WITHIN_LIMIT, CHUNKED], [Buffer.alloc(0)]]) {
      const response = await send('/media/a%20b/c', createPutOptions(bytes, headers))
      const { etag } = (await get('/media/a%20b/c')).headers
      t.strictSame(JSON.parse(response.body), { id: 'a b/c', size: bytes.length, metadata: {}, etag })
      t.has(response, { status: 201, headers: { etag } }, 'it sends the new ETag')
      assertSameBytes(t, await read('a b/c'), bytes)
    }
    t.match(JSON.parse((await send('/media/', { method: 'POST', body: 'x' })).body).id, /^[0-9a-f]{32}$/)
  })

  test('an HTTP/1 request with no Content-Length or Transfer-Encoding stores nothing', async (t) => {
    const vault = createVault({ store: memoryStore(), key: generateKey() })
    await vault.put('a', 'old')
    const { port } = await adapter.start(t, vault)
    for (const version of ['1.0', '1.1']) {
      // Node parses the body as the next request, and answers 400 itself.
      for (const [body, status] of [
        ['{new}', '400|411'],
        ['', '411'],
      ]) {
        const socket = connect(port, '127.0.0.1')
        socket.write(`PUT /media/a HTTP/${version}\r\nHost: localhost\r\nConnection: close\r\n\r\n${body}`)
        t.match((await socket.toArray()).join(''), new RegExp(`^HTTP/1.1 (${status}) `))
        await vault.idle()
        t.equal(String(await vault.get('a')), 'old')
      }
    }
  })

  test('id and metadata', async (t, { start }) => {
    const getUser = (req) => getRequestHeader(req, 'user')
    const { send } = await start({
      id: async (req) => `${getUser(req)}/a`,
      metadata: (req) => ({ name: getUser(req) }),
    })
    const { body } = await send('/media/x', createPutOptions('x', { user: 'ada', 'content-type': 'image/png' }))
    t.has(JSON.parse(body), { id: 'ada/a', metadata: { name: 'ada', type: 'image/png' } })
  })

  test('a name is decoded once', async (t, { start }) => {
    const { begin } = await start()
    const toLatin1 = (text) => Buffer.from(text).toString('latin1')
    for (const [parameters, name] of [
      ["filename*=UTF-8''%C3%83%C2%A9.txt", 'Ã©.txt'],
      [`filename="${toLatin1('é')}"; filename*=UTF-8''%C3%83%C2%A9.txt`, 'Ã©.txt'],
      ["filename*=UTF-8''%C3%A9%E8%AA%9E.txt", 'é語.txt'],
      [`filename*=UTF-8''${encodeURIComponent("Zoé's (1)!~*.txt")}`, "Zoé's (1)!~*.txt"],
      [`filename="${toLatin1('é語; filename*=.txt')}"`, 'é語; filename*=.txt'],
      ['filename="\xe9.txt"', 'é.txt'],
    ]) {
      const request = begin('/media/a', createPutOptions(undefined, { 'content-disposition': `inline; ${parameters}` }))
      // If it knew the body's length, Node's client would encode this header again.
      request.write(Buffer.from('x'))
      const { body } = await collectResponse((await once(request.end(), 'response'))[0])
      t.equal(JSON.parse(body).metadata?.name, name, parameters)
    }
  })

  test('a file is served with its declared type, else by its extension', async (t, { start }) => {
    const { send, get } = await start()
    for (const [id, type, expectedType] of [
      ['a', 'video/webm;codecs=vp8,opus', 'video/webm'],
      ['a', 'audio/webm;codecs=opus', 'audio/webm;codecs=opus'],
      ['a', 'text/csv; charset=windows-1252', 'text/csv; charset=windows-1252'],
      ['a.png', 'Application/Octet-Stream; charset=binary', 'image/png'],
      ['a.png', 'application/x-www-form-urlencoded;charset=UTF-8', 'image/png'],
      ['a.png', '*/*', 'image/png'],
    ]) {
      await send(`/media/${id}`, createPutOptions('x', { 'content-type': type }))
      t.equal((await get(`/media/${id}`)).headers['content-type'], expectedType, type)
    }
  })

  test('rejected bodies store nothing', async (t, { start, assertUnchanged }) => {
    const { send } = await start({ limit: 100_000 })
    const big = OVER_LIMIT.subarray(0, 100_001)
    for (const [id, request, status, code] of [
      ['old', createPutOptions(big), 413, 'TOO_LARGE'],
      ['old', createPutOptions(big, CHUNKED), 413, 'TOO_LARGE'],
      ['old', createPutOptions(OVER_LIMIT, CHUNKED), 413, 'TOO_LARGE'],
      ['..%2Fout', createPutOptions('x'), 400, 'INVALID_ID'],
      ['.staged%7F/a', createPutOptions('x'), 400, 'INVALID_ID'],
      ['old', createPutOptions('x', { 'content-encoding': 'gzip' }), 415, 'UNSUPPORTED'],
      ['old', createPutOptions('x', { 'content-range': 'bytes 5-5/6' }), 400, 'UNSUPPORTED'],
      ['old', createPutOptions('x', { 'content-disposition': ';' }), 400, 'UNSUPPORTED'],
    ]) {
      t.same(getStatusAndCode(await send(`/media/${id}`, { ...request, agent: false })), [status, code])
      await assertUnchanged()
    }
  })

  test('a declared length over the default limit is rejected before the body', async (t, {
    start,
    assertUnchanged,
  }) => {
    const request = (await start()).begin('/media/old', createPutOptions(undefined, { 'content-length': 2 ** 30 + 1 }))
    request.flushHeaders()
    t.equal((await collectResponse((await once(request, 'response'))[0])).status, 413)
    await assertUnchanged()
  })

  test('a limit may be a function, for quotas', async (t, { start, assertUnchanged }) => {
    const quotas = { ada: '1kb', bob: 10.5, eve: -3 }
    const requestedIds = []
    const errors = []
    const { send } = await start({
      authorize: (req) => getRequestHeader(req, 'user'),
      limit: async (req, id) => (requestedIds.push(id), quotas[getRequestHeader(req, 'user')]),
      onError: ({ message }) => errors.push(message),
    })
    const getPutStatus = async (id, user, length, headers) =>
      (await send(`/media/${id}`, createPutOptions('x'.repeat(length), { user, ...headers }))).status
    t.same(
      [await getPutStatus('old', '', 1), requestedIds],
      [403, []],
      'limit is not called for an unauthorized request',
    )
    for (const headers of [{}, CHUNKED]) {
      for (const [user, length] of [
        ['ada', 1025],
        ['bob', 11],
        ['eve', 1],
      ]) {
        t.equal(await getPutStatus('old', user, length, headers), 413, user)
      }
    }
    t.equal(await getPutStatus('old', 'unknown', 1), 500, 'an undefined limit is an error, not unlimited')
    t.match(errors, [/"limit" must be a number/])
    await assertUnchanged()
    t.same([await getPutStatus('a', 'ada', 1000), await getPutStatus('b', 'bob', 10, CHUNKED)], [201, 201])
    t.same(requestedIds.slice(-2), ['a', 'b'])
  })

  test('beforePublish receives the first bytes of a complete file, and can reject it', async (t, {
    start,
    read,
    assertUnchanged,
  }) => {
    const calls = []
    const hookBehaviors = {
      thrown: () => Promise.reject(Object.assign(new Error('No PDFs'), { status: 415, expose: true })),
      false: () => false,
      broken: () => Promise.reject(Object.assign(new Error('No scanner'), { code: 'NOT_FOUND' })),
    }
    const beforePublish = (file, req) => hookBehaviors[getRequestHeader(req, 'verdict')](file)
    const { send } = await start({ beforePublish, onError() {} })
    for (const [verdict, status] of [
      ['thrown', 415],
      ['false', 403],
      ['broken', 500],
    ]) {
      t.equal((await send('/media/old', createPutOptions(WITHIN_LIMIT, { verdict }))).status, status)
      await assertUnchanged()
    }
    hookBehaviors.fine = async ({ head, ...file }) => {
      calls.push({ file, head: Buffer.from(head), live: await read('old') })
      head.fill(0)
    }
    for (const bytes of [WITHIN_LIMIT, WITHIN_LIMIT.subarray(0, 10), Buffer.alloc(0)]) {
      const live = await read('old')
      const { body } = await send('/media/old', createPutOptions(bytes, { verdict: 'fine', ...CHUNKED }))
      t.strictSame(calls[0].file, JSON.parse(body))
      assertSameBytes(t, calls[0].head, bytes.subarray(0, 4100))
      assertSameBytes(t, calls.pop().live, live, 'the file was not published yet')
      assertSameBytes(t, await read('old'), bytes, 'the hook had a copy')
    }
  })

  test('an upload takes the key of its id, and idle() waits for it and for its hooks', async (t, { start }) => {
    const keys = { ada: generateKey(), bob: generateKey() }
    const store = memoryStore()
    const vault = createVault({ store, key: async (id) => keys[id.split('/')[0]] })
    const steps = []
    const createDelayedHook = (step) => async () => {
      steps.push(`${step} begins`)
      await setTimeout(20)
      return steps.push(`${step} ends`)
    }
    let onRequest
    const requested = new Promise((resolve) => (onRequest = resolve))
    const authorize = () => (onRequest(), createDelayedHook('authorize')())
    const { send } = await start({ authorize, onAccess: createDelayedHook('onAccess'), onError() {} }, vault)
    const response = send('/media/bob/a', createPutOptions('x'))
    await requested
    await vault.idle()
    t.same(steps, ['authorize begins', 'authorize ends', 'onAccess begins', 'onAccess ends'])
    t.equal((await response).status, 201)
    t.equal((await createVault({ store, key: keys.bob }).open('bob/a')).size, 1)
    t.equal((await send('/media/eve/a', createPutOptions('x'))).status, 500, 'an id with no key')
  })

  test('an aborted upload stores nothing', async (t, { start, listFiles, assertUnchanged }) => {
    const { begin } = await start()
    for (const headers of [{ 'content-length': 2 * MiB }, CHUNKED]) {
      const request = begin('/media/old', createPutOptions(undefined, headers))
      request.write(WITHIN_LIMIT)
      await waitUntil(() => listFiles().length > 1)
      request.destroy()
      await waitUntil(() => listFiles().length === 1)
      await assertUnchanged()
    }
  })

  for (const [cause, endRequest] of Object.entries({
    'a disconnect': (request) => request.destroy(),
    // A fetch handler cannot observe a response that other middleware has sent.
    ...(adapter !== HONO && { 'a 503 from timeout middleware': (request, res) => res.writeHead(503).end() }),
  })) {
    test(`after ${cause}, a complete body does not replace a later upload`, async (t, { start, read }) => {
      const [checking, released, reported] = Array.from({ length: 3 }, () => Promise.withResolvers())
      const { begin } = await start({
        beforePublish: () => (checking.resolve(), released.promise),
        onAccess: reported.resolve,
      })
      let res
      const captureResponse = ({ response }) => (res = response)
      subscribe('http.server.request.start', captureResponse)
      const request = begin('/media/old', createPutOptions()).end('cancelled')
      await checking.promise
      unsubscribe('http.server.request.start', captureResponse)
      const closed = once(res, 'close')
      endRequest(request, res)
      await closed
      t.equal((await (await start()).send('/media/old', createPutOptions('later'))).status, 201)
      released.resolve()
      t.equal((await reported.promise).outcome, 'cancelled')
      t.equal(String(await read('old')), 'later')
    })
  }

  test('a condition that fails is a 412', async (t, { start, assertUnchanged, old }) => {
    const { send } = await start()
    for (const [id, headers, code] of [
      ['old', { 'if-none-match': '*' }, 'EXISTS'],
      ['old', { 'if-none-match': '*, *' }, 'EXISTS'],
      ['old', { 'if-none-match': '"other", *' }, 'EXISTS'],
      ['old', { 'if-none-match': old.etag.slice(1, -1) }, 'EXISTS'],
      ['old', { 'if-none-match': `"other", W/${old.etag}` }, 'EXISTS'],
      ['old', { 'if-match': '"other"' }, 'CHANGED'],
      ['old', { 'if-match': `W/${old.etag}` }, 'CHANGED'],
      ['old', { 'if-match': old.etag.slice(1, -1) }, 'CHANGED'],
      ['old', { 'if-match': '' }, 'CHANGED'],
      ['old', { 'if-match': old.etag, 'if-none-match': '*' }, 'EXISTS'],
      ['old', { 'if-unmodified-since': 'Tue, 05 Mar 2024 10:20:30 GMT' }, 'CHANGED'],
      ['new', { 'if-match': '*' }, 'CHANGED'],
      ['new', { 'if-match': old.etag, 'if-none-match': '"other"' }, 'CHANGED'],
    ]) {
      t.same(
        getStatusAndCode(await send(`/media/${id}`, createPutOptions('x', headers))),
        [412, code],
        JSON.stringify(headers),
      )
      await assertUnchanged()
    }
  })

  test('an upload whose condition holds is stored', async (t, { start, old }) => {
    const { send } = await start()
    let { etag } = old
    for (const [name, value] of [
      ['if-match', () => etag],
      ['if-match', () => `"other", ${etag}`],
      ['if-match', () => '*'],
      ['if-none-match', () => old.etag],
      ['if-none-match', () => `W/"a,b", ${old.etag}`],
      ['if-unmodified-since', () => new Date(Date.now() + 5000).toUTCString()],
    ]) {
      const { status, headers } = await send('/media/old', createPutOptions('x', { [name]: value() }))
      t.same([status, headers.etag === etag], [201, false], name)
      etag = headers.etag
    }
    t.equal((await send('/media/new', createPutOptions('x', { 'if-none-match': '*' }))).status, 201)
  })

  test('of six uploads that race with one condition, exactly one wins', async (t, { start, old, read, listFiles }) => {
    const { begin } = await start()
    for (const [id, headers] of Object.entries({ old: { 'if-match': old.etag }, new: { 'if-none-match': '*' } })) {
      const requests = Array.from({ length: 6 }, () => begin(`/media/${id}`, createPutOptions(undefined, headers)))
      for (const request of requests) request.write('from ')
      await waitUntil(() => listFiles().length >= 7)
      const responses = requests.map(async (request, index) =>
        collectResponse((await once(request.end(`${index}`), 'response'))[0]),
      )
      const statuses = (await Promise.all(responses)).map(({ status }) => status)
      t.same(statuses.toSorted(), [201, 412, 412, 412, 412, 412])
      t.equal(String(await read(id)), `from ${statuses.indexOf(201)}`)
    }
  })

  test('overwrite: false', async (t, { start, assertUnchanged, old }) => {
    const { send } = await start({ overwrite: false })
    t.same(getStatusAndCode(await send('/media/old', createPutOptions('x'))), [409, 'EXISTS'])
    t.same(getStatusAndCode(await send('/media/old', createPutOptions('x', { 'if-match': old.etag }))), [409, 'EXISTS'])
    t.same(getStatusAndCode(await send('/media/old', createPutOptions('x', { 'if-none-match': '*' }))), [412, 'EXISTS'])
    await assertUnchanged()
    t.equal((await send('/media/new', createPutOptions('x'))).status, 201)
  })

  test('a condition that the store cannot check is never ignored', async (t, { start }) => {
    const inner = memoryStore()
    const vault = createVault({
      store: { ...inner, write: (id, source) => inner.write(id, source) },
      key: generateKey(),
    })
    const { etag } = await vault.put('a', 'first')
    const { send } = await start({}, vault)
    for (const headers of [{ 'if-none-match': '*' }, { 'if-match': etag }]) {
      t.same(getStatusAndCode(await send('/media/a', createPutOptions('x', headers))), [400, 'UNSUPPORTED'])
    }
    const errors = []
    const strict = await start({ overwrite: false, onError: ({ code }) => errors.push(code) }, vault)
    t.same([(await strict.send('/media/a', createPutOptions('x'))).status, errors], [500, ['UNSUPPORTED']])
    t.equal((await vault.open('a')).etag, etag)
  })

  test('a dotfile id is rejected, explicitly allowed, or stored with a warning', async (t, {
    start,
    assertUnchanged,
  }) => {
    const warnings = t.capture(process, 'emitWarning')
    const rejected = await (await start({ dotfiles: 'deny' })).send('/media/.notes', createPutOptions('x'))
    t.same(getStatusAndCode(rejected), [400, 'INVALID_ID'])
    t.match(String(rejected.body), 'starts with a dot')
    await assertUnchanged()
    t.equal((await (await start({ dotfiles: 'allow' })).send('/media/.notes', createPutOptions('x'))).status, 201)
    t.same(warnings(), [])
    const { send } = await start()
    for (const id of ['.notes', 'a/.b']) t.equal((await send(`/media/${id}`, createPutOptions('x'))).status, 201)
    t.match(
      warnings()
        .map(({ args }) => args)
        .join('|'),
      /^An upload has the id "\.notes".*dotfiles[^|]*$/,
    )
  })
}
