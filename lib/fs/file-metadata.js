import { statSync } from 'node:fs'
import { basename, extname } from 'node:path'
import { getRecordableMode } from './access.js'
import { toIoError } from './io-errors.js'
import { formatIsoTime } from './timestamps.js'

/** @import { MetadataInput } from '../format/metadata.js' */

/** The results of `mime-types` for common extensions. Loading that package takes about 10 ms. */
const COMMON_MEDIA_TYPES = new Map([
  ['.7z', 'application/x-7z-compressed'],
  ['.bin', 'application/octet-stream'],
  ['.csv', 'text/csv'],
  ['.docx', 'application/vnd.openxmlformats-officedocument.wordprocessingml.document'],
  ['.gz', 'application/gzip'],
  ['.html', 'text/html'],
  ['.jpeg', 'image/jpeg'],
  ['.jpg', 'image/jpeg'],
  ['.json', 'application/json'],
  ['.log', 'text/plain'],
  ['.md', 'text/markdown'],
  ['.mkv', 'video/x-matroska'],
  ['.mov', 'video/quicktime'],
  ['.mp3', 'audio/mpeg'],
  ['.mp4', 'video/mp4'],
  ['.pdf', 'application/pdf'],
  ['.png', 'image/png'],
  ['.sql', 'application/sql'],
  ['.tar', 'application/x-tar'],
  ['.txt', 'text/plain'],
  ['.webm', 'video/webm'],
  ['.xlsx', 'application/vnd.openxmlformats-officedocument.spreadsheetml.sheet'],
  ['.xml', 'application/xml'],
  ['.xz', 'application/x-xz'],
  ['.yaml', 'text/yaml'],
  ['.yml', 'text/yaml'],
  ['.zip', 'application/zip'],
])

/**
 * @param {string} path
 * @returns {Promise<string | undefined>}
 */
async function findMediaType(path) {
  const extension = extname(path).toLowerCase()
  if (extension === '') return undefined
  return COMMON_MEDIA_TYPES.get(extension) ?? ((await import('mime-types')).default.lookup(extension) || undefined)
}

/**
 * @param {string} path
 * @returns {string | undefined} To the nanosecond. The Date in `fs.Stats` is rounded to the nearest millisecond.
 */
function readModifiedTime(path) {
  try {
    return formatIsoTime(statSync(path, { bigint: true }).mtimeNs)
  } catch (error) {
    throw toIoError(error, 'read', path)
  }
}

/**
 * Returns a regular file's metadata: its name, media type (from the extension), mtime and permission bits. Bits that
 * depend on the file's ACL, or on a group other than the user's own, are cleared.
 * @param {string} path
 * @param {{ mode: number, gid?: number }} stats
 * @param {MetadataInput['modified']} [modified] By default, the mtime of `path`.
 * @returns {Promise<MetadataInput>}
 */
export async function fileMetadata(path, stats, modified = readModifiedTime(path)) {
  return {
    name: basename(path),
    type: await findMediaType(path),
    modified,
    mode: await getRecordableMode(path, stats),
  }
}
