import { spawn } from 'node:child_process'
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { getFileAccess, HEADER, INDEX_BYTES, openRequest, sealRequest } from '../../examples/udp-transfer/protocol.js'
import { encrypt, generateKey, inspect, password } from '../../lib/index.js'
import {
  MINIMAL_ARGON2_COST,
  flipBit,
  MiB,
  createSeededBytes,
  assertSameBytes,
  createTempDirectory,
  waitUntil,
} from '../support/common.js'

t.setTimeout(300_000)
const key = generateKey()

function startScript(t, name, args, env) {
  const script = fileURLToPath(new URL(`../../examples/udp-transfer/${name}.js`, import.meta.url))
  const child = spawn(process.execPath, [script, ...args], {
    env: { ...process.env, NODE_OPTIONS: '', CHUNKCRYPT_KEY: key.export(), ...env },
  })
  t.teardown(() => child.kill())
  let stderr = ''
  child.stderr.on('data', (buffer) => (stderr += buffer))
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]()
  const ended = once(child, 'close').then(([code]) => ({ code, stderr }))
  return { child, ended, readLine: async () => (await lines.next()).value }
}

async function startSender(t, bytes) {
  const path = join(createTempDirectory(t), 'in')
  writeFileSync(path, bytes)
  const sender = startScript(t, 'send', [path])
  const [address, code] = (await sender.readLine()).split(' ')
  return { ...sender, address, code }
}

function startReceiver(t, address, code, args = [], env) {
  const directory = createTempDirectory(t)
  const receiver = startScript(t, 'receive', [address, code, join(directory, 'out'), ...args], env)
  return {
    ...receiver,
    listFiles: () => readdirSync(directory),
    readOutput: () => readFileSync(join(directory, 'out')),
  }
}

async function bindSocket(t, onMessage) {
  const socket = createSocket('udp4').on('message', onMessage)
  await once(socket.bind(0, '127.0.0.1'), 'listening')
  t.teardown(() => socket.close())
  return socket
}

function encodeDatagram(index, payload) {
  const bytes = Buffer.concat([Buffer.alloc(INDEX_BYTES), payload])
  bytes.writeIntBE(index, 0, INDEX_BYTES)
  return bytes
}

/** Encrypts `bytes`, and returns a function from an index to the container's header or frame. */
async function createPartReader(bytes, options) {
  const container = await encrypt(bytes, { chunkSize: 1200, ...options })
  const { headerSize } = await inspect(container)
  return (index) =>
    index === HEADER
      ? container.subarray(0, headerSize)
      : container.subarray(headerSize + index * 1216).subarray(0, 1216)
}

/** Starts a mock sender that replies to each requested index with the datagrams from `getReplies`. */
async function startMockSender(t, code, getReplies) {
  const socket = await bindSocket(t, async (request, from) => {
    for (const index of (await openRequest(request, { key, code })).indexes) {
      for (const bytes of getReplies(index)) socket.send(bytes, from.port, from.address)
    }
  })
  return `127.0.0.1:${socket.address().port}`
}

t.test('50 MiB transfer through a relay that drops 5%, duplicates, reorders and forges', async (t) => {
  const bytes = createSeededBytes(50 * MiB)
  const sender = await startSender(t, bytes)
  const relay = startScript(t, 'relay', [sender.address, '--seed', '7'])
  const receiver = startReceiver(t, await relay.readLine(), sender.code)
  t.same(await receiver.ended, { code: 0, stderr: '' })
  t.same(await sender.ended, { code: 0, stderr: '' })
  assertSameBytes(t, receiver.readOutput(), bytes)
  t.same(receiver.listFiles(), ['out'])

  const received = JSON.parse(await receiver.readLine())
  t.match(received, { bytes: bytes.length, frames: Math.floor(bytes.length / 1200) + 1 })
  t.ok(
    received.repeatedRequests > 2000 && received.unexpected > 1500 && received.forgeries > 200,
    JSON.stringify(received),
  )
  relay.child.kill()
  const relayed = JSON.parse(await relay.readLine())
  for (const fault of ['drop', 'duplicate', 'reorder']) {
    t.ok(Math.abs(relayed[fault] / relayed.datagrams - 0.05) < 0.006, `${fault}: ${relayed[fault]}`)
  }
})

for (const size of [0, 1, 1200, 1200 * 128]) {
  t.test(`${size} bytes transfer with 20% loss, 50% reordering and a forgery per datagram`, async (t) => {
    const sender = await startSender(t, createSeededBytes(size))
    const relay = startScript(t, 'relay', [sender.address, '--drop', '0.2', '--forge', '1', '--reorder', '0.5'])
    const receiver = startReceiver(t, await relay.readLine(), sender.code)
    t.same(await receiver.ended, { code: 0, stderr: '' })
    assertSameBytes(t, receiver.readOutput(), createSeededBytes(size))
  })
}

