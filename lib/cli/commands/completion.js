import { Argument } from 'commander'
import { generateCompletionScript, GENERATORS } from '../completion-scripts.js'
import { EXIT_CODES } from '../failures.js'
import { getStandardStream } from '../terminal.js'

/** @import { Command } from 'commander' */

/** @param {Command} command */
export function defineCommand(command) {
  command
    .summary('print a completion script for a shell')
    .description('Prints a script that completes commands, flags and their values. Load it with "source".')
    .addArgument(new Argument('<shell>').choices(Object.keys(GENERATORS)))
}

/**
 * @param {keyof typeof GENERATORS} shell
 * @param {object} _flags
 * @param {Command} command
 * @returns {Promise<number>}
 */
export async function runCommand(shell, _flags, command) {
  getStandardStream('stdout').write(generateCompletionScript(shell, /** @type {Command} */ (command.parent)))
  return EXIT_CODES.done
}
