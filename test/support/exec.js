// Commands for the tests of `--exec`.

import { MiB } from './common.js'

export const buildExecArgs = (flags, script, ...args) => [
  'encrypt',
  '--exec',
  ...flags,
  '--',
  process.execPath,
  '-e',
  script,
  '--',
  ...args,
]
export const FILE_OUTPUT_FLAGS = ['-k', 'key', '-o', 'out']
export const WRITE_SCRIPT_PREFIX = `process.stdout.write(Buffer.alloc(${3 * MiB}, 7)`

/** Like `gunzip | psql -1`, this command commits its input at EOF and ignores SIGTERM. */
export const COMMIT_ON_EOF_COMMAND = [
  'bash',
  '-c',
  'trap "" TERM; : > started; cat | (cat > pending; mv pending committed)',
]
