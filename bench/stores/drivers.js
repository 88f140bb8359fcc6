// The peers: each store's driver on plaintext, using its fastest method.

import * as sdk from '@aws-sdk/client-s3'
import { GridFSBucket } from 'mongodb'
import { createReadStream, createWriteStream } from 'node:fs'
import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import copy from 'pg-copy-streams'

/**
 * @typedef {object} Driver
 * @property {string} name
 * @property {((bytes: Buffer) => Promise<unknown>)} write
 * @property {(start: number, end: number) => AsyncIterable<Uint8Array>} read `end` is exclusive.
 * @property {() => Promise<unknown>} remove
 */

const ROW_SIZE = 256 * 1024
const PART_SIZE = 8 * 2 ** 20
const PART_CONCURRENCY = 4

/**
 * @param {Buffer} bytes
 * @param {number} [size]
 */
export async function* splitBytes(bytes, size = 2 ** 20) {
  for (let start = 0; start < bytes.length; start += size) yield bytes.subarray(start, start + size)
}

/**
 * @param {string} directory
 * @returns {Driver}
 */
export function createFileDriver(directory) {
  const path = join(directory, 'plain')
  return {
    name: 'node:fs streams',
    write: (bytes) => pipeline(splitBytes(bytes), createWriteStream(path, { flush: true })),
    read: (start, end) => createReadStream(path, { start, end: end - 1 }),
    remove: () => rm(path),
  }
}

/**
 * @param {string} directory
 * @param {string} url The URL at which `directory` is served.
 * @returns {Driver}
 */
export const createHttpDriver = (directory, url) => ({
  ...createFileDriver(directory),
  name: 'fetch',
  async *read(start, end) {
    yield* (await fetch(`${url}plain`, { headers: { range: `bytes=${start}-${end - 1}` } })).body ?? []
  },
})

/**
 * @param {import('mongodb').Db} db
 * @param {string} bucketName
 * @returns {Driver}
 */
export function createGridfsDriver(db, bucketName) {
  const bucket = new GridFSBucket(db, { bucketName })
  return {
    name: 'GridFSBucket',
    write: (bytes) => pipeline(splitBytes(bytes), bucket.openUploadStream('plain')),
    read: (start, end) => bucket.openDownloadStreamByName('plain', { start, end }),
    async remove() {
      for (const { _id } of await bucket.find({ filename: 'plain' }).toArray()) await bucket.delete(_id)
    },
  }
}

/**
 * @param {import('pg').Pool} pool
 * @param {string} table
 * @returns {Driver}
 */
export function createPostgresDriver(pool, table) {
  return {
    name: 'pg, INSERT and SELECT',
    async write(bytes) {
      await pool.query(`create table ${table} (n integer primary key, data bytea);
        alter table ${table} alter data set storage external`)
      let n = 0
      for await (const block of splitBytes(bytes, 8 * ROW_SIZE)) {
        const rows = []
        for await (const row of splitBytes(block, ROW_SIZE)) rows.push(row)
        await pool.query(`insert into ${table} values ${rows.map((_, i) => `(${n++}, $${i + 1})`)}`, rows)
      }
    },
    async *read(start, end) {
      const last = Math.ceil(end / ROW_SIZE) - 1
      for (let first = Math.floor(start / ROW_SIZE); first <= last; first += 8) {
        const select = `select n, data from ${table} where n between $1 and $2 order by n`
        for (const { n, data } of (await pool.query(select, [first, Math.min(last, first + 7)])).rows) {
          yield data.subarray(Math.max(0, start - n * ROW_SIZE), end - n * ROW_SIZE)
        }
      }
    },
    remove: () => pool.query(`drop table ${table}`),
  }
}

/**
 * Reads with one binary COPY, which is faster than `pg` alone but holds its connection until the end.
 * @param {import('pg').Pool} pool
 * @param {string} table
 * @returns {Driver}
 */
export function createPostgresCopyDriver(pool, table) {
  const [FILE_HEADER, ROW_HEADER] = [19, 6]
  return {
    ...createPostgresDriver(pool, table),
    name: 'pg, INSERT and pg-copy-streams',
    async *read(start, end) {
      const [first, last] = [Math.floor(start / ROW_SIZE), Math.ceil(end / ROW_SIZE) - 1]
      const select = `select data from ${table} where n between ${first} and ${last} order by n`
      const client = await pool.connect()
      let [skip, rowRemaining, position] = [FILE_HEADER + ROW_HEADER, ROW_SIZE, first * ROW_SIZE]
      try {
        for await (let buffer of client.query(copy.to(`copy (${select}) to stdout (format binary)`))) {
          while (buffer.length > 0 && position < end) {
            const count = Math.min(buffer.length, skip || rowRemaining)
            if (skip > 0) skip -= count
            else {
              yield buffer.subarray(Math.max(0, start - position), Math.min(count, end - position))
              position += count
              if ((rowRemaining -= count) === 0) [skip, rowRemaining] = [ROW_HEADER, ROW_SIZE]
            }
            buffer = buffer.subarray(count)
          }
        }
      } finally {
        client.release()
      }
    },
  }
}

/**
 * @param {sdk.S3Client} client
 * @param {{ Bucket: string, Key: string }} object
 * @returns {Driver}
 */
export const createS3Driver = (client, object) => ({
  name: 'AWS SDK, multipart and GetObject',
  async write(bytes) {
    const upload = { ...object, UploadId: (await client.send(new sdk.CreateMultipartUploadCommand(object))).UploadId }
    const bodies = splitBytes(bytes, PART_SIZE)
    /** @type {sdk.CompletedPart[]} */
    const Parts = []
    const sendParts = async () => {
      for await (const Body of bodies) {
        const PartNumber = (Body.byteOffset - bytes.byteOffset) / PART_SIZE + 1
        const { ETag } = await client.send(new sdk.UploadPartCommand({ ...upload, PartNumber, Body }))
        Parts[PartNumber - 1] = { PartNumber, ETag }
      }
    }
    await Promise.all(Array.from({ length: PART_CONCURRENCY }, sendParts))
    await client.send(new sdk.CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } }))
  },
  async *read(start, end) {
    const { Body } = await client.send(new sdk.GetObjectCommand({ ...object, Range: `bytes=${start}-${end - 1}` }))
    yield* /** @type {import('node:stream').Readable} */ (Body)
  },
  remove: () => client.send(new sdk.DeleteObjectCommand(object)),
})
