import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'

const CHILD = fileURLToPath(new URL('abandoned-child.js', import.meta.url))

/** Adds a test for each of the named scenarios of abandoned-child.js. */
export function testAbandonedObjects(t, scenarios) {
  for (const scenario of scenarios) {
    t.test(`garbage collection releases an abandoned ${scenario}, and the process continues`, async (t) => {
      const args = ['--expose-gc', CHILD, scenario, fs.realpathSync(createTempDirectory(t))]
      const { code, stdout, stderr } = await startProcess(process.execPath, args, { timeout: 120_000 }).done
      t.same({ code, stderr, resourceCount: stdout.trim() }, { code: 0, stderr: '', resourceCount: '0' })
    })
  }
}
