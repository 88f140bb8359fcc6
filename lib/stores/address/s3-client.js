// Creates the S3 client of an address from the environment and the AWS profile.

import { ChunkcryptError } from '../../errors.js'
import { loadSdk } from '../s3/bucket.js'
import { MiB } from '../s3/multipart.js'
import { findService } from '../s3/services.js'
import { createHttpAgent, createHttpsAgent } from './agents.js'
import { loadTrust } from './authorities.js'

/** @import { S3Client } from '@aws-sdk/client-s3' */
/** @import { S3Settings } from '../s3/store.js' */

/** Servers other than Amazon's seldom have a host name for each bucket, and some refuse the checksums that the SDK adds. */
const COMPATIBLE_SERVER_CONFIG = /** @type {const} */ ({
  forcePathStyle: true,
  requestChecksumCalculation: 'WHEN_REQUIRED',
  responseChecksumValidation: 'WHEN_REQUIRED',
})

/** @param {string} endpoint */
function parseEndpoint(endpoint) {
  if (/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)) return new URL(endpoint)
  const advice = 'AWS_ENDPOINT_URL, or endpoint_url in the profile, must start with https:// or http://.'
  throw new ChunkcryptError('STORE_FAILED', `The S3 endpoint is not a URL. ${advice}`)
}

/** @returns {Promise<{ client: S3Client, certificateAdvice?: string, defaults: S3Settings }>} */
export async function connectToS3() {
  const { S3Client } = await loadSdk()
  // This client only reads the environment and the profile.
  const { config } = new S3Client({})
  const { AWS_REGION, AWS_DEFAULT_REGION } = process.env
  const region = AWS_REGION || AWS_DEFAULT_REGION || (await config.region().catch(() => 'us-east-1'))
  const configured = await config.serviceConfiguredEndpoint?.()
  const endpoint = configured ? parseEndpoint(configured) : undefined
  const isSecure = endpoint?.protocol !== 'http:'
  const { secureContext, certificateAdvice } = isSecure ? await loadTrust() : {}

  const client = new S3Client({
    region,
    // The store's network policy does all retries.
    maxAttempts: 1,
    requestHandler: {
      // The SDK also fetches a role's credentials through this agent, from hosts other than the endpoint.
      httpsAgent: createHttpsAgent(secureContext),
      httpAgent: isSecure ? undefined : createHttpAgent(endpoint),
    },
    ...(endpoint ? COMPATIBLE_SERVER_CONFIG : { followRegionRedirects: true }),
  })
  // Where parts cannot grow, they must start larger. 10,000 parts of 32 MiB hold 312 GiB.
  const partSize = findService(endpoint?.hostname ?? '')?.requiresEqualParts ? 32 * MiB : undefined
  return { client, certificateAdvice, defaults: { maxBytesInFlight: 256 * MiB, partSize } }
}
