import { testPipes } from './pipe-cases.js'

testPipes('blocking', 0)
