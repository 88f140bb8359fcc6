// Loaded now, although only a large file needs it: Node never retries an `import()` that failed for lack of descriptors.
import './engine/descriptor-job.js'

export * from './files.js'
export { createFrameOpener } from './container/frame-opener.js'
export { decrypt, encrypt } from './container/in-memory.js'
export { createDecryptStream, createEncryptStream } from './container/streams.js'
export { keyService } from './keys/key-service.js'
export { nativeStatus } from './native/status.js'
export { rekey } from './container/rekey.js'
export { createVault } from './vault/vault.js'

/** @typedef {import('./keys/key.js').Key} Key */
/** @typedef {import('./keys/parse.js').KeyOption} KeyOption */
/** @typedef {import('./format/metadata.js').Metadata} Metadata */
/** @typedef {import('./container/options.js').Pool} Pool */
/** @typedef {import('./container/options.js').ReadOptions} ReadOptions */
/** @typedef {import('./container/options.js').WriteOptions} WriteOptions */
/** @typedef {import('./container/encrypted-file.js').EncryptedFile} EncryptedFile */
/** @typedef {import('./vault/vault.js').Vault} Vault */
/** @typedef {import('./vault/vault.js').StoredFile} StoredFile */
/** @typedef {import('./container/rekey.js').RekeyOptions} RekeyOptions */
/** @typedef {import('./vault/rekey.js').RotationReport} RotationReport */
/** @typedef {import('./stores/contract.js').Store} Store */
