import fs from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { packFolders } from '../../lib/archive/index.js'
import { selectInputs } from '../../lib/archive/packing/exclusions.js'
import { writeFileTree } from '../support/backups.js'
import { createTempDirectory } from '../support/common.js'
import { listArchivePaths, encryptWithTestKey, packToBuffer, listPackedNames } from './support.js'

const createEmptyFiles = (...names) => Object.fromEntries(names.map((name) => [name, '']))

/** Returns the paths of the stored files, relative to `root`. */
async function listStoredFiles(root, options) {
  const names = await listPackedNames(root, options)
  return names.map((name) => name.replace(/^[^/]+\/?/, '')).filter((name) => fs.statSync(join(root, name)).isFile())
}

t.test('patterns exclude the same entries as tar', async (t) => {
  const root = join(createTempDirectory(t), 'site')
  const files = [
    '.hidden.log',
    'a(1)+[x].txt',
    'app.log',
    'cache/x',
    'caf\u00e9',
    'logs/two\nlines.log',
    'src/cache/y',
    'src/main.js',
  ]
  writeFileTree(root, Object.fromEntries(files.map((name) => [name, ''])))
  const allNames = await listPackedNames(root)
  for (const [pattern, expected] of [
    ['*.log', ['.hidden.log', 'app.log', 'logs/two\\u000alines.log']],
    ['cache', ['cache', 'cache/x', 'src/cache', 'src/cache/y']],
    ['src/cache/', ['src/cache', 'src/cache/y']],
    ['site/cache', ['cache', 'cache/x']],
    [join(root, 'cache'), ['cache', 'cache/x']],
    ['cache/*', ['cache/x', 'src/cache/y']],
    ['site/*/y', ['src/cache/y']],
    ['ma?n.[!c]s', ['src/main.js']],
    ['a(1)+\\[x].txt', ['a(1)+[x].txt']],
    ['cafe\u0301', ['caf\u00e9']],
    ...['ache', '{app,x}.log', '!app.log', 'app.log|x', 'APP.LOG', '[', 'chunkcrypt-*', '*chunkcrypt-*'].map((text) => [
      text,
      [],
    ]),
  ]) {
    const included = await listPackedNames(root, { exclude: [pattern] })
    t.same(
      allNames.filter((name) => !included.includes(name)),
      expected.map((name) => `site/${name}`),
      pattern,
    )
  }
})

t.test('a wildcard does not match a name that the user never typed', async (t) => {
  const root = join(fs.realpathSync(createTempDirectory(t)), 'buildbot')
  const allNames = ['.env', 'app.log', 'build/out', 'cache/x', 'src/cache/y', 'src/main.js']
  writeFileTree(root, createEmptyFiles(...allNames))
  const originalCwd = process.cwd()
  const rootPrefix = root.slice(1, 3)
  try {
    for (const [cwd, input] of [
      [root, '.'],
      [root, './'],
      [join(root, 'src'), '..'],
    ]) {
      process.chdir(cwd)
      for (const [pattern, expected] of [
        ['build*', ['build/out']],
        ['*bot*', []],
        ['b*.log', []],
        ['build*/*', ['build/out']],
        ['.*', ['.env']],
        [`/${rootPrefix}*`, []],
        [`${rootPrefix}*/x`, []],
        ['*/cache', ['cache/x', 'src/cache/y']],
        ['buildbot/cache', ['cache/x']],
        ['buildbot/*.log', ['app.log']],
        [`${root}/src/*`, ['src/cache/y', 'src/main.js']],
        [join(input, 'cache').replace(/^c/, './c'), ['cache/x']],
      ]) {
        const included = await listStoredFiles(input, { exclude: [pattern] })
        t.same(
          allNames.filter((name) => !included.includes(name)),
          expected,
          `${input} ${pattern}`,
        )
      }
    }
  } finally {
    process.chdir(originalCwd)
  }
})

