// The packed package under Jest, TypeScript and Deno.
import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'
import { ENTRIES, MANIFEST } from '../support/entries.js'
import { installPackages, runOrThrow, installNpmTools, packTarball } from '../support/packed.js'
import { ROOT } from '../support/suite.js'

const tools = await installNpmTools('toolchains', ['jest@30', 'deno@2'])
const app = createTempDirectory(t)
const withVersions = (...names) => names.map((name) => `${name}@${MANIFEST.devDependencies[name]}`)
await installPackages(
  app,
  await packTarball(t),
  ...withVersions('@aws-sdk/client-s3', '@tus/server', 'fastify', 'mongodb', '@types/node', '@types/express'),
)

const writeAppFile = (name, text) => fs.writeFileSync(join(app, name), text)
const SPECIFIERS = ENTRIES.map(({ specifier }) => specifier)

/** Uses each part that is loaded late or runs on another thread. `load` is `require` or `import`. */
const createScenario = (load) => `
  async function runScenario() {
    const results = {}
    for (const entry of ${JSON.stringify(SPECIFIERS)}) results[entry] = Object.keys(await ${load}(entry)).length > 0
    const fs = await ${load}('node:fs')
    const { Buffer } = await ${load}('node:buffer')
    const { fileStore } = await ${load}('chunkcrypt/stores/file')
    const cc = await ${load}('chunkcrypt')
    const [key, data, pool] = [cc.generateKey(), Buffer.alloc(20 << 20, 'text'), cc.createPool({ threads: 2 })]
    await pool.ready()
    const timeRoundTrip = async (options) => (await cc.decrypt(await cc.encrypt(data, options), options)).equals(data)
    for (const cipher of ['aes-gcm', 'aes-ctr', 'secretbox']) results[cipher] = await timeRoundTrip({ key, cipher, pool })
    results.password = await timeRoundTrip({ key: cc.password('x', { memory: 8, passes: 1 }) })
    results.pair = await timeRoundTrip({ key: (await cc.generateKeyPair({ postQuantum: true })).privateKey })

    const directory = fs.mkdtempSync('work-')
    fs.writeFileSync(directory + '/a', data)
    await cc.encryptFile(directory + '/a', directory + '/a.ccr', { key, pool })
    await cc.decryptFile(directory + '/a.ccr', directory + '/b', { key, pool })
    results.file = fs.readFileSync(directory + '/b').equals(data)
    await pool.close()

    const vault = cc.createVault({ store: fileStore(directory), key })
    await vault.put('c', fs.createReadStream(directory + '/a'), { metadata: { modified: new Date(0) } })
    const file = await vault.open('c')
    results.range = String(await file.read({ start: 400_000, end: 400_003 })) === 'text'
    results.date = file.metadata.modified === '1970-01-01T00:00:00.000Z'
    results.error = await vault.open('absent').catch((error) => error instanceof cc.ChunkcryptError && error.code === 'NOT_FOUND')
    return 'wrong: ' + JSON.stringify(Object.keys(results).filter((name) => results[name] !== true))
  }`

for (const [name, file, load, flags] of [
  ['require', 'required.test.js', 'require', []],
  ['import', 'imported.test.mjs', 'import', ['--experimental-vm-modules']],
]) {
  t.test(`Jest, with ${name} and no configuration`, async (t) => {
    writeAppFile(
      file,
      `${createScenario(load)}\ntest('works', async () => expect(await runScenario()).toBe('wrong: []'), 300_000)`,
    )
    const args = [...flags, join(tools, 'jest/bin/jest.js'), '--no-cache', '--no-watchman', file]
    const { code, stderr } = await startProcess(process.execPath, args, { cwd: app, warns: /VM Modules/ }).done
    t.match({ code, stderr }, { code: 0, stderr: /Tests: +1 passed, 1 total/ })
  })
}

const runDeno = (...args) =>
  startProcess(join(tools, '.bin/deno'), ['run', '-A', '--cached-only', ...args], {
    cwd: app,
    env: { DENO_DIR: join(app, '.deno'), DENO_NO_UPDATE_CHECK: '1', NO_COLOR: '1' },
  }).done

