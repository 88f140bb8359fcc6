import { readFileSync } from 'node:fs'
import t from 'tap'
import { decrypt, encrypt, generateKey, generateKeyPair, password } from '../../lib/index.js'
import {
  MINIMAL_ARGON2_COST,
  CIPHERS,
  computeSha256,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
} from '../support/common.js'
import { SIGNER, OTHER_SIGNER } from '../support/signing.js'
import { getExpectedErrorCode, createPatternBytes } from '../support/vectors.js'
import { createSite, createPageOpener } from './support/site.js'

/* global cc */

const openPage = await createPageOpener(t)
// Isolation gives the page SharedArrayBuffer.
const headers = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' }
const site = await createSite(t, { headers, scripts: { 'argon2-worker.js': `import 'chunkcrypt/argon2-worker'` } })
const key = generateKey().export()
const toBase64 = (bytes) => bytes.toString('base64')

for (const fixture of ['vectors-v1.json', 'vectors-v1-keys.json', 'vectors-v1-signed.json']) {
  t.test(fixture, async (t) => {
    const page = await openPage(t, site.url)
    const { vectors } = JSON.parse(readFileSync(new URL(`../fixtures/${fixture}`, import.meta.url), 'utf8'))
    for (const vector of vectors) {
      const results = await page.evaluate(async ({ container, key, password, service, context, signers }) => {
        const bytes = Uint8Array.fromBase64(container)
        async function unwrap(wrapped, { binding }) {
          const master = await crypto.subtle.importKey('raw', Uint8Array.fromHex(service.master), 'AES-GCM', false, [
            'decrypt',
          ])
          const gcm = { name: 'AES-GCM', iv: wrapped.subarray(0, 12), additionalData: binding }
          return crypto.subtle.decrypt(gcm, master, wrapped.subarray(12)).then(
            (fileKey) => new Uint8Array(fileKey),
            () => null,
          )
        }
        key ??= service ? cc.keyService({ name: service.name, wrap() {}, unwrap }) : cc.password(password)
        const options = { key, context, ...(signers && { signers }) }
        const readers = {
          whole: async () => ({ data: await cc.decrypt(bytes, options) }),
          async blob() {
            const file = await cc.open(new Blob([bytes]), options)
            return { data: await file.read(), metadata: file.metadata }
          },
          async stream() {
            let [metadata, offset] = [undefined, 0]
            const output = []
            await new ReadableStream({
              pull: (source) =>
                offset < bytes.length ? source.enqueue(bytes.subarray(offset, (offset += 37))) : source.close(),
            })
              .pipeThrough(cc.createDecryptStream({ ...options, onMetadata: (received) => (metadata = received) }))
              .pipeTo(new WritableStream({ write: (buffer) => void output.push(...buffer) }))
            return { data: Uint8Array.from(output), metadata }
          },
        }
        const results = {}
        for (const [name, read] of Object.entries(readers)) {
          results[name] = await read().then(
            (result) => ({ ...result, data: result.data.toBase64() }),
            (error) => (error instanceof cc.ChunkcryptError ? error.code : String(error)),
          )
        }
        return results
      }, vector)
      const read = getExpectedErrorCode(vector) ?? {
        data: toBase64(createPatternBytes(vector.size)),
        metadata: vector.metadata,
      }
      t.strictSame(
        results,
        { whole: getExpectedErrorCode(vector) ?? { data: read.data }, blob: read, stream: read },
        vector.name,
      )
    }
  })
}

t.test('containers interoperate between Node and the browser, for every cipher and key type', async (t) => {
  const page = await openPage(t, site.url)
  const classic = await generateKeyPair()
  const postQuantum = await generateKeyPair({ postQuantum: true })
  const exportKeyPair = ({ publicKey, privateKey }) => ({ write: publicKey.export(), read: privateKey.export() })
  const keys = {
    secret: { write: key, read: key },
    x25519: exportKeyPair(classic),
    xwing: exportKeyPair(postQuantum),
    password: {},
  }
  const phrase = password('pässword', MINIMAL_ARGON2_COST)
  for (const cipher of CIPHERS) {
    for (const [kind, { write, read }] of Object.entries(keys)) {
      for (const size of kind === 'secret' ? [0, 65536, MiB + 70_001] : [1000]) {
        const bytes = createSeededBytes(size)
        const options = { cipher, context: 'row 1', metadata: { name: 'é.bin' } }
        const browserResult = await page.evaluate(
          async ({ container, write, read, options, CHEAP }) => {
            const phrase = cc.password('pässword', CHEAP)
            const file = new File([Uint8Array.fromBase64(container)], 'a.ccr')
            const data = await cc.decrypt(file, { ...options, key: read ?? phrase })
            const writing = { ...options, key: write ?? phrase }
            const streamed = new Blob([data]).stream().pipeThrough(cc.createEncryptStream(writing))
            const containers = [await cc.encrypt(new Blob([data]), writing), await new Response(streamed).bytes()]
            const info = await cc.inspect(new Blob([containers[1]]), { ...options, key: read ?? phrase })
            return { data: data.toBase64(), containers: containers.map((bytes) => bytes.toBase64()), info }
          },
          {
            container: toBase64(await encrypt(bytes, { ...options, key: write ?? phrase })),
            write,
            read,
            options,
            CHEAP: MINIMAL_ARGON2_COST,
          },
        )
        const actual = [Buffer.from(browserResult.data, 'base64')]
        for (const container of browserResult.containers) {
          actual.push(await decrypt(Buffer.from(container, 'base64'), { context: 'row 1', key: read ?? phrase }))
        }
        t.same(actual.map(computeSha256), Array(3).fill(computeSha256(bytes)), `${cipher}, ${kind}, ${size} bytes`)
        t.has(browserResult.info, { cipher, size, metadata: options.metadata, slots: [{ type: kind }] })
      }
    }
  }
})

