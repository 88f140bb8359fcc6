// Prompts and exits on a pseudo-terminal that other programs share.
import fs from 'node:fs'
import t from 'tap'
import { decrypt, encrypt, password } from '../../lib/index.js'
import { createWorkspace, startProcess } from '../support/cli.js'
import { MINIMAL_ARGON2_COST, waitUntil } from '../support/common.js'
import { startTerminal } from './support/terminal.js'

t.setTimeout(300_000)
const { directory, path, key } = createWorkspace(t)
const KEYGEN_ARGS = ['-t', 'ed25519', '-a', '1', '-N', 'secret one', '-f', 'id']
await startProcess('ssh-keygen', KEYGEN_ARGS, { cwd: directory }).done
const readers = [key, fs.readFileSync(path('id.pub'), 'utf8'), password('secret two', MINIMAL_ARGON2_COST)]
fs.writeFileSync(path('a.ccr'), await encrypt('plaintext\n', { key: readers }))
fs.writeFileSync(path('other.ccr'), await encrypt('', { key: password('other', MINIMAL_ARGON2_COST) }))

const WAIT_FOR_ECHO_OFF = 'until stty -a < /dev/tty | grep -q -- "-echo "; do sleep 0.02; done'

/** Asserts that the command succeeded, displayed no password and left echo enabled. */
async function assertCleanScreen(t, session) {
  const screen = await session.screen
  t.match(screen, /exit 0.* icanon .* echo /s)
  t.notMatch(screen, 'secret')
}

t.test("an exit does not enable echo during another program's prompt", async (t) => {
  for (const input of ['a.ccr', 'other.ccr']) {
    // The key is supplied once ssh-keygen has disabled echo, and the passphrase once chunkcrypt has exited.
    const session = startTerminal(
      directory,
      `rm -f fifo; mkfifo fifo; (cc verify ${input} -k fifo; echo finished >&2) | ` +
        `(exec 3> fifo; (${WAIT_FOR_ECHO_OFF}; cat key >&3) & exec 3>&-; ssh-keygen -yf id; cat)`,
    )
    await session.answerPrompt('finished', 'secret one\r')
    t.match(await session.screen, 'ssh-ed25519')
    await assertCleanScreen(t, session)
  }
})

t.test('an exit does not restore the disabled echo of a prompt that has ended', async (t) => {
  const line =
    'rm -f fifo; mkfifo fifo; stty -echo; cc verify a.ccr -k fifo | (exec 3> fifo; stty echo < /dev/tty; cat key >&3; exec 3>&-; cat)'
  await assertCleanScreen(t, startTerminal(directory, line))
})

t.test('the prompts of a pipeline appear one at a time', async (t) => {
  const session = startTerminal(directory, 'cc decrypt a.ccr -k id -o - | cc encrypt -p -fo b.ccr')
  for (let count = 0; count < 3; count++) await session.answerPrompt('Password', 'secret one\r')
  await assertCleanScreen(t, session)
  t.notMatch(await session.screen, /: Password/)
  t.equal(String(await decrypt(fs.readFileSync(path('b.ccr')), { key: password('secret one') })), 'plaintext\n')
})

t.test('a prompt that overlaps with one of ssh displays neither password', async (t) => {
  const verify = `sh -c 'echo $$ > pid; exec "$@"' - "$node" "$bin" verify a.ccr -p >&2`
  const ssh = 'ssh-keygen -yf id >&2'
  const delay = (command) => `(cat fifo; ${command})`
  for (const [line, firstPrompt, secondPrompt] of [
    [`${verify} | ${delay(ssh)}`, 'Password: ', 'passphrase'],
    [`${delay(verify)} | ${ssh}`, 'passphrase', 'Password: '],
  ]) {
    const session = startTerminal(directory, line)
    await session.answerPrompt(firstPrompt, '')
    await fs.promises.writeFile(path('fifo'), '')
    await session.answerPrompt(secondPrompt, '')
    // Two readers of a terminal compete for each byte, so chunkcrypt is stopped until ssh has read its line.
    const pid = Number(fs.readFileSync(path('pid'), 'utf8'))
    process.kill(pid, 'SIGSTOP')
    await waitUntil(() => fs.readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') T '))
    await session.answerPrompt('', 'secret one\r')
    await session.answerPrompt('ssh-ed25519', '')
    process.kill(pid, 'SIGCONT')
    // ssh enables echo again only if it was the first to disable it, and chunkcrypt then repeats its prompt.
    await session.answerPrompt(firstPrompt === 'passphrase' ? 'Password: ' : '', 'secret two\r')
    await assertCleanScreen(t, session)
  }
})

