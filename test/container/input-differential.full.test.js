import t from 'tap'
import { testAgainstPipeline } from '../support/inputs/differential.js'

testAgainstPipeline(t, 400)
