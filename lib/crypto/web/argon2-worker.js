import { argon2id } from 'hash-wasm'
import { getErrorMessage } from '../../errors.js'

globalThis.onmessage = (/** @type {MessageEvent} */ { data: input }) =>
  argon2id(/** @type {import('./libraries.js').Argon2Input} */ (input))
    .then(
      (secret) => postMessage({ secret }, { transfer: [secret.buffer] }),
      (error) => postMessage({ failure: getErrorMessage(error) }),
    )
    .finally(() => input.password.fill(0))
