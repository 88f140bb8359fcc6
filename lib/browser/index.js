import { loadOnDemand } from '../crypto/web/on-demand.js'
import { createFrameOpener as createSharedFrameOpener } from '../container/frame-opener.js'
import { createVault as createSharedVault } from '../vault/vault.js'

export { ChunkcryptError } from '../errors.js'
export { keyService } from '../keys/key-service.js'
export { parseKey } from '../keys/parse.js'
export { password } from '../keys/password.js'
export { generateKey, generateKeyPair, secretKey } from '../keys/random-keys.js'
export { httpStore } from '../stores/http.js'
export { decrypt, encrypt, inspect, open } from './blobs.js'
export { keepWorkerAlive, shareKeys } from './share-keys.js'
export { createDecryptStream, createEncryptStream } from './streams.js'

loadOnDemand()

/** @type {(options: import('./types.js').VaultOptions) => Vault} */
export const createVault = /** @type {any} */ (createSharedVault)

/**
 * Opens frames one at a time, in any order.
 * @type {(header: Uint8Array | ArrayBuffer, options: ReadOptions) => Promise<import('./types.js').FrameOpener>}
 */
export const createFrameOpener = /** @type {any} */ (createSharedFrameOpener)

/** @typedef {import('../keys/key.js').Key} Key */
/** @typedef {import('../keys/parse.js').KeyOption} KeyOption */
/** @typedef {import('../stores/contract.js').Store} Store */
/** @typedef {import('./types.js').Metadata} Metadata */
/** @typedef {import('./types.js').ReadOptions} ReadOptions */
/** @typedef {import('./types.js').WriteOptions} WriteOptions */
/** @typedef {import('./types.js').EncryptedFile} EncryptedFile */
/** @typedef {import('./types.js').Vault} Vault */
