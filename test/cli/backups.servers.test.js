// Runs the samples of docs/backups.md in order, against SeaweedFS, Ceph and PostgreSQL.
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { delimiter, dirname, join } from 'node:path'
import t from 'tap'
import { packFolders } from '../../lib/archive/index.js'
import { encryptFile, readKeyFile } from '../../lib/index.js'
import { snapshotTree, writeFileTree } from '../support/backups.js'
import { createBucketPrefix } from '../support/bucket.js'
import { startProcess, SILENT_SUCCESS } from '../support/cli.js'
import { flipBit, createSeededBytes, MiB } from '../support/common.js'
import { findOrInstall } from '../support/conda.js'
import { createSampleProject, extractSamples, parseExpectedOutput } from '../support/doc-samples.js'
import { startServers } from '../support/servers.js'

t.setTimeout(600_000)
const PAGE = 'docs/backups.md'
const HOUR_MS = 3_600_000
const [keys, job, drill, restoreOne, dump, restoreDump, revocation, ...others] = extractSamples(PAGE, 'sh backups')
const [nightly, scrub] = extractSamples(PAGE, 'crontab').map(({ code }) => code.replace(/^(\S+ ){5}/, ''))

/** Creates the host and the bucket that the page assumes. */
function createOperator(t, servers) {
  const bucket = createBucketPrefix(t, servers)
  const { cwd, env: readerEnv } = createSampleProject(t)
  const { hostname, port, username, password } = new URL(servers.POSTGRES_URL)
  const env = {
    ...{ ...readerEnv, ...bucket.env, CHUNKCRYPT_KEY: undefined },
    ...{ PGHOST: hostname, PGPORT: port, PGUSER: username, PGPASSWORD: decodeURIComponent(password) },
    PATH: readerEnv.PATH + delimiter + dirname(findOrInstall('postgres', 'postgresql')),
  }
  // Names are substituted so that a shared server can be used, and so that the host's root is a temporary directory.
  // An archive stores only what follows the last "..".
  const root = join(cwd, 'host')
  const database = `shop${randomBytes(4).toString('hex')}`
  const substituteNames = (text) =>
    text
      .replace(/\bshop/g, database)
      .replaceAll('s3://backups/', bucket.url)
      .replace(/(?<= )\/(?=etc|var)/g, `${root}/etc/../`)
  const runShell = (line, extraEnv) =>
    startProcess('bash', ['-eo', 'pipefail', '-c', substituteNames(line)], { cwd, env: { ...env, ...extraEnv } }).done
  async function runSample({ name, code }) {
    t.match(await runShell(code), { code: 0, stdout: parseExpectedOutput(code).pattern, stderr: /^$/ }, name)
  }
  writeFileTree(root, {
    'etc/nginx/nginx.conf': 'events {}',
    'var/www/index.html': '<h1>Shop</h1>\n',
    // Large enough for a multipart upload, whose condition Ceph ignores.
    'var/www/film.mp4': createSeededBytes(9 * MiB),
    'etc/nginx/part.tmp': '',
  })
  fs.chmodSync(join(root, 'var'), 0o755)
  fs.chmodSync(join(root, 'etc'), 0o710)
  return { t, bucket, cwd, root, runShell, runSample }
}

async function checkBackupAndDrill({ t, bucket, cwd, root, runShell, runSample }) {
  await runSample(keys)
  t.match(await runShell(scrub), { code: 1 }, 'an empty prefix fails the scrub')
  await runSample(job)
  t.match(await runShell(nightly), { code: 1, stderr: /already exists/ }, 'a second run replaces nothing')
  for (const name of await bucket.names()) await bucket.remove(name)
  t.match(await runShell(nightly), SILENT_SUCCESS, 'cron has nothing to mail')
  t.match(await runShell(scrub), SILENT_SUCCESS)
  await runSample(drill)
  await runSample(restoreOne)
  const restored = join(cwd, 'drill')
  t.same(snapshotTree(join(restored, 'var')), snapshotTree(join(root, 'var')))
  t.equal(fs.statSync(join(restored, 'etc')).mode & 0o777, 0o710)
  t.same(fs.readdirSync(join(restored, 'etc/nginx')), ['nginx.conf'])

  fs.writeFileSync(join(restored, 'var/www/index.html'), '<h1>Shoe</h1>\n')
  const compareOnly = drill.code.replace(/^chunkcrypt extract.*$/m, '')
  t.match(await runShell(compareOnly), { code: 1, stdout: 'index.html: differs in content' })
  t.match(await runShell(drill.code.replace('--same-owner', '$& -f')), { code: 0, stderr: /^$/ })
  fs.rmSync(join(cwd, 'drill'), { recursive: true })
}