t.test('a prompt disables echo again when another program enables it', async (t) => {
  const session = startTerminal(
    directory,
    `cc verify a.ccr -p | (${WAIT_FOR_ECHO_OFF}; cat fifo; stty echo < /dev/tty; cat)`,
  )
  await session.answerPrompt('Password: ', '')
  await fs.promises.writeFile(path('fifo'), '')
  await session.answerPrompt('Password: ', 'secret two\r')
  await assertCleanScreen(t, session)
})

t.test("the terminal's own editing keys work, whatever TERM is", async (t) => {
  for (const term of ['dumb', 'xterm']) {
    const session = startTerminal(directory, `export TERM=${term}; stty erase '#'; cc verify a.ccr -p`)
    await session.answerPrompt('Password: ', 'junk\x15secret junk\x17twx#o\r')
    await assertCleanScreen(t, session)
  }
})

t.test('a prompt works without stty', async (t) => {
  const session = startTerminal(directory, '(export TERM=dumb PATH=/nonexistent; cc verify a.ccr -p)')
  await session.answerPrompt('Password: ', 'secret twx\x7fo\r')
  await assertCleanScreen(t, session)
})

t.test('input that was typed before the prompt is discarded', async (t) => {
  const session = startTerminal(directory, 'echo ready; read line; cc verify a.ccr -p')
  await session.answerPrompt('ready', '\rearly\rpartial')
  await session.answerPrompt('Password: ', 'secret two\r')
  await assertCleanScreen(t, session)
})

t.test('Ctrl-Z restores echo, and the resumed job prompts again', async (t) => {
  const session = startTerminal(
    directory,
    'set -m; cc() { exec "$node" "$bin" "$@"; }; (cc verify a.ccr -p); stty -a; echo stopped; fg',
  )
  await session.answerPrompt('Password: ', 'junk\x1a')
  await session.answerPrompt('Password: ', 'secret two\r')
  t.match(await session.screen, / echo .*stopped/s)
  await assertCleanScreen(t, session)
})

t.test("a key's passphrase may be entered three times", async (t) => {
  for (const [lastAnswer, expected] of [
    ['secret one', /OK.*exit 0/s],
    ['no', /passphrase.*exit 3/s],
  ]) {
    const session = startTerminal(directory, 'cc verify a.ccr a.ccr -k id')
    for (const answer of ['no', 'no', lastAnswer]) await session.answerPrompt('"id": ', `${answer}\r`)
    t.match(await session.screen, expected)
  }
})

t.test('a line that the terminal truncates is rejected', async (t) => {
  const session = startTerminal(directory, 'cc encrypt key -p')
  await session.answerPrompt('Password: ', `${'x'.repeat(5000)}\r`)
  t.match(await session.screen, /truncates.*exit 2/s)
})

t.test('the prompt lock is removed after Ctrl-C, and is optional', async (t) => {
  fs.mkdirSync(path('tmp'))
  const interrupted = startTerminal(directory, 'export TMPDIR=tmp; cc verify a.ccr -p')
  await waitUntil(() => fs.readdirSync(path('tmp')).length > 0)
  await interrupted.answerPrompt('Password: ', '\x03')
  t.match(await interrupted.screen, /exit 130.* echo /s)
  t.same(fs.readdirSync(path('tmp')), [])
  const session = startTerminal(directory, 'export TMPDIR=missing; cc verify a.ccr -p')
  await session.answerPrompt('Password: ', 'secret two\r')
  await assertCleanScreen(t, session)
})

t.test('an uncaught exception is displayed once', async (t) => {
  fs.writeFileSync(path('throw.cjs'), 'process.once("beforeExit", () => { throw new Error("un" + "caught") })')
  const { screen } = startTerminal(directory, 'export NODE_OPTIONS="-r ./throw.cjs"; cc verify a.ccr -k key')
  t.equal((await screen).match(/Error: uncaught/g)?.length, 1)
})
