// Presses Tab in the real shells, and checks the command line that results.
import fs from 'node:fs'
import t from 'tap'
import { createWorkspace } from '../support/cli.js'
import { startTerminal } from './support/terminal.js'

t.setTimeout(300_000)
const { run, directory, path } = createWorkspace(t)
fs.mkdirSync(path('output'))
for (const name of ['my file.ccr', 'outline.txt']) fs.writeFileSync(path(name), '')
fs.writeFileSync(path('output/chunkcrypt'), `#!/bin/sh\nIFS='|'; echo "<$*>"\n`, { mode: 0o755 })

const CASES = [
  ['enc\t--ciph\tsec\t', 'encrypt|--cipher|secretbox'],
  ['encrypt --cipher=sec\t', 'encrypt|--cipher|secretbox'],
  ['encrypt --recip\tke\t', 'encrypt|--recipient|key'],
  ['decrypt -k key -k ke\tmy\t', 'decrypt|-k|key|-k|key|my file.ccr'],
  ['decrypt --recip\t', 'decrypt|--recip'],
  ['verify --threads outl\t', 'verify|--threads|outl'],
  ['extract a -C out\t', 'extract|a|-C|output'],
  ['completion fi\t', 'completion|fish'],
  ['--vers\t', '--version'],
]

const SHELLS = [
  ['bash', 'bash --norc -i', 'source ./script'],
  ['zsh', 'zsh -f -i', 'autoload compinit; compinit -uD; source ./script'],
  ['zsh', 'zsh -f -i', 'cp script output/_chunkcrypt; fpath=($PWD/output $fpath); autoload compinit; compinit -uD'],
  ['fish', 'fish --no-config -i', 'source ./script'],
]

for (const [shell, command, setup] of SHELLS) {
  t.test(`${shell}: ${setup}`, async (t) => {
    fs.writeFileSync(path('script'), (await run(['completion', shell])).stdout)
    const session = startTerminal(directory, `HOME=$PWD TERM=dumb PATH=$PWD/output:$PATH ${command}`)
    await session.answerPrompt('', `${setup}; chunkcrypt ready\r`)
    await session.answerPrompt('<ready>\r\n', '')
    for (const [keystrokes] of CASES) {
      await session.answerPrompt('', `chunkcrypt ${keystrokes}\r`)
      await session.answerPrompt('>\r\n', '')
    }
    await session.answerPrompt('', 'exit\r')
    const lines = (await session.screen).match(/(?<=<)[^<\n]*(?=>\r\n)/g).slice(1)
    // The shells differ in whether they insert "=" after a flag, and keep "/" after a directory.
    t.same(
      lines.map((line) => line.replace('=', '|').replace(/\/$/, '')),
      CASES.map(([, expected]) => expected),
    )
  })
}
