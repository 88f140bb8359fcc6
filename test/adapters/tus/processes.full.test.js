import t from 'tap'
import { fileStore } from '../../../lib/stores/file.js'
import { createTempDirectory } from '../../support/common.js'
import { defineProcessTests } from './processes.js'

t.setTimeout(1_800_000)
const name = createTempDirectory(t)
defineProcessTests(t, { store: fileStore(name), storeConfig: { kind: 'file', name, env: {} } })
