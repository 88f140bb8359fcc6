// Directories as encrypted tars. Each exported function has its own module here, built on these directories:
//
// - tar/          The tar and index formats, independent of file systems and containers.
// - compression/  Gzip and zstd in independent members.
// - packing/      From the disk to the entries of a tar.
// - reading/      From a container to entries: by the index, by the headers, or past damage.
// - restoring/    From entries to the disk, or to a writer.
// - comparing/  Entries against the disk.

export { compareArchive } from './compare-archive.js'
export { compress } from './compress.js'
export { extractArchive } from './extract-archive.js'
export { listArchive } from './list-archive.js'
export { packFolders } from './pack-directories.js'

/** @typedef {import('./list-archive.js').ArchiveEntry} ArchiveEntry */
/** @typedef {import('./compare-archive.js').CompareOptions} CompareOptions */
/** @typedef {import('./compare-archive.js').CompareResult} CompareResult */
/** @typedef {import('./extract-archive.js').ExtractOptions} ExtractOptions */
/** @typedef {import('./compression/queue.js').CompressOptions} CompressOptions */
/** @typedef {import('./reading/options.js').ListOptions} ListOptions */
/** @typedef {import('./pack-directories.js').PackOptions} PackOptions */
