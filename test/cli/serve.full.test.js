import { renameSync, writeFileSync } from 'node:fs'
import t from 'tap'
import { createVault, generateKey, generateKeyPair, password } from '../../lib/index.js'
import { fileStore } from '../../lib/stores/file.js'
import { createHttpClient } from '../adapters/express/support.js'
import { writeFileTree } from '../support/backups.js'
import { startCli, createWorkspace } from '../support/cli.js'
import { MINIMAL_ARGON2_COST, createSeededBytes, assertSameBytes } from '../support/common.js'
import { waitForListening } from '../support/listening.js'

t.setTimeout(600_000)

t.test('serves a directory on loopback, with a listing', async (t) => {
  const { directory, key, run } = createWorkspace(t)
  const vault = createVault({ store: fileStore(directory), key })
  const data = createSeededBytes(200_000)
  await vault.put('films/a.mp4', data)
  for (const id of ["é #1 &lt;'.txt", '.hidden']) await vault.put(id, 'text')
  await vault.put('foreign', 'text', { key: generateKey() })
  const { url, port, stop } = await waitForListening(
    t,
    startCli(['serve', '.', '-k', 'key', '--port', '0'], { cwd: directory }),
  )
  const { get, send } = createHttpClient(t, port)
  t.match(url, 'http://127.0.0.1:')

  const rangeResponse = await get('/films/a.mp4', { range: 'bytes=70000-' })
  t.has(rangeResponse, { status: 206, headers: { 'content-type': 'video/mp4' } })
  assertSameBytes(t, rangeResponse.body, data.subarray(70_000))

  const fetchLinks = async (path) => String((await get(path)).body).match(/<a .*<\/a>/g)
  const escapedLink = '<a href="/%C3%A9%20%231%20%26lt%3B&#39;.txt">é #1 &#38;lt;&#39;.txt</a>'
  t.same(await fetchLinks('/'), ['<a href="/films/">films/</a>', escapedLink, '<a href="/foreign">foreign</a>'])
  t.same(await fetchLinks('/films/'), ['<a href="/">Files</a>', '<a href="/films/a.mp4">a.mp4</a>'])
  t.has(await get('/films'), { status: 302, headers: { location: '/films/' } })
  t.match(String((await get('/')).body), /1 name starts with a dot.*--dotfiles/)
  t.match(String((await get('/.hidden')).body), /only with <code>--dotfiles/)

  const statuses = {
    '/key': 404,
    '/.hidden': 404,
    '/none/': 404,
    '/%/': 400,
    '/../': 404,
    '/films//%61.mp4': 200,
    '/foreign': 500,
  }
  for (const [path, status] of Object.entries(statuses)) t.equal((await get(path)).status, status, path)
  t.match(String((await get('/foreign')).body), 'encrypted with another key')
  t.equal((await send('/a', { method: 'PUT', body: 'x' })).status, 405)

  for (const host of ['localhost', `LOCALHOST:${port}`, '[::1]:80'])
    t.equal((await get('/', { host })).status, 200, host)
  for (const host of ['other.test', '127.0.0.1.other.test', 'localhost.other.test', '192.0.2.1']) {
    for (const path of ['/', '/films/a.mp4']) t.equal((await get(path, { host })).status, 403, host)
  }

  const second = await run(['serve', '.', '-k', 'key', '--port', String(port)])
  t.match(second, { code: 1, stderr: /it is in use\. Try another --port/ })
  t.match((await stop()).stderr, /warning: \/foreign: .*key/)
})

t.test('--context and --json', async (t) => {
  const { directory, key } = createWorkspace(t)
  await createVault({ store: fileStore(directory), key }).put('a', 'text', { context: 'c' })
  const env = { CHUNKCRYPT_KEY: key.export() }
  const started = startCli(['serve', directory, '--context', 'c', '--json', '--port', '0'], { env })
  const { url, port, output } = await waitForListening(t, started)
  t.same(JSON.parse(output), { input: directory, ok: true, url: `${url}/` })
  t.equal(String((await createHttpClient(t, port).get('/a')).body), 'text')
})

