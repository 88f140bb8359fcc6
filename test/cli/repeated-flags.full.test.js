// Generated from commander's option lists: no flag of any command lets a second value replace the first.

import t from 'tap'
import { createWorkspace } from '../support/cli.js'
import { loadCommands } from './support/commands.js'

t.setTimeout(900_000)
t.jobs = 2

/** Two valid values for each placeholder whose parser rejects arbitrary text. */
const VALUES_BY_PLACEHOLDER = {
  n: ['1', '2'],
  size: ['1k', '2k'],
  duration: ['1s', '2s'],
  'start-end': ['0-1', '0-'],
}
const getValues = ({ argChoices, flags }) =>
  argChoices ?? VALUES_BY_PLACEHOLDER[/<(.*)>/.exec(flags)[1]] ?? ['first', 'second']

for (const [name, { options }] of await loadCommands()) {
  t.test(name, async (t) => {
    const { run } = createWorkspace(t)
    const acceptedArgs = []
    for (const option of options) {
      const { long, short = long } = option
      if (!option.required) {
        const negation = `--no-${option.name()}`
        if (!option.negate) acceptedArgs.push(long, short)
        if (!options.some((other) => other.long === negation)) continue
        t.match(await run([name, long, negation]), { code: 2, stderr: `${negation} cannot be used with ${long}` })
        continue
      }
      const [first, second] = getValues(option)
      const value = option.parseArg?.(first)
      if (Array.isArray(value)) {
        t.same(option.parseArg(second, value), [first, second], `${long} accumulates`)
        acceptedArgs.push(long, first, short, second)
        continue
      }
      acceptedArgs.push(long, first, short, first)
      const { code, stderr } = await run([name, short, first, `${long}=${second}`, '--unknown'])
      t.match({ code, stderr }, { code: 2, stderr: new RegExp(`${long}\\)? takes one value`) }, long)
      t.notMatch(stderr, /first|second/, 'the values are not printed')
    }
    // Commander reports these errors only after it has parsed every flag, and before the command runs.
    const { code, stderr } = await run([name, ...acceptedArgs, '--unknown'])
    t.match({ code, stderr }, { code: 2, stderr: /^error: (unknown option '--unknown'|option .* cannot be used with)/ })
  })
}
