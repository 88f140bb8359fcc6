import t from 'tap'
import { testKilledMoves, testKilledRotations, createFaultSampler } from '../support/rekey/crash-sweeps.js'

t.setTimeout(300_000)
testKilledMoves(t, createFaultSampler(3))
testKilledRotations(t, createFaultSampler(1))
