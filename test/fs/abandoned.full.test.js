import t from 'tap'
import { testAbandonedObjects } from './abandoned-suite.js'

t.setTimeout(600_000)
testAbandonedObjects(t, ['encryptFile', 'decryptFile', 'writer', 'openStream', 'vaultOpen', 'vaultStream', 'listing'])
testAbandonedObjects(t, ['packing', 'archiveListing', 'extraction'])
