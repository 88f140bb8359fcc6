// Node streams that end without an error although they have lost or replaced bytes.

import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createReadStream } from 'node:fs'
import http2 from 'node:http2'
import { join } from 'node:path'
import { PassThrough, Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setImmediate } from 'node:timers/promises'
import t from 'tap'
import { createEncryptStream, createVault, decrypt, generateKey } from '../../lib/index.js'
import { memoryStore } from '../../lib/stores/memory.js'

const key = generateKey()
const spawnShell = (script) => spawn('sh', ['-c', script])

/** Each function encrypts `source`, and resolves to the decrypted bytes. */
const ROUND_TRIPS = {
  async put(source) {
    const vault = createVault({ store: memoryStore(), key })
    await vault.put('a', source)
    return vault.get('a')
  },
  pipeline: async (source) => decrypt(await pipeline(source, createEncryptStream({ key }), buffer), { key }),
}

/** Returns a stream that decodes `bytes` from `encoding` in two buffers. */
function createDecodingStream(bytes, splitIndex, encoding = 'utf8') {
  const buffers = [bytes.subarray(0, splitIndex), bytes.subarray(splitIndex)]
  return Readable.from(buffers, { objectMode: false, encoding })
}

async function connectHttp2(t) {
  const server = http2.createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const client = http2.connect(`http://127.0.0.1:${server.address().port}`)
  t.teardown(() => {
    client.destroy()
    server.close()
  })
  return { server, client }
}