t.test('a typed path component is matched as in tar, with a warning if every file is excluded', async (t) => {
  const root = join(createTempDirectory(t), 'buildbot')
  writeFileTree(root, createEmptyFiles('app.log', 'main.js'))
  const warnings = []
  const onWarning = (message) => warnings.push(message)
  t.same([await listStoredFiles(root, { exclude: ['b*.log'], onWarning }), warnings], [['main.js'], []])
  t.same(await listStoredFiles(root, { exclude: ['build*'], onWarning }), [])
  t.match(warnings, [/exclusions leave no file/])
})

t.test('a pattern excludes one of several inputs, with a warning', async (t) => {
  const root = join(fs.realpathSync(createTempDirectory(t)), 'buildbot')
  writeFileTree(root, createEmptyFiles('app.log', 'media/a', 'www/b'))
  const names = ['app.log', 'media', 'www']
  const originalCwd = process.cwd()
  process.chdir(root)
  using cleanup = new DisposableStack()
  cleanup.defer(() => process.chdir(originalCwd))
  for (const prefix of ['', './', '../buildbot/', `${root}/`]) {
    for (const [pattern, expected] of [
      ['media', ['media']],
      ['media/', ['media']],
      ['*.log', ['app.log']],
      [`${prefix}media`, ['media']],
      [`${root}/m*`, ['media']],
      ...['/media', 'build*', 'buildbot', '.*', `${root.slice(0, 3)}*`].map((pattern) => [pattern, []]),
    ]) {
      const warnings = []
      const included = await listPackedNames(
        names.map((name) => prefix + name),
        { exclude: [pattern], onWarning: (message) => warnings.push(message) },
      )
      const excluded = names.filter((name) => !included.includes(name))
      t.same(excluded, expected, `${prefix} ${pattern}`)
      t.equal(warnings.filter((message) => message.includes('matches an exclude pattern')).length, expected.length)
    }
  }
  t.same(await listPackedNames('media', { exclude: ['media'] }), ['media', 'media/a'], 'a sole input is stored')
  t.throws(() => packFolders(names, { exclude: ['*'] }), { code: 'EMPTY_INPUT' })
})

t.test('a tagged cache keeps only its tag', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  const signature = 'Signature: 8a477f597d28d172789f06886806bc55'
  writeFileTree(root, {
    'a/CACHEDIR.TAG': `${signature}\n# A comment`,
    'b/CACHEDIR.TAG': 'Signature: something else',
    ...createEmptyFiles('a/x', 'a/sub/y', 'b/x', 'c/CACHEDIR.TAG/x'),
  })
  const others = ['b/CACHEDIR.TAG', 'b/x', 'c/CACHEDIR.TAG/x']
  t.same(await listStoredFiles(root, { excludeCaches: true }), ['a/CACHEDIR.TAG', ...others])
  t.same(await listStoredFiles(root, { excludeCaches: true, exclude: ['*.TAG'] }), ['b/x'])
  t.equal((await listStoredFiles(root)).length, 6)
})

t.test('a cache tag or an ignore file does not silently empty a backup', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  const signature = 'Signature: 8a477f597d28d172789f06886806bc55'
  writeFileTree(root, { 'cache/CACHEDIR.TAG': signature, 'cache/x': '', '.ignore': 'cache' })
  t.same(await listStoredFiles(join(root, 'cache'), { excludeCaches: true }), ['CACHEDIR.TAG', 'x'], 'a tagged input')
  for (const rules of [{ excludeCaches: true, exclude: ['.ignore'] }, { ignoreFiles: ['.ignore'] }]) {
    await t.rejects(listStoredFiles(root, { ...rules, failIfEmpty: true }), { code: 'EMPTY_INPUT' })
    const warnings = []
    await listStoredFiles(root, { ...rules, onWarning: (message) => warnings.push(message) })
    t.match(warnings, { length: 1, 0: /exclusions leave no file/ })
  }
})

