import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { generateKey } from '../../lib/index.js'
import { createTempDirectory } from './common.js'
import { NETWORK_SETTINGS } from './suite.js'

export const BIN = fileURLToPath(new URL('../../bin/chunkcrypt.js', import.meta.url))

/** Returns the environment without keys and without the test runner's loaders. */
export function createCleanEnv(extra) {
  const variables = Object.entries(process.env).filter(
    ([name]) => !/^(CHUNKCRYPT_|NODE_OPTIONS|NODE_V8|_?TAP)/.test(name),
  )
  return { ...Object.fromEntries(variables), ...extra }
}

/** Matches a Node.js process warning. */
const WARNING = /^\(node:\d+\) .*Warning.*/gm
/** Package managers, whose warnings are ignored. */
const INSTALLERS = /^(npm|npx|pip3?|deno)$/

/**
 * Spawns `program`. `done` resolves to its exit status and output. With `input: null`, stdin stays open. A process
 * warning from the program fails the test, unless it matches the pattern `warns`.
 */
export function startProcess(program, args, { input, env, warns, ...options } = {}) {
  const isInstaller = INSTALLERS.test(basename(program))
  const inherited = Object.entries(createCleanEnv()).filter(
    ([name]) => program !== process.execPath || !NETWORK_SETTINGS.test(name),
  )
  const child = spawn(program, args, { env: { ...Object.fromEntries(inherited), ...env }, ...options })
  const [stdoutBuffers, stderrBuffers] = [[], []]
  child.stdout?.on('data', (buffer) => stdoutBuffers.push(buffer))
  child.stderr?.on('data', (buffer) => stderrBuffers.push(buffer))
  child.stdin?.on('error', () => {})
  if (input !== null) child.stdin?.end(input)
  const done = new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => {
      const bytes = Buffer.concat(stdoutBuffers)
      const stderr = Buffer.concat(stderrBuffers).toString()
      for (const [line] of isInstaller ? [] : stderr.matchAll(WARNING)) {
        if (!warns?.test(line)) process.emitWarning(`${basename(program)} ${args.join(' ').slice(0, 200)}: ${line}`)
      }
      resolve({ code, signal, bytes, stdout: bytes.toString(), stderr })
    })
  })
  return { child, done }
}

/** Runs the real CLI in a child process. `node` holds flags for Node itself. */
export const startCli = (args, { node = [], ...options } = {}) =>
  startProcess(process.execPath, [...node, BIN, ...args], options)
export const runCli = (args, options) => startCli(args, options).done

/** Creates a temporary directory with the key file `key`. `run` runs the CLI in that directory. */
export function createWorkspace(t) {
  const directory = createTempDirectory(t)
  const key = generateKey()
  const path = (name) => join(directory, name)
  writeFileSync(path('key'), `${key.export()}\n`)
  return { directory, key, path, run: (args, options) => runCli(args, { cwd: directory, ...options }) }
}

/** For a command that must not reach one of its own fixed timeouts while it waits for a real server. */
export const EXTENDED_TIMEOUTS_ENV = { NODE_OPTIONS: `--import=${new URL('timeouts-preload.js', import.meta.url)}` }

export const SILENT_SUCCESS = { code: 0, stdout: /^$/, stderr: /^$/ }
