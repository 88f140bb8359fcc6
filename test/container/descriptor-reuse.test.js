// Descriptors whose position is not 0: after an earlier call, behind a file stream, and behind /dev/fd.

import { execFileSync, spawnSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { setImmediate } from 'node:timers/promises'
import t from 'tap'
import { compress } from '../../lib/archive/index.js'
import { decrypt, decryptFile, encrypt, encryptFile, generateKey } from '../../lib/index.js'
import { startProcess } from '../support/cli.js'
import { createSeededBytes, createTempDirectory, MiB } from '../support/common.js'

const key = generateKey()
const DATA = createSeededBytes(2 * MiB)
const LINUX_ONLY = { skip: process.platform !== 'linux' && 'only Linux exposes the position of a descriptor' }

function openTestFile(t, content, flags = 'r') {
  const path = join(createTempDirectory(t), 'file')
  fs.writeFileSync(path, content)
  const fd = fs.openSync(path, flags)
  t.teardown(() => fs.closeSync(fd))
  return { path, fd }
}

/** Returns options that call `change` at the first progress report. */
function createChangingOptions(change) {
  let reportCount = 0
  return { key, onProgress: () => void (reportCount++ === 0 && change()) }
}

// This test is first and starts no worker, because another thread could take the descriptor number that it reopens.
t.test('an abandoned compress locks its descriptor only until the file is reopened', LINUX_ONLY, async (t) => {
  const { path, fd } = openTestFile(t, DATA)
  const iterator = compress({ fd }, { threads: 1 })[Symbol.asyncIterator]()
  await iterator.next()
  await t.rejects(encryptFile({ fd }, null, { key }), { code: 'BODY_CONSUMED' })
  fs.closeSync(fd)
  // `open` returns the lowest free number.
  for (let newFd; (newFd = fs.openSync(path)) !== fd;) t.teardown(() => fs.closeSync(newFd))
  t.same(await encryptFile({ fd }, null, { key }), { size: DATA.length })
})

t.test('a retry with a descriptor that a failed call has advanced is BODY_CONSUMED', LINUX_ONLY, async (t) => {
  const { fd } = openTestFile(t, DATA)
  await t.rejects(encryptFile({ fd }, { write: () => Promise.reject(new Error('failed')) }, { key }), /failed/)
  await t.rejects(encryptFile({ fd }, null, { key }), { code: 'BODY_CONSUMED' })
})

t.test('a descriptor that was read to its end is BODY_CONSUMED until its file grows', LINUX_ONLY, async (t) => {
  const { path, fd } = openTestFile(t, DATA)
  t.same(await encryptFile({ fd }, null, { key }), { size: DATA.length })
  await t.rejects(encryptFile({ fd }, null, { key }), { code: 'BODY_CONSUMED' })
  fs.appendFileSync(path, 'line')
  t.same(await encryptFile({ fd }, null, { key }), { size: 4 })
})

t.test("a stream from a descriptor's position accepts a file that grows", LINUX_ONLY, async (t) => {
  const { path, fd } = openTestFile(t, DATA)
  fs.readSync(fd, Buffer.alloc(10))
  const options = createChangingOptions(() => fs.appendFileSync(path, 'line'))
  t.same(await encryptFile(fs.createReadStream('', { fd, autoClose: false }), null, options), { size: DATA.length - 6 })
})

t.test('a stream with "start" fails if its file is truncated', async (t) => {
  const { path } = openTestFile(t, DATA)
  const options = createChangingOptions(() => fs.truncateSync(path, MiB))
  await t.rejects(encryptFile(fs.createReadStream(path, { start: 10 }), null, options), { code: 'CHANGED' })
})

t.test('a /dev/fd destination appends to a redirected file, and does not replace it', LINUX_ONLY, async (t) => {
  const { path, fd } = openTestFile(t, 'earlier ', 'a')
  for (const text of ['first ', 'second']) await decryptFile(await encrypt(text, { key }), `/dev/fd/${fd}`, { key })
  t.equal(fs.readFileSync(path, 'utf8'), 'earlier first second')
})

t.test('a second stream over a descriptor that a call has read is BODY_CONSUMED', LINUX_ONLY, async (t) => {
  const { path } = openTestFile(t, DATA)
  for (const getFirstSource of [(handle) => handle.createReadStream({ autoClose: false }), ({ fd }) => ({ fd })]) {
    await using handle = await fs.promises.open(path)
    t.same(await encryptFile(getFirstSource(handle), null, { key }), { size: DATA.length })
    const rewoundStream = handle.createReadStream({ start: 0, autoClose: false })
    t.same(await encryptFile(rewoundStream, null, { key }), { size: DATA.length })
    await t.rejects(encryptFile(handle.createReadStream(), null, { key }), { code: 'BODY_CONSUMED' })
  }
})

/** Starts a call to `destination` that waits after its first write. `finish` ends its source, or fails it with `error`. */
async function startPendingWrite(destination) {
  const ended = Promise.withResolvers()
  async function* generateBytes() {
    yield Buffer.from(DATA)
    const error = await ended.promise
    if (error) throw error
  }
  const result = encryptFile(generateBytes(), destination, { key })
  while (fs.fstatSync(destination.fd).size === 0) await setImmediate()
  return function finish(error) {
    ended.resolve(error)
    return result
  }
}

t.test('of two concurrent calls that read one descriptor, one reads the whole file', async (t) => {
  const { fd } = openTestFile(t, DATA)
  const [started, resumed] = [Promise.withResolvers(), Promise.withResolvers()]
  function write() {
    started.resolve()
    return resumed.promise
  }
  const result = encryptFile({ fd }, { write }, { key })
  await started.promise
  await t.rejects(encryptFile({ fd }, null, { key }), { code: 'BODY_CONSUMED' })
  const positionalStream = fs.createReadStream('', { fd, start: 0, autoClose: false })
  t.same(await encryptFile(positionalStream, null, { key }), { size: DATA.length })
  resumed.resolve()
  t.same(await result, { size: DATA.length })
})

t.test('two concurrent streams over one descriptor never succeed with a part of the file', LINUX_ONLY, async (t) => {
  await using handle = await fs.promises.open(openTestFile(t, DATA).path)
  const encryptStream = () => encryptFile(handle.createReadStream({ autoClose: false }), null, { key })
  const [first, second] = await Promise.allSettled([encryptStream(), encryptStream()])
  t.match(second.reason, { code: 'BODY_CONSUMED', message: /in use by another call/ })
  // Destroying the second stream closes the handle.
  t.ok(first.status === 'rejected' || first.value.size === DATA.length)
})

const DESTINATIONS = { '{ fd }': ({ fd }) => ({ fd }), FileHandle: (handle) => handle }

for (const [kind, getDestination] of Object.entries(DESTINATIONS)) {
  t.test(`${kind}: a concurrent call to one destination is refused, and a later one appends`, LINUX_ONLY, async (t) => {
    const path = join(createTempDirectory(t), 'output')
    await using handle = await fs.promises.open(path, 'w')
    const finish = await startPendingWrite(getDestination(handle))
    await t.rejects(encryptFile(DATA, getDestination(handle), { key }), { code: 'IO_FAILED', message: /in use/ })
    await finish()
    const container = fs.readFileSync(path)
    t.equal(Buffer.compare(await decrypt(container, { key }), DATA), 0)
    await t.rejects(decryptFile(container, getDestination(handle), { key: generateKey() }), { code: 'WRONG_KEY' })
    await decryptFile(container, getDestination(handle), { key })
    t.equal(fs.statSync(path).size, container.length + DATA.length)
  })

  t.test(`${kind}: a retry after partial output is refused until the file is reopened`, LINUX_ONLY, async (t) => {
    const path = join(createTempDirectory(t), 'output')
    const expectedError = { code: 'IO_FAILED', message: /partial output.*Open the file again/ }
    await using handle = await fs.promises.open(path, 'w')
    const finish = await startPendingWrite(getDestination(handle))
    await t.rejects(finish(new Error('reset')), /reset/)
    await t.rejects(encryptFile(DATA, getDestination(handle), { key }), expectedError)
    await handle.truncate()
    await t.rejects(encryptFile(DATA, getDestination(handle), { key }), expectedError)
    await handle.close()
    await using reopenedHandle = await fs.promises.open(path, 'w')
    await encryptFile(DATA, getDestination(reopenedHandle), { key })
    t.equal(Buffer.compare(await decrypt(fs.readFileSync(path), { key }), DATA), 0)
  })
}

t.test('a call to an O_APPEND log waits for a running call, even one that fails, unless it is aborted', async (t) => {
  const { path, fd } = openTestFile(t, '', 'a')
  const container = await encrypt('line', { key })
  const finish = await startPendingWrite({ fd })
  const controller = new AbortController()
  setTimeout(() => controller.abort(), 50)
  await t.rejects(decryptFile(container, { fd }, { key, signal: controller.signal }), { name: 'AbortError' })
  const queuedCall = decryptFile(container, { fd }, { key })
  await t.rejects(finish(new Error('reset')), /reset/)
  await queuedCall
  t.equal(String(fs.readFileSync(path).subarray(-4)), 'line')
})

function createNamedPipe(t) {
  const path = join(createTempDirectory(t), 'pipe')
  execFileSync('mkfifo', [path])
  return path
}

for (const [kind, getDestination] of Object.entries(DESTINATIONS)) {
  t.test(`${kind}: concurrent calls to an O_APPEND file or a named pipe do not interleave`, async (t) => {
    const plaintexts = ['a', 'b', 'c'].map((letter) => Buffer.alloc(1.5 * MiB, letter))
    const containers = await Promise.all(plaintexts.map((plaintext) => encrypt(plaintext, { key })))
    async function decryptConcurrently(path) {
      await using handle = await fs.promises.open(path, 'a')
      await Promise.all(containers.map((container) => decryptFile(container, getDestination(handle), { key })))
    }
    const [logPath, pipePath] = [join(createTempDirectory(t), 'log'), createNamedPipe(t)]
    const [pipeOutput] = await Promise.all([buffer(fs.createReadStream(pipePath)), decryptConcurrently(pipePath)])
    await decryptConcurrently(logPath)
    for (const output of [pipeOutput, fs.readFileSync(logPath)]) {
      const parts = plaintexts.map(({ length }, index) => output.subarray(index * length, (index + 1) * length))
      t.equal(Buffer.concat(parts.sort(Buffer.compare)).compare(Buffer.concat(plaintexts)), 0)
    }
  })
}

t.test('of two concurrent calls that read one named pipe, one is BODY_CONSUMED', async (t) => {
  const path = createNamedPipe(t)
  const [reader, writer] = await Promise.all(['r', 'w'].map((flags) => fs.promises.open(path, flags)))
  t.teardown(() => reader.close())
  const results = ['a', 'b'].map((name) =>
    encryptFile({ fd: reader.fd }, `${path}-${name}.ccr`, { key }).catch(({ code }) => code),
  )
  t.equal(await Promise.race(results), 'BODY_CONSUMED')
  await writer.writeFile(DATA)
  await writer.close()
  t.ok((await Promise.all(results)).some(({ size }) => size === DATA.length))
})

t.test('a retry with a pipe is BODY_CONSUMED only if a call has read from it', LINUX_ONLY, async (t) => {
  const script = `
    import { encryptFile, generateKey } from '${import.meta.resolve('../../lib/index.js')}'
    for (const [source, output] of [[{ fd: 0 }, '/'], [{ fd: 0 }, null], [{ fd: 0 }, null], ['/dev/stdin', null]]) {
      console.log(await encryptFile(source, output, { key: generateKey() }).then(({ size }) => size, ({ code }) => code))
    }`
  const args = ['-c', 'printf abc | "$0" --input-type=module -e "$1"', process.execPath, script]
  const { stdout } = spawnSync('sh', args, { encoding: 'utf8', env: { ...process.env, FORCE_COLOR: '0' } })
  t.equal(stdout, 'IO_FAILED\n3\nBODY_CONSUMED\nBODY_CONSUMED\n')
})

t.test('of two concurrent calls that read one pipe, one is BODY_CONSUMED', LINUX_ONLY, async (t) => {
  const script = `
    import { encryptFile, generateKey } from '${import.meta.resolve('../../lib/index.js')}'
    const encryptInput = () => encryptFile({ fd: 0 }, null, { key: generateKey() }).then(({ size }) => size, ({ code }) => code)
    console.log((await Promise.all([encryptInput(), encryptInput()])).sort().join())`
  const args = ['-c', 'printf abc | "$0" --input-type=module -e "$1"', process.execPath, script]
  t.equal(spawnSync('sh', args, { encoding: 'utf8' }).stdout, '3,BODY_CONSUMED\n')
})

t.test("a /dev/fd path is refused if its descriptor is closed or is one of Node's own", LINUX_ONLY, async (t) => {
  const script = `
    import { encryptFile, generateKey } from '${new URL('../../lib/index.js', import.meta.url)}'
    process.stdout.write('')
    const key = generateKey()
    for (let fd = 3; fd <= 40; fd++) {
      for (const [source, destination] of [[Buffer.from('text'), '/dev/fd/' + fd], ['/dev/fd/' + fd, null]])
        console.log(await encryptFile(source, destination, { key }).catch((error) => error.message))
    }`
  const { stdout } = await startProcess(process.execPath, ['--input-type=module', '-e', script]).done
  t.equal(stdout.match(/was not passed to this process/g).length, 2 * 38)
})
