import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { build, createLogger } from 'vite'
import { encrypt, password } from '../../lib/index.js'
import { MINIMAL_ARGON2_COST, createTempDirectory } from '../support/common.js'
import { createPageOpener, serveDirectory } from './support/site.js'

/* global read, roundTrip */

const FILES = {
  'index.html': '<!doctype html><script type="module" src="/main.js"></script>',
  'sw.js': `import { httpStore, serve } from 'chunkcrypt/service-worker'
    serve(httpStore('/'), { prefix: '/media/' })`,
  'main.js': `import { decrypt, encrypt, generateKey, password, shareKeys } from 'chunkcrypt/browser'
    globalThis.roundTrip = async (cipher, key = generateKey()) =>
      new TextDecoder().decode(await decrypt(await encrypt('hello', { key, cipher }), { key }))
    globalThis.read = async (url) => {
      await navigator.serviceWorker.register('/sw.js', { type: 'module' })
      await shareKeys(() => ({ key: password('phrase') }))
      return (await fetch(url)).text()
    }`,
}

const openPage = await createPageOpener(t)

t.test('a Vite build runs with no polyfill', async (t) => {
  const root = realpathSync(createTempDirectory(t))
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(root, name), text)
  mkdirSync(join(root, 'node_modules'))
  symlinkSync(fileURLToPath(new URL('../..', import.meta.url)), join(root, 'node_modules/chunkcrypt'), 'junction')
  const warnings = []
  const customLogger = { ...createLogger('silent'), warn: (message) => warnings.push(message) }
  await build({
    root,
    customLogger,
    logLevel: 'warn',
    build: {
      rollupOptions: {
        input: { index: join(root, 'index.html'), sw: join(root, 'sw.js') },
        output: { entryFileNames: '[name].js' },
      },
    },
  })
  t.same(
    warnings.filter((message) => /externalized/.test(message)),
    [],
  )

  writeFileSync(
    join(root, 'dist/note.ccr'),
    await encrypt('from Node', { key: password('phrase', MINIMAL_ARGON2_COST) }),
  )
  const { url, requests } = await serveDirectory(t, join(root, 'dist'))
  const page = await openPage(t, url)
  const listFetchedLibraries = () => requests.flatMap(({ url }) => /libsodium|argon2-\w{6}/.exec(url) ?? [])
  t.same([await page.evaluate(() => roundTrip('aes-gcm')), listFetchedLibraries()], ['hello', []])
  t.same([await page.evaluate(() => roundTrip('secretbox')), listFetchedLibraries()], ['hello', ['libsodium']])
  t.same(
    [await page.evaluate(() => read('/media/note')), listFetchedLibraries()],
    ['from Node', ['libsodium', 'argon2-worker']],
  )
})
