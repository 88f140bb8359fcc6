import { join } from 'node:path'
import t from 'tap'
import { startProcess } from '../support/cli.js'
import { createTempDirectory } from '../support/common.js'

const SERVER = join(import.meta.dirname, '../support/inputs/disconnecting-server.js')

t.test('a put from a transform whose request disconnects is collected, and the process survives', async (t) => {
  const { code, stdout, stderr } = await startProcess(process.execPath, ['--expose-gc', SERVER, createTempDirectory(t)])
    .done
  t.same({ code, stdout, stderr }, { code: 0, stdout: 'the old object\n', stderr: '' })
})
