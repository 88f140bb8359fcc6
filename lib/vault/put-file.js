// The write of an import: a vault's put, from any input of `encryptFile`. It needs Node, unlike the rest of vault/.

import { withInput, withSource } from '../container/inputs.js'
import { transfer } from '../container/transfer.js'
import { createPreamble } from '../format/header.js'
import { traceOperation } from './activity.js'
import { ObjectCall } from './object-call.js'
import { commitContainer } from './put.js'

/** @import { Input } from '../container/inputs.js' */
/** @import { Progress } from '../container/transfer.js' */
/** @import { MetadataInput } from '../format/metadata.js' */
/** @import { SealJob } from './put.js' */
/** @import { VaultState } from './state.js' */
/** @import { ObjectOptions, StoredFile } from './vault.js' */

/**
 * @typedef {object} PutFileOptions
 * @property {MetadataInput} [metadata]
 * @property {SealJob['condition']} [condition] The store's precondition.
 * @property {Uint8Array} [salt] The container's 32 bytes of salt. They must be unique, because the ETag derives from them.
 * @property {SealJob['reservedFields']} [reservedFields]
 * @property {(progress: Progress) => void} [onProgress]
 * @property {SealJob['beforePublish']} [beforePublish]
 */

const OPTIONS = ['condition', 'salt', 'reservedFields', 'onProgress', 'beforePublish']

/**
 * @param {VaultState} vault
 * @param {string} id
 * @param {Input} input
 * @param {ObjectOptions & PutFileOptions} options
 * @returns {Promise<StoredFile>}
 */
export function putFile(vault, id, input, options) {
  return traceOperation(vault, { operation: 'put', id }, () => writeFile(vault, id, input, options))
}

/** @type {typeof putFile} */
function writeFile(vault, id, input, options) {
  return withInput(input, { container: false }, async (acquiredInput) => {
    const call = new ObjectCall(vault, id, options, OPTIONS)
    const { condition = {}, salt, reservedFields, onProgress, beforePublish } = options
    const settings = await call.resolveWriteSettings(options.metadata)
    try {
      const preamble = createPreamble({ ...settings, bound: settings.context !== undefined })
      if (salt) preamble.set(salt, preamble.length - salt.length)
      return await withSource(acquiredInput, { container: false }, (source) =>
        commitContainer(call, {
          settings: { ...settings, preamble, release() {} },
          condition,
          plaintextSize: source.size ?? source.sizeHint,
          reservedFields,
          beforePublish,
          seal: ({ signal, ...steps }) => transfer({ ...steps, source, settings: { ...settings, signal }, onProgress }),
        }),
      )
    } finally {
      settings.release()
    }
  })
}
