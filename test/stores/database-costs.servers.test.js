// Measures the database stores with counts that do not depend on machine load.

import { randomUUID } from 'node:crypto'
import { MongoClient } from 'mongodb'
import t from 'tap'
import { gridfsStore } from '../../lib/stores/gridfs.js'
import { postgresStore } from '../../lib/stores/postgres.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { collectIds, createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'
import { measureIdleMemory } from '../support/store-conformance/processes.js'
import { useServer } from '../support/store-conformance/server.js'
import { gridfs, postgres } from '../support/stores/backends.js'

const servers = { gridfs: await useServer(t, gridfs), postgres: await useServer(t, postgres) }

const formatId = (n) => `n/${String(n).padStart(6, '0')}`

/** `insertObjects(from, to)` adds objects. `listWithCost(options)` lists a page and counts the records examined. */
async function assertConstantCost(t, { insertObjects, listWithCost }) {
  let insertedCount = 0
  for (const count of [1000, 100_000]) {
    await insertObjects(insertedCount, (insertedCount = count))
    for (const [first, page] of [
      [0, {}],
      [count / 2 + 1, { after: formatId(count / 2) }],
      [count - 100, { prefix: formatId(count - 1).slice(0, -2) }],
      [count - 59, { prefix: 'n/', after: formatId(count - 60) }],
    ]) {
      const { ids, cost } = await listWithCost({ ...page, limit: 50 })
      t.same(
        ids,
        Array.from({ length: 50 }, (_, i) => formatId(first + i)),
      )
      t.ok(cost >= 50 && cost <= 250, `${cost} examined among ${count} for ${JSON.stringify(page)}`)
    }
  }
}

t.test('GridFS: a page of 50 costs the same among 1,000 and 100,000', async (t) => {
  const { store, driver: db, storeConfig } = await servers.gridfs.open(t)
  await store.write('z', createSegmentedSource(createSeededBytes(1)))
  const client = await MongoClient.connect(storeConfig.env.MONGODB_URL, { monitorCommands: true })
  t.teardown(() => client.close())
  const findCommands = []
  client.on('commandStarted', ({ commandName, command }) => commandName === 'find' && findCommands.push(command))
  const monitoredStore = gridfsStore(client.db(), { bucket: storeConfig.name })
  const createFileDocument = (n) => ({ filename: formatId(n), length: 0, chunkSize: 1, uploadDate: new Date() })
  await assertConstantCost(t, {
    insertObjects: (from, to) =>
      db
        .collection(`${storeConfig.name}.files`)
        .insertMany(Array.from({ length: to - from }, (_, i) => createFileDocument(from + i))),
    async listWithCost(options) {
      const ids = await collectIds(monitoredStore.list(options))
      let cost = 0
      for (const { find, filter, sort, projection, limit } of findCommands.splice(0)) {
        const explain = { find, filter, sort, projection, ...(limit && { limit }) }
        const { executionStats } = await db.command({ explain, verbosity: 'executionStats' })
        cost += executionStats.totalKeysExamined + executionStats.totalDocsExamined
      }
      return { ids, cost }
    },
  })
})

t.test('PostgreSQL: a page of 50 costs the same among 1,000 and 100,000', async (t) => {
  const { store, driver: pool, storeConfig } = await servers.postgres.open(t)
  await store.write('z', createSegmentedSource(createSeededBytes(1)))
  const countExaminedRows = (node) =>
    node.Plans?.reduce((sum, child) => sum + countExaminedRows(child), 0) ??
    node['Actual Rows'] + (node['Rows Removed by Filter'] ?? 0)
  await assertConstantCost(t, {
    insertObjects: (from, to) =>
      pool.query(
        `insert into ${storeConfig.name} select 'n/' || lpad(n::text, 6, '0'), gen_random_uuid(), gen_random_uuid(), 0, 1, now()
         from generate_series(${from}, ${to - 1}) as n; analyze ${storeConfig.name}`,
      ),
    async listWithCost(options) {
      let cost = 0
      async function query(statement) {
        const { rows } = await pool.query(`explain (analyze, format json) ${statement.text}`, statement.values)
        cost += countExaminedRows(rows[0]['QUERY PLAN'][0].Plan)
        return pool.query(statement)
      }
      const ids = await collectIds(store.within({ query }).list(options))
      return { ids, cost }
    },
  })
})

t.test('PostgreSQL: ids sort by bytes in a database with a locale collation', async (t) => {
  const { driver: admin, storeConfig } = await servers.postgres.open(t)
  const name = `test_${randomUUID().replaceAll('-', '')}`
  await admin.query(`create database ${name} template template0 encoding utf8 locale_provider icu icu_locale 'en'`)
  const pool = new admin.constructor({ connectionString: String(new URL(`/${name}`, storeConfig.env.POSTGRES_URL)) })
  try {
    t.same((await pool.query("select 'a' < 'B' as less")).rows, [{ less: true }])
    const store = postgresStore(pool)
    const ids = ['A', 'B', 'a', 'a-b', 'aa', 'z', 'á']
    for (const id of ids) await store.write(id, createSegmentedSource(createSeededBytes(1)))
    t.same(await collectIds(store.list({ after: 'A', limit: 9 })), ids.slice(1))
  } finally {
    await pool.end()
    await admin.query(`drop database ${name}`)
  }
})

for (const [kind, server] of Object.entries(servers)) {
  t.test(`${kind}: a paused download and a stalled upload each hold under 1 MiB`, async (t) => {
    const { storeConfig } = await server.open(t)
    for (const job of ['download', 'upload']) {
      const mibPerJob = (await measureIdleMemory(t, { storeConfig, job, count: 30 })) / MiB
      t.ok(mibPerJob < 1, `${job}: ${mibPerJob.toFixed(2)} MiB`)
    }
  })

  t.test(`${kind}: the smallest maxBytesInFlight does not deadlock`, async (t) => {
    const { driver, storeConfig } = await server.open(t)
    const open = (options) =>
      kind === 'gridfs'
        ? gridfsStore(driver, { bucket: storeConfig.name, ...options })
        : postgresStore(driver, { table: storeConfig.name, ...options })
    t.throws(() => open({ maxBytesInFlight: 0 }), /"maxBytesInFlight"/)
    const store = open({ maxBytesInFlight: 1 })
    const bytes = createSeededBytes(3 * MiB)
    await store.write('a', createSegmentedSource(bytes))
    await Promise.all([...'bcd'].map(async (id) => store.write(id, (await store.read('a')).body)))
    assertSameBytes(t, await readBytes(store, 'd'), bytes)
  })
}