t.test('forged datagrams before every authentic one do not affect the output', async (t) => {
  const bytes = createSeededBytes(5000)
  const access = getFileAccess({ key, code: 'now' })
  const getAuthenticPart = await createPartReader(bytes, access)
  const foreignReaders = [
    await createPartReader(createSeededBytes(5000, 1), getFileAccess({ key, code: 'earlier' })),
    await createPartReader(createSeededBytes(100, 2), { ...access, key: generateKey(), chunkSize: 16 * MiB }),
    await createPartReader(createSeededBytes(5000, 3), { ...access, key: password('a guess', MINIMAL_ARGON2_COST) }),
  ]
  const address = await startMockSender(t, 'now', (index) => {
    if (index > 4) return []
    const forged = [
      ...foreignReaders.map((getForeignPart) => getForeignPart(index)),
      flipBit(getAuthenticPart(index), 20),
      flipBit(getAuthenticPart(index), 49, 3),
      getAuthenticPart(index).subarray(0, 100),
      getAuthenticPart(index === 0 ? 1 : 0),
      Buffer.alloc(0),
      Buffer.alloc(8000),
    ]
    const misplaced = [2 ** 47 - 1, -(2 ** 47), 5].map((wrongIndex) =>
      encodeDatagram(wrongIndex, getAuthenticPart(index)),
    )
    return [
      Buffer.alloc(0),
      ...misplaced,
      ...[...forged, getAuthenticPart(index)].map((payload) => encodeDatagram(index, payload)),
    ]
  })
  const receiver = startReceiver(t, address, 'now')
  t.same(await receiver.ended, { code: 0, stderr: '' })
  assertSameBytes(t, receiver.readOutput(), bytes)
})

for (const [name, withheld] of Object.entries({ 'the empty last frame': 4, 'a middle frame': 2 })) {
  t.test(`nothing is published without ${name}`, async (t) => {
    const getAuthenticPart = await createPartReader(createSeededBytes(4800), getFileAccess({ key, code: 'c' }))
    const address = await startMockSender(t, 'c', (index) =>
      index === withheld ? [] : [encodeDatagram(index, getAuthenticPart(index))],
    )
    const receiver = startReceiver(t, address, 'c', ['--timeout', '1'])
    t.match(await receiver.ended, { code: 1, stderr: /No new authentic datagram/ })
    t.same(receiver.listFiles(), [])
  })
}

t.test('SIGINT leaves no output or temporary file', async (t) => {
  let hasRequested = false
  const receiver = startReceiver(t, await startMockSender(t, 'c', () => ((hasRequested = true), [])), 'c')
  await waitUntil(() => hasRequested)
  receiver.child.kill('SIGINT')
  t.match(await receiver.ended, { code: 1, stderr: /Interrupted/ })
  t.same(receiver.listFiles(), [])
})

t.test('the sender ignores replayed and forged requests', async (t) => {
  const sender = await startSender(t, createSeededBytes(5000))
  const receivedIndexes = []
  const socket = await bindSocket(t, (bytes) => receivedIndexes.push(bytes.readIntBE(0, INDEX_BYTES)))
  const transfer = { key, code: sender.code }
  const done = { serial: 9, indexes: [], done: true }
  const first = await sealRequest({ serial: 1, indexes: [0] }, transfer)
  const requests = [
    first,
    first,
    await sealRequest(done, { ...transfer, key: generateKey() }),
    await sealRequest(done, { key, code: 'another' }),
    flipBit(await sealRequest(done, transfer), -1),
    await sealRequest({ serial: 2, indexes: [3] }, transfer),
  ]
  for (const request of requests) socket.send(request, Number(sender.address.split(':')[1]), '127.0.0.1')
  await waitUntil(() => receivedIndexes.includes(3))
  t.same(receivedIndexes, [0, 3])
  t.equal(sender.child.exitCode, null)
})

t.test('errors name the invalid argument', async (t) => {
  const address = await startMockSender(t, 'c', () => [])
  t.match(await startReceiver(t, address, 'c', [], { CHUNKCRYPT_KEY: '' }).ended, { code: 1, stderr: /CHUNKCRYPT_KEY/ })
  t.match(await startReceiver(t, 'nowhere', 'c').ended, { code: 1, stderr: /HOST:PORT/ })
  t.match(await startScript(t, 'receive', [address, 'c', createTempDirectory(t)]).ended, {
    code: 1,
    stderr: /already exists/,
  })
  t.match(await startScript(t, 'relay', [address, '--drop', '5']).ended, { code: 1, stderr: /--drop/ })
})
