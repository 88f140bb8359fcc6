// Times the CLI, with its start-up, against one GetObject, through a proxy that caps the rate of each connection.

import { GetObjectCommand } from '@aws-sdk/client-s3'
import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { finished } from 'node:stream/promises'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { createVault, generateKey } from '../../lib/index.js'
import { startServers } from '../../test/support/servers.js'
import { createTestS3Client } from '../../test/support/servers/s3.js'
import { openTempStore, s3 } from '../../test/support/stores/backends.js'
import { startProxy } from '../../test/support/stores/proxy.js'
import { computeRoundedSpread } from '../harness/statistics.js'

const BIN = fileURLToPath(new URL('../../bin/chunkcrypt.js', import.meta.url))
const CONNECTION_BYTES_PER_SECOND = 20e6

/**
 * @param {string} directory For the output of `decrypt`.
 * @param {number} size
 */
export async function compareCappedDownloads(directory, size) {
  await using stack = new AsyncDisposableStack()
  const { env } = stack.adopt(await startServers(['s3']), ({ stop }) => stop())
  const { store, storeConfig } = stack.adopt(await openTempStore(s3, env), async ({ close }) => void (await close()))
  const { url } = stack.adopt(
    await startProxy(env.S3_ENDPOINT, { downloadRate: CONNECTION_BYTES_PER_SECOND }),
    ({ close }) => close(),
  )
  const client = stack.adopt(createTestS3Client({ ...env, S3_ENDPOINT: url }), (client) => client.destroy())
  const [key, bytes, output] = [generateKey(), randomBytes(size), join(directory, 'output')]
  await createVault({ store, key }).put('a', bytes)
  const object = { Bucket: env.S3_BUCKET, Key: `${storeConfig.name}/a.ccr` }

  /** @param {() => Promise<unknown>} download */
  async function measureRate(download) {
    const startTime = performance.now()
    await download()
    return size / 1000 / (performance.now() - startTime)
  }
  const plainRate = await measureRate(async () => {
    const { Body } = await client.send(new GetObjectCommand(object))
    await finished(/** @type {import('node:stream').Readable} */ (Body).resume())
  })
  const cliEnv = { ...env, AWS_ENDPOINT_URL: url, AWS_ENDPOINT_URL_S3: url, CHUNKCRYPT_KEY: key.export() }
  const rows = []
  for (const args of [['decrypt', '-o', output], ['verify']]) {
    const command = [BIN, ...args, `s3://${object.Bucket}/${object.Key}`]
    const rate = await measureRate(() => promisify(execFile)(process.execPath, command, { env: cliEnv }))
    const [chunkcrypt, plain, ratio] = [rate, plainRate, rate / plainRate].map((value) => computeRoundedSpread([value]))
    rows.push({ measure: args[0], unit: 'MB/s', peer: 'one GetObject, at 20 MB/s', chunkcrypt, plain, ratio })
  }
  if (!bytes.equals(await readFile(output))) throw new Error('decrypt wrote incorrect bytes')
  return rows
}
