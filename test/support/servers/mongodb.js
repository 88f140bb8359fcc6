import { MongoClient } from 'mongodb'
import { findOrInstall } from '../conda.js'
import { LOOPBACK, findFreePorts, createServerDirectory, startDaemon } from './daemon.js'

/** @returns {Promise<import('./daemon.js').Server>} */
export async function startMongodb() {
  const program = findOrInstall('mongod', 'mongodb')
  const [port] = await findFreePorts(1)
  const directory = createServerDirectory('mongodb')
  const url = `mongodb://${LOOPBACK}:${port}/chunkcrypt_test`
  return startDaemon({
    program,
    directory,
    args: [
      `--dbpath=${directory}`,
      `--bind_ip=${LOOPBACK}`,
      `--port=${port}`,
      '--wiredTigerCacheSizeGB=1',
      ...(process.platform === 'win32' ? [] : ['--nounixsocket']),
    ],
    env: { MONGODB_URL: url },
    stopSignal: 'SIGTERM',
    probe: async () => (await MongoClient.connect(url, { serverSelectionTimeoutMS: 1000 })).close(),
  })
}