t.test("ignore files follow git's rules", async (t) => {
  const root = join(createTempDirectory(t), 'd')
  const included = ['A.LOG', 'keep.log', 'out', 'sub/b.log', 'sub/build/x', 'sub/top', 'z/own']
  writeFileTree(root, {
    '.ignore': '\ufeff*.log\r\n# A comment\r\n\r\n!keep.log\r\n/top\r\nout/\r\nbuild/\r\ncaf\u00e9\r\n',
    'sub/.ignore': '!b.log\n!build/\nown',
    'z/.more': 'secret',
    ...createEmptyFiles(
      ...included,
      'a.log',
      'build/x',
      'caf\u00e9',
      'top',
      'sub/a.log',
      'sub/build/c.log',
      'sub/out/x',
    ),
    ...createEmptyFiles('sub/own', 'z/b.log', 'z/secret'),
  })
  t.same(
    await listStoredFiles(root, { ignoreFiles: ['.ignore', '.more'], exclude: ['.*'], onWarning: t.fail }),
    included,
  )
  t.throws(() => packFolders(root, { ignoreFiles: ['sub/.ignore'] }), /not paths/)
})

t.test('a .gitignore rule applies to .git only if it names that directory', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  const gitFiles = ['.git/logs/HEAD', '.git/objects/pack/a.pack', '.git/refs/heads/release/1', '.git/refs/tags/v1']
  const allNames = [...gitFiles, '.github/tags', 'module/.git', 'nested/.git/refs/tags/v2', 'tags']
  writeFileTree(root, createEmptyFiles(...allNames))
  for (const [fileName, rules, expected] of [
    ['.gitignore', 'tags\nlogs\n*.pack\n[Rr]elease/', ['.github/tags', 'tags']],
    ['.gitignore', '.*', ['.github/tags']],
    ['.gitignore', '*\n!*/', ['.github/tags', 'tags']],
    ['.gitignore', 'nested', ['nested/.git/refs/tags/v2']],
    ['.gitignore', '/.git\r\n', gitFiles],
    ['.gitignore', '.git/\n!/.git', ['nested/.git/refs/tags/v2']],
    ['.gitignore', '/.git*', [...gitFiles, '.github/tags']],
    ['.gitignore', '.git/logs', ['.git/logs/HEAD']],
    ['.backupignore', 'logs', ['.git/logs/HEAD']],
  ]) {
    writeFileTree(root, { [fileName]: rules })
    const included = await listStoredFiles(root, { ignoreFiles: [fileName] })
    t.same(
      allNames.filter((name) => !included.includes(name)),
      expected,
      `${fileName}: ${JSON.stringify(rules)}`,
    )
  }
})

t.test('an unusable ignore file excludes nothing and causes a warning', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  writeFileTree(root, { rules: Buffer.from('\ufeffa\n', 'utf16le'), a: '' })
  const warnings = []
  const included = await listStoredFiles(root, {
    ignoreFiles: ['rules'],
    onWarning: (message) => warnings.push(message),
  })
  t.same(included, ['a', 'rules'])
  t.match(warnings, [/rules" is not UTF-8 text/])
})

t.test('many wildcards in a pattern or ignore file cause no exponential backtracking', async (t) => {
  const root = join(createTempDirectory(t), 'd')
  const [name, pattern] = ['a_'.repeat(100), '*_*_*_*_*_*_*_*_*_*_*_*.tmp']
  writeFileTree(root, { rules: pattern, ...createEmptyFiles(name, `${name}.tmp`) })
  t.same(await listStoredFiles(root, { exclude: [pattern] }), [name, 'rules'])
  t.same(await listStoredFiles(root, { ignoreFiles: ['rules'] }), [name, 'rules'])
  t.same(await listArchivePaths(await encryptWithTestKey(await packToBuffer(root)), { include: [pattern] }), [
    `d/${name}.tmp`,
  ])
})

t.test('patterns below the root directory or the parent directory are not aliases', async (t) => {
  const patterns = ['/proc/*', '/usr/./lib//x', '/cache', `${process.cwd()}/a`]
  for (const paths of [['/'], ['//'], ['.'], ['/usr/']]) t.same(selectInputs(paths, patterns).included, paths)
  t.same(selectInputs(['..'], ['../a/b', '../*/b']).included, ['..'])
})
