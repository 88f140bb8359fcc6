import t from 'tap'
import { createPageOpener, createSite } from '../browser/support/site.js'
import { readFixture } from '../support/fixtures.js'

/* global cc */

t.test("the browser's vault checks the recorded id", async (t) => {
  const [openPage, site] = [await createPageOpener(t), await createSite(t, {})]
  site.write('files/swapped.ccr', readFixture('ids/store/users/alice.ccr'))
  const page = await openPage(t, site.url)
  const results = await page.evaluate(
    (key) =>
      Promise.all(
        [undefined, false].map((bindIds) =>
          cc
            .createVault({ store: cc.httpStore('/files/'), key, bindIds })
            .verify('swapped')
            .then(
              ({ metadata }) => metadata,
              (error) => error.code,
            ),
        ),
      ),
    String(readFixture('ids/key')).trim(),
  )
  t.strictSame(results, ['WRONG_CONTEXT', { name: 'a.txt' }])
})
