import t from 'tap'
import { loadNativeSodium } from '../../lib/crypto/node/libraries.js'
import { startProcess } from '../support/cli.js'

const WASM = { CHUNKCRYPT_NATIVE: '0' }
const runScript = (code, env) => startProcess(process.execPath, ['--input-type=module', '-e', code], { env }).done
const quoteUrl = (path) => JSON.stringify(new URL(path, import.meta.url))

t.test('this process has the addon, and CHUNKCRYPT_NATIVE=0 turns it off', async (t) => {
  t.ok(await loadNativeSodium())
  const code = `import { loadNativeSodium } from ${quoteUrl('../../lib/crypto/node/libraries.js')}; console.log(await loadNativeSodium())`
  t.equal((await runScript(code, WASM)).stdout, 'undefined\n')
})

t.test('the vectors pass on WebAssembly', async (t) => {
  t.match(await runScript(`import ${quoteUrl('../format/vectors.test.js')}`, WASM), {
    code: 0,
    stdout: /total: (\d{3}), pass: \1 /,
  })
})