t.test('libsodium and Argon2 are fetched only when a file needs them', async (t) => {
  const page = await openPage(t, site.url)
  const listFetchedScripts = async (options) => {
    const firstRequestIndex = site.requests.length
    await page.evaluate(async ({ cipher, CHEAP }) => {
      const key = CHEAP ? cc.password('a', CHEAP) : cc.generateKey()
      await cc.decrypt(await cc.encrypt('text', { key, cipher }), { key })
    }, options)
    return site.requests.slice(firstRequestIndex).map(({ url }) => url.replace(/-[A-Z\d]{8}/, ''))
  }
  t.same(await listFetchedScripts({ cipher: 'aes-gcm' }), [])
  t.same(await listFetchedScripts({ cipher: 'aes-ctr' }), [])
  t.same(await listFetchedScripts({ cipher: 'secretbox' }), ['/libsodium-wrappers.js'])
  t.same(await listFetchedScripts({ CHEAP: MINIMAL_ARGON2_COST }), ['/argon2-worker.js'], 'and Argon2 runs in a worker')
})

t.test('without its worker file, Argon2 runs in the page and warns once', async (t) => {
  const page = await openPage(t, (await createSite(t)).url)
  const warnings = []
  page.on('console', (message) => message.type() === 'warning' && warnings.push(message.text()))
  const container = await page.evaluate(async (CHEAP) => {
    const key = [cc.password('a', CHEAP), cc.password('b', CHEAP)]
    return (await cc.encrypt('text', { key })).toBase64()
  }, MINIMAL_ARGON2_COST)
  t.equal(String(await decrypt(Buffer.from(container, 'base64'), { key: password('b') })), 'text')
  t.same(
    warnings.map((text) => /argon2-worker/.test(text)),
    [true],
  )
})

t.test('shared and resizable memory is accepted', async (t) => {
  const page = await openPage(t, site.url)
  for (const cipher of CIPHERS) {
    const sums = await page.evaluate(
      async ({ key, cipher }) => {
        const sums = []
        for (const createBuffer of [
          (n) => new SharedArrayBuffer(n),
          (n) => new ArrayBuffer(n, { maxByteLength: 2 * n }),
        ]) {
          const container = await cc.encrypt(new Uint8Array(createBuffer(70_000)).fill(3), { key, cipher })
          const moved = new Uint8Array(createBuffer(container.length))
          moved.set(container)
          for (const data of [await cc.decrypt(moved, { key }), await (await cc.open(moved, { key })).read()]) {
            sums.push(data.reduce((sum, byte) => sum + byte, 0))
          }
        }
        return sums
      },
      { key, cipher },
    )
    t.same(sums, Array(4).fill(210_000), cipher)
  }
})

