// Opens an S3 address or an HTTP URL as a store. The AWS SDK is loaded only for an s3:// address.

import { unescape } from 'node:querystring'
import { checkOptionalFunction, checkOptions, checkText } from '../arguments.js'
import { ChunkcryptError, quote } from '../errors.js'
import { connectToWeb } from './address/fetch.js'
import { getNetworkPolicy } from './address/network-policies.js'
import { redactAddress, isAddress, isS3Address } from './address/names.js'
import { connectToS3 } from './address/s3-client.js'
import { createHttpReader } from './http/read.js'
import { EXTENSION, isId } from './id.js'
import { createUnsupportedMethods } from './shared/unsupported-methods.js'
import { MAX_PREFIX_BYTES, S3Directory, S3_SETTINGS } from './s3/store.js'

/** @import { Store } from './contract.js' */
/** @import { S3Settings } from './s3/store.js' */

export { isAddress }

const MAX_KEY_BYTES = 1024

/**
 * @param {string} address
 * @param {string} reason
 */
const createAddressError = (address, reason) =>
  new ChunkcryptError('INVALID_ID', `${quote(redactAddress(address))} ${reason}.`)

/**
 * @param {unknown} value
 * @returns {string}
 */
function checkAddress(value) {
  const address = checkText('address', value)
  const [scheme, slashes] = address.split(/:(\/*)/)
  if (!isAddress(address) || slashes !== '/') return address
  const advice =
    'Do not pass an address to path.join() or path.normalize(). If it is a local path, prefix it with "./".'
  throw new ChunkcryptError('INVALID_ID', `An address that starts with "${scheme}:/" needs a second slash. ${advice}`)
}

/**
 * @param {string} address
 * @returns {{ bucket: string, key: string }} The key is taken as typed, as the AWS CLI takes it: nothing is decoded.
 */
function parseS3(address) {
  const [, bucket, key = ''] = /^s3:\/\/([\w.-]+)(?:\/(.*))?$/is.exec(address) ?? []
  if (bucket) return { bucket, key }
  throw createAddressError(
    address,
    'names no bucket. Use s3://BUCKET/KEY, with the endpoint and credentials in the environment',
  )
}

/**
 * Makes one connection serve every address. It connects again only when an AWS or proxy variable has changed.
 * @template Connection
 * @param {() => Promise<Connection>} connect
 * @returns {() => Promise<Connection>}
 */
function cacheConnection(connect) {
  /** @type {{ environment: string, connection: Promise<Connection> } | undefined} */
  let latest
  return () => {
    const environment = JSON.stringify(Object.entries(process.env).filter(([name]) => /^AWS_|_PROXY$/i.test(name)))
    if (latest?.environment !== environment) {
      latest = { environment, connection: connect() }
      latest.connection.catch(() => (latest = undefined))
    }
    return latest.connection
  }
}

const getS3Connection = cacheConnection(connectToS3)
const getWebConnection = cacheConnection(connectToWeb)

/**
 * @param {{ bucket: string, prefix: string }} location
 * @param {S3Settings} settings
 */
async function openS3Directory(location, settings) {
  const link = getNetworkPolicy('S3', settings.retryFor)
  const { defaults, ...connection } = await getS3Connection()
  return new S3Directory({ ...connection, networkPolicy: link }, location, { ...defaults, ...settings })
}

/**
 * @param {string} address
 * @param {S3Settings} settings
 * @returns {Promise<{ store: Store, id: string, path: string }>}
 */
async function openS3Object(address, settings) {
  const { bucket, key } = parseS3(address)
  if (key === '' || key.endsWith('/')) throw createAddressError(address, 'names no object. Use s3://BUCKET/KEY')
  if (Buffer.byteLength(key) > MAX_KEY_BYTES)
    throw createAddressError(address, `has a key of over ${MAX_KEY_BYTES} bytes`)
  const directory = await openS3Directory({ bucket, prefix: key.slice(0, key.lastIndexOf('/') + 1) }, settings)
  return { ...directory.createSingleObjectStore(key, redactAddress(address)), path: key }
}

/**
 * @param {string} address
 * @param {S3Settings} settings
 * @returns {Promise<{ store: Store, id: string, path: string }>}
 */
async function openUrl(address, { timeout, retryFor }) {
  if (!URL.canParse(address)) throw createAddressError(address, 'is not a valid URL. Check the host and the port')
  const [url, name, headers] = [new URL(address), redactAddress(address), new Headers()]
  if (url.username || url.password) {
    headers.set('authorization', `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`)).toString('base64')}`)
    url.username = url.password = ''
  }
  const { origin } = url
  const server = {
    origin,
    headers,
    timeout,
    networkPolicy: getNetworkPolicy(origin, retryFor),
    ...(await getWebConnection()),
  }
  const read = createHttpReader({ ...server, locate: () => ({ name, url }), getOnly: true })
  const others = createUnsupportedMethods(
    'UNSUPPORTED',
    `${quote(name)} can only be read. To write, use a path or s3://BUCKET/KEY.`,
  )
  const path = unescape(url.pathname.slice(1))
  return { store: { read, ...others }, id: isId(path) ? path : 'object', path }
}

/**
 * Opens the one object at `s3://BUCKET/KEY`, or (to read) at an HTTP URL. Any key is accepted, and nothing is added to it.
 * S3's credentials, region and endpoint come from the AWS environment variables and profiles. Nothing needs closing.
 * @param {string} address
 * @param {S3Settings} [options]
 * @returns {Promise<{ store: Store, id: string, name: string, baseName: string }>} The store holds only this object.
 *   `name` is the address without its user, password and query. `baseName` is what follows the last slash. It has not been
 *   checked, so it may be unfit for a file name.
 */
export async function openAddress(address, options = {}) {
  checkOptions(options, S3_SETTINGS)
  if (!isAddress(checkAddress(address)))
    throw createAddressError(address, 'is not an address. Use s3://BUCKET/KEY or a URL')
  const { store, id, path } = await (isS3Address(address) ? openS3Object : openUrl)(address, options)
  const baseName = path.slice(path.lastIndexOf('/') + 1)
  return { store, id, name: redactAddress(address), baseName }
}

/**
 * Opens the directory `s3://BUCKET/PREFIX/` as a store, which keeps each object at `PREFIX/<id>.ccr`.
 * @param {string} address The last slash may be left out.
 * @param {S3Settings & Partial<Record<'onInvalidKey' | 'onOtherKey', (name: string) => void>>} [options] A listing awaits
 *   these with the address of each object that it skips: `onInvalidKey` if the key ends in `.ccr` but makes no valid id,
 *   such as `a//b.ccr`, and `onOtherKey` if it has another ending.
 * @returns {Promise<{ store: import('./s3/store.js').S3Store, name: string }>} `name` ends in a slash.
 */
export async function openPrefix(address, options = {}) {
  const { onInvalidKey, onOtherKey, ...settings } = checkOptions(options, [
    ...S3_SETTINGS,
    'onInvalidKey',
    'onOtherKey',
  ])
  checkOptionalFunction('onOtherKey', onOtherKey)
  checkOptionalFunction('onInvalidKey', onInvalidKey)
  if (!isS3Address(checkAddress(address)))
    throw createAddressError(address, 'cannot be listed. Use s3://BUCKET/PREFIX/')
  const { bucket, key } = parseS3(address)
  const prefix = key === '' || key.endsWith('/') ? key : `${key}/`
  if (Buffer.byteLength(prefix) > MAX_PREFIX_BYTES) {
    throw createAddressError(
      address,
      `has a prefix of over ${MAX_PREFIX_BYTES} bytes, which leaves too few bytes for ids`,
    )
  }
  /** @param {string} key A key that ends in a slash only marks a directory, and is not reported. */
  async function onSkippedKey(key) {
    if (key.endsWith(EXTENSION)) await onInvalidKey?.(`s3://${bucket}/${key}`)
    else if (!key.endsWith('/')) await onOtherKey?.(`s3://${bucket}/${key}`)
  }
  const store = (await openS3Directory({ bucket, prefix }, settings)).createStore(onSkippedKey)
  return { store, name: redactAddress(`s3://${bucket}/${prefix}`) }
}
