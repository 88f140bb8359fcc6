import mime from 'mime-types'
import t from 'tap'
import { fileMetadata } from '../../lib/index.js'

const getMediaType = async (path) => (await fileMetadata(path, { mode: 0o600 }, new Date())).type

t.test('every extension has the type that mime-types reports, in either letter case', async (t) => {
  for (const convertCase of [(text) => text, (text) => text.toUpperCase()]) {
    const actualTypes = {}
    for (const extension in mime.types) actualTypes[extension] = await getMediaType(`a.b.${convertCase(extension)}`)
    t.same(actualTypes, { ...mime.types })
  }
})

t.test('a name without a known extension has no type', async (t) => {
  for (const path of ['pdf', '.pdf', 'a.', 'a.pdf/b', 'a.unknown', 'a.constructor']) {
    t.equal(await getMediaType(path), undefined, path)
  }
})