async function checkBadBackups({ t, bucket, cwd, root, runShell }) {
  const [name] = await bucket.names()
  const intact = await bucket.get(name)
  await runShell(`ssh-keygen -q -t ed25519 -N '' -f forger.key`)
  const forge = (flags) => runShell(`chunkcrypt encrypt /etc/nginx --keep-paths --zstd -r team.pub -f ${flags}`)
  for (const flags of ['', '--sign forger.key']) {
    t.match(await forge(`${flags} -o s3://backups/${name}`), SILENT_SUCCESS)
    for (const line of [scrub, drill.code, restoreOne.code])
      t.match(await runShell(line), { code: 3, stdout: /^$/, stderr: /sign/ }, `a forgery is refused: ${flags}`)
    t.notOk(fs.existsSync(join(cwd, 'drill')), 'nothing of a forgery is extracted')
  }

  await bucket.put(name, flipBit(intact, -100_000))
  t.match(await runShell(scrub), { code: 4, stderr: `${name}: damaged` })

  // The object is new and has today's name. Only the signed time is old.
  const [key, signingKey] = await Promise.all(['alice.key', 'host.key'].map((file) => readKeyFile(join(cwd, file))))
  async function storeBackup(ageHours) {
    const metadata = { modified: new Date(Date.now() - ageHours * HOUR_MS) }
    const path = join(cwd, `${ageHours}.ccr`)
    await encryptFile(packFolders(join(root, 'etc'), { compress: { format: 'zstd' } }), path, {
      key,
      signingKey,
      metadata,
    })
    await bucket.put(name, fs.readFileSync(path))
  }
  await storeBackup(25)
  t.match(await runShell(scrub), SILENT_SUCCESS)
  await storeBackup(27)
  t.match(await runShell(`${scrub.trim()} --json`), { code: 1, stdout: 'TOO_OLD' }, 'a stale backup fails the scrub')
  await bucket.put(name, intact)
}

async function checkDatabase({ t, bucket, cwd, runShell, runSample }) {
  const populateSql = 'create table orders as select n, md5(n::text) from generate_series(1, 50000) n'
  t.match(await runShell(`createdb shop; psql -qc '${populateSql}' shop`), SILENT_SUCCESS)
  const namesBefore = await bucket.names()
  t.match(await runShell(dump.code, { PGPASSWORD: 'wrong' }), { code: 1, stderr: /"pg_dump" exited with code 1/ })
  t.same(await bucket.names(), namesBefore, 'a failed dump stores nothing')
  await runSample(dump)
  await runSample(restoreDump)

  const [name] = await bucket.names()
  const intact = await bucket.get(name)
  await bucket.put(name, flipBit(intact, -100_000))
  t.match(await runShell(restoreDump.code), { code: 4 })
  const countCommand = 'psql -Atc "select count(*) from orders" shop_drill'
  t.match(await runShell(countCommand), { stderr: /"orders" does not exist/ }, 'psql commits nothing of a damaged dump')
  await bucket.put(name, intact)

  // Damage in the middle of a COPY, which psql would commit on EOF.
  const rowsCommand = 'seq 500000 | sed "s/$/\\tx/"'
  await runShell(`psql -qc 'create table orders (n int, note text)' shop_drill`)
  await runShell(`(echo 'copy orders from stdin;'; ${rowsCommand}) | chunkcrypt encrypt -r team.pub -f -o plain.ccr`)
  fs.writeFileSync(join(cwd, 'bad.ccr'), flipBit(fs.readFileSync(join(cwd, 'plain.ccr')), -100_000))
  t.match(await runShell('chunkcrypt decrypt bad.ccr -k bob.key --exec -- psql -1 -q shop_drill'), { code: 4 })
  t.match(await runShell(countCommand), { stdout: /^0\n$/ })
  t.match(await runShell('chunkcrypt decrypt plain.ccr -k bob.key --exec -- psql -1 -q shop_drill'), SILENT_SUCCESS)
  t.match(await runShell(countCommand), { stdout: /^500000\n$/ })
}

async function checkRevocation({ t, runShell, runSample }) {
  t.match(await runShell('chunkcrypt inspect -R s3://backups/ --fail-if-key bob.pub'), { code: 1 })
  await runSample(revocation)
  t.match(await runShell(restoreOne.code), { code: 3 }, 'the removed key opens nothing')
  t.match(await runShell(scrub), SILENT_SUCCESS, 'a rekey keeps the signature and the time')
}

for (const [title, server] of Object.entries({ SeaweedFS: 's3', Ceph: 'ceph' })) {
  t.test(`the documented backup, scrub, restore drill and key revocation on ${title}`, async (t) => {
    t.setTimeout(300_000)
    t.same(others, [], 'every sample is run')
    const servers = await startServers(['postgres', server])
    t.teardown(servers.stop)
    const operator = createOperator(t, servers.env)
    try {
      for (const check of [checkBackupAndDrill, checkBadBackups, checkDatabase, checkRevocation]) await check(operator)
    } finally {
      await operator.runShell('dropdb -f --if-exists shop; dropdb -f --if-exists shop_drill')
    }
  })
}
