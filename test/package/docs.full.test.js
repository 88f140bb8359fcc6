import t from 'tap'
import { MANUAL, testSamples } from '../support/doc-samples.js'

testSamples(t, MANUAL)
