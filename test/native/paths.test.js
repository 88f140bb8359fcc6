// Whether a process selects the native or the portable path, and that both produce the same bytes.
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'

const resolveTestPath = (name) => fileURLToPath(new URL(name, import.meta.url))
const IS_SUPPORTED = process.platform === 'linux' && ['x64', 'arm64'].includes(process.arch)

async function runNode(args, env) {
  const { stdout, stderr } = await startProcess(process.execPath, args, { env: { CHUNKCRYPT_NATIVE: '', ...env } }).done
  if (stderr) throw new Error(stderr)
  return JSON.parse(stdout)
}

t.test(
  'the native and portable paths seal, open and reject identically at every size near a chunk boundary',
  async (t) => {
    const [defaultResult, portable] = await Promise.all([
      runNode([resolveTestPath('sweep.js')]),
      runNode([resolveTestPath('sweep.js')], { CHUNKCRYPT_NATIVE: '0' }),
    ])
    t.equal(defaultResult.status.native, IS_SUPPORTED)
    t.same(portable, { status: { native: false, reason: 'CHUNKCRYPT_NATIVE=0 is set' }, digest: defaultResult.digest })
  },
)

t.test('koffi is loaded for a large job, and not for a small one', async (t) => {
  const code = `
    const { decrypt, encrypt, generateKey } = await import('chunkcrypt')
    const { cache } = (await import('node:module')).createRequire(import.meta.url)
    const key = generateKey()
    const steps = []
    for (const data of [Buffer.alloc(1 << 20, 'small'), Buffer.alloc(33 << 20, 'large')]) {
      const isIntact = data.equals(await decrypt(await encrypt(data, { key }), { key }))
      steps.push([isIntact, Object.keys(cache).some((path) => path.includes('koffi'))])
    }
    console.log(JSON.stringify(steps))`
  t.same(await runNode(['--input-type=module', '-e', code]), [
    [true, false],
    [true, IS_SUPPORTED],
  ])
})

t.test('a small file loads neither koffi, the workers nor the stream engine', async (t) => {
  const code = `
    const urls = []
    const { registerHooks } = await import('node:module')
    registerHooks({ load: (url, context, nextLoad) => (urls.push(url), nextLoad(url, context)) })
    const { decryptFile, encryptFile } = await import('${import.meta.resolve('../../lib/container/files.js')}')
    const key = (await import('${import.meta.resolve('../../lib/keys/random-keys.js')}')).generateKey()
    await encryptFile(process.argv[1], process.argv[2], { key })
    await decryptFile(process.argv[2], process.argv[2] + '.out', { key })
    console.log(JSON.stringify(urls))`
  const args = [resolveTestPath('sweep.js'), join(createTempDirectory(t), 'out')]
  const urls = await runNode(['--input-type=module', '-e', code, ...args])
  t.ok(urls.some((url) => url.endsWith('/descriptor-job.js')))
  t.same(
    urls.filter((url) => /koffi|piscina|\/(batcher|codecs|pump|blocking-calls)\.js$/.test(url)),
    [],
  )
})

t.test('nativeStatus reports that koffi is missing', async (t) => {
  const directory = createTempDirectory(t)
  for (const name of ['package.json', 'lib/native', 'lib/errors.js']) {
    cpSync(resolveTestPath(`../../${name}`), join(directory, name), { recursive: true })
  }
  const code = `import(process.argv[1]).then(({ nativeStatus }) => console.log(JSON.stringify(nativeStatus())))`
  const status = await runNode(['-e', code, join(directory, 'lib/native/status.js')], { NODE_PATH: '' })
  t.match(status, { native: false, reason: IS_SUPPORTED ? /koffi did not load \(Cannot find module/ : /only/ })
})
