import { constants } from 'node:fs'
import { testPipes } from './pipe-cases.js'

testPipes('non-blocking', constants.O_NONBLOCK)
