import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import t from 'tap'
import { parseHeader } from '../../lib/format/header.js'
import { decrypt, encrypt, generateKey, keyService, rekey } from '../../lib/index.js'
import { computeBinding } from '../../lib/keys/envelope.js'
import { getRemainingCacheTime, forgetFileKeys } from '../../lib/keys/key.js'
import { matchOptionError, createSeededBytes, waitUntil } from '../support/common.js'
import { createLocalKeyService } from '../support/rekey/service.js'

const FAILED = { code: 'KEY_SERVICE_FAILED' }

t.test('an unwrap is cached, and shared by concurrent callers', async (t) => {
  const service = createLocalKeyService()
  const { key } = service
  const [one, two] = [await encrypt('one', { key }), await encrypt('two', { key })]
  const texts = await Promise.all([one, one, two, one].map(async (bytes) => String(await decrypt(bytes, { key }))))
  t.same([texts, service.unwraps], [['one', 'one', 'two', 'one'], 2])
  service.down = true
  t.equal(String(await decrypt(one, { key })), 'one')
})

t.test('a cached key expires after cacheTime', async (t) => {
  for (const cacheTime of [0, 1]) {
    const service = createLocalKeyService({ cacheTime })
    const container = await encrypt('text', { key: service.key })
    t.equal(String(await decrypt(container, { key: service.key })), 'text')
    await waitUntil(
      async () => String(await decrypt(container, { key: service.key })) === 'text' && service.unwraps > 1,
    )
  }
})

t.test('a response that arrives after its cache entry expired is still valid', async (t) => {
  const key = keyService({ name: 'slow', cacheTime: 1, wrap: (bytes) => bytes, unwrap: (bytes) => sleep(30, bytes) })
  t.equal(String(await decrypt(await encrypt('text', { key }), { key })), 'text')
})

t.test('an outage is not reported as WRONG_KEY, is not cached, and does not block another key', async (t) => {
  const [service, fallback, local] = [createLocalKeyService(), createLocalKeyService({ name: 'spare' }), generateKey()]
  const container = await encrypt('text', { key: [service.key, fallback.key, local] })
  await decrypt(container, { key: [service.key, local] })
  t.equal(service.unwraps, 0, 'a local key is tried first')
  service.down = true
  await t.rejects(decrypt(container, { key: [service.key, generateKey()] }), { ...FAILED, cause: { message: 'down' } })
  await t.rejects(encrypt('', { key: service.key }), FAILED)
  await t.rejects(rekey(container, { key: local, remove: service.key }), FAILED)
  t.equal(String(await decrypt(container, { key: [service.key, fallback.key] })), 'text')
  service.down = false
  t.equal(String(await decrypt(container, { key: service.key })), 'text')
})

t.test('an unresponsive service times out, and an abort does not wait for it', async (t) => {
  const signals = []
  const unwrap = (_, { signal }) => (signals.push(signal), sleep(60_000, null, { signal }))
  const container = await encrypt('', { key: createLocalKeyService().key })
  await t.rejects(decrypt(container, { key: createLocalKeyService({ unwrap, timeout: 20 }).key }), FAILED)
  t.ok(signals[0].aborted)
  let resolveUnwrap
  const controller = new AbortController()
  const { key } = createLocalKeyService({
    unwrap: () => new Promise((resolve) => ((resolveUnwrap = resolve), controller.abort(new Error('enough')))),
  })
  await t.rejects(decrypt(container, { key, signal: controller.signal }), /enough/)
  resolveUnwrap(null)
})

t.test('invalid responses and invalid arguments are rejected', async (t) => {
  const container = await encrypt('', { key: createLocalKeyService().key })
  for (const response of [undefined, 'text', createSeededBytes(31)]) {
    await t.rejects(decrypt(container, { key: createLocalKeyService({ unwrap: () => response }).key }), {
      ...FAILED,
      message: /"unwrap"/,
    })
  }
  for (const response of [null, 'text', createSeededBytes(0), createSeededBytes(65_532)]) {
    await t.rejects(encrypt('', { key: createLocalKeyService({ wrap: () => response }).key }), {
      ...FAILED,
      message: /"wrap"/,
    })
  }
  await t.rejects(encrypt('', { key: Array.from({ length: 5 }, () => createLocalKeyService().key) }), { code: 'LIMIT' })
  for (const options of [{ name: '' }, { wrap: undefined }])
    t.throws(() => createLocalKeyService(options), matchOptionError(options))
  for (const options of [{ name: 'é'.repeat(128) }, { timeout: 0 }])
    t.throws(() => createLocalKeyService(options), matchOptionError(options, RangeError))
})

t.test('a client error keeps its diagnostic fields, and its request data is redacted', async (t) => {
  let encodings
  function wrap(fileKey) {
    const bytes = Buffer.from(fileKey)
    encodings = [
      bytes.toString('base64'),
      bytes.toString('hex'),
      String(fileKey),
      JSON.stringify([...fileKey]),
      inspect(bytes),
    ]
    const cause = Object.assign(new Error(`refused ${encodings.join(' and ')}`), { code: 'ECONNRESET' })
    const config = { data: encodings[0], headers: { token: 'hunter2' } }
    throw Object.assign(new Error(`Request failed: ${encodeURIComponent(encodings[0])}`, { cause }), {
      status: 503,
      config,
    })
  }
  const error = await encrypt('', { key: createLocalKeyService({ wrap }).key }).catch((error) => error)
  t.match(error, { ...FAILED, cause: { status: 503, message: /^Request failed/, cause: { code: 'ECONNRESET' } } })
  const printed = inspect(error, { depth: null, showHidden: true }) + JSON.stringify(error.cause)
  t.same(
    [...encodings.map((encoding) => encoding.slice(12, 30)), 'hunter2'].filter((part) => printed.includes(part)),
    [],
  )
})

t.test('an incorrect 32-byte key is a service failure, is not cached, and does not block another key', async (t) => {
  let isFaulty = false
  const key = keyService({
    name: 'kms',
    wrap: (bytes) => bytes,
    unwrap: (bytes) => (isFaulty ? createSeededBytes(32) : bytes),
  })
  const [fallback, local] = [createLocalKeyService({ name: 'spare' }).key, generateKey()]
  const container = await encrypt('text', { key: [key, fallback, local] })
  isFaulty = true
  await t.rejects(decrypt(container, { key }), { ...FAILED, message: /"kms" returned a key that does not open/ })
  t.equal(String(await decrypt(container, { key: [key, fallback] })), 'text')
  await t.rejects(
    rekey(container, { key: local, remove: key }),
    FAILED,
    'wrong bytes do not prove that a slot is its own',
  )
  isFaulty = false
  t.equal(String(await decrypt(container, { key })), 'text')
})

t.test('the remaining TTL is exposed to other caches, which can also clear the service cache', async (t) => {
  const service = createLocalKeyService()
  const keys = [service.key, generateKey()]
  const container = await encrypt('text', { key: keys })
  const binding = await computeBinding((await parseHeader(container)).preamble)
  t.equal(getRemainingCacheTime(keys, binding), Infinity)
  await decrypt(container, { key: service.key })
  await sleep(20)
  await decrypt(container, { key: service.key })
  const remainingMs = getRemainingCacheTime(keys, binding)
  t.ok(remainingMs > 0 && remainingMs < 299_990, 'a cache hit does not reset the TTL')
  forgetFileKeys(keys)
  await decrypt(container, { key: service.key })
  t.equal(service.unwraps, 2)
})
