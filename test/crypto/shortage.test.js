// A process that is out of file descriptors when it first needs a package works again as soon as it has some.
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { ROOT } from '../support/suite.js'

/** Runs `job` with no descriptor left, then with one, two and so on, and last with all of them. */
async function runWithFewDescriptors(setUp, env) {
  const script = `
    import fs from 'node:fs'
    import * as cc from 'chunkcrypt'
    import { loadNativeSodium } from './lib/crypto/node/libraries.js'
    const timeRoundTrip = async (options) => String(await cc.decrypt(await cc.encrypt('works', options), options))
    ${setUp}
    const held = []
    try { for (;;) held.push(fs.openSync('package.json')) } catch {}
    const results = []
    for (let free = 0; free < 24; free++, fs.closeSync(held.pop())) results.push(await job().catch(({ code }) => code))
    for (const descriptor of held) fs.closeSync(descriptor)
    performance.now = () => 3_600_000
    console.log(JSON.stringify({ results, after: await job(), native: Boolean(await loadNativeSodium()) }))`
  const args = ['-c', 'ulimit -n 128 && exec "$0" --input-type=module -e "$1"', process.execPath, script]
  const { stdout, stderr } = await startProcess('sh', args, { cwd: ROOT, env }).done
  return { ...JSON.parse(stdout || '{}'), stderr }
}

const JOBS = {
  'a key pair that was read before': `
    import { encodeKey } from './lib/keys/random-keys.js'
    const key = cc.parseKey(encodeKey('ccpriv', new Uint8Array(32).fill(7)))
    const job = () => timeRoundTrip({ key })`,
  secretbox: `const job = () => timeRoundTrip({ key: cc.generateKey(), cipher: 'secretbox' })`,
  Argon2: `const key = cc.password('x', { memory: 8, passes: 1 }); const job = () => timeRoundTrip({ key })`,
}

for (const [name, setUp] of Object.entries(JOBS)) {
  for (const native of [true, false]) {
    t.test(`${name}, ${native ? 'with' : 'without'} the addon`, async (t) => {
      const { results, ...rest } = await runWithFewDescriptors(setUp, native ? {} : { CHUNKCRYPT_NATIVE: '0' })
      t.same(rest, { after: 'works', native, stderr: '' })
      t.same([...new Set(results)], name === 'secretbox' ? ['IO_FAILED', 'works'] : ['works'])
    })
  }
}

t.test('an addon that fails to load once is replaced by WebAssembly, and tried again later', async (t) => {
  const script = `
    import { decrypt, encrypt, generateKey } from 'chunkcrypt'
    import { loadNativeSodium } from './lib/crypto/node/libraries.js'
    const { dlopen } = process
    process.dlopen = () => { process.dlopen = dlopen; throw new Error('cannot open shared object file') }
    const key = generateKey()
    const container = await encrypt('works', { key, cipher: 'secretbox' })
    const before = Boolean(await loadNativeSodium())
    performance.now = () => 3_600_000
    console.log(before, Boolean(await loadNativeSodium()), String(await decrypt(container, { key })))`
  const { stdout, stderr } = await startProcess(process.execPath, ['--input-type=module', '-e', script], { cwd: ROOT })
    .done
  t.same([stdout, stderr], ['false true works\n', ''])
})
