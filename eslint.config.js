import js from '@eslint/js'
import globals from 'globals'

/** Layers of lib/, lowest first. A directory may import from its own layer and those below it. */
const layers = [
  ['native'],
  ['crypto'],
  ['format'],
  ['keys'],
  ['fs'],
  ['engine'],
  ['stores'],
  ['container'],
  ['vault'],
  ['archive'],
  ['tree'],
  ['http'],
  ['adapters', 'browser'],
  ['cli'],
]

/** What the browser bundles: no `node:` import and no Node global. */
const portable = [
  'lib/*.js',
  'lib/{crypto,keys,vault}/*.js',
  'lib/crypto/web/**',
  'lib/{format,http,browser}/**',
  'lib/stores/{http,memory,id,errors}.js',
  'lib/stores/shared/{body,timeout}.js',
  'lib/stores/http/**',
]
const nodeOnly = [
  'lib/keys/ssh-keys.js',
  'lib/keys/ssh-public-keys.js',
  'lib/http/digest.js',
  'lib/http/multipart-framing.js',
  'lib/index.js',
]

const cryptoLibraries = {
  group: ['node:crypto', 'libsodium-wrappers', 'sodium-native', 'hash-wasm', 'bcrypt-pbkdf'],
  message: 'Only lib/crypto imports a cryptographic library.',
}

const nativeCalls = { group: ['koffi'], message: 'Only lib/native makes native calls.' }

/** Node throws an uncaught exception when it collects an open FileHandle. s3/parts.js registers its own for release. */
const uncollectableHandles = [
  'ImportDeclaration[source.value="node:fs/promises"] ImportSpecifier[imported.name="open"]',
  'CallExpression > MemberExpression.callee[property.name="open"]:matches([object.name="fs"], [object.property.name="promises"])',
].map((selector) => ({ selector, message: 'Use openHandle from fs/handles.js.' }))

/** V8 allocates such a closure in the old generation, where it retains its whole request until a full collection. */
const pretenuredClosures = {
  selector: 'AssignmentExpression[left.type="MemberExpression"] > :function.right',
  message: 'Assign the function to a variable first, or every request survives the young generation.',
}

const importRules = layers.flatMap((directories, level) =>
  directories.flatMap((directory) => {
    const above = layers.slice(level + 1).flat()
    const patterns = [
      ...(above.length ? [{ regex: `^(\\.\\./)+(${above.join('|')})/`, message: 'Imports point down.' }] : []),
      ...(['native', 'crypto'].includes(directory) ? [] : [cryptoLibraries]),
      ...(directory === 'native' ? [] : [nativeCalls]),
    ]
    const noNode = { regex: '^node:|/node/', message: 'The browser bundles this file.' }
    return [
      { files: [`lib/${directory}/**`], rules: { 'no-restricted-imports': ['error', { patterns }] } },
      {
        files: portable.map((glob) => [glob, `lib/${directory}/**`]),
        ignores: nodeOnly,
        rules: { 'no-restricted-imports': ['error', { patterns: [...patterns, noNode] }] },
      },
    ]
  }),
)

export default [
  { ignores: ['lib/types/', '.tap/', '.tools/', 'examples/*/dist/'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    rules: { eqeqeq: ['error', 'smart'], 'prefer-const': 'error', 'no-var': 'error' },
  },
  {
    files: [
      'lib/browser/**',
      'lib/*/web/**',
      'lib/**/*.browser.js',
      'examples/*/public/**',
      'test/browser/**',
      'test/examples/*.full.test.js',
      'bench/browser/**',
    ],
    languageOptions: { globals: { ...globals.browser, ...globals.serviceworker } },
  },
  { files: portable, ignores: nodeOnly, rules: { 'no-restricted-globals': ['error', 'Buffer', 'process'] } },
  {
    files: ['lib/**'],
    ignores: ['lib/fs/handles.js', 'lib/stores/s3/parts.js'],
    rules: { 'no-restricted-syntax': ['error', ...uncollectableHandles] },
  },
  {
    files: ['lib/http/**', 'lib/adapters/express/{serve,response}.js', 'lib/vault/reading.js', 'lib/stores/file/**'],
    rules: { 'no-restricted-syntax': ['error', ...uncollectableHandles, pretenuredClosures] },
  },
  ...importRules,
]
