import { readdirSync } from 'node:fs'
import { basename } from 'node:path'
import { Command } from 'commander'
import { addNetworkFlags } from '../../../lib/cli/network-flags.js'

const COMMAND_DIRECTORY = new URL('../../../lib/cli/commands/', import.meta.url)

/** Returns commander's definition of each command that has flags, keyed by name. */
export async function loadCommands() {
  const commands = new Map()
  for (const name of readdirSync(COMMAND_DIRECTORY).map((fileName) => basename(fileName, '.js'))) {
    const command = new Command(name)
    const { defineCommand } = await import(new URL(`${name}.js`, COMMAND_DIRECTORY))
    defineCommand(command)
    if (command.options.length > 0) commands.set(name, addNetworkFlags(command))
  }
  return commands
}
