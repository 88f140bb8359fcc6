import * as sdk from '@aws-sdk/client-s3'
import { randomUUID } from 'node:crypto'
import { decodeKey } from '../../../lib/stores/s3/pages.js'
import { getMarkerKey } from '../../../lib/stores/s3/heartbeat.js'
import { startCeph } from '../servers/ceph.js'
import { startMongodb } from '../servers/mongodb.js'
import { startPostgres } from '../servers/postgres.js'
import { startMinio, startS3 } from '../servers/s3.js'
import { openStore } from './open.js'

/**
 * Describes a server, and the operations that tests run on it directly through the driver.
 * @typedef {object} Backend
 * @property {import('./open.js').StoreConfig['kind']} kind
 * @property {'mongodb' | 'postgres' | 's3' | 'minio' | 'ceph'} server
 * @property {string} address The setting that holds its URL.
 * @property {() => Promise<import('../servers/daemon.js').Server>} start
 * @property {number} chunkSize Of its chunks or parts.
 * @property {(driver: any, storeConfig: import('./open.js').StoreConfig) => Promise<number>} countOrphans
 *   Counts the records that belong to no published object.
 * @property {(driver: any, storeConfig: import('./open.js').StoreConfig) => Promise<unknown>} drop
 * @property {(driver: any, storeConfig: import('./open.js').StoreConfig, n: number) => Promise<unknown>} [deleteChunk]
 * @property {boolean} [atomicRemove] False if it ignores the condition on a removal.
 * @property {{ singleWriter?: boolean }} [settings] Of its stores.
 */

/** @type {Backend} */
export const gridfs = {
  kind: 'gridfs',
  server: 'mongodb',
  address: 'MONGODB_URL',
  start: startMongodb,
  chunkSize: 255 * 1024,
  async countOrphans(db, { name }) {
    const files = await db.collection(`${name}.files`).find().toArray()
    const current = new Map(
      files.filter((/** @type {any} */ f) => f.filename).map((/** @type {any} */ f) => [f.filename, f._id]),
    )
    const chunks = await db.collection(`${name}.chunks`).countDocuments({ files_id: { $nin: [...current.values()] } })
    return files.length - current.size + chunks
  },
  drop: (db, { name }) => Promise.all(['files', 'chunks'].map((part) => db.dropCollection(`${name}.${part}`))),
  deleteChunk: (db, { name }, n) => db.collection(`${name}.chunks`).deleteMany({ n }),
}

/** @type {Backend} */
export const postgres = {
  kind: 'postgres',
  server: 'postgres',
  address: 'POSTGRES_URL',
  start: startPostgres,
  chunkSize: 256 * 1024,
  async countOrphans(pool, { name }) {
    const orphanChunksQuery = `select 1 from ${name}_chunks where file not in (select file from ${name})`
    return (await pool.query(`${orphanChunksQuery} union all select 1 from ${name}_pending`)).rowCount
  },
  drop: (pool, { name }) => pool.query(`drop table if exists ${name}, ${name}_chunks, ${name}_pending, ${name}_schema`),
  deleteChunk: (pool, { name }, n) => pool.query(`delete from ${name}_chunks where n = $1`, [n]),
}

/**
 * Creates the multipart upload and the marker that a killed writer leaves.
 * @param {sdk.S3Client} client
 * @param {{ Bucket: string, Key: string }} object
 */
export async function createDeadUpload(client, { Bucket, Key }) {
  const { UploadId } = await client.send(new sdk.CreateMultipartUploadCommand({ Bucket, Key }))
  await client.send(new sdk.CreateMultipartUploadCommand({ Bucket, Key: getMarkerKey({ Key, UploadId }) }))
}

/** @param {import('./open.js').StoreConfig} storeConfig */
const getBucketAndPrefix = ({ name, env }) => ({ Bucket: env.S3_BUCKET, Prefix: `${name}/` })

/** @type {Backend} */
export const s3 = {
  kind: 's3',
  server: 's3',
  address: 'S3_ENDPOINT',
  start: startS3,
  chunkSize: 8 * 2 ** 20,
  async countOrphans(client, storeConfig) {
    // MinIO finds no uploads under a prefix.
    const { Bucket, Prefix } = getBucketAndPrefix(storeConfig)
    const { Uploads = [] } = await client.send(new sdk.ListMultipartUploadsCommand({ Bucket }))
    return Uploads.filter((/** @type {any} */ upload) => upload.Key.startsWith(Prefix)).length
  },
  async drop(client, storeConfig) {
    const { Bucket, Prefix } = getBucketAndPrefix(storeConfig)
    // One by one, as the XML of a bulk delete cannot hold every key.
    for await (const page of sdk.paginateListObjectsV2({ client }, { Bucket, Prefix, EncodingType: 'url' })) {
      const keys = (page.Contents ?? []).map(({ Key }) => decodeKey(page, Key))
      await Promise.all(keys.map((Key) => client.send(new sdk.DeleteObjectCommand({ Bucket, Key }))))
    }
  },
}

/** @type {Backend} */
export const minio = {
  ...s3,
  server: 'minio',
  start: startMinio,
  atomicRemove: false,
  settings: { singleWriter: true },
}

/** @type {Backend} */
export const ceph = { ...minio, server: 'ceph', start: startCeph }

/**
 * Opens a store with a unique name. `close` deletes its contents.
 * @param {Backend} backend
 * @param {Record<string, string>} env
 * @param {Partial<import('./open.js').StoreConfig>} [options]
 */
export async function openTempStore(backend, env, options) {
  const storeConfig = {
    kind: backend.kind,
    name: `test_${randomUUID().replaceAll('-', '')}`,
    env,
    ...backend.settings,
    ...options,
  }
  const { store, driver, close } = await openStore(storeConfig)
  return {
    store,
    driver,
    storeConfig,
    countOrphans: () => backend.countOrphans(driver, storeConfig),
    close: () => backend.drop(driver, storeConfig).finally(close),
  }
}
