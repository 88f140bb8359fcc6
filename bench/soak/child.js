import { fork } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** @import { StoreConfig } from '../../test/support/stores/open.js' */
/** @import { Usage } from './server.js' */

/** @typedef {Awaited<ReturnType<typeof startServer>>} Server */

/**
 * Forks `server.js`. If it exits before `stop` is called, this process exits with code 1.
 * @param {StoreConfig} [storeConfig] Default: a file store in a temporary directory.
 */
export async function startServer(storeConfig) {
  const directory = mkdtempSync(join(tmpdir(), 'chunkcrypt-soak-'))
  const child = fork(new URL('server.js', import.meta.url), { execArgv: ['--expose-gc', '--no-warnings'] })
  function onUnexpectedExit() {
    console.error('The server process exited before stop() was called.')
    process.exit(1)
  }
  function stop() {
    process.off('exit', stop)
    child.off('exit', onUnexpectedExit).kill()
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 })
  }
  child.on('exit', onUnexpectedExit)
  process.on('exit', stop)
  child.send(storeConfig ?? { kind: 'file', name: directory, env: {} })
  const [{ port }] = await once(child, 'message')

  return {
    /** @type {number} */
    port,
    directory,
    stop,
    /**
     * @param {{ collect?: boolean }} [options] Whether to collect garbage first.
     * @returns {Promise<Usage>}
     */
    async getUsage(options = {}) {
      child.send(options)
      return (await once(child, 'message'))[0]
    },
  }
}
