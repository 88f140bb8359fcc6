import { spawnSync } from 'node:child_process'
import { accessSync, constants, existsSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const TOOLS = fileURLToPath(new URL('../../.tools', import.meta.url))
const WINDOWS = process.platform === 'win32'
const INSTALLERS = ['micromamba', 'mamba', 'conda']

/**
 * @param {string} program
 * @returns {string | undefined} Its real path, so that its sibling programs are beside it.
 */
export function findOnPath(program) {
  for (const directory of (process.env.PATH ?? '').split(delimiter).filter(Boolean)) {
    const path = join(directory, WINDOWS ? `${program}.exe` : program)
    try {
      accessSync(path, constants.X_OK)
      if (statSync(path).isFile()) return realpathSync(path)
    } catch {
      continue
    }
  }
}

/**
 * Synchronously installs `packages` from conda-forge into `.tools/<name>`, unless they are already installed.
 * @param {string} name
 * @param {string[]} packages
 * @param {string} [parent] Overrides `.tools`.
 * @returns {string} The directory that holds their programs.
 */
export function installCondaPackages(name, packages, parent = TOOLS) {
  const prefix = join(parent, name)
  const bin = WINDOWS ? join(prefix, 'Library', 'bin') : join(prefix, 'bin')
  // Written last, so that an interrupted installation is repeated.
  const markerPath = join(prefix, 'installed.txt')
  const packageList = packages.join(' ')
  if (existsSync(markerPath) && readFileSync(markerPath, 'utf8') === packageList) return bin

  const installer = INSTALLERS.find(findOnPath)
  if (!installer) {
    throw new Error(
      `Cannot install ${packageList}: none of ${INSTALLERS.join(', ')} is on PATH. Install one, or put the programs on PATH.`,
    )
  }
  console.error(`Installing ${packageList} from conda-forge into ${prefix}`)
  rmSync(prefix, { recursive: true, force: true })
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge']
  const { status, error } = spawnSync(installer, [...args, ...packages], { stdio: ['ignore', 2, 2] })
  if (status !== 0)
    throw new Error(`${installer} could not install ${packageList}. See its output above.`, { cause: error })
  writeFileSync(markerPath, packageList)
  return bin
}

/**
 * Returns the path of `program` on PATH, or else installs it from its conda-forge package.
 * @param {string} program
 * @param {string} condaPackage
 * @returns {string}
 */
export const findOrInstall = (program, condaPackage) =>
  findOnPath(program) ?? join(installCondaPackages(condaPackage, [condaPackage]), program)
