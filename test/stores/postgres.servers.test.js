import pg from 'pg'
import t from 'tap'
import { createVault, generateKey } from '../../lib/index.js'
import { postgresStore } from '../../lib/stores/postgres.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { collectBodyBytes, listIds, createSegmentedSource, readBytes } from '../support/store-conformance/helpers.js'
import { useServer } from '../support/store-conformance/server.js'
import { postgres } from '../support/stores/backends.js'

const { env, open } = await useServer(t, postgres)
const bytes = createSeededBytes(5 * MiB)

async function runInTransaction(pool, finalStatement, work) {
  const client = await pool.connect()
  try {
    await client.query('begin')
    await work(client)
    await client.query(finalStatement)
  } finally {
    client.release()
  }
}

t.test("a file commits or rolls back with the caller's transaction", async (t) => {
  // One connection, which the transaction holds: the store must need no other, even to create its tables.
  const { store, driver: pool, countOrphans } = await open(t, { connections: 1 })
  const key = generateKey()
  await pool.query('create temporary table records (id text)')
  const save = (content) => async (client) => {
    const vault = createVault({ store: store.within(client), key })
    await client.query("insert into records values ('a')")
    await vault.put('a', createSegmentedSource(content))
    t.same(await listIds(vault), ['a'], 'the transaction sees it')
  }
  const countRecords = async () => (await pool.query('select * from records')).rowCount

  await runInTransaction(pool, 'rollback', save(bytes))
  t.same([await listIds(store), await countRecords()], [[], 0])
  await runInTransaction(pool, 'commit', save(bytes))
  await runInTransaction(pool, 'rollback', save(createSeededBytes(10)))
  await runInTransaction(pool, 'rollback', (client) => store.within(client).remove('a'))
  t.equal(await countRecords(), 1)
  const file = await createVault({ store, key }).open('a')
  assertSameBytes(t, await collectBodyBytes(file.createReadStream()), bytes, 'the committed file is intact')
  await file.close()
  t.equal(await countOrphans(), 0)
})

t.test('rekey and removeAll do not miss an object in an open transaction', async (t) => {
  const { store, driver: pool } = await open(t)
  const [oldKey, key] = [generateKey(), generateKey()]
  const vault = createVault({ store, key, oldKeys: oldKey })
  await vault.put('other/a', 'creates the tables')
  const putUncommitted = (client, id) => createVault({ store: store.within(client), key: oldKey }).put(id, 'text')

  await runInTransaction(pool, 'commit', async (client) => {
    await putUncommitted(client, 'acme/a')
    for (const report of await Promise.all([vault.rekey(), vault.removeAll({ prefix: 'acme/' })]))
      t.match(report.failed, [{ error: { code: 'LOCKED' } }], 'a transaction that stays open is reported')
  })

  let rotation
  await runInTransaction(pool, 'commit', async (client) => {
    await putUncommitted(client, 'acme/b')
    const { promise: hasReadLocks, resolve } = Promise.withResolvers()
    const connect = async () => {
      const connection = await pool.connect()
      return new Proxy(connection, {
        get: (target, name) =>
          name === 'query'
            ? (query, ...rest) => {
                const result = target.query(query, ...rest)
                if (query.text.includes('pg_locks')) result.then(resolve)
                return result
              }
            : Reflect.get(target, name),
      })
    }
    const table = (await store.locate()).namespace.split('/').slice(1).join('.')
    const observedStore = postgresStore({ totalCount: 0, connect }, { table })
    rotation = createVault({ store: observedStore, key, oldKeys: oldKey }).rekey()
    await hasReadLocks
  })
  t.same(await rotation, { rekeyed: 2, skipped: 1, failed: [] }, 'a transaction that commits is awaited')
  t.equal(String(await createVault({ store, key }).get('acme/b')), 'text')
})

t.test('a retry can reuse the store whose first transaction was rolled back with the tables', async (t) => {
  const { store, driver: pool } = await open(t)
  const key = generateKey()
  const client = await pool.connect()
  try {
    const vault = createVault({ store: store.within(client), key })
    for (const outcome of ['rollback', 'rollback', 'commit']) {
      await client.query('begin')
      await vault.put(outcome, bytes)
      await client.query(outcome)
    }
  } finally {
    client.release(true)
  }
  t.same(await listIds(store), ['commit'])
  assertSameBytes(t, await createVault({ store, key }).get('commit'), bytes, 'the committed file is intact')
})

t.test('a store recreates the tables that another store on its connection created before a rollback', async (t) => {
  const { store, driver: pool } = await open(t)
  const client = await pool.connect()
  try {
    const [first, second] = [store.within(client), store.within(client)]
    await client.query('begin')
    await first.write('a', createSegmentedSource(createSeededBytes(10)))
    t.same(await listIds(second), ['a'])
    await client.query('rollback')
    await client.query('begin')
    await second.write('b', createSegmentedSource(createSeededBytes(10)))
    await client.query('commit')
  } finally {
    client.release(true)
  }
  t.same(await listIds(store), ['b'])
})

