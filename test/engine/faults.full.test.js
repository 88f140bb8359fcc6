import t from 'tap'
import { MiB } from '../support/common.js'
import { testFaults } from './fault-sweep.js'

t.setTimeout(300_000)
testFaults({ size: 3 * MiB + 5 })
