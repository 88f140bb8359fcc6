import { build } from 'esbuild'
import t from 'tap'
import { PAGES, createSampleProject, extractSamples, parseExpectedOutput, testSamples } from '../support/doc-samples.js'

t.test('a sample passes only with the output that it states', async (t) => {
  const matchOutputs = (code, outputs) => outputs.map((output) => parseExpectedOutput(code).pattern.test(output))
  t.same(matchOutputs('run()', ['', 'a\n']), [true, false])
  t.same(
    matchOutputs('f() // prints: [1.5]\n# prints: b', ['[1.5]\nb\n', '[105]\nb\n', 'b\n[1.5]\n', '[1.5]\nb\nc\n', '']),
    [true, false, false, false, false],
  )
  t.same(matchOutputs('f() // prints: { id: ... }', ['{ id: 1,\n b: 2 }\n', '{ name: 1 }\n']), [true, false])
})

testSamples(t, ['README.md'])

for (const { code, name } of PAGES.flatMap((page) => extractSamples(page, 'js browser'))) {
  t.test(`${name} bundles`, async (t) => {
    const stdin = { contents: code, resolveDir: createSampleProject(t).cwd }
    await t.resolves(build({ stdin, bundle: true, format: 'esm', write: false, logLevel: 'silent' }))
  })
}
