import fs from 'node:fs'
import t from 'tap'
import { decrypt, encrypt, password } from '../../lib/index.js'
import { createWorkspace } from '../support/cli.js'
import { MiB, createSeededBytes, assertSameBytes } from '../support/common.js'
import { startTerminal } from './support/terminal.js'

t.setTimeout(300_000)

t.test('a password is prompted for twice without echo, while standard input carries data', async (t) => {
  const { directory, path } = createWorkspace(t)
  const data = createSeededBytes(MiB)
  fs.writeFileSync(path('a'), data)
  const encryptSession = startTerminal(directory, 'cat a | cc encrypt -p -o a.ccr')
  await encryptSession.answerPrompt('Password: ', 'sesamx\x7fé\r')
  await encryptSession.answerPrompt('Password again: ', 'sesamé\r')
  t.match(await encryptSession.screen, /Encrypted standard input to a.ccr: 1.0 MiB in [\d.]+ s \(.*iB\/s\)\s+exit 0/)
  t.notMatch(await encryptSession.screen, 'sesam')
  assertSameBytes(t, await decrypt(fs.readFileSync(path('a.ccr')), { key: password('sesamé') }), data)

  const decryptSession = startTerminal(directory, 'cat a.ccr | cc decrypt -p | cmp - a')
  await decryptSession.answerPrompt('Password: ', 'sesamé\r')
  t.match(await decryptSession.screen, 'exit 0')
  t.notMatch(await decryptSession.screen, 'again')
})

t.test('a failed prompt writes nothing, and restores echo', async (t) => {
  const { directory } = createWorkspace(t)
  for (const [keystrokes, expected] of [
    ['one\rtwo\r', /differ.*exit 2/s],
    ['\r', /empty.*exit 2/s],
    ['\x04', /exit 2/],
    ['on\x03', /exit 130/],
  ]) {
    const session = startTerminal(directory, 'cc encrypt key -p')
    await session.answerPrompt('Password: ', keystrokes)
    t.match(await session.screen, expected)
    t.match(await session.screen, / echo /)
    t.same(fs.readdirSync(directory), ['key'])
  }
})

t.test('the progress bar shows the rate and remaining time, unless -q is set', async (t) => {
  const { directory, path } = createWorkspace(t)
  fs.writeFileSync(path('a'), '')
  fs.truncateSync(path('a'), 256 * MiB)
  const throttledCommand = 'cc encrypt a -k key -o - $flag | (dd bs=1k count=2000 2>&1; sleep 1; cat) > /dev/null'
  t.match(
    await startTerminal(directory, throttledCommand).screen,
    /a \[[#-]+\] +\d+% +[\d.]+ .iB\/s +\d.* left.*Encrypted a/s,
  )
  t.match(await startTerminal(directory, `flag=-q; ${throttledCommand}`).screen, /^exit 0/)
})

t.test('ciphertext and control characters are not written to a terminal', async (t) => {
  const { directory, key, path } = createWorkspace(t)
  fs.writeFileSync(path('text.ccr'), await encrypt('plain wörds\n', { key }))
  fs.writeFileSync(path('escape.ccr'), await encrypt('\x1b]0;title\x07', { key }))
  for (const line of [
    'echo x | cc encrypt -k key',
    'cc encrypt key -k key -f -o -',
    'cc encrypt key -k key -o /dev/tty',
  ]) {
    t.match(await startTerminal(directory, line).screen, /^chunkcrypt: .*not written to a terminal.*exit 2/s)
  }
  t.match(await startTerminal(directory, 'cc decrypt -k key text.ccr -o -').screen, /plain wörds.*exit 0/s)
  t.match(
    await startTerminal(directory, 'cc decrypt -k key escape.ccr -o -').screen,
    /^chunkcrypt: .*not plain text.*exit 2/s,
  )
  t.match(await startTerminal(directory, 'cc decrypt -k key').screen, /No input.*exit 2/s)
})

t.test('a password that is not UTF-8 is rejected at the prompt', async (t) => {
  const { directory } = createWorkspace(t)
  for (const line of ['cc encrypt key -p', 'cc encrypt key -k key -o - | cat > a; cc rekey a -k key --add-password']) {
    const session = startTerminal(directory, line)
    await session.answerPrompt('assword: ', Buffer.from('\xf0\xee\xec\xe0\xf8\xea\xe0\r'.repeat(2), 'latin1'))
    t.match(await session.screen, /not valid UTF-8.*exit 2/s)
  }
  t.same(fs.readdirSync(directory).sort(), ['a', 'key'])
})

t.test('a command after --exec can prompt on the terminal, and Ctrl-C terminates it', async (t) => {
  const { directory, path, key } = createWorkspace(t)
  const line = `cc encrypt --exec -k key -fo out -- sh -c 'printf "Who? " > /dev/tty; head -n 1 /dev/tty | cat'`
  for (const [keystrokes, expected] of [
    ['me\r', /exit 0/],
    ['\x03', /exit 130/],
  ]) {
    const session = startTerminal(directory, line)
    await session.answerPrompt('Who? ', keystrokes)
    t.match(await session.screen, expected)
    t.equal(String(await decrypt(fs.readFileSync(path('out')), { key })), 'me\n')
  }
})

t.test('a tree operation shows a file count, and clears that line before an error', async (t) => {
  const { directory, path, key } = createWorkspace(t)
  fs.mkdirSync(path('data'))
  fs.writeFileSync(path('data/a.ccr'), await encrypt('', { key }))
  // Key derivation takes long enough for the progress line to appear.
  fs.writeFileSync(path('data/b.ccr'), await encrypt('', { key: password('other', { passes: 6 }) }))
  const { screen } = startTerminal(directory, 'export CHUNKCRYPT_PASSWORD=word; cc verify -R data')
  // eslint-disable-next-line no-control-regex
  t.match(await screen, /\rdata {2}1 files?\b.*\r\x1b\[Kchunkcrypt: data\/b.ccr.*2 failed.*exit 3/s)
})

t.test('a successful check prints its totals on a terminal, even through a pipe', async (t) => {
  const { directory, path, key } = createWorkspace(t)
  fs.mkdirSync(path('data'))
  fs.writeFileSync(path('data/a.ccr'), await encrypt('text', { key }))
  const { screen } = startTerminal(directory, 'cc verify -R data -k key | cat')
  t.match(await screen, /1 verified \(4 B\), 0 left out, 0 failed\s+exit 0/)
})
