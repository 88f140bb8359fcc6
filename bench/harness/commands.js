// Programs that encrypt and decrypt a file, and a timed round trip for any of them.

import { spawnSync } from 'node:child_process'
import { open } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { randomUUID } from 'node:crypto'
import { fileURLToPath } from 'node:url'
import { CURRENT_CHECKOUT } from './checkouts.js'
import { executeCommand, timeCommand, getProgramVersion } from './children.js'
import { checkFile } from './plaintext.js'
import { removeFiles } from './temp-directory.js'
import { toThroughputSample } from './measure.js'

/** @typedef {(from: string, to: string) => string[]} Step */
/** @typedef {{ tool: string, encrypt: Step, decrypt: Step, env?: Record<string, string>, rounds?: number }} Program */
/** @typedef {{ tool: string, missing: true }} Missing */
/** @typedef {(name: string) => string} PathResolver */

/** @param {string} root */
const getCliCommand = (root) => [process.execPath, join(root, 'bin/chunkcrypt.js')]

/**
 * @param {PathResolver} resolvePath
 * @returns {Promise<(settings?: Partial<import('./checkouts.js').Checkout> & { cipher?: string, chunkSize?: number, signingKey?: string }) => Program>}
 */
export async function setUpChunkcrypt(resolvePath) {
  const key = resolvePath('chunkcrypt.key')
  await executeCommand([...getCliCommand(CURRENT_CHECKOUT.root), 'keygen', '-o', key])
  /** @type {(name: string, value: unknown) => string[]} */
  const formatFlag = (name, value) => (value === undefined ? [] : [name, String(value)])
  return ({
    tool = CURRENT_CHECKOUT.tool,
    root = CURRENT_CHECKOUT.root,
    env,
    rounds,
    cipher,
    chunkSize,
    signingKey,
  } = {}) => {
    const encryptFlags = [
      ...formatFlag('--cipher', cipher),
      ...formatFlag('--chunk-size', chunkSize),
      ...formatFlag('--sign', signingKey),
    ]
    const decryptFlags = formatFlag('--signer', signingKey && `${signingKey}.pub`)
    return {
      tool,
      env,
      rounds,
      encrypt: (from, to) => [...getCliCommand(root), 'encrypt', from, '-o', to, '-k', key, ...encryptFlags],
      decrypt: (from, to) => [...getCliCommand(root), 'decrypt', from, '-o', to, '-k', key, ...decryptFlags],
    }
  }
}

const BASELINE_COMMAND = [process.execPath, fileURLToPath(new URL('../baseline/command.js', import.meta.url))]

/** @type {Program} */
export const baselineProgram = {
  tool: 'baseline',
  encrypt: (from, to) => [...BASELINE_COMMAND, 'encrypt', from, to],
  decrypt: (from, to) => [...BASELINE_COMMAND, 'decrypt', from, to],
}

/**
 * @param {PathResolver} resolvePath
 * @returns {Promise<Program | Missing>}
 */
export async function setUpAge(resolvePath) {
  if (!getProgramVersion('age')) return { tool: 'age', missing: true }
  const identity = resolvePath('age.key')
  await executeCommand(['age-keygen', '-o', identity])
  const { stdout: recipient } = await executeCommand(['age-keygen', '-y', identity])
  return {
    tool: 'age',
    encrypt: (from, to) => ['age', '-r', recipient, '-o', to, from],
    decrypt: (from, to) => ['age', '-d', '-i', identity, '-o', to, from],
  }
}

/**
 * minisign signs age's output, and verifies it before age decrypts it.
 * @param {PathResolver} resolvePath
 * @returns {Promise<Program | Missing>}
 */
