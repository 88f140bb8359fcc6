// Bundles the page, and stores its uploads. The server has no key, and does not import chunkcrypt.

import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createWriteStream } from 'node:fs'
import { mkdir, rename, rm } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import express from 'express'
import { MAX_UPLOAD_BYTES } from './public/limit.js'

const CONTENT_SECURITY_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

const publicDirectory = fileURLToPath(new URL('public', import.meta.url))
const dataDirectory = resolve(process.env.DATA_DIR ?? fileURLToPath(new URL('data', import.meta.url)))
await mkdir(dataDirectory, { recursive: true })

/** @type {import('esbuild').BuildOptions & { write: false }} */
const buildOptions = {
  absWorkingDir: publicDirectory,
  outdir: '.',
  bundle: true,
  minify: true,
  write: false,
  allowOverwrite: true,
}
const bundles = await Promise.all([
  // Splitting keeps libsodium and Argon2 in chunks of their own, which this page never fetches.
  build({ ...buildOptions, entryPoints: ['page.js'], format: 'esm', splitting: true }),
  build({ ...buildOptions, entryPoints: ['service-worker.js'] }),
])
const scripts = new Map(bundles.flatMap(({ outputFiles }) => outputFiles).map(({ path, text }) => [path, text]))

const app = express()
app.use((req, res, next) => {
  res.set({ 'Content-Security-Policy': CONTENT_SECURITY_POLICY, 'X-Content-Type-Options': 'nosniff' })
  const script = scripts.get(join(publicDirectory, req.path))
  if (script === undefined) next()
  else res.type('js').send(script)
})
app.use(express.static(publicDirectory))
app.use('/files', express.static(dataDirectory, { dotfiles: 'ignore' }))

app.post('/files', async (req, res) => {
  // A cross-origin request with this type needs a CORS preflight, which this server does not allow.
  if (req.get('content-type') !== 'application/octet-stream') return void res.sendStatus(415)
  if (!(Number(req.get('content-length')) <= MAX_UPLOAD_BYTES)) return void res.sendStatus(413)
  const id = randomUUID()
  const temporaryPath = join(dataDirectory, `.${id}`)
  try {
    await pipeline(req, createWriteStream(temporaryPath, { flush: true }))
    await rename(temporaryPath, join(dataDirectory, `${id}.ccr`))
  } finally {
    await rm(temporaryPath, { force: true })
  }
  res.status(201).json({ id })
})

const server = app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1')
await once(server, 'listening')
console.log(`http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}/`)
