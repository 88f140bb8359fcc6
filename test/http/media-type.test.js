import t from 'tap'
import { isActiveContent, sanitizeMediaType } from '../../lib/http/media-type.js'

t.test('only one well-formed type reaches a header', async (t) => {
  for (const type of ['video/mp4', 'text/plain;charset=utf-8', 'video/mp4; codecs="avc1.4d, mp4a.40"']) {
    t.equal(sanitizeMediaType(type), type)
  }
  for (const parameters of [
    ';codecs=vp8,opus',
    ' ;',
    '; c="\\",text/html"',
    ';a=b,text/html',
    ';a="é"',
    ';a=b\r\nX: y',
  ]) {
    t.equal(sanitizeMediaType(`video/webm${parameters}`), 'video/webm', JSON.stringify(parameters))
  }
  for (const type of ['', 'mp4', '*/*', 'a/b\r\nX: y', 'image/png, text/html', `a/${'b'.repeat(300)}`, undefined]) {
    t.equal(sanitizeMediaType(type), undefined, JSON.stringify(type))
  }
})

t.test('every type is active unless it is known not to be', async (t) => {
  for (const type of ['video/mp4', 'audio/ogg', 'IMAGE/PNG', 'application/pdf', 'text/plain; charset=utf-8']) {
    t.notOk(isActiveContent(type), type)
  }
  const active = ['text/html', 'Image/SVG+XML', 'video/x+xml', 'text/xml', 'application/xhtml+xml', 'text/plainer']
  for (const type of [...active, 'multipart/x-mixed-replace', 'image/png;a=b,text/html', 'new/type', '']) {
    t.ok(isActiveContent(type), type)
  }
})
