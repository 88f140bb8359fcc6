import { BIN, startProcess } from '../../support/cli.js'
import { waitUntil } from '../../support/common.js'
import { findOrInstall } from '../../support/conda.js'

const python = findOrInstall('python3', 'python')
const PTY_SCRIPT = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))'

/** Runs a shell command on a pty, where `cc` is the CLI. `answerPrompt` sends input once the output contains a prompt. */
export function startTerminal(cwd, line) {
  const script = `node=$1 bin=$2; cc() { "$node" "$bin" "$@"; }; stty cols 100; trap : INT; ${line}; echo "exit $?"; stty -a`
  const { child, done } = startProcess(python, ['-c', PTY_SCRIPT, 'sh', '-c', script, 'sh', process.execPath, BIN], {
    cwd,
    input: null,
  })
  let screen = ''
  let offset = 0
  child.stdout.on('data', (data) => (screen += data))
  return {
    screen: done.then(({ stdout }) => stdout),
    async answerPrompt(prompt, keystrokes) {
      await waitUntil(() => screen.includes(prompt, offset))
      offset = screen.indexOf(prompt, offset) + prompt.length
      child.stdin.write(keystrokes)
    },
  }
}
