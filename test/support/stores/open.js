import { Agent } from 'node:http'

/**
 * Identifies a store. It is plain JSON, so that a child process can open the same store.
 * @typedef {object} StoreConfig
 * @property {'file' | 'gridfs' | 'postgres' | 's3'} kind
 * @property {string} name The directory, bucket, table or prefix.
 * @property {Record<string, string>} env From `startServers`.
 * @property {number} [connections] The size of the driver's pool.
 * @property {number} [timeout]
 * @property {number} [maxBytesInFlight]
 * @property {boolean} [singleWriter] For S3.
 */

/** @typedef {{ store: any, driver: any, close: () => Promise<unknown> }} OpenStore */

/** @type {Record<StoreConfig['kind'], (storeConfig: StoreConfig) => Promise<OpenStore>>} */
const OPENERS = {
  async file({ name }) {
    const { fileStore } = await import('../../../lib/stores/file.js')
    return { store: fileStore(name), driver: undefined, close: async () => {} }
  },

  async gridfs({ name, env, connections = 10, timeout, maxBytesInFlight }) {
    const { MongoClient } = await import('mongodb')
    const { gridfsStore } = await import('../../../lib/stores/gridfs.js')
    const client = await MongoClient.connect(env.MONGODB_URL, { maxPoolSize: connections })
    const db = client.db()
    return {
      store: gridfsStore(db, { bucket: name, timeout, maxBytesInFlight }),
      driver: db,
      close: () => client.close(),
    }
  },

  async postgres({ name, env, connections = 10, timeout, maxBytesInFlight }) {
    const { default: pg } = await import('pg')
    const { postgresStore } = await import('../../../lib/stores/postgres.js')
    const pool = new pg.Pool({ connectionString: env.POSTGRES_URL, max: connections })
    pool.on('error', () => {})
    return {
      store: postgresStore(pool, { table: name, timeout, maxBytesInFlight }),
      driver: pool,
      close: () => pool.end(),
    }
  },

  async s3({ name, env, connections = 10, timeout, maxBytesInFlight, singleWriter }) {
    const { createTestS3Client } = await import('../servers/s3.js')
    const { s3Store } = await import('../../../lib/stores/s3.js')
    const httpAgent = new Agent({ keepAlive: true, maxSockets: connections })
    const client = createTestS3Client(env, { requestHandler: { httpAgent } })
    const store = s3Store(client, {
      bucket: env.S3_BUCKET,
      prefix: `${name}/`,
      timeout,
      maxBytesInFlight,
      singleWriter,
    })
    return { store, driver: client, close: async () => client.destroy() }
  },
}

/**
 * Loads only that store's driver.
 * @param {StoreConfig} storeConfig
 * @returns {Promise<OpenStore>}
 */
export const openStore = (storeConfig) => OPENERS[storeConfig.kind](storeConfig)
