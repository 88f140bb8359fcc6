import * as sdk from '@aws-sdk/client-s3'
import { findOrInstall } from '../conda.js'
import { LOOPBACK, findFreePorts, createServerDirectory, startDaemon } from './daemon.js'

export const S3_DEFAULTS = {
  S3_BUCKET: 'chunkcrypt-test',
  AWS_ACCESS_KEY_ID: 'made-up-access-key',
  AWS_SECRET_ACCESS_KEY: 'made-up-secret-key',
  AWS_REGION: 'us-east-1',
  AWS_EC2_METADATA_DISABLED: 'true',
}

/**
 * Creates a client with an explicit endpoint and credentials, so that the SDK's default provider chain is unused.
 * @param {Record<string, string | undefined>} env From `startServers`.
 * @param {sdk.S3ClientConfig} [config]
 * @returns {sdk.S3Client}
 */
export function createTestS3Client(env, config) {
  const { S3_ENDPOINT: endpoint, AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env
  if (!endpoint || !accessKeyId || !secretAccessKey) throw new Error('No test S3 server is set. Use npm run test:full.')
  const credentials = { accessKeyId, secretAccessKey }
  return new sdk.S3Client({ endpoint, credentials, region: env.AWS_REGION, forcePathStyle: true, ...config })
}

/**
 * @param {number} port
 * @returns {Record<string, string>} The SDK, and therefore the CLI, reads AWS_ENDPOINT_URL.
 */
export function createS3Env(port) {
  const endpoint = `http://${LOOPBACK}:${port}`
  return { ...S3_DEFAULTS, S3_ENDPOINT: endpoint, AWS_ENDPOINT_URL: endpoint }
}

/**
 * The S3 port opens before the disks behind it can be written or read.
 * @param {Record<string, string>} env
 * @returns {() => Promise<void>} Creates the bucket, and rejects until an object can be read from it.
 */
export function createReadinessProbe(env) {
  const object = { Bucket: env.S3_BUCKET, Key: 'ready' }
  let written = false
  return async () => {
    const client = createTestS3Client(env, { maxAttempts: 1 })
    const options = { abortSignal: AbortSignal.timeout(5000) }
    try {
      if (!written) {
        await client.send(new sdk.CreateBucketCommand({ Bucket: object.Bucket }), options).catch((error) => {
          if (!error.name.startsWith('BucketAlready')) throw error
        })
        await client.send(new sdk.PutObjectCommand({ ...object, Body: Buffer.alloc(4096) }), options)
        written = true
      }
      await (await client.send(new sdk.GetObjectCommand(object), options)).Body?.transformToByteArray()
    } finally {
      client.destroy()
    }
  }
}

/**
 * Starts MinIO, which has versioning, object locks and users with policies.
 * @returns {Promise<import('./daemon.js').Server>}
 */
export async function startMinio() {
  const program = findOrInstall('minio', 'minio-server')
  const [port] = await findFreePorts(1)
  const directory = createServerDirectory('minio')
  const env = createS3Env(port)
  const settings = {
    HOME: directory,
    MINIO_ROOT_USER: env.AWS_ACCESS_KEY_ID,
    MINIO_ROOT_PASSWORD: env.AWS_SECRET_ACCESS_KEY,
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
    // Lets the data share a disk with the system.
    MINIO_CI_CD: 'on',
  }
  return startDaemon({
    program,
    directory,
    options: { env: settings },
    args: ['server', '--quiet', `--address=${LOOPBACK}:${port}`, `${directory}/data`],
    env,
    stopSignal: 'SIGKILL',
    probe: createReadinessProbe(env),
  })
}

/**
 * Starts SeaweedFS.
 * @returns {Promise<import('./daemon.js').Server>}
 */
export async function startS3() {
  const program = findOrInstall('weed', 'seaweedfs')
  const services = ['s3', 'master', 'volume', 'filer']
  const ports = await findFreePorts(services.length * 2)
  const directory = createServerDirectory('s3')
  const env = createS3Env(ports[0])

  return startDaemon({
    program,
    directory,
    options: { env: { ...process.env, ...S3_DEFAULTS } },
    args: [
      'server',
      '-s3',
      `-dir=${directory}`,
      `-ip=${LOOPBACK}`,
      `-ip.bind=${LOOPBACK}`,
      `-s3.ip.bind=${LOOPBACK}`,
      '-master.telemetry=false',
      '-master.volumeSizeLimitMB=2048',
      '-master.electionTimeout=1s',
      '-volume.max=64',
      '-s3.port.iceberg=0',
      `-filer.localSocket=${directory}/filer.sock`,
      `-s3.localSocket=${directory}/s3.sock`,
      ...services.flatMap((name, i) => [`-${name}.port=${ports[2 * i]}`, `-${name}.port.grpc=${ports[2 * i + 1]}`]),
    ],
    env,
    // A graceful shutdown waits for cluster peers, and there are none.
    stopSignal: 'SIGKILL',
    probe: createReadinessProbe(env),
  })
}
