import t from 'tap'
import { runCli } from '../support/cli.js'
import { testRecovery } from '../support/rekey/recovery.js'
import { OLD_KEY } from '../support/rekey/setup.js'

t.setTimeout(600_000)
const decrypt = async (path, ...flags) =>
  (await runCli(['decrypt', path, '-o', '-', ...flags], { env: { CHUNKCRYPT_KEY: OLD_KEY } })).bytes

testRecovery(t, {
  'the CLI': async ({ path, plain }) => plain.equals(await decrypt(path)),
  'the CLI, for a range': async ({ path, plain }) =>
    plain.subarray(5, 10).equals(await decrypt(path, '--range', '5-9')),
})
