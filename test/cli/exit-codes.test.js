import t from 'tap'
import { combineExitCodes } from '../../lib/cli/failures.js'

/** The first exit code, the second one, and the worst of the two. */
const CASES = [
  [0, 0, 0],
  [0, 5, 5],
  [5, 0, 5],
  [1, 0, 1],
  [1, 5, 1],
  [5, 4, 4],
  [3, 1, 3],
]

t.test('exit code 5 never hides another failure of the same command', async (t) => {
  for (const [first, second, expected] of CASES) t.equal(combineExitCodes(first, second), expected)
})
