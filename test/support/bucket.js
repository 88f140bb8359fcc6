import { randomUUID } from 'node:crypto'
import * as sdk from '@aws-sdk/client-s3'
import { createTestS3Client } from './servers/s3.js'

/**
 * Creates a unique prefix in the test bucket, and deletes its objects at teardown.
 * @param servers The `env` of `startServers`.
 * @returns `env` points the CLI at the server, and disables every other source of AWS settings.
 */
export function createBucketPrefix(t, servers) {
  const client = createTestS3Client(servers)
  const [Bucket, Prefix] = [servers.S3_BUCKET, `cli-${randomUUID()}/`]
  const listNames = async () => {
    const { Contents = [] } = await client.send(new sdk.ListObjectsV2Command({ Bucket, Prefix }))
    return Contents.map(({ Key }) => Key.slice(Prefix.length)).sort()
  }
  const getObjectParams = (name) => ({ Bucket, Key: Prefix + name })
  t.teardown(async () => {
    for (const name of await listNames()) await client.send(new sdk.DeleteObjectCommand(getObjectParams(name)))
    client.destroy()
  })
  return {
    url: `s3://${Bucket}/${Prefix}`,
    env: {
      ...servers,
      AWS_ENDPOINT_URL: servers.S3_ENDPOINT,
      AWS_ENDPOINT_URL_S3: servers.S3_ENDPOINT,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_CONFIG_FILE: '/dev/null',
      AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
      AWS_PROFILE: undefined,
    },
    names: listNames,
    get: async (name) =>
      (await client.send(new sdk.GetObjectCommand(getObjectParams(name)))).Body.transformToByteArray(),
    put: (name, Body) => client.send(new sdk.PutObjectCommand({ ...getObjectParams(name), Body })),
    remove: (name) => client.send(new sdk.DeleteObjectCommand(getObjectParams(name))),
    async unfinished() {
      const { Uploads = [] } = await client.send(new sdk.ListMultipartUploadsCommand({ Bucket, Prefix }))
      return Uploads.length
    },
  }
}