for (const [name, runRoundTrip] of Object.entries(ROUND_TRIPS)) {
  t.test(`${name}: a "utf8" stream is rejected only if its decoder has replaced bytes`, async (t) => {
    const expected = { name: 'TypeError', message: /encoding "utf8"/ }
    await t.rejects(runRoundTrip(execFile('printf', ['a\\377b']).stdout), expected)
    t.equal(String(await runRoundTrip(execFile('printf', ['text']).stdout)), 'text')
    const text = Buffer.from('\ufeffa\ufffd😀\ufffdé')
    for (let splitIndex = 1; splitIndex < text.length; splitIndex++)
      t.same(await runRoundTrip(createDecodingStream(text, splitIndex)), text)
    for (const hex of ['61ff62', '61efbf62', '61f09f98', 'f09f98efbfbd'])
      await t.rejects(runRoundTrip(createDecodingStream(Buffer.from(hex, 'hex'), 2)), expected, hex)
  })

  t.test(`${name}: setEncoding during the call is rejected only if it loses bytes`, async (t) => {
    const bytes = Buffer.from('a\ufffd😀')
    async function encryptWithLateEncoding(before, after, encoding) {
      const source = new PassThrough({ encoding })
      source.write(before)
      const result = runRoundTrip(source)
      source.setEncoding('utf8')
      source.end(after)
      return result
    }
    for (let splitIndex = 0; splitIndex <= bytes.length; splitIndex++)
      t.same(await encryptWithLateEncoding(bytes.subarray(0, splitIndex), bytes.subarray(splitIndex)), bytes)
    const expected = { name: 'TypeError', message: /encoding "utf8"/ }
    await t.rejects(encryptWithLateEncoding(Buffer.of(0xff), bytes), expected, 'buffered bytes')
    await t.rejects(encryptWithLateEncoding(bytes, Buffer.of(0xff)), expected, 'later bytes')
    await t.rejects(encryptWithLateEncoding(Buffer.of(0xc3), bytes, 'utf8'), expected, 'an incomplete character')
  })

  t.test(`${name}: text that a file stream decoded before the call is rejected only if it lost bytes`, async (t) => {
    const files = { valid: Buffer.from('a\ufffd😀'), invalid: Buffer.from('61ff62', 'hex') }
    const directory = t.testdir(files)
    async function encryptBufferedFile(filename) {
      const source = createReadStream(join(directory, filename), 'utf8')
      await once(source, 'readable')
      return runRoundTrip(source)
    }
    t.same(await encryptBufferedFile('valid'), files.valid)
    await t.rejects(encryptBufferedFile('invalid'), { name: 'TypeError', message: /encoding "utf8"/ })
  })

  t.test(`${name}: "utf16le" text that was decoded before the call is rejected only if it is malformed`, async (t) => {
    const encryptBufferedText = (hex) => runRoundTrip(new PassThrough({ encoding: 'utf16le' }).end(hex, 'hex'))
    t.equal(String(await encryptBufferedText('3dd800de')), '😀')
    await t.rejects(encryptBufferedText('00de6100'), { name: 'TypeError', message: /encoding "utf16le"/ })
  })

  t.test(`${name}: output that Node discarded when its child exited is BODY_CONSUMED`, async (t) => {
    // The subshell keeps stdout open after the child's exit, until descriptor 3 is closed.
    const child = spawn('sh', ['-c', 'printf first; (read line <&3; printf second) &'], {
      stdio: Array(4).fill('pipe'),
    })
    await once(child, 'exit')
    while (!child.stdout.readableDidRead) await setImmediate()
    const result = runRoundTrip(child.stdout)
    child.stdio[3].end()
    await t.rejects(result, { code: 'BODY_CONSUMED' })
  })

  t.test(`${name}: a child that is terminated is TRUNCATED even if it exits with 0`, async (t) => {
    const script = 'trap "exit 0" TERM INT; printf first; echo >&2; read line; printf second'
    for (const terminate of [
      (child) => child.kill(),
      (child) => child.kill('SIGINT'),
      (_child, controller) => controller.abort(),
    ]) {
      const controller = new AbortController()
      const child = spawn('sh', ['-c', script], { signal: controller.signal }).on('error', () => {})
      const result = runRoundTrip(child.stdout)
      await once(child.stderr, 'data')
      terminate(child, controller)
      // A shell runs its trap only after `read` if the signal precedes that call.
      child.stdin.end()
      await t.rejects(result, { code: 'TRUNCATED', message: /was terminated/ })
    }
  })

  t.test(`${name}: a child may receive other signals, and be terminated after its output has ended`, async (t) => {
    const child = spawnShell('trap "exit 0" TERM; read line; printf complete; exec >&-; read line; exit 0')
    const result = runRoundTrip(child.stdout)
    for (const signal of [0, 'SIGSTOP', 'SIGCONT']) child.kill(signal)
    child.stdin.write('\n')
    await once(child.stdout, 'end')
    child.kill()
    child.stdin.end()
    t.equal(String(await result), 'complete')
  })

  t.test(`${name}: a source that is already flowing to another listener is BODY_CONSUMED`, async (t) => {
    const source = new PassThrough().on('data', () => {})
    source.write('first')
    await setImmediate()
    const result = runRoundTrip(source)
    source.end('second')
    await t.rejects(result, { code: 'BODY_CONSUMED' })
  })

  t.test(`${name}: a source that was read by another pipe, which has paused it, is BODY_CONSUMED`, async (t) => {
    const source = new PassThrough()
    const otherDestination = source.pipe(new PassThrough({ highWaterMark: 1 }))
    source.write('first')
    await setImmediate()
    const result = runRoundTrip(source)
    otherDestination.resume()
    source.end('second')
    await t.rejects(result, { code: 'BODY_CONSUMED' })
  })

  t.test(`${name}: output that stayed buffered after its child exited is read whole`, async (t) => {
    const child = spawnShell('printf complete')
    const onReadable = () => {}
    child.stdout.on('readable', onReadable)
    await Promise.all([once(child, 'exit'), once(child.stdout, 'readable')])
    child.stdout.unshift(child.stdout.read(1))
    child.stdout.off('readable', onReadable)
    t.equal(String(await runRoundTrip(child.stdout)), 'complete')
  })

  for (const [encoding, text, invalidInputs] of [
    ['ascii', 'text', ['61c3a9', 'e16162']],
    ['utf16le', '\ufeffa😀\ufffdé', ['610062', '61003dd8', '3dd86100', '00de6100']],
  ]) {
    t.test(`${name}: a stream in "${encoding}" is rejected only if its decoder has replaced bytes`, async (t) => {
      const bytes = Buffer.from(text, encoding)
      for (let splitIndex = 2; splitIndex < bytes.length; splitIndex += 2)
        t.same(await runRoundTrip(createDecodingStream(bytes, splitIndex, encoding)), Buffer.from(text))
      const expected = { name: 'TypeError', message: new RegExp(`encoding "${encoding}"`) }
      for (const hex of invalidInputs)
        await t.rejects(runRoundTrip(createDecodingStream(Buffer.from(hex, 'hex'), 2, encoding)), expected, hex)
    })
  }

  t.test(`${name}: a "utf16le" stream is rejected if its decoder splits a surrogate pair`, (t) =>
    t.rejects(runRoundTrip(createDecodingStream(Buffer.from('a😀', 'utf16le'), 5, 'utf16le')), { name: 'TypeError' }),
  )

  t.test(`${name}: an HTTP/2 response that is reset with NO_ERROR is TRUNCATED`, async (t) => {
    const { server, client } = await connectHttp2(t)
    async function startResponse() {
      const source = client.request()
      const [stream] = await once(server, 'stream')
      stream.respond()
      stream.write('abc')
      await once(source, 'readable')
      return { source, stream }
    }
    const complete = await startResponse()
    complete.stream.end('def')
    t.equal(String(await runRoundTrip(complete.source)), 'abcdef')
    const partial = await startResponse()
    partial.stream.destroy()
    await t.rejects(runRoundTrip(partial.source), { code: 'TRUNCATED' })
  })

  for (const event of ['request', 'stream']) {
    t.test(`${name}: an HTTP/2 ${event} that is reset after its response is TRUNCATED`, async (t) => {
      const { server, client } = await connectHttp2(t)
      async function uploadAfterResponse(finishRequest) {
        const request = client.request({ ':method': 'PUT' })
        request.write('abc')
        const [source, response] = await once(server, event)
        await once(source, 'readable')
        const result = runRoundTrip(source)
        await once(source, 'data')
        const writable = event === 'request' ? response : source
        writable.end('accepted')
        await once(request.resume(), 'end')
        finishRequest(request)
        return result
      }
      t.equal(String(await uploadAfterResponse((request) => request.end('def'))), 'abcdef')
      await t.rejects(
        uploadAfterResponse((request) => request.destroy()),
        { code: 'TRUNCATED' },
      )
    })
  }
}

