import express from 'express'
import multer from 'multer'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { importFromCheckout } from '../harness/checkouts.js'
import { getPeakRssMiB, resetPeak } from '../harness/measure.js'

/**
 * @typedef {object} Setup
 * @property {'express' | 'expressStatic' | 'baseline' | 'uploadForm' | 'multerStorage' | 'multerDisk'} app
 * @property {string} directory
 * @property {string} keyFile
 * @property {string} [root] The checkout that chunkcrypt's apps use.
 */

/** @param {Setup} setup */
async function openVault({ root = '', directory, keyFile }) {
  const [{ createVault, readKeyFile }, { fileStore }] = [
    await importFromCheckout(root),
    await importFromCheckout(root, './stores/file'),
  ]
  return createVault({ store: fileStore(directory), key: await readKeyFile(keyFile) })
}

/** @type {(receive: express.RequestHandler) => express.Express} */
const createFormApp = (receive) => express().post('/', receive, (req, res) => void res.status(201).json(req.files))

/** @type {Record<Setup['app'], (setup: Setup) => Promise<import('node:http').RequestListener>>} */
const APPS = {
  async express(setup) {
    const { serve } = await importFromCheckout(setup.root ?? '', './express')
    return express().use(serve(await openVault(setup)))
  },
  async uploadForm(setup) {
    const { uploadForm } = await importFromCheckout(setup.root ?? '', './express')
    return createFormApp(uploadForm(await openVault(setup)))
  },
  async multerStorage(setup) {
    const { multerStorage } = await importFromCheckout(setup.root ?? '', './express')
    return createFormApp(multer({ storage: multerStorage(await openVault(setup)) }).any())
  },
  multerDisk: async ({ directory }) => createFormApp(multer({ dest: directory }).any()),
  expressStatic: async ({ directory }) => express().use(express.static(directory)),
  // Imported lazily, because loading range.js changes the allocator's behaviour for the whole process.
  baseline: async ({ directory }) =>
    express().use((await import('../baseline/range.js')).serveRanges(join(directory, 'baseline'))),
}

let lastUsage = process.cpuUsage()

/**
 * @param {Setup} setup
 * @returns {Promise<string>} The server's origin.
 */
export async function listen(setup) {
  const server = createServer(await APPS[setup.app](setup)).listen(0, '127.0.0.1')
  await once(server, 'listening')
  return `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`
}

/** Returns CPU seconds and peak RSS since the previous call. */
export function takeUsage() {
  const { user, system } = process.cpuUsage(lastUsage)
  const peak = getPeakRssMiB()
  lastUsage = process.cpuUsage()
  resetPeak()
  return { cpu: (user + system) / 1e6, peak }
}