t.test('TransformStreams', async (t) => {
  const page = await openPage(t, site.url)
  const run = (script, argument) => page.evaluate(script, argument ?? key)

  const bytes = createSeededBytes(300_000)
  site.write('files/damaged.ccr', flipBit(await encrypt(bytes, { key }), 200_000))
  const damaged = await run(async (key) => {
    const buffers = []
    const stream = cc.createDecryptStream({ key })
    const { code, index } = await (
      await fetch('/files/damaged.ccr')
    ).body
      .pipeThrough(stream)
      .pipeTo(new WritableStream({ write: (buffer) => void buffers.push(buffer) }))
      .catch((error) => error)
    return { code, index, real: stream instanceof TransformStream, data: (await new Blob(buffers).bytes()).toBase64() }
  })
  t.has(damaged, { code: 'CHUNK_DAMAGED', index: 3, real: true })
  const released = Buffer.from(damaged.data, 'base64')
  assertSameBytes(
    t,
    released,
    bytes.subarray(0, Math.min(released.length, 3 * 65536)),
    'only an authentic prefix is released',
  )

  const abortResult = await run(async (key) => {
    const { readable, writable } = cc.createEncryptStream({ key, chunkSize: 512 })
    const [reader, writer] = [readable.getReader(), writable.getWriter()]
    writer.write(new Uint8Array(1100))
    const buffers = []
    while (new Blob(buffers).size < 1500) buffers.push((await reader.read()).value)
    await writer.abort(new Error('the source failed'))
    const errors = [reader.read(), cc.decrypt(new Blob(buffers), { key })]
    const [{ message }, { code }] = await Promise.all(errors.map((promise) => promise.catch((error) => error)))
    return [message, code]
  })
  t.same(abortResult, ['the source failed', 'TRUNCATED'], 'a source that fails leaves no last frame')

  const maxBufferedBytes = await run(async (key) => {
    let [producedBytes, consumedBytes, maxBufferedBytes] = [0, 0, 0]
    let cancelled
    const ended = new Promise((resolve) => (cancelled = resolve))
    const source = new ReadableStream({
      pull: (controller) => ((producedBytes += 65536), controller.enqueue(new Uint8Array(65536))),
      cancel: cancelled,
    })
    for await (const buffer of source
      .pipeThrough(cc.createEncryptStream({ key }))
      .pipeThrough(cc.createDecryptStream({ key }))) {
      await new Promise((resolve) => setTimeout(resolve, 20))
      maxBufferedBytes = Math.max(maxBufferedBytes, producedBytes - (consumedBytes += buffer.length))
      if (consumedBytes > 2 ** 24) break
    }
    await ended
    return maxBufferedBytes
  })
  t.ok(
    maxBufferedBytes < 6 * MiB,
    `an endless source waits for a slow reader, and is cancelled with it (${maxBufferedBytes} bytes buffered)`,
  )

  const aborted = await run(async (key) => {
    const controller = new AbortController()
    const file = await cc.open(await cc.encrypt('text', { key }), { key })
    const streams = [controller.signal, AbortSignal.abort('early')].flatMap((signal) => [
      cc.createEncryptStream({ key, signal }).readable,
      cc.createDecryptStream({ key, signal }).readable,
      file.createReadStream({ signal }),
    ])
    controller.abort('late')
    return Promise.all(streams.map((stream) => stream.getReader().read().catch(String)))
  })
  t.same(aborted, ['late', 'late', 'late', 'early', 'early', 'early'])
})

t.test('random access', async (t) => {
  const page = await openPage(t, site.url)
  const bytes = createSeededBytes(3 * MiB)
  site.write('files/a b.ccr', await encrypt(bytes, { key, context: 'a b' }))
  const range = { start: 1_000_001, end: 2_500_000 }
  const results = await page.evaluate(
    async ({ key, range }) => {
      const options = { key, context: 'a b' }
      const blob = await (await fetch('/files/a b.ccr')).blob()
      const vault = cc.createVault({ store: cc.httpStore('/files/'), key, bindIds: true })
      const ranges = []
      for (const file of [await cc.open(blob, options), await vault.open('a b'), await vault.open('a b')]) {
        ranges.push(await file.read(range), await new Response(file.createReadStream(range)).bytes())
        await file.close()
      }
      const opener = await cc.createFrameOpener(await blob.slice(0, 4096).bytes(), options)
      const offset = opener.headerSize + 7 * opener.frameSize
      const frame = await opener.open(7, await blob.slice(offset, offset + opener.frameSize).arrayBuffer())
      const failures = [vault.open('missing'), cc.open('a.ccr', options), cc.decrypt(blob, { key, pool: {} })]
      return {
        ranges: await Promise.all(
          ranges.map(async (data) => new Uint8Array(await crypto.subtle.digest('SHA-256', data)).toHex()),
        ),
        frame: frame.data.toBase64(),
        errors: await Promise.all(failures.map((promise) => promise.catch(String))),
      }
    },
    { key, range },
  )
  t.same(results.ranges, Array(6).fill(computeSha256(bytes.subarray(range.start, range.end + 1))))
  assertSameBytes(t, Buffer.from(results.frame, 'base64'), bytes.subarray(7 * 65536, 8 * 65536))
  t.match(results.errors, [/no object "missing"/, /TypeError: "source"/, /TypeError: "pool"/])
})

t.test('a page signs with every cipher, and refuses keys that it cannot read', async (t) => {
  const page = await openPage(t, site.url)
  const encryptInPage = (options) =>
    page.evaluate(
      (options) =>
        cc.encrypt('a'.repeat(2000), { chunkSize: 512, ...options }).then(
          (container) => container.toBase64(),
          ({ code }) => code,
        ),
      { key, ...options },
    )
  for (const cipher of CIPHERS) {
    const container = Buffer.from(await encryptInPage({ cipher, signingKey: SIGNER.privateKey }), 'base64')
    t.equal(String(await decrypt(container, { key, signers: SIGNER.publicKey })), 'a'.repeat(2000), cipher)
  }
  const keyBytes = Buffer.from(SIGNER.privateKey.replace(/-----.*-----/g, ''), 'base64')
  const damagedKey = SIGNER.privateKey.replace(/\n[^]*\n(?=-)/, `\n${toBase64(flipBit(keyBytes, 170))}\n`)
  for (const signingKey of [damagedKey, SIGNER.publicKey, key, ''])
    t.equal(await encryptInPage({ signingKey }), 'INVALID_KEY')
  for (const signers of [OTHER_SIGNER.publicKey, `@revoked ${SIGNER.publicKey}`, '# none', ''])
    t.equal(await encryptInPage({ signingKey: SIGNER.privateKey, signers }), 'INVALID_KEY')
})
