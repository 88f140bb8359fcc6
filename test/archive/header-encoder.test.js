import * as fc from 'fast-check'
import t from 'tap'
import { encodeHeader } from '../../lib/archive/tar/encode-entry.js'
import { HeaderEncoder } from '../../lib/archive/tar/header-encoder.js'
import { getFuzzSettings } from '../support/seeded.js'

const BASE_HEADER = { type: 'file', mode: 0o644, target: '', uid: 1000, gid: 100, user: 'ann', group: 'users' }

/** The values at each limit of the reused output, and every field that needs another encoding. */
const VARIATIONS = [
  ...['n', 'n'.repeat(99), 'n'.repeat(100), 'caf\xc3\xa9', '\xff', 'a\nb'].map((name) => ({ name })),
  ...[0, 2 ** 33 - 1, 2 ** 33].map((size) => ({ size })),
  ...[-1, 1e9 - 1, 1e9, 2 ** 33 - 1, 2 ** 33].map((mtime) => ({ mtime })),
  ...[undefined, 0, 1e9 - 1].map((nanoseconds) => ({ nanoseconds })),
  ...[0, 2 ** 21].flatMap((id) => [{ uid: id }, { gid: id }]),
  ...['', 'o'.repeat(32), '\xc3\xa9', '\xff'].flatMap((name) => [{ user: name }, { group: name }]),
  { mode: 0o4755 },
  { type: 'folder' },
  { type: 'hardlink', target: 'other' },
  { type: 'device', device: { kind: 'block', major: 1, minor: 2 } },
  { size: 4096, runs: [0, 512] },
  { xattrs: [['user.a', 'b']] },
  { acl: 'user::rw-,group::r--,other::---' },
  { isFollowedLink: true },
]

t.test('a HeaderEncoder returns the bytes of encodeHeader, whichever headers precede', async (t) => {
  const fields = fc.record({
    name: fc.string({ minLength: 1, maxLength: 99, size: 'max' }),
    size: fc.nat(2 ** 33 - 1),
    mtime: fc.integer({ min: 1e9, max: 2 ** 33 - 1 }),
    nanoseconds: fc.nat(1e9 - 1),
  })
  const property = fc.property(fields, fields, (first, second) => {
    const encoder = new HeaderEncoder()
    return VARIATIONS.every((variation) =>
      [first, { ...second, ...variation }, { ...first, ...variation }, second]
        .map((changes) => ({ ...BASE_HEADER, ...changes }))
        .every((header) => encoder.encode(header).equals(encodeHeader(header))),
    )
  })
  await t.resolves(fc.assert(property, getFuzzSettings(50)))
})
