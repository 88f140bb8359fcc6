import { once } from 'node:events'
import { readFileSync, renameSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import t from 'tap'
import { writeFileTree } from '../support/backups.js'
import { launchBrowser } from '../support/browser.js'
import { startCli, createWorkspace } from '../support/cli.js'
import { flipBit, waitUntil } from '../support/common.js'
import { waitForListening } from '../support/listening.js'
import { startHttpServer } from '../support/stores/static-host.js'
import { makeClip } from '../support/video.js'

t.setTimeout(600_000)
const browser = await launchBrowser()
t.teardown(() => browser.close())

/** Imports `files`, serves them, and opens a page with a phone's viewport. */
async function serveSite(t, files) {
  const { run, directory, path } = createWorkspace(t)
  writeFileTree(path('src'), files)
  await run(['import', 'src', 'data', '-k', 'key'])
  const { url } = await waitForListening(t, startCli(['serve', 'data', '-k', 'key', '--port', '0'], { cwd: directory }))
  const page = await browser.newPage({ viewport: { width: 360, height: 640 } })
  t.teardown(() => page.close())
  return { url, page, path }
}

t.test(
  'an imported page loads its styles and images, but cannot run scripts or make cross-origin requests',
  async (t) => {
    const { run, directory, path } = createWorkspace(t)
    const externalRequests = []
    let externalPage = ''
    const externalServer = createServer((req, res) => {
      externalRequests.push(req.url)
      res.setHeader('Content-Type', 'text/html').end(externalPage)
    }).listen(0, '127.0.0.1')
    t.teardown(() => externalServer.close().closeAllConnections())
    await once(externalServer, 'listening')
    const externalUrl = `http://127.0.0.1:${externalServer.address().port}`
    const longName = `${'a-long-name-'.repeat(12)}.txt`
    writeFileTree(path('src'), {
      'site/page.html': `<link rel="stylesheet" href="css/a.css"><h1>Before</h1><img src="a.svg">
      <img src="${externalUrl}/pixel"><script>document.body.textContent = 'ran'</script><script src="a.js"></script>`,
      'site/css/a.css': 'h1 { color: rgb(1, 2, 3) }',
      'site/a.svg': '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"/>',
      'site/a.js': 'document.body.textContent = "ran"',
      'site/links.html': `<a id="save" href="a.js" download>a</a> <a id="tab" href="blog/" target="_blank">b</a>`,
      'site/blog/index.html': Buffer.from('<meta charset="iso-8859-1"><h1>Café</h1>', 'latin1'),
      [longName]: '',
    })
    await makeClip(path('src/clip.mp4'), { seconds: 2 })
    await run(['import', 'src', 'data', '-k', 'key'])
    const { url } = await waitForListening(
      t,
      startCli(['serve', 'data', '-k', 'key', '--port', '0'], { cwd: directory }),
    )
    const page = await browser.newPage({ viewport: { width: 360, height: 640 } })

    await page.goto(url)
    t.equal(await page.evaluate('document.documentElement.scrollWidth'), 360, 'the listing fits a phone')
    await page.click('text=site/')
    await page.click('text=page.html')
    await page.waitForLoadState('load')
    const styleExpression = '[getComputedStyle(document.querySelector("h1")).color, document.images[0].naturalWidth]'
    t.same(await page.evaluate(styleExpression), ['rgb(1, 2, 3)', 40])
    t.equal((await page.innerText('body')).trim(), 'Before')
    t.same(externalRequests, [])

    await page.goto(`${url}/site/links.html`)
    const [download] = await Promise.all([page.waitForEvent('download'), page.click('#save')])
    t.same([download.suggestedFilename(), await download.failure()], ['a.js', null])
    const [tab] = await Promise.all([page.waitForEvent('popup'), page.click('#tab')])
    t.equal(await tab.innerText('h1'), 'Café')
    await tab.close()

    await page.goto(`${url}/clip.mp4`)
    await waitUntil(async () => (await page.evaluate('document.querySelector("video")?.videoWidth')) > 0)
    t.pass('a video that is opened by itself plays')

    externalPage = `<img src="${url}/site/a.svg">`
    await page.goto(externalUrl)
    t.equal(await page.evaluate('document.images[0].naturalWidth'), 0, 'another site cannot show the files')
  },
)

t.test('an error page states the reason and links to a listing, and a redirect keeps the query', async (t) => {
  const files = { 'index.html': 'Home', 'blog/index.html': 'Blog', 'blog/a.txt': 'a', 'blog/damaged.txt': 'text' }
  const { url, page, path } = await serveSite(t, files)
  renameSync(path('data/blog/a.txt.ccr'), path('data/blog/moved.txt.ccr'))
  const container = readFileSync(path('data/blog/damaged.txt.ccr'))
  writeFileSync(path('data/blog/damaged.txt.ccr'), flipBit(container, container.length - 1))
  for (const [urlPath, status, reason, heading] of [
    ['/blog/<b>.html', 404, '/blog/<b>.html\n\nThere is no file', 'Files / blog'],
    ['/blog/none/', 404, 'There is no file', 'Files / blog'],
    ['/none/a.html', 404, 'There is no file', 'Files'],
    ['/.git/config', 404, '--dotfiles', 'Files'],
    ['/%', 400, 'malformed', 'Files'],
    ['/blog/moved.txt', 500, '--ignore-ids', 'Files / blog'],
    ['/blog/damaged.txt', 500, 'The file is damaged', 'Files / blog'],
  ]) {
    t.equal((await page.goto(url + urlPath)).status(), status, urlPath)
    t.match(await page.innerText('body'), reason)
    await page.click('text=List the files')
    await page.waitForURL('**/?list')
    t.equal(await page.innerText('h1'), heading)
  }
  await page.goto(`${url}/blog?list`)
  t.same([page.url(), await page.innerText('h1')], [`${url}/blog/?list`, 'Files / blog'])
})

t.test('a page displays a PDF in a frame and submits a GET form, but not to another origin', async (t) => {
  const source = await browser.newPage()
  await source.setContent('<h1>Report</h1>')
  const pdf = await source.pdf()
  await source.close()
  const externalRequests = []
  const externalUrl = await startHttpServer(t, (req, res) => res.end(String(externalRequests.push(req.url))))
  const form = `<form action="results"><input name="q" value="a b"><button id="get">Get</button>
    <button id="post" formmethod="post">Post</button><button id="external" formaction="${externalUrl}">External</button></form>`
  const framePages = {
    'iframe.html': `<iframe src="a.pdf"></iframe>${form}<script>document.body.textContent = 'ran'</script>`,
    'embed.html': '<embed src="a.pdf" type="application/pdf">',
    'object.html': '<object data="a.pdf" type="application/pdf"></object>',
  }
  const files = { ...framePages, 'a.pdf': pdf, 'form.html': form, 'results/index.html': '<h1>Results</h1>' }
  const { url, page } = await serveSite(t, files)
  for (const name of Object.keys(framePages)) {
    await page.goto(`${url}/${name}`)
    const isViewer = (frame) => frame.url().startsWith('chrome-extension:')
    await waitUntil(() => page.frames().some(isViewer))
    const pageCount = page.frames().find(isViewer).locator('#pagelength', { hasText: '1' })
    await t.resolves(pageCount.waitFor({ state: 'attached' }), name)
  }
  for (const name of ['form.html', 'iframe.html']) {
    await page.goto(`${url}/${name}`)
    await page.click('#get')
    t.same([await page.innerText('h1'), page.url()], ['Results', `${url}/results/?q=a+b`])
    await page.goto(`${url}/${name}`)
    await page.click('#post')
    await page.getByText('The server is read-only').waitFor()
    await page.goto(`${url}/${name}`)
    const violation = page.waitForEvent('console', (message) => message.text().includes('form-action'))
    await Promise.all([violation, page.click('#external', { noWaitAfter: true })])
  }
  t.same(externalRequests, [])
})
