import { fileURLToPath } from 'node:url'

/** @typedef {import('../../lib/stores/contract.js').Store} Store */
/** @typedef {{ store: Store, close: () => Promise<void> }} OpenStore */

const noop = async () => {}

/**
 * @param {string} directory
 * @returns {Promise<OpenStore>}
 */
async function openDirectory(directory) {
  const { fileStore } = await import('chunkcrypt/stores/file')
  return { store: fileStore(directory), close: noop }
}

/** @returns {Promise<OpenStore>} */
async function openMemory() {
  const { memoryStore } = await import('chunkcrypt/stores/memory')
  return { store: memoryStore(), close: noop }
}

/**
 * @param {string} url
 * @returns {Promise<OpenStore>}
 */
async function openMongodb(url) {
  const [{ MongoClient }, { gridfsStore }] = await Promise.all([import('mongodb'), import('chunkcrypt/stores/gridfs')])
  const client = await MongoClient.connect(url)
  return { store: gridfsStore(client.db()), close: () => client.close() }
}

/**
 * @param {string} url
 * @returns {Promise<OpenStore>}
 */
async function openPostgres(url) {
  const [{ default: pg }, { postgresStore }] = await Promise.all([import('pg'), import('chunkcrypt/stores/postgres')])
  const pool = new pg.Pool({ connectionString: url })
  // The pool replaces an idle connection that the server closed, but an unhandled `error` event would end the process.
  pool.on('error', (error) => console.error(`PostgreSQL closed a connection: ${error.message}`))
  return { store: postgresStore(pool), close: () => pool.end() }
}

/**
 * @param {string} url
 * @returns {Promise<OpenStore>}
 */
async function openS3(url) {
  const [{ S3Client }, { s3Store }] = await Promise.all([import('@aws-sdk/client-s3'), import('chunkcrypt/stores/s3')])
  const { hostname: bucket, pathname, searchParams } = new URL(url)
  const directory = decodeURIComponent(pathname).replace(/^\/|\/$/g, '')
  const endpoint = searchParams.get('endpoint') ?? process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL
  const region = searchParams.get('region') ?? process.env.AWS_REGION
  // Compatible servers seldom have a host name for each bucket, and most ignore the region.
  const client = new S3Client(endpoint ? { endpoint, forcePathStyle: true, region: region ?? 'us-east-1' } : { region })
  return {
    store: s3Store(client, { bucket, prefix: directory && `${directory}/` }),
    close: async () => client.destroy(),
  }
}

/** @type {Map<string, (url: string) => Promise<OpenStore>>} */
const OPENERS = new Map([
  ['file', (url) => openDirectory(fileURLToPath(url))],
  ['memory', openMemory],
  ['mongodb', openMongodb],
  ['mongodb+srv', openMongodb],
  ['postgres', openPostgres],
  ['postgresql', openPostgres],
  ['s3', openS3],
])

/**
 * Opens a store, and loads only the driver that it needs.
 * @param {string} url A directory's path, or `file:///srv/media`, `memory:`, `mongodb://host/db`, `postgres://host/db` or
 *   `s3://bucket/prefix?endpoint=http://host:8333&region=...`. S3's credentials come from the SDK's default provider chain.
 * @returns {Promise<OpenStore>}
 */
export async function openStoreFromUrl(url) {
  // One letter before a colon is a Windows drive.
  const scheme = /^([a-z][a-z\d+.-]+):/i.exec(url)?.[1].toLowerCase()
  if (scheme === undefined) return openDirectory(url)
  const open = OPENERS.get(scheme)
  if (open) return open(url)
  // The rest of the URL may hold a password.
  throw new Error(
    `No store has the scheme "${scheme}:". Use a directory's path, or one of ${[...OPENERS.keys()].join(', ')}.`,
  )
}
