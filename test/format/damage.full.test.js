import t from 'tap'
import { CIPHERS } from '../support/common.js'
import { createDamageChecks } from '../support/damage-sweep.js'

// Tens of thousands of errors are expected, and their stack traces are unused.
Error.stackTraceLimit = 0

for (const cipher of CIPHERS) {
  t.test(`${cipher}: every bit flipped, and truncation at every length`, async (t) => {
    const checks = await createDamageChecks(cipher)
    for (const check of checks) await check()
    t.ok(checks.length > 9 * 552, `${checks.length} damaged containers were rejected`)
  })
}
