import { TarWriter } from '../../lib/archive/tar/writer.js'

/** A tar of `{ name: contents }` as `packFolders` lays it out, without the disk. */
export async function* generateTar(files, compress) {
  const tar = new TarWriter(compress)
  const entries = Object.entries(files)
  for (const [index, [name, bytes]] of entries.entries()) {
    const header = {
      name,
      type: 'file',
      mode: 0o644,
      mtime: 1.7e9 + index,
      size: bytes.length,
      target: '',
      user: '',
      group: '',
    }
    const isLast = index === entries.length - 1
    if (tar.needsPage(isLast)) yield* tar.writePage(isLast ? header : undefined)
    tar.begin(header)
    tar.body.append(bytes)
    tar.finish()
    if (tar.body.completedSegments.length > 0) yield* tar.drain()
  }
  yield* tar.end()
}
