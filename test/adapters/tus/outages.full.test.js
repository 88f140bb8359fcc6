import t from 'tap'
import { failEachCall } from './outages.js'

t.setTimeout(300_000)
t.test('a failure of any one call to the store costs only a retry', (t) => failEachCall(t, { step: 1 }))
