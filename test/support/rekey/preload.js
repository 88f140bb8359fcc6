// For `node --import`. FAULT is JSON: the step's number or name `at`, whether to `tear` its write first, and whether to
// `pause` there until stdin ends instead of being killed. The step's name is written to stdout.

import { once } from 'node:events'
import { writeSync } from 'node:fs'
import { interceptDisk } from './faults.js'

const { at, tear, pause } = JSON.parse(process.env.FAULT)
let stepCount = 0
let isInjected = false

interceptDisk(async ({ name, length, run }) => {
  if (isInjected || (stepCount++ !== at && name !== at)) return run()
  isInjected = true
  if (tear) await run(length >> 1)
  writeSync(1, `${name}\n`)
  if (!pause) process.kill(process.pid, 'SIGKILL')
  await once(process.stdin.resume(), 'end')
  return run()
})