for (const [load, file] of [
  ['import', 'deno.mjs'],
  ['require', 'deno.cjs'],
]) {
  t.test(`Deno, with ${load}`, async (t) => {
    writeAppFile(file, `${createScenario(load)}\nrunScenario().then(console.log)`)
    const { code, stdout, stderr } = await runDeno(file)
    t.same({ code, stdout, stderr }, { code: 0, stdout: 'wrong: []\n', stderr: '' })
  })
}

const TYPED = `
  import express from 'express'
  import { ChunkcryptError, createUrlSigner, createVault, decrypt, encrypt, generateKey, type Metadata, type Store } from 'chunkcrypt'
  import { multerStorage, serve, upload, uploadForm } from 'chunkcrypt/express'
  import Fastify from 'fastify'
  import { chunkcrypt } from 'chunkcrypt/fastify'
  import * as web from 'chunkcrypt/fetch'
  import { fileStore } from 'chunkcrypt/stores/file'
  import { tusStore } from 'chunkcrypt/tus'
  ${SPECIFIERS.map((entry, index) => `import * as entry${index} from '${entry}'`).join('\n')}

  const key = generateKey()
  const vault = createVault({ store: fileStore('data'), key })
  express()
    .use('/media', serve(vault))
    .put('/media/:id', upload(vault), (req, res) => {
      const id: string | undefined = req.file?.id
      const metadata: Metadata | undefined = req.file?.metadata
      // @ts-expect-error
      const size: string | undefined = req.file?.size
      res.json({ id, metadata, size })
    })

  declare global {
    namespace Express {
      interface Request {
        tenant?: string
      }
    }
  }
  const authorize = (req: express.Request, id: string) => id.startsWith(req.tenant + '/')
  ${['serve', 'upload', 'uploadForm', 'multerStorage', 'tusStore']
    .map(
      (name) => `
  void (() => ${name}(vault, { authorize }))
  void (() => ${name}(vault, { authorize: createUrlSigner({ secret: '' }).authorize }))
  void (() => ${name}(vault, { authorize: (req) => req.tenant === req.get('x-tenant') }))
  // @ts-expect-error
  void (() => ${name}(vault, { authorize: (req) => req.tennant }))`,
    )
    .join('')}

  void (() => Fastify().register(chunkcrypt, { vault, prefix: '/media', authorize: (request) => request.ip === '' }))
  const receiveForm = web.uploadForm<{ user: string }>(vault, { id: (request, file, { user }) => user + file.originalname })
  void (() => receiveForm(new Request(''), { user: 'ada' }))
  // @ts-expect-error
  void (() => receiveForm(new Request('')))

  const inner = fileStore('data')
  export const wrapper: Store = {
    ...inner,
    async write(id, source, options): Promise<void> {
      return inner.write(id, source, options)
    },
  }

  export async function misuse(error: ChunkcryptError) {
    const file = await vault.open(error.code)
    file.createReadStream({ start: file.metadata.mode }).pipe(process.stdout)
    // @ts-expect-error
    await encrypt('a', { key, cipher: 'des' })
    // @ts-expect-error
    file.createReadStream().noSuchMethod()
    // @ts-expect-error Each entry has real types, and is not "any".
    ${SPECIFIERS.map((_, index) => `entry${index}.noSuchName`).join('\n// @ts-expect-error\n')}
  }
  encrypt('typed', { key }).then((container) => decrypt(container, { key })).then((text) => console.log(text.toString('utf8')))`

for (const [module, file, output, ...flags] of [
  ['commonjs', 'app.ts', 'app.js'],
  ['node16', 'app.cts', 'app.cjs'],
  ['nodenext', 'app.mts', 'app.mjs'],
]) {
  t.test(`TypeScript, with "module": "${module}" in ${file}`, async (t) => {
    // The last run has multer's types too, which also declare req.file.
    if (module === 'nodenext')
      await runOrThrow(app, 'npm', 'install', '--prefer-offline', '--no-audit', ...withVersions('@types/multer'))
    writeAppFile(file, TYPED)
    const tsc = [join(ROOT, 'node_modules/typescript/bin/tsc'), '--strict', '--target', 'es2022', '--module', module]
    const { stdout } = await startProcess(process.execPath, [...tsc, ...flags, file], { cwd: app }).done
    // @tus/server depends on srvx, whose own types need Bun's and Deno's. Its users set skipLibCheck.
    t.equal(stdout.replace(/^node_modules\/srvx\/.*\n/gm, ''), '')
    t.equal(await runOrThrow(app, process.execPath, output), 'typed')
  })
}
