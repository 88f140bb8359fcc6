import t from 'tap'
import { testAbandonedObjects } from './abandoned-suite.js'

testAbandonedObjects(t, ['put', 'open', 'storeBody'])
