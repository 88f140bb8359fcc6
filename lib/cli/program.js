// The CLI is a client of the library: it maps flags to calls, and results to messages and exit codes.
//
// Each file in commands/ is one command. The modules in this directory are shared between commands:
// - flags.js, archive-flags.js and network-flags.js declare flags, and keys.js loads the keys that they name;
// - paths.js decides where each input is read from and written to, and trees.js does the same for whole trees;
// - encrypt-jobs.js writes each output of `encrypt`, after the checks in encrypt-key-checks.js;
// - terminal.js writes results and messages, and failures.js turns an error into a message and an exit code;
// - signals.js cleans up when the process is interrupted.

import { CommanderError, createCommand } from 'commander'
import manifest from '../../package.json' with { type: 'json' }
import { allowBlockingCalls } from '../engine/channels.js'
import { checkArguments } from './encoding.js'
import { EXIT_CODES, hasCode, reportFailure } from './failures.js'
import { rejectRepeatedFlags } from './flags.js'
import { checkDescriptorPaths } from './inherited-descriptors.js'
import { addNetworkFlags } from './network-flags.js'
import { installSignalHandlers } from './signals.js'
import { getStandardStream, sanitizeText, printStatus, redactSecretKeys } from './terminal.js'

/**
 * One file in commands/.
 * @typedef {object} CommandModule
 * @property {(command: import('commander').Command) => void} defineCommand Declares its arguments, flags and help.
 * @property {(...args: any[]) => Promise<number>} runCommand Takes the command's arguments and then its flags, and
 *   resolves to the exit code.
 */

const COMMANDS = [
  'keygen',
  'encrypt',
  'decrypt',
  'verify',
  'inspect',
  'rekey',
  'list',
  'extract',
  'compare',
  'import',
  'serve',
  'sweep',
  'completion',
]

/**
 * Returns the commands that must be loaded. All of them are needed only for the help, for completion, or to suggest a name.
 * @param {string | undefined} firstArgument
 */
function selectCommands(firstArgument = '') {
  if (COMMANDS.includes(firstArgument) && firstArgument !== 'completion') return [firstArgument]
  return ['-V', '--version'].includes(firstArgument) ? [] : COMMANDS
}

const EPILOGUE = `
Start with:
  chunkcrypt keygen -o secret.key
  chunkcrypt encrypt movie.mp4 -k secret.key
  chunkcrypt decrypt movie.mp4.ccr -k secret.key -o copy.mp4

Exit codes: 0 done, 1 I/O or other, 2 usage, 3 wrong key, context or signature, 4 damaged or not a container,
5 an archive lacks some files, or holds them incomplete (after --keep-going).`

/**
 * Commander echoes an unknown option with its value, which may be a password.
 * @param {string} message
 * @returns {string}
 */
const redactOptionValues = (message) => message.replace(/(unknown option '--[^=']*)=.*'/s, "$1=...'")

/** Hints for flags of age and tar. */
const FOREIGN_FLAG_HINTS = new Map([
  ['-i', 'A key file is given with -k.'],
  ['-R', 'A directory needs no -R here, and a file of public keys is given with -r.'],
  ['-z', '"encrypt" compresses with --zstd, or with --compress for gzip. "list" and "extract" need no flag for it.'],
])

/**
 * @param {string} message From Commander.
 * @returns {string}
 */
function formatUsageMessage(message) {
  const hint = FOREIGN_FLAG_HINTS.get(/unknown option '(-\w)'/.exec(message)?.[1] ?? '')
  return (
    redactOptionValues(redactSecretKeys(message)).split('\n').map(sanitizeText).join('\n') + (hint ? `${hint}\n` : '')
  )
}

/** Writes to standard error, so that standard output contains only the version. */
async function printNativeStatus() {
  const { nativeStatus } = await import('../native/status.js')
  const status = nativeStatus()
  printStatus(`native calls: ${status.native ? 'on' : `off (${status.reason})`}`)
}

/**
 * @param {string[]} args
 * @returns {Promise<number>} The exit code.
 */
export async function main(args) {
  installSignalHandlers()
  allowBlockingCalls()
  // Commander gives its `help` command the current `process.exitCode`, which is 1 until `main` resolves. It writes to
  // standard output only the help or version that was requested, so that identifies success.
  let hasWrittenOutput = false
  const program = createCommand('chunkcrypt')
    .description('Encrypts files so that they stay quick to use, and any range can be decrypted alone.')
    .version(manifest.version, '-V, --version', 'show the version, and whether native calls are on')
    .enablePositionalOptions()
    .addHelpText('after', EPILOGUE)
    .showHelpAfterError('(add --help for usage)')
    .configureOutput({
      writeOut(text) {
        hasWrittenOutput = true
        getStandardStream('stdout').write(text)
      },
      outputError: (text, write) => write(formatUsageMessage(text)),
    })
    .hook('preAction', (_, command) => {
      const flags = command.opts()
      checkArguments(args, flags)
      // With --exec, the arguments include those of another program.
      checkDescriptorPaths([...(flags.exec ? [] : command.args), ...Object.values(flags).flat()])
    })
    .exitOverride()

  /** @type {number} */
  let exitCode = EXIT_CODES.done
  try {
    for (const name of selectCommands(args[0])) {
      const { defineCommand, runCommand } = /** @type {CommandModule} */ (await import(`./commands/${name}.js`))
      const command = program
        .command(name)
        .action(async (...actionArgs) => void (exitCode = await runCommand(...actionArgs)))
      defineCommand(command)
      if (name !== 'completion') addNetworkFlags(command)
      rejectRepeatedFlags(command)
    }
    await program.parseAsync(args, { from: 'user' })
    return exitCode
  } catch (error) {
    if (hasCode(error, 'commander.version')) await printNativeStatus()
    if (error instanceof CommanderError) return hasWrittenOutput ? EXIT_CODES.done : EXIT_CODES.usage
    return reportFailure(error, { json: args.includes('--json') })
  }
}
