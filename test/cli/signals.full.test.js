import fs from 'node:fs'
import t from 'tap'
import { decrypt } from '../../lib/index.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'

t.setTimeout(300_000)
const DISK_STEPS_URL = new URL('../support/disk-steps.js', import.meta.url).href
const listNames = (directory) => fs.readdirSync(directory).sort()

for (const signal of ['SIGINT', 'SIGKILL']) {
  t.test(`${signal} at every step`, async (t) => {
    const { directory, key, path, run } = createWorkspace(t)
    const data = createSeededBytes(MiB)
    fs.writeFileSync(path('a'), data)
    const expectedNames = ['a', 'a.ccr', 'key']
    for (let step = 1; ; step++) {
      fs.writeFileSync(path('a.ccr'), 'old')
      const env = { SIGNAL_AT_STEP: `${signal}:${step}`, CHUNKCRYPT_KEY: key.export() }
      const result = await run(['encrypt', 'a', '-f'], { node: ['--import', DISK_STEPS_URL], env })
      const output = fs.readFileSync(path('a.ccr'))
      if (String(output) !== 'old') assertSameBytes(t, await decrypt(output, { key }), data)
      if (result.code === 0) return t.ok(step > 10)
      t.equal(result.signal, signal)
      t.same(
        listNames(directory).filter((name) => signal === 'SIGINT' || !name.startsWith('.chunkcrypt-')),
        expectedNames,
      )
    }
  })
}
