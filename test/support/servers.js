import { startCeph } from './servers/ceph.js'
import { startMongodb } from './servers/mongodb.js'
import { startPostgres } from './servers/postgres.js'
import { S3_DEFAULTS, startMinio, startS3 } from './servers/s3.js'

// Only variables with this prefix are read, so that a real database is never used by accident.
const PREFIX = 'CHUNKCRYPT_TEST_'

/** `s3`, `minio` and `ceph` all set S3_ENDPOINT, so a test starts only one of them per call. */
const SERVERS = {
  mongodb: { address: 'MONGODB_URL', start: startMongodb },
  postgres: { address: 'POSTGRES_URL', start: startPostgres },
  s3: { address: 'S3_ENDPOINT', start: startS3, isS3: true },
  minio: { address: 'MINIO_ENDPOINT', start: startMinio, isS3: true },
  ceph: { address: 'CEPH_ENDPOINT', start: startCeph, isS3: true },
}

/**
 * @param {keyof typeof SERVERS} name
 * @returns {Record<string, string> | undefined} The settings of that server, if the environment names a running one.
 */
function getExternalServerEnv(name) {
  const { address, isS3 } = { isS3: false, ...SERVERS[name] }
  const url = process.env[PREFIX + address]
  if (!url) return undefined
  if (!isS3) return { [address]: url }
  const getOverride = (/** @type {string} */ setting) => (name === 's3' ? process.env[PREFIX + setting] : undefined)
  const settings = Object.entries(S3_DEFAULTS).map(([setting, value]) => [setting, getOverride(setting) || value])
  return { ...Object.fromEntries(settings), S3_ENDPOINT: url, AWS_ENDPOINT_URL: url }
}

/**
 * Starts servers on loopback: MongoDB, PostgreSQL, SeaweedFS (`s3`) and MinIO from PATH or else from conda-forge, and
 * Ceph from PATH.
 *
 * To use a running server instead, set CHUNKCRYPT_TEST_MONGODB_URL, CHUNKCRYPT_TEST_POSTGRES_URL or
 * CHUNKCRYPT_TEST_S3_ENDPOINT. The last goes with CHUNKCRYPT_TEST_S3_BUCKET (which must exist),
 * CHUNKCRYPT_TEST_AWS_ACCESS_KEY_ID, CHUNKCRYPT_TEST_AWS_SECRET_ACCESS_KEY and CHUNKCRYPT_TEST_AWS_REGION.
 *
 * @param {(keyof typeof SERVERS)[]} [names] Default: MongoDB, PostgreSQL and SeaweedFS.
 * @returns {Promise<{ env: Record<string, string>, stop: () => Promise<void> }>} `env` holds each of those settings
 *   with the prefix, which tests read, and without it, which the docs' samples read. So a process that is given `env`
 *   and calls this again starts nothing.
 */
export async function startServers(names = ['mongodb', 'postgres', 's3']) {
  const results = await Promise.allSettled(
    names.map(async (name) => {
      const env = getExternalServerEnv(name)
      return env ? { env, stop: async () => {} } : SERVERS[name].start()
    }),
  )
  const servers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))
  const stop = async () => void (await Promise.all(servers.map((server) => server.stop())))
  const failure = results.find((result) => result.status === 'rejected')
  if (failure) {
    await stop()
    throw failure.reason
  }
  const settings = servers.flatMap((server) => Object.entries(server.env))
  const env = Object.fromEntries([...settings, ...settings.map(([name, value]) => [PREFIX + name, value])])
  return { env, stop }
}

/**
 * Starts every server once, for a run of many test files.
 * @returns {ReturnType<typeof startServers>}
 */
export async function startAllServers() {
  const [defaults, minio, ceph] = await Promise.all([startServers(), startServers(['minio']), startServers(['ceph'])])
  return {
    env: {
      ...defaults.env,
      [PREFIX + SERVERS.minio.address]: minio.env.S3_ENDPOINT,
      [PREFIX + SERVERS.ceph.address]: ceph.env.S3_ENDPOINT,
    },
    stop: async () => void (await Promise.all([defaults, minio, ceph].map((servers) => servers.stop()))),
  }
}
