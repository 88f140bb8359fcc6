import { execFile } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import t from 'tap'
import { gridfsStore } from '../../lib/stores/gridfs.js'
import { postgresStore } from '../../lib/stores/postgres.js'
import { s3Store } from '../../lib/stores/s3.js'
import { MAX_PARTS, getPartSize } from '../../lib/stores/s3/multipart.js'
import { createTempDirectory } from '../support/common.js'

t.test('the stores load with no driver installed, and the S3 error names the missing package', async (t) => {
  const directory = createTempDirectory(t)
  cpSync(new URL('../../lib', import.meta.url), join(directory, 'lib'), { recursive: true })
  cpSync(new URL('../../package.json', import.meta.url), join(directory, 'package.json'))
  for (const name of Object.keys(JSON.parse(readFileSync(join(directory, 'package.json'))).dependencies)) {
    const link = join(directory, 'node_modules', name)
    mkdirSync(dirname(link), { recursive: true })
    symlinkSync(fileURLToPath(new URL(`../../node_modules/${name}`, import.meta.url)), link, 'junction')
  }
  writeFileSync(
    join(directory, 'main.js'),
    `import './lib/stores/gridfs.js'
     import './lib/stores/postgres.js'
     import { s3Store } from './lib/stores/s3.js'
     await s3Store({ send() {} }, { bucket: 'b' }).read('a').catch((error) => console.log(error.code, error.message))`,
  )
  const { stdout } = await promisify(execFile)(process.execPath, ['main.js'], { cwd: directory })
  t.match(stdout, /^STORE_FAILED .*npm install @aws-sdk\/client-s3/)
})

t.test('a validation error names the invalid argument', async (t) => {
  const [db, pool, client] = [{ collection() {} }, { connect() {}, query() {}, totalCount: 0 }, { send() {} }]
  t.throws(
    () => gridfsStore('mongodb://user:secret@host'),
    new TypeError('"db" must be a MongoDB Db, such as client.db(), but got a string'),
  )
  t.throws(() => gridfsStore(db, { bucket: '' }), /"bucket"/)
  t.throws(() => gridfsStore(db, { timeout: 0 }), /"timeout"/)
  t.throws(() => postgresStore({ connect() {} }), /"pool"/)
  t.throws(() => postgresStore(pool).within(pool), /"client"/)
  for (const table of ['a.b.c', 'a.', 'x'.repeat(56), 'a\0']) t.throws(() => postgresStore(pool, { table }), /"table"/)
  t.throws(() => s3Store({}, { bucket: 'b' }), /"client"/)
  t.throws(() => s3Store(client), /"bucket"/)
  t.throws(() => s3Store(client, { bucket: 'b', prefix: 'x'.repeat(221) }), /"prefix"/)
  await t.rejects(s3Store(client, { bucket: 'b' }).sweep({ olderThan: -1 }), /"olderThan"/)
})

t.test("parts grow to hold a 5 TiB stream, within S3's limits", async (t) => {
  const sizes = Array.from({ length: MAX_PARTS }, (_, index) => getPartSize(index))
  t.ok(MAX_PARTS <= 10_000)
  t.ok(sizes.every((size) => size >= 5 * 2 ** 20 && size <= 5 * 2 ** 30))
  t.ok(sizes.reduce((sum, size) => sum + size) > 5 * 2 ** 40)
})
