// Loaded into the CLI with --import. FAULT holds `{ on, path, after, effect, ... }` as JSON: see `createFaultOptions`.

import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { isMainThread } from 'node:worker_threads'

const { on, path, after = 0, effect, victim, byte } = JSON.parse(process.env.FAULT)
const pattern = new RegExp(path)
const paths = new Map()
let callCount = 0

const FILE_MUTATIONS = {
  append: () => fs.appendFileSync(victim, 'more'),
  truncate: () => fs.truncateSync(victim, 1),
  remove: () => fs.rmSync(victim, { recursive: true }),
  touch: () => fs.utimesSync(victim, 1, 1),
  replace() {
    fs.copyFileSync(victim, `${victim}.new`)
    fs.renameSync(`${victim}.new`, victim)
  },
  flip() {
    const bytes = fs.readFileSync(victim)
    bytes[bytes.length >> 1] ^= 1
    fs.writeFileSync(victim, bytes)
  },
}

/** Runs before a call. Throws the injected error, or returns 'short', or 'hold' if it has sent a signal. */
function injectFault(syscall, target) {
  if (syscall !== on || !pattern.test(target) || callCount++ < after) return
  if (effect === 'short') return effect
  if (effect.startsWith('E')) throw Object.assign(new Error(`${effect}: injected`), { code: effect, syscall })
  if (effect.startsWith('SIG')) return process.kill(process.pid, effect) && 'hold'
  if (callCount === after + 1) FILE_MUTATIONS[effect]()
}

const waitForSignal = () => new Promise((resolve) => setTimeout(resolve, 60_000))
const getTransferLength = (outcome, length) => (outcome === 'short' ? Math.ceil(length / 3) : length)

function patchMethod(owner, name, replacement) {
  const original = owner[name]
  owner[name] = function (...args) {
    return replacement.call(this, original.bind(this), ...args)
  }
}

async function patchAll() {
  const probe = await fs.promises.open(process.execPath)
  const fileHandlePrototype = Object.getPrototypeOf(probe)
  await probe.close()
  patchMethod(fs, 'openSync', (original, name, ...rest) => {
    injectFault('open', String(name))
    const fd = original(name, ...rest)
    paths.set(fd, String(name))
    return fd
  })
  for (const [method, syscall] of Object.entries({ readdirSync: 'scandir', mkdirSync: 'mkdir' }))
    patchMethod(fs, method, (original, name, ...rest) => (injectFault(syscall, String(name)), original(name, ...rest)))
  patchMethod(fs, 'readSync', (original, fd, ...rest) => (injectFault('read', paths.get(fd)), original(fd, ...rest)))
  patchMethod(fs.promises, 'open', async (original, name, ...rest) => {
    if (injectFault('open', String(name)) === 'hold') await waitForSignal()
    const handle = await original(name, ...rest)
    paths.set(handle.fd, String(name))
    return handle
  })
  for (const call of ['read', 'write']) {
    patchMethod(fs, call, (original, fd, bytes, offset, length, position, done) => {
      try {
        const isOutsideRange = byte < position || byte >= position + length
        const outcome = isOutsideRange ? undefined : injectFault(call, paths.get(fd))
        if (outcome === 'hold') waitForSignal()
        else original(fd, bytes, offset, getTransferLength(outcome, length), position, done)
      } catch (error) {
        process.nextTick(done, error)
      }
    })
  }
  patchMethod(fileHandlePrototype, 'write', async function (original, bytes, offset, length, position) {
    const outcome = injectFault('write', paths.get(this.fd))
    if (outcome === 'hold') await waitForSignal()
    return original(bytes, offset, getTransferLength(outcome, length), position)
  })
  patchMethod(fileHandlePrototype, 'sync', async function (original) {
    if (injectFault('fsync', paths.get(this.fd)) === 'hold') await waitForSignal()
    return original()
  })
  syncBuiltinESMExports()
}

if (isMainThread) await patchAll()
