import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createVault } from '../../../lib/index.js'
import { fileStore } from '../../../lib/stores/file.js'
import { startProcess } from '../../support/cli.js'
import { createSampleProject, extractSamples } from '../../support/doc-samples.js'
import { waitForListening } from '../../support/listening.js'
import { createHttpClient } from '../express/support.js'

/** Makes a sample print its address, which it does not do by itself. */
const PRELUDE = `
  import { Server } from 'node:net'
  const { listen } = Server.prototype
  Server.prototype.listen = function (...args) {
    return listen.apply(this, args).on('listening', () => console.log('http://127.0.0.1:' + this.address().port + '/'))
  }`

/** Runs the sample of docs/web.md that contains `text`. Returns a client, and the vault that it serves. */
export async function runRecipe(t, text, extraEnv, editCode = (code) => code, language = 'js') {
  const { cwd, env } = createSampleProject(t)
  writeFileSync(join(cwd, 'prelude.mjs'), PRELUDE)
  writeFileSync(
    join(cwd, 'app.mjs'),
    editCode(extractSamples('docs/web.md', language).find(({ code }) => code.includes(text)).code),
  )
  const options = { cwd, env: { ...env, ...extraEnv } }
  const { port } = await waitForListening(
    t,
    startProcess(process.execPath, ['--import', './prelude.mjs', 'app.mjs'], options),
  )
  const directory = join(cwd, 'data')
  return {
    ...createHttpClient(t, port),
    directory,
    vault: createVault({ store: fileStore(directory), key: env.CHUNKCRYPT_KEY }),
  }
}
