import { join } from 'node:path'
import { build } from 'esbuild'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { ROOT } from '../support/suite.js'

const APP = `
  import { createPool, createVault, decrypt, encrypt, generateKeyPair, password } from 'chunkcrypt'
  import { fileStore } from 'chunkcrypt/stores/file'
  async function main() {
    const pool = createPool({ threads: 2 })
    await pool.ready()
    const data = Buffer.alloc(20 << 20, 7)
    const { privateKey } = await generateKeyPair()
    for (const [cipher, key] of [['aes-gcm', password('x', { memory: 8, passes: 1 })], ['secretbox', privateKey]]) {
      console.log((await decrypt(await encrypt(data, { key, cipher, pool }), { key })).equals(data))
    }
    const vault = createVault({ store: fileStore('data'), key: privateKey })
    await vault.put('a', 'stored')
    console.log(String(await (await vault.open('a')).read()))
  }
  main()`

for (const [format, name] of [
  ['cjs', 'app.cjs'],
  ['esm', 'app.mjs'],
]) {
  t.test(`an app bundled into one ${format} file works, with one warning`, async (t) => {
    const cwd = createTempDirectory(t)
    const stdin = { contents: APP, resolveDir: ROOT }
    await build({ stdin, bundle: true, platform: 'node', format, outfile: join(cwd, name), logLevel: 'error' })
    const { code, stdout, stderr } = await startProcess(process.execPath, [name], { cwd, warns: /NO_WORKERS/ }).done
    t.same({ code, stdout }, { code: 0, stdout: 'true\ntrue\nstored\n' }, stderr)
    t.equal(stderr.match(/Warning/g)?.length, 1)
    t.match(stderr, 'CHUNKCRYPT_NO_WORKERS')
  })
}

t.test('a bundler follows require() to the entries, for Node and for a page', async (t) => {
  for (const [platform, entry] of [
    ['node', 'chunkcrypt'],
    ['browser', 'chunkcrypt/browser'],
  ]) {
    const cwd = createTempDirectory(t)
    const contents = `
      const { decrypt, encrypt, generateKey } = require('${entry}')
      const key = generateKey()
      encrypt('four', { key }).then((container) => decrypt(container, { key })).then(({ length }) => console.log(length))`
    const stdin = { contents, resolveDir: ROOT }
    await build({ stdin, bundle: true, platform, outfile: join(cwd, 'app.cjs'), logLevel: 'error' })
    t.match(await startProcess(process.execPath, ['app.cjs'], { cwd }).done, { code: 0, stdout: /^4\n$/ }, platform)
  }
})
