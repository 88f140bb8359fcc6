import { execFile, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { chownSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import pg from 'pg'
import { installCondaPackages, findOrInstall } from '../conda.js'
import { LOOPBACK, findFreePorts, createServerDirectory, startDaemon } from './daemon.js'

// PostgreSQL refuses to run as root.
const NOBODY = { uid: 65534, gid: 65534 }

/**
 * Returns a bin directory that the user "nobody" can execute. An installation under root's home is inaccessible to
 * that user, and a copy still reads from the original prefix, so it is reinstalled in `directory`.
 * @param {string} bin
 * @param {string} directory
 * @returns {string}
 */
function ensureUnprivilegedInstall(bin, directory) {
  const isExecutable = spawnSync(join(bin, 'postgres'), ['--version'], { ...NOBODY, cwd: directory }).status === 0
  return isExecutable ? bin : installCondaPackages('postgresql', ['postgresql'], directory)
}

/** @returns {Promise<import('./daemon.js').Server>} */
export async function startPostgres() {
  let bin = dirname(findOrInstall('postgres', 'postgresql'))
  const [port] = await findFreePorts(1)
  const directory = createServerDirectory('postgres')
  const isRoot = process.getuid?.() === 0
  if (isRoot) {
    chownSync(directory, NOBODY.uid, NOBODY.gid)
    bin = ensureUnprivilegedInstall(bin, directory)
  }
  const options = { cwd: directory, env: { ...process.env, LC_ALL: 'C' }, ...(isRoot && NOBODY) }
  const data = join(directory, 'data')
  const password = randomUUID()
  writeFileSync(join(directory, 'password'), password)
  const init = ['--username=chunkcrypt', '--pwfile=password', '--auth=scram-sha-256', '--encoding=UTF8', '--no-sync']
  await promisify(execFile)(join(bin, 'initdb'), [`--pgdata=${data}`, ...init], options)

  const url = `postgres://chunkcrypt:${password}@${LOOPBACK}:${port}/postgres`
  return startDaemon({
    program: join(bin, 'postgres'),
    directory,
    options,
    args: ['-D', data, '-h', LOOPBACK, '-p', String(port), '-c', 'unix_socket_directories='],
    env: { POSTGRES_URL: url },
    stopSignal: 'SIGINT',
    async probe() {
      const client = new pg.Client({ connectionString: url })
      await client.connect()
      await client.end()
    },
  })
}
