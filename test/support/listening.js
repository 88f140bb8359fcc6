import { fileURLToPath } from 'node:url'
import { startProcess } from './cli.js'
import { createTempDirectory } from './common.js'

const MEDIA_VAULT = fileURLToPath(new URL('../../examples/media-vault/server.js', import.meta.url))

/** Waits for a child process to print its URL. `stop` kills it and resolves to its output, and also runs at teardown. */
export async function waitForListening(t, { child, done }) {
  const stop = (signal) => {
    child.kill(signal)
    return done
  }
  t.teardown(() => stop())
  let output = ''
  const url = await new Promise((resolve, reject) => {
    child.stdout.on('data', (buffer) => {
      const match = /(http:\/\/\S+:\d+)\//.exec((output += buffer))
      if (match) resolve(match[1])
    })
    done.then(({ stderr }) => reject(new Error(`The server exited before it printed its URL: ${stderr}`)), reject)
  })
  return { url, port: Number(new URL(url).port), output, stop }
}

/** Runs what `npm start` runs, by default on a free port. */
export function startMediaVault(t, directory = createTempDirectory(t), port = 0) {
  return waitForListening(
    t,
    startProcess(process.execPath, [MEDIA_VAULT], { env: { PORT: String(port), DATA_DIR: directory, STORE_URL: '' } }),
  )
}
