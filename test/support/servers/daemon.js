import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { basename, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

export const LOOPBACK = '127.0.0.1'
const START_TIMEOUT_MS = 180_000
const STOP_TIMEOUT_MS = 20_000

/**
 * @typedef {object} Server
 * @property {Record<string, string>} env Its connection settings.
 * @property {() => Promise<void>} restart Keeps the port and data. Resolves when the server is ready again.
 * @property {() => Promise<void>} stop Also deletes its data.
 */

/**
 * Returns free ports below the ephemeral range, so that no outgoing connection takes one while a server restarts.
 * @param {number} count
 * @returns {Promise<number[]>}
 */
export async function findFreePorts(count) {
  const listeners = new Map()
  while (listeners.size < count) {
    const port = 12_000 + Math.floor(Math.random() * 18_000)
    const listener = createServer().listen(port, LOOPBACK)
    try {
      await once(listener, 'listening')
      listeners.set(port, listener)
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EADDRINUSE') throw error
    }
  }
  await Promise.all([...listeners.values()].map((listener) => once(listener.close(), 'close')))
  return [...listeners.keys()]
}

/**
 * @param {string} name
 * @returns {string}
 */
export const createServerDirectory = (name) => mkdtempSync(join(tmpdir(), `chunkcrypt-${name}-`))

/**
 * Runs a server until `stop`, or until this process exits.
 * @param {object} config
 * @param {string} config.program
 * @param {string[]} config.args
 * @param {string} config.directory Holds its data and log.
 * @param {Record<string, string>} config.env
 * @param {() => Promise<unknown>} config.probe Rejects until the server is ready.
 * @param {NodeJS.Signals} config.stopSignal
 * @param {import('node:child_process').SpawnOptions} [config.options]
 * @returns {Promise<Server>}
 */
export async function startDaemon({ program, args, directory, env, probe, stopSignal, options }) {
  const log = join(directory, 'server.log')
  /** @type {import('node:child_process').ChildProcess} */
  let child
  const isRunning = () => child.pid !== undefined && child.exitCode === null && child.signalCode === null
  const sendStopSignal = () => void child.kill(stopSignal)

  async function launch() {
    const output = openSync(log, 'a')
    child = spawn(program, args, { cwd: directory, stdio: ['ignore', output, output], ...options })
    closeSync(output)
    await once(child, 'spawn')
    for (const deadline = Date.now() + START_TIMEOUT_MS; ; await sleep(200)) {
      try {
        return void (await probe())
      } catch (cause) {
        if (isRunning() && Date.now() < deadline) continue
        const tail = readFileSync(log, 'utf8').slice(-2000)
        throw new Error(`${basename(program)} did not start. Its log ends:\n${tail}`, { cause })
      }
    }
  }

  async function terminate() {
    if (!isRunning()) return
    const timer = setTimeout(() => child.kill('SIGKILL'), STOP_TIMEOUT_MS)
    sendStopSignal()
    await once(child, 'exit')
    clearTimeout(timer)
  }

  async function stop() {
    await terminate()
    process.off('exit', sendStopSignal)
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 })
  }

  process.on('exit', sendStopSignal)
  try {
    await launch()
  } catch (error) {
    await stop()
    throw error
  }
  return { env, stop, restart: () => terminate().then(launch) }
}
