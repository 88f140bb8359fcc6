import { checkOptions, checkText, createTypeError } from '../arguments.js'
import { NetworkPolicy } from './network/policy.js'
import { MAX_PREFIX_BYTES, S3Directory, S3_SETTINGS } from './s3/store.js'

/**
 * Stores each object at `<prefix><id>.ccr`, in S3 or a compatible server.
 * @param {import('@aws-sdk/client-s3').S3Client} client
 * @param {{ bucket: string, prefix?: string } & import('./s3/store.js').S3Settings} options The bucket must exist. End
 *   the prefix with a slash to make a directory.
 * @returns {import('./s3/store.js').S3Store}
 */
export function s3Store(client, options) {
  if (typeof client?.send !== 'function') throw createTypeError('client', 'an S3Client from @aws-sdk/client-s3', client)
  const { bucket, prefix = '', ...settings } = checkOptions(options ?? {}, ['bucket', 'prefix', ...S3_SETTINGS])
  if (prefix !== '' && Buffer.byteLength(checkText('prefix', prefix)) > MAX_PREFIX_BYTES) {
    throw new RangeError(`"prefix" must be at most ${MAX_PREFIX_BYTES} bytes, but has ${Buffer.byteLength(prefix)}`)
  }
  const networkPolicy = new NetworkPolicy({ retryFor: settings.retryFor })
  return new S3Directory({ client, networkPolicy }, { bucket, prefix }, settings).createStore()
}
