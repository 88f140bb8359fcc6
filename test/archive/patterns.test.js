import t from 'tap'
import { Patterns } from '../../lib/archive/patterns.js'
import { createSeededBytes } from '../support/common.js'

t.test('each pattern token matches as specified', async (t) => {
  for (const [pattern, matched, unmatched] of [
    ['a*z', ['az', 'a/b/z', 'x/a.z'], ['xaz', 'az/b']],
    ['/a', ['a'], ['x/a']],
    ['./a//b/', ['a/b'], ['x/a/b']],
    ['a?c', ['abc', 'a🎞c'], ['a/c', 'ac']],
    ['[a-c]x', ['bx'], ['dx', '[a-c]x']],
    ['x[!a]y', ['xby'], ['xay', 'x/y']],
    ['[^a]', ['b'], ['a']],
    ['[]a]', [']', 'a'], ['b']],
    ['[a-]', ['-', 'a'], ['b']],
    ['[z-a]', [], ['a', 'z', '-']],
    ['[[:digit:]x]', ['7', 'x'], ['d']],
    ['[id].js', ['[id].js', 'i.js'], ['id.js']],
    ['\\*\\d', ['*d'], ['ad', '*1']],
    ['\\\\\\\\', ['\\\\'], ['\\']],
    ['a[', ['a['], ['a']],
    ['[]', ['[]'], ['[']],
    ['{a,b}|(c)+$', ['{a,b}|(c)+$'], ['a', 'c']],
  ]) {
    const patterns = new Patterns([pattern])
    t.same(
      [...matched, ...unmatched].filter((path) => patterns.matches(path)),
      matched,
      pattern,
    )
  }
})

t.test('many patterns in one automaton match as each does alone in a regular expression', async (t) => {
  const SOURCES = { a: 'a', b: 'b', 'a/b': 'a/b', '*': '.*', '?': '[^/]', '[ab]': '(?:[ab]|\\[ab\\])', '[!a]': '[^a/]' }
  const pickRandomItems = (choices, seed) => {
    const [count, ...bytes] = createSeededBytes(6, seed)
    return bytes.slice(0, 1 + (count % 5)).map((byte) => choices[byte % choices.length])
  }
  const regexps = new Map()
  for (let seed = 0; seed < 200; seed++) {
    const tokens = pickRandomItems(Object.keys(SOURCES), seed)
    const source = (seed % 3 ? '(?:^|/)' : '^') + tokens.map((token) => SOURCES[token]).join('')
    regexps.set((seed % 3 ? '' : '/') + tokens.join(''), [new RegExp(`${source}$`), new RegExp(`${source}(?:$|/)`)])
  }
  const patterns = new Patterns([...regexps.keys()])
  const mismatches = []
  for (let seed = 1000; seed < 1500; seed++) {
    const path = pickRandomItems(['a', 'b', 'c', 'a/b', 'b/a', '[ab]'], seed).join('')
    for (const matchAncestors of [false, true]) {
      const actual = new Set(patterns.findMatches(path, { matchAncestors }))
      for (const [pattern, forms] of regexps) {
        if (forms[Number(matchAncestors)].test(path) !== actual.has(pattern))
          mismatches.push({ pattern, path, matchAncestors })
      }
    }
  }
  t.same(mismatches.slice(0, 5), [])
})