t.test('invalid arguments are rejected', async (t) => {
  const { run, path } = createWorkspace(t)
  writeFileSync(path('public'), (await generateKeyPair()).publicKey.export())
  t.match(await run(['serve', 'none', '-k', 'key']), { code: 1, stderr: /"none"/ })
  t.match(await run(['serve', 'key', '-k', 'key']), { code: 1, stderr: /"key"/ })
  t.match(await run(['serve', '.']), { code: 2, stderr: /No key was given/ })
  t.match(await run(['serve', '.', '-k', 'public']), { code: 2, stderr: /A public key cannot decrypt/ })
  t.match(await run(['serve', '.', '-k', 'key', '--port', '70000']), { code: 2, stderr: /0 to 65535/ })
})

t.test('serves a vault with bindIds', async (t) => {
  const { directory, key } = createWorkspace(t)
  await createVault({ store: fileStore(directory), key, bindIds: true }).put('a.txt', 'text')
  const started = startCli(['serve', '.', '-k', 'key', '--port', '0', '--bind-ids'], { cwd: directory })
  const { port } = await waitForListening(t, started)
  t.equal(String((await createHttpClient(t, port).get('/a.txt')).body), 'text')
})

t.test('a renamed tree and its subdirectories are served, but a moved file only with --ignore-ids', async (t) => {
  const { directory, key, path, run } = createWorkspace(t)
  const vault = createVault({ store: fileStore(path('top/old')), key })
  for (const id of ['a', 'films/a', 'films/b', 'films/c']) await vault.put(id, `content of ${id}`)
  renameSync(path('top/old'), path('top/data'))
  renameSync(path('top/data/films/b.ccr'), path('top/data/films/c.ccr'))
  const buildArgs = (line) => ['serve', ...line.split(' '), '-k', 'key', '--port', '0']
  async function fetchAll(line, urls) {
    const { port, stop } = await waitForListening(t, startCli(buildArgs(line), { cwd: directory }))
    const responses = await Promise.all(urls.map((url) => createHttpClient(t, port).get(url)))
    await stop()
    return responses.map(({ status, body }) => (status === 200 ? String(body) : status))
  }
  t.same(await fetchAll('top/data', ['/a', '/films/a', '/films/c']), ['content of a', 'content of films/a', 500])
  t.same(await fetchAll('top/data/films', ['/a', '/c']), ['content of films/a', 500])
  t.match(await run(buildArgs('top')), { code: 3, stderr: /--ignore-ids/ })
  t.same(await fetchAll('top --ignore-ids', ['/data/films/c']), ['content of films/b'])
})

t.test('a key that opens no file is reported at startup', async (t) => {
  const { directory, key, run } = createWorkspace(t)
  const vault = createVault({ store: fileStore(directory), key: generateKey() })
  await vault.put('a', 'text')
  const args = ['serve', '.', '-k', 'key', '--port', '0']
  t.match(await run(args), { code: 3, stdout: /^$/, stderr: /No file opens.*Wrong key/ })
  for (let index = 0; index < 50; index++) await vault.put(`b${index}`, '')
  t.match(await run(args), { code: 3, stderr: /No file opens/ }, 'however many files there are')
  await (await waitForListening(t, startCli([...args, '-f'], { cwd: directory }))).stop()
  await vault.put('z', 'text', { key })
  const { port } = await waitForListening(t, startCli(args, { cwd: directory }))
  t.equal(String((await createHttpClient(t, port).get('/z')).body), 'text', 'one file that opens is enough')
})

t.test('a wrong password starts no server', async (t) => {
  const { directory, run } = createWorkspace(t)
  const vault = createVault({ store: fileStore(directory), key: password('right', MINIMAL_ARGON2_COST) })
  for (const id of 'abcdef') await vault.put(id, 'text')
  const result = await run(['serve', '.', '--port', '0'], { env: { CHUNKCRYPT_PASSWORD: 'wrong' } })
  t.match(result, { code: 3, stderr: /No file opens.*Wrong password/ })
})

