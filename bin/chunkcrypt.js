#!/usr/bin/env node
import { load, resolve } from '../lib/cli/module-hooks.js'

const { enableCompileCache, registerHooks } = process.getBuiltinModule('node:module')
const { userInfo } = process.getBuiltinModule('node:os')

// The cache saves about a tenth of the start-up time. It holds executable code, so it must not be in a shared temporary
// directory, which is Node's default, nor under $HOME, which sudo may leave pointing to another user's directory.
try {
  enableCompileCache(`${userInfo().homedir}/.cache/chunkcrypt`)
} catch {
  // The user has no entry in the password database, as is common in containers.
}

registerHooks({ resolve, load })

// If the event loop empties before the command has finished, the process must not exit with 0.
process.exitCode = 1
import('../lib/cli/program.js')
  .then(({ main }) => main(process.argv.slice(2)))
  .then((code) => (process.exitCode = code))
