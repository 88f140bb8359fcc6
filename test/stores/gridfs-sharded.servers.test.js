import { dirname, join } from 'node:path'
import { MongoClient } from 'mongodb'
import t from 'tap'
import { createSeededBytes } from '../support/common.js'
import { findOrInstall } from '../support/conda.js'
import { LOOPBACK, findFreePorts, createServerDirectory, startDaemon } from '../support/servers/daemon.js'
import {
  testConditionConformance,
  testCopyConformance,
  testPaginationConformance,
} from '../support/store-conformance/capabilities.js'
import { createSegmentedSource } from '../support/store-conformance/helpers.js'
import { testHeaderConformance } from '../support/store-conformance/writing.js'
import { gridfs, openTempStore } from '../support/stores/backends.js'

t.setTimeout(1_800_000)

async function runAdminCommand(port, command) {
  const url = `mongodb://${LOOPBACK}:${port}/?directConnection=true`
  const client = await MongoClient.connect(url, { serverSelectionTimeoutMS: 1000 })
  return client
    .db('admin')
    .command(command)
    .finally(() => client.close())
}

/** Starts a router and two shards, one of which is also the config server. */
async function startCluster() {
  const programs = dirname(findOrInstall('mongod', 'mongodb'))
  const [config, shard, router] = await findFreePorts(3)
  async function startMember(name, port, buildArgs) {
    const directory = createServerDirectory(name)
    const args = [`--bind_ip=${LOOPBACK}`, `--port=${port}`, '--nounixsocket', ...buildArgs(directory)]
    const probe = () => runAdminCommand(port, { ping: 1 })
    // A graceful cluster shutdown is slow, and the data is discarded.
    const { stop } = await startDaemon({
      program: join(programs, name),
      directory,
      args,
      env: {},
      probe,
      stopSignal: 'SIGKILL',
    })
    t.teardown(stop)
  }
  async function startReplicaSet(role, port) {
    await startMember('mongod', port, (directory) => [
      `--${role}`,
      `--replSet=${role}`,
      `--dbpath=${directory}`,
      '--wiredTigerCacheSizeGB=0.25',
    ])
    await runAdminCommand(port, { replSetInitiate: { _id: role, members: [{ _id: 0, host: `${LOOPBACK}:${port}` }] } })
  }
  await Promise.all([startReplicaSet('configsvr', config), startReplicaSet('shardsvr', shard)])
  await startMember('mongos', router, () => [`--configdb=configsvr/${LOOPBACK}:${config}`])
  await runAdminCommand(router, { transitionFromDedicatedConfigServer: 1 })
  await runAdminCommand(router, { addShard: `shardsvr/${LOOPBACK}:${shard}` })
  return router
}

const port = await startCluster()
const env = { MONGODB_URL: `mongodb://${LOOPBACK}:${port}/chunkcrypt_test` }

const createShardedOpener = (keys) => async (t) => {
  const tempStore = await openTempStore(gridfs, env)
  t.teardown(tempStore.close)
  for (const [part, key] of Object.entries(keys)) {
    await runAdminCommand(port, { shardCollection: `chunkcrypt_test.${tempStore.storeConfig.name}.${part}`, key })
  }
  return tempStore
}

t.test('both collections are distributed over the shards', async (t) => {
  const subject = {
    open: createShardedOpener({ files: { _id: 'hashed' }, chunks: { files_id: 'hashed' } }),
    chunkSize: gridfs.chunkSize,
  }
  const { store, driver, storeConfig } = await subject.open(t)
  for (let n = 0; n < 30; n++) await store.write(`${n}`, createSegmentedSource(createSeededBytes(1)))
  for (const part of ['files', 'chunks']) {
    const shards = await driver
      .collection(`${storeConfig.name}.${part}`)
      .aggregate([{ $collStats: { count: {} } }])
      .toArray()
    t.same(
      shards.map(({ count }) => count > 0),
      [true, true],
    )
  }
  for (const suite of [testHeaderConformance, testConditionConformance, testCopyConformance, testPaginationConformance])
    suite(t, subject)
})

for (const chunks of [{ files_id: 1, n: 1 }, { _id: 'hashed' }]) {
  t.test(`chunks sharded by ${Object.keys(chunks)}`, async (t) =>
    testHeaderConformance(t, { open: createShardedOpener({ chunks }), chunkSize: gridfs.chunkSize }),
  )
}
