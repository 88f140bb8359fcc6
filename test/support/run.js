// `npm test`: everything that needs only Node.
import { reportTotals, runFiles, listTestFiles } from './suite.js'

reportTotals(await runFiles(listTestFiles({ full: false })))
