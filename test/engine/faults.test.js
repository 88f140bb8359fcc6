import { MiB } from '../support/common.js'
import { testFaults } from './fault-sweep.js'

testFaults({ size: 100_000 })
// This size reaches the loop between descriptors. faults.full.test.js runs every case of it.
testFaults({ size: MiB + 600_000, every: 4 })
