// Runs the app on loopback, with its files and its secrets in DATA_DIR.

import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { generateKey } from 'chunkcrypt'
import { fileStore } from 'chunkcrypt/stores/file'
import { createApp, type Secrets } from './app.ts'

const dataDirectory = process.env.DATA_DIR ?? 'tenant-data'
const filesDirectory = join(dataDirectory, 'files')
const secretsPath = join(dataDirectory, 'secrets.json')

/** A real app reads these from its secret store, and never keeps them beside the files. */
function loadSecrets(): Secrets {
  if (!existsSync(secretsPath)) {
    if (existsSync(filesDirectory)) throw new Error(`${secretsPath} is missing. Restore it: new keys open no file.`)
    const createToken = () => randomBytes(32).toString('hex')
    const tenants = ['acme', 'zeta'].map((name) => ({ name, key: generateKey().export(), token: createToken() }))
    const json = JSON.stringify({ linkSecret: createToken(), tenants }, null, 2)
    mkdirSync(dataDirectory, { recursive: true })
    writeFileSync(secretsPath, json, { flag: 'wx', mode: 0o600, flush: true })
  }
  return JSON.parse(readFileSync(secretsPath, 'utf8'))
}

const secrets = loadSecrets()
const { app, vault, tus } = createApp(fileStore(filesDirectory), secrets)
const server = app.listen(Number(process.env.PORT ?? 3000), '127.0.0.1')
await once(server, 'listening')
setInterval(() => tus.cleanUpExpiredUploads().catch(console.error), 3_600_000).unref()

// The first signal lets the requests in progress finish. A second one ends the process at once.
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => server.close(() => vault.idle().then(() => process.exit())))
}

console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}/`)
console.log(`The tenants' tokens are in ${secretsPath}`)