t.test("createEncryptStream accepts a prefix only if Node has discarded none of a child's output", async (t) => {
  async function encryptWithPrefix(prefix, source) {
    const stream = createEncryptStream({ key })
    stream.write(prefix)
    return String(await decrypt(await pipeline(source, stream, buffer), { key }))
  }
  const drainedChild = spawnShell('printf discarded')
  await once(drainedChild, 'close')
  await t.rejects(encryptWithPrefix('header', drainedChild.stdout), { code: 'BODY_CONSUMED', message: /discarded/ })

  const peekedChild = spawnShell('printf complete')
  await Promise.all([
    once(peekedChild, 'exit'),
    once(
      peekedChild.stdout.on('readable', () => {}),
      'readable',
    ),
  ])
  const peekedBytes = peekedChild.stdout.read()
  peekedChild.stdout.removeAllListeners('readable')
  t.equal(await encryptWithPrefix(peekedBytes, peekedChild.stdout), 'complete')
})

t.test('createEncryptStream writes its last frame only if the child that is piped to it succeeds', async (t) => {
  const container = await pipeline(spawnShell('printf complete').stdout, createEncryptStream({ key }), buffer)
  t.equal(String(await decrypt(container, { key })), 'complete')
  for (const script of ['exit 3', 'printf partial; exit 3', 'printf partial; exec >&-; sleep 0.1; exit 3']) {
    const expected = { code: 'TRUNCATED', message: /exit code 3/ }
    await t.rejects(pipeline(spawnShell(script).stdout, createEncryptStream({ key }), buffer), expected)
    await t.rejects(buffer(spawnShell(script).stdout.pipe(createEncryptStream({ key }))), expected)
  }
  const exitedChild = spawnShell('exit 3')
  await once(exitedChild, 'close')
  await t.rejects(buffer(exitedChild.stdout.pipe(createEncryptStream({ key }))), { code: 'TRUNCATED' })
})
