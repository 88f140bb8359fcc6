import t from 'tap'
import { selectAllFaults, testKilledMoves, testKilledRotations } from '../support/rekey/crash-sweeps.js'

t.setTimeout(600_000)
for (const sweep of [testKilledMoves, testKilledRotations]) sweep(t, selectAllFaults)