export async function setUpAgeWithMinisign(resolvePath) {
  const tool = 'age + minisign'
  const age = await setUpAge(resolvePath)
  if ('missing' in age || spawnSync('minisign', ['-v']).error) return { tool, missing: true }
  const [secretKey, publicKey] = [resolvePath('minisign.key'), resolvePath('minisign.pub')]
  await executeCommand(['minisign', '-G', '-W', '-s', secretKey, '-p', publicKey])
  /** @type {(script: string, ...args: string[]) => string[]} */
  const buildShellCommand = (script, ...args) => ['sh', '-c', `key=$1 file=$2; shift 2; ${script}`, 'sh', ...args]
  return {
    tool,
    encrypt: (from, to) =>
      buildShellCommand('"$@" && minisign -S -s "$key" -m "$file"', secretKey, to, ...age.encrypt(from, to)),
    decrypt: (from, to) =>
      buildShellCommand('minisign -Vq -p "$key" -m "$file" && "$@"', publicKey, from, ...age.decrypt(from, to)),
  }
}

/**
 * A crypt remote over the temporary directory. Without `--ignore-checksum`, rclone would also hash all that it copies.
 * @param {PathResolver} resolvePath
 * @returns {Promise<Program | Missing>}
 */
export async function setUpRclone(resolvePath) {
  if (!getProgramVersion('rclone')) return { tool: 'rclone crypt', missing: true }
  const noConfigEnv = { RCLONE_CONFIG: '/dev/null' }
  const { stdout: password } = await executeCommand(['rclone', 'obscure', '-'], {
    env: noConfigEnv,
    input: randomUUID(),
  })
  const copy = ['rclone', 'copyto', '--ignore-checksum', '--no-check-dest']
  return {
    tool: 'rclone crypt',
    env: {
      ...noConfigEnv,
      RCLONE_CONFIG_SEALED_TYPE: 'crypt',
      RCLONE_CONFIG_SEALED_REMOTE: dirname(resolvePath('sealed')),
      RCLONE_CONFIG_SEALED_PASSWORD: password,
      RCLONE_CONFIG_SEALED_FILENAME_ENCRYPTION: 'off',
      RCLONE_CONFIG_SEALED_SUFFIX: 'none',
    },
    encrypt: (from, to) => [...copy, from, `sealed:${basename(to)}`],
    decrypt: (from, to) => [...copy, `sealed:${basename(from)}`, to],
  }
}

/** @type {Step} */
const buildCopyCommand = (from, to) => ['cp', ...(process.platform === 'linux' ? ['--reflink=never'] : []), from, to]

/** @type {Program} */
export const copyProgram = { tool: 'cp', encrypt: buildCopyCommand, decrypt: buildCopyCommand, rounds: 3 }

/** @param {string} path */
async function syncFile(path) {
  const file = await open(path, 'r+')
  await file.sync().finally(() => file.close())
}

/**
 * Encrypts, decrypts and verifies the result. Each output is removed immediately before it is rewritten, because a
 * virtual machine can be slow to provide pages that have been free for a while.
 * @param {Program} program
 * @param {{ resolvePath: PathResolver, size: number, input?: string, flushed?: boolean }} files
 */
export async function timeRoundTrip(
  { tool, encrypt, decrypt, env },
  { resolvePath, size, input = 'plain', flushed = false },
) {
  /** @type {(step: Step, from: string, to: string) => Promise<import('./measure.js').Cost>} */
  const timeStep = async (step, from, to) => {
    await removeFiles(resolvePath(to))
    return timeCommand(step(resolvePath(from), resolvePath(to)), {
      env,
      after: flushed ? () => syncFile(resolvePath(to)) : undefined,
    })
  }
  const costs = {
    encrypt: await timeStep(encrypt, input, 'sealed'),
    decrypt: await timeStep(decrypt, 'sealed', 'opened'),
  }
  await checkFile(resolvePath('opened'), size, tool)
  return costs
}

/**
 * @param {Program | Missing} program
 * @param {Parameters<typeof timeRoundTrip>[1]} files
 * @returns {import('./rounds.js').Contender}
 */
export function createProgramContender(program, files) {
  if ('missing' in program) return { ...program, run: async () => ({}) }
  return {
    tool: program.tool,
    rounds: program.rounds,
    async run() {
      const { encrypt, decrypt } = await timeRoundTrip(program, files)
      return { encrypt: toThroughputSample(encrypt, files.size), decrypt: toThroughputSample(decrypt, files.size) }
    },
  }
}
