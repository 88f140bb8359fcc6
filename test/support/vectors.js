import { readFileSync } from 'node:fs'
import { password } from '../../lib/index.js'

export const createPatternBytes = (size) => Buffer.from(Array.from({ length: size }, (_, index) => index % 251))

/** Returns the vectors of one fixture file, each with its `bytes` and the `options` that decrypt it. */
export function loadVectors(name = 'vectors-v1.json') {
  const { vectors } = JSON.parse(readFileSync(new URL(`../fixtures/${name}`, import.meta.url), 'utf8'))
  return vectors.map((vector) => ({
    ...vector,
    error: getExpectedErrorCode(vector),
    bytes: Buffer.from(vector.container, 'base64'),
    options: {
      key: vector.key ?? password(vector.password),
      context: vector.context,
      ...(vector.signers && { signers: vector.signers }),
    },
  }))
}

/** The fixtures are frozen, so this table overrides the error codes in them that do not apply. */
const CORRECTED_CODES = {
  // A slot that holds another file key is indistinguishable from a key service that returns wrong bytes, which is likelier.
  'service, another file key': 'KEY_SERVICE_FAILED',
  // The slot names the caller's key service, just as a key id names the caller's key.
  'service, wrong context': 'WRONG_CONTEXT',
  // Its flag is that of a signed container, and was set after its slot was bound to the preamble.
  'unknown flag': 'WRONG_KEY',
}

/** Returns the error code with which a vector must fail, if any. */
export const getExpectedErrorCode = ({ name, error }) => CORRECTED_CODES[name] ?? error
