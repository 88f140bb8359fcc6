import t from 'tap'
import { parseKeys } from '../../lib/keys/parse.js'
import { readKeyFixture } from '../support/fixtures.js'

const [READER, OTHER_SSH, OTHER_AGE] = ['ssh.pub', 'ssh-locked.pub', 'age.pub'].map((name) =>
  readKeyFixture(`foreign-keys/${name}`),
)
const exportKeys = (text) => parseKeys(text, 'The file').map((key) => key.export())
const EXPECTED = exportKeys(READER)

t.test('only LF ends a line, so a key in a comment is not a reader', async (t) => {
  for (const separator of ['\r', '\u2028', '\u2029', '\x85', '\v', '\f']) {
    for (const other of [OTHER_SSH, OTHER_AGE]) {
      t.same(exportKeys(`# note${separator}${other}\n${READER}\n`), EXPECTED, encodeURI(separator))
      t.throws(() => exportKeys(`${READER}${separator}${other}\n`), /several keys on one line/)
    }
    t.same(exportKeys(`${READER} first${separator}second\r\n`), EXPECTED)
  }
  for (const other of [OTHER_SSH, OTHER_AGE]) {
    t.throws(() => exportKeys(`${OTHER_AGE} # note\r${other}\n`), /several keys on one line/)
    t.throws(() => exportKeys(`# note\r${other}\r`), /only comments.*line endings/)
  }
})

t.test('a private key in a comment is an error', async (t) => {
  const privateKey = readKeyFixture('foreign-keys/ssh-zero').replaceAll('\n', ' ')
  for (const line of [READER, `${OTHER_AGE} #`]) t.throws(() => exportKeys(`${line} ${privateKey}`), /several keys/)
})

t.test('a line that sshd rejects is an error that names the line', async (t) => {
  for (const [options, reason] of [
    ['expiry-time="20200101"', /expired at 2020-01-01/],
    ['restrict,EXPIRY-TIME="202001011230Z",pty', /expired at 2020-01-01T12:30:00Z/],
    ['expiry-time="29990101",expiry-time="20200101000000UTC"', /expired/],
    ['command="a,\\"b",expiry-time="20200101"', /expired/],
    ['expiry-time="29991301"', /invalid expiry-time/],
    ['expiry-time=29990101', /invalid expiry-time/],
    ['expiry-time="soon"', /invalid expiry-time/],
    ['no-pty,cert-authority', /certificate authority/],
    ['principals="alice"', /certificate authority/],
    ['@revoked', /revoked/],
    ['DISABLED', /not an option/],
    ['//', /not an option/],
    ['host.example', /not an option/],
  ]) {
    const message = new RegExp(`line 2, .*${reason.source}`)
    t.throws(() => exportKeys(`${READER}\n${options} ${OTHER_SSH}`), { code: 'INVALID_KEY', message }, options)
  }
})

t.test('session options and a future expiry-time are accepted', async (t) => {
  for (const options of [
    'expiry-time="29990101"',
    'restrict,X11-forwarding,no-touch-required,permitopen="localhost:80"',
    'command="echo ,cert-authority,expiry-time=\\"20200101\\""',
  ]) {
    t.same(exportKeys(`${options} ${READER}`), EXPECTED, options)
  }
})

t.test('expiry-time is local time unless it ends in Z', async (t) => {
  const timeZone = process.env.TZ
  t.teardown(() => (timeZone === undefined ? delete process.env.TZ : (process.env.TZ = timeZone)))
  process.env.TZ = 'Asia/Tokyo'
  const inOneHour = new Date(Date.now() + 3_600_000).toISOString().replace(/\D/g, '').slice(0, 14)
  t.same(exportKeys(`expiry-time="${inOneHour}Z" ${READER}`), EXPECTED)
  t.throws(() => exportKeys(`expiry-time="${inOneHour}" ${READER}`), /expired/)
})