t.test(
  'other connections read the old file until the commit, and a failed source leaves the transaction usable',
  async (t) => {
    const { store, driver: pool, countOrphans } = await open(t)
    await store.write('a', createSegmentedSource(bytes))
    async function* createFailingSource() {
      yield bytes
      throw new Error('the source failed')
    }
    await runInTransaction(pool, 'commit', async (client) => {
      await t.rejects(store.within(client).write('b', createFailingSource()), /the source failed/)
      await store.within(client).write('a', createSegmentedSource(createSeededBytes(10)))
      assertSameBytes(t, await readBytes(store, 'a'), bytes, 'before')
    })
    assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10), 'after')
    t.equal(await countOrphans(), 0)
  },
)

t.test('several stores may create the same tables at once', async (t) => {
  const { store, driver: pool, storeConfig } = await open(t)
  const write = (id) =>
    postgresStore(pool, { table: storeConfig.name }).write(id, createSegmentedSource(createSeededBytes(1)))
  await Promise.all([...'abcdef'].map(write))
  t.same(await listIds(store), [...'abcdef'])
  t.same((await pool.query(`select * from ${storeConfig.name}_schema`)).rows, [{ version: 1 }])
})

t.test('a newer schema, and an unrelated table, are rejected', async (t) => {
  const { store, driver: pool, storeConfig } = await open(t)
  await pool.query(`create table ${storeConfig.name} (name text)`)
  await t.rejects(listIds(store), { code: 'STORE_FAILED', message: /does not exist/ })
  await t.rejects(pool.query(`select from ${storeConfig.name}_chunks`), { code: '42P01' }, 'nothing was created')
  await pool.query(`drop table ${storeConfig.name}`)
  t.same(await listIds(store), [])
  await pool.query(`update ${storeConfig.name}_schema set version = 2`)
  await t.rejects(postgresStore(pool, { table: storeConfig.name }).read('a'), {
    code: 'STORE_FAILED',
    message: /version 2/,
  })
})

t.test('a table name is quoted as an identifier', async (t) => {
  const { driver: pool, storeConfig } = await open(t)
  await pool.query(`create schema ${storeConfig.name}`)
  const store = postgresStore(pool, { table: `${storeConfig.name}.Old "files"; $1 -- it's` })
  await store.write('a', createSegmentedSource(bytes))
  assertSameBytes(t, await readBytes(store, 'a'), bytes, 'read back')
  await pool.query(`drop schema ${storeConfig.name} cascade`)
})

t.test("the application's driver settings do not change the bytes", async (t) => {
  class WithoutCopy extends pg.Client {
    static Query = undefined
  }
  const types = { getTypeParser: () => (value) => `${value}` }
  for (const settings of [
    { binary: true },
    { types },
    { pipeline: true },
    { query_timeout: 60_000 },
    { Client: WithoutCopy },
  ]) {
    const { storeConfig } = await open(t)
    const pool = new pg.Pool({ connectionString: env.POSTGRES_URL, ...settings })
    const store = postgresStore(pool, { table: storeConfig.name })
    await store.write('größe', createSegmentedSource(bytes))
    t.same(await listIds(store), ['größe'])
    assertSameBytes(t, await readBytes(store, 'größe', { offset: 5 }), bytes.subarray(5), Object.keys(settings)[0])
    await pool.end()
  }
})

t.test('an upload that a sweep has removed is never published', async (t) => {
  const { store, driver: pool, storeConfig, countOrphans } = await open(t)
  await store.write('a', createSegmentedSource(createSeededBytes(10)))
  for (const remainingSize of [0, 3 * MiB]) {
    async function* createSweptSource() {
      yield createSeededBytes(2 * MiB)
      await pool.query(`delete from ${storeConfig.name}_pending`)
      yield createSeededBytes(remainingSize)
    }
    await t.rejects(store.write('a', createSweptSource()), { code: 'STORE_FAILED', message: /a sweep removed it/ })
  }
  assertSameBytes(t, await readBytes(store, 'a'), createSeededBytes(10), 'the old object is unchanged')
  t.equal(await countOrphans(), 0)
})

t.test('a removal or a header replacement that a trigger skips is an error', async (t) => {
  const { store, driver: pool, storeConfig } = await open(t)
  const { name } = storeConfig
  const { version } = await store.write('a', createSegmentedSource(createSeededBytes(10)))
  await pool.query(`create function ${name}_skip() returns trigger language plpgsql as 'begin return null; end';
    create trigger skip before delete on ${name} for each row execute function ${name}_skip();
    create trigger skip before update on ${name}_chunks for each row execute function ${name}_skip()`)
  const expectedError = { code: 'STORE_FAILED', message: /did not change the rows of "a"/ }
  await t.rejects(store.remove('a'), expectedError)
  await t.rejects(store.remove('a', { version }), expectedError)
  await t.rejects(store.replaceHeader('a', version, createSeededBytes(5, 1)), expectedError)
  await pool.query(`drop function ${name}_skip cascade`)
})

t.test('a table has one location, with or without its schema, and in a transaction', async (t) => {
  const { store, driver: pool, storeConfig } = await open(t)
  const location = await store.locate()
  t.same(await postgresStore(pool, { table: `public.${storeConfig.name}` }).locate(), location)
  await runInTransaction(pool, 'commit', async (client) => t.same(await store.within(client).locate(), location))
})
