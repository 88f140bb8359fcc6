import { writeFileSync } from 'node:fs'
import { encodeUtf8 } from '../../bytes.js'
import { OutputGuard } from '../../container/output-guard.js'
import { ChunkcryptError } from '../../errors.js'
import { writeKeyBytes } from '../../fs/key-file.js'
import { generateKey, generateKeyPair } from '../../keys/random-keys.js'
import { isAddress } from '../addresses.js'
import { EXIT_CODES, hasCode, getErrorMessage, UsageError } from '../failures.js'
import { addCommonFlags, addFlagDependency, parseTextFlag } from '../flags.js'
import { getNewKeyPassword } from '../keys.js'
import { isStdout } from '../paths.js'
import { print, printJson, reserveStdout, printStatus } from '../terminal.js'

/** @import { Command } from 'commander' */
/** @import { CommonFlags } from '../flags.js' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('make a secret key or a key pair')
    .description('Makes a key. With -o and a pair, the public key goes to standard output.')
    .option('-o, --output <file>', 'a new file, readable only by you (default: standard output)', parseTextFlag)
    .option('--pair', 'an X25519 pair: the public key encrypts, and only the private key decrypts')
    .option('--post-quantum', 'an X-Wing pair (ML-KEM-768 and X25519)')
    .option('--protect', 'encrypt the key file with a password (needs -o)')
    .option('--key-password-file <file>', 'read that password from this file (default: ask)', parseTextFlag)
  addFlagDependency(command, '--key-password-file', ['--protect'])
  addCommonFlags(command, { force: 'replace an existing key file: what only that key opens is then lost' })
}

/**
 * Writes synchronously, so that a failure precedes the JSON result.
 * @param {string} text
 */
function printKey(text) {
  reserveStdout()
  try {
    writeFileSync(1, text)
  } catch (cause) {
    const reason = hasCode(cause, 'ENOSPC') ? 'the disk is full' : getErrorMessage(cause)
    throw new ChunkcryptError('IO_FAILED', `Cannot write the key to standard output: ${reason}.`, { cause })
  }
}

/**
 * @param {CommonFlags & { output?: string, pair?: boolean, postQuantum?: boolean, protect?: boolean,
 *   keyPasswordFile?: string }} flags
 * @returns {Promise<number>}
 */
export async function runCommand({
  output = '-',
  pair,
  postQuantum,
  protect,
  keyPasswordFile,
  force = false,
  quiet,
  json,
}) {
  if (isAddress(output)) throw new UsageError('A key is not written to an address. Name a file.')
  if (protect && isStdout(output)) throw new UsageError('A protected key is not text. Name a file for it with -o.')
  const password = protect ? await getNewKeyPassword({ keyPasswordFile }) : undefined

  const keyPair = pair || postQuantum ? await generateKeyPair({ postQuantum }) : undefined
  const key = keyPair?.privateKey ?? generateKey()
  const publicKey = keyPair?.publicKey.export()
  const keyId = await key.id()
  const comments = [
    `# chunkcrypt ${key.type} key. Keep a copy somewhere safe: nothing opens without it.`,
    `# key id: ${keyId}`,
    ...(publicKey ? [`# public key: ${publicKey}`] : []),
  ]
  // A secret key on standard output has no comment lines, for `CHUNKCRYPT_KEY=$(chunkcrypt keygen)`.
  const text = [...(isStdout(output) && !publicKey ? [] : comments), key.export(), ''].join('\n')

  if (isStdout(output)) printKey(text)
  else {
    const bytes = password
      ? await (await import('../../container/protected-key.js')).protectKeyText(text, password)
      : encodeUtf8(text)
    const guard = new OutputGuard(keyPasswordFile ? [keyPasswordFile] : [])
    await guard.write(output, () => writeKeyBytes(output, bytes, { overwrite: force }))
  }

  if (json) printJson({ ok: true, output, type: key.type, keyId, publicKey })
  else if (!isStdout(output)) {
    if (publicKey) print(publicKey)
    if (!quiet && process.stderr.isTTY)
      printStatus(`Wrote the ${key.type} key ${keyId} to ${output}. Back it up: nothing opens without it.`)
  }
  return EXIT_CODES.done
}
