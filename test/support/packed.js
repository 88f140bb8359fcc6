import assert from 'node:assert/strict'
import fs from 'node:fs'
import { join } from 'node:path'
import { startProcess } from './cli.js'
import { createTempDirectory } from './common.js'
import { ROOT } from './suite.js'

/** Runs `program`, asserts exit code 0, and returns its stdout. */
export async function runOrThrow(cwd, program, ...args) {
  const { code, stdout, stderr } = await startProcess(program, args, { cwd }).done
  assert.equal(code, 0, `${program} ${args.join(' ')}: ${stdout}${stderr}`)
  return stdout.trim()
}

/** Returns the path of the tarball that `npm publish` would upload. */
export async function packTarball(t) {
  const directory = createTempDirectory(t)
  return join(directory, await runOrThrow(ROOT, 'npm', 'pack', '--silent', '--pack-destination', directory))
}

/** Writes a package.json in `directory`, and runs `npm install` there with `args`. */
export async function installPackages(directory, ...args) {
  fs.writeFileSync(join(directory, 'package.json'), '{ "private": true }')
  await runOrThrow(directory, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args)
}

/** Installs `packages` into `.tools/<name>`, unless they are already installed, and returns its node_modules path. */
export async function installNpmTools(name, packages) {
  const directory = join(ROOT, '.tools', name)
  // Written last, so that an interrupted installation is repeated.
  const markerPath = join(directory, 'installed.txt')
  if (!fs.existsSync(markerPath) || fs.readFileSync(markerPath, 'utf8') !== packages.join(' ')) {
    fs.rmSync(directory, { recursive: true, force: true })
    fs.mkdirSync(directory, { recursive: true })
    await installPackages(directory, ...packages)
    fs.writeFileSync(markerPath, packages.join(' '))
  }
  return join(directory, 'node_modules')
}
