import { PutObjectCommand } from '@aws-sdk/client-s3'
import { BSON } from 'mongodb'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { createSeededBytes, assertSameBytes } from '../support/common.js'
import { listIds, createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { gridfs, postgres, s3 } from '../support/stores/backends.js'
import { FROZEN_DIRECTORY, OBJECTS, assertFrozenObjects } from '../support/stores/frozen.js'

const readFixture = (...path) => readFileSync(join(FROZEN_DIRECTORY, ...path))

async function restoreGridfs(db, { name }) {
  for (const [part, { indexes, documents }] of Object.entries(BSON.EJSON.parse(String(readFixture('gridfs.json'))))) {
    await db.collection(`${name}.${part}`).createIndexes(indexes)
    await db.collection(`${name}.${part}`).insertMany(documents)
  }
}

const restorePostgres = (pool, { name }) => pool.query(String(readFixture('postgres.sql')).replaceAll('frozen', name))

async function syncDirectory(client, { name, env }) {
  for (const file of Object.keys(OBJECTS).map((id) => `${id}.ccr`)) {
    const object = { Bucket: env.S3_BUCKET, Key: `${name}/${file}`, Body: readFixture('folder', file) }
    await client.send(new PutObjectCommand(object))
  }
}

t.setTimeout(600_000)
for (const [backend, restore, abandonedCount] of [
  [gridfs, restoreGridfs, 1],
  [postgres, restorePostgres, 1],
  [s3, syncDirectory, 0],
]) {
  t.test(`${backend.kind} reads, sweeps and replaces objects in the v1 layout`, async (t) => {
    const { store, driver, storeConfig, countOrphans } = await (await useServer(t, backend)).open(t)
    await restore(driver, storeConfig)
    await assertFrozenObjects(t, store)
    t.same(await listIds(store), Object.keys(OBJECTS))
    t.same(await store.sweep({ olderThan: 0 }), { removed: abandonedCount })
    await store.write('empty', createSegmentedSource(createSeededBytes(10)))
    assertSameBytes(t, await readBytes(store, 'empty'), createSeededBytes(10))
    t.equal(await countOrphans(), 0)
  })
}