t.test('index pages are served, and a non-UTF-8 page has no charset header', async (t) => {
  const { directory, key } = createWorkspace(t)
  const vault = createVault({ store: fileStore(directory), key })
  await vault.put('blog/index.html', '<h1>Café</h1>')
  await vault.put('blog/old/index.html.bak', '')
  await vault.put('blog/latin.html', Buffer.from('<meta charset="iso-8859-1">Café', 'latin1'))
  await vault.put('empty.txt', '')
  const { port } = await waitForListening(t, startCli(['serve', '.', '-k', 'key', '--port', '0'], { cwd: directory }))
  const { get } = createHttpClient(t, port)
  const index = await get('/blog/')
  t.same([String(index.body), index.headers['content-type']], ['<h1>Café</h1>', 'text/html; charset=utf-8'])
  t.match(index.headers['content-security-policy'], 'sandbox')
  t.match(String((await get('/blog/?list')).body), /href="\/blog\/old\/\?list".*href="\/blog\/index.html"/s)
  t.match(String((await get('/blog/old/')).body), 'index.html.bak')
  t.equal(String((await get('/blog/?after=2020')).body), '<h1>Café</h1>', 'a form may have a field named after')
  t.equal((await get('/blog/latin.html')).headers['content-type'], 'text/html')
  t.equal((await get('/empty.txt')).status, 200)
})

t.test('--dotfiles serves dotfiles, and a large directory is paginated', async (t) => {
  const { directory, key, path } = createWorkspace(t)
  await createVault({ store: fileStore(directory), key }).put('.notes/a.txt', 'text')
  const names = Array.from({ length: 1005 }, (_, index) => `many/${index}`)
  writeFileTree(directory, Object.fromEntries([...names, 'next'].map((name) => [`${name}.ccr`, ''])))
  const { port } = await waitForListening(
    t,
    startCli(['serve', directory, '-k', path('key'), '--port', '0', '--dotfiles']),
  )
  const fetchText = async (url) => String((await createHttpClient(t, port).get(url)).body)
  const fetchLinks = async (url) => [...(await fetchText(url)).matchAll(/href="(.*?)"/g)].map((match) => match[1])
  t.equal(await fetchText('/.notes/a.txt'), 'text')
  t.same(await fetchLinks('/'), ['/.notes/', '/many/', '/next'])
  const first = await fetchLinks('/many/')
  const second = await fetchLinks(`/many/${first.pop()}`)
  t.same([...first.slice(1), ...second.slice(1)], names.map((name) => `/${name}`).sort())
})

t.test('only a page that has frames and cannot have a refresh is exempt from the sandbox', async (t) => {
  const { directory, key } = createWorkspace(t)
  const vault = createVault({ store: fileStore(directory), key })
  const frame = '<iframe src="a.pdf"></iframe>'
  const refresh = '<meta http-equiv="refresh" content="0">'
  const exemptPages = [frame, `<meta http-equiv="Content-Type" content="text/html">${frame}`]
  const sandboxedPages = [
    '<p>No frames',
    frame + refresh,
    `${frame}<meta HTTP-EQUIV = &#114;efresh content="0">`,
    frame + ' '.repeat(2 ** 20) + refresh,
    Buffer.concat([Buffer.from(`\ufeff${refresh}`, 'utf16le'), Buffer.from(frame)]),
  ]
  const { port } = await waitForListening(t, startCli(['serve', '.', '-k', 'key', '--port', '0'], { cwd: directory }))
  for (const [index, page] of [...exemptPages, ...sandboxedPages].entries()) {
    await vault.put(`${index}.html`, page)
    const policy = (await createHttpClient(t, port).get(`/${index}.html`)).headers['content-security-policy']
    t.same([policy.includes("script-src 'none'"), policy.includes('sandbox')], [true, index >= exemptPages.length])
  }
})
