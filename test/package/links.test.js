import { execSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join, posix } from 'node:path'
import t from 'tap'
import { PAGES } from '../support/doc-samples.js'
import { ROOT } from '../support/suite.js'

const [{ files }] = Object.values(JSON.parse(execSync('npm pack --dry-run --json --ignore-scripts', { cwd: ROOT })))
const packed = files.map(({ path }) => path)

const readProse = (page) => readFileSync(join(ROOT, page), 'utf8').replace(/^ *```[^]*?^ *```$/gm, '')

/** Inline links and images, reference definitions, and HTML attributes. */
const LINK = /\]\(<?([^)\s>]+)|^\[[^\]]+\]: +(\S+)|\b(?:href|src)="([^"]+)"/gm

function findLinks(prose) {
  const targets = [...prose.replace(/`[^`\n]*`/g, '').matchAll(LINK)].map((match) => match[1] ?? match[2] ?? match[3])
  return targets.filter((target) => !/^(https?|mailto):/.test(target))
}

/** The anchors that GitHub and npm give a page's headings. */
function findAnchors(prose) {
  const anchors = []
  for (const [, heading] of prose.matchAll(/^#+ +(.*)$/gm)) {
    const slug = heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-')
    let anchor = slug
    for (let repeat = 1; anchors.includes(anchor); repeat++) anchor = `${slug}-${repeat}`
    anchors.push(anchor)
  }
  return anchors
}

function isResolvable(page, link) {
  const [path, anchor] = link.split('#').map(decodeURIComponent)
  const target = path ? posix.join(posix.dirname(page), path) : page
  if (!packed.some((file) => file === target || file.startsWith(posix.join(target, '/')))) return false
  return !anchor || !target.endsWith('.md') || findAnchors(readProse(target)).includes(anchor)
}

t.test('a link to a file that is not packed, or to a missing heading, is noticed', async (t) => {
  const links = findLinks(
    '[a](format.md#keys-as-text) [b](../lib) ![c](../test/support/run.js) `[d](e)`\n[f]: format.md#nothing',
  )
  t.same(
    links.map((link) => isResolvable('docs/api.md', link)),
    [true, true, false, false],
  )
})

for (const page of PAGES) {
  t.test(`every link in ${page} works in the package`, async (t) => {
    t.ok(packed.includes(page), 'the page is packed')
    t.same(
      findLinks(readProse(page)).filter((link) => !isResolvable(page, link)),
      [],
    )
  })
}
