import t from 'tap'
import {
  selectAllFaults,
  testFullDisks,
  testKilledRecoveries,
  testKilledRekeys,
} from '../support/rekey/crash-sweeps.js'

t.setTimeout(600_000)
for (const sweep of [testKilledRekeys, testKilledRecoveries, testFullDisks]) sweep(t, selectAllFaults)
