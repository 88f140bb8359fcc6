// Rekeys a path. If the options have `call`, it calls that method of a vault on the file's directory instead.

import { dirname } from 'node:path'
import { rekey } from '../../../lib/container/rekey.js'
import { fileStore } from '../../../lib/stores/file.js'
import { createVault } from '../../../lib/vault/vault.js'

const path = process.argv[2]
const { call, ...options } = JSON.parse(process.env.REKEY)
if (call) await createVault({ store: fileStore(dirname(path)), ...options })[call[0]](...call.slice(1))
else await rekey(path, options)
