export { compareArchive } from './compare-archive.js';
export { compress } from './compress.js';
export { extractArchive } from './extract-archive.js';
export { listArchive } from './list-archive.js';
export { packFolders } from './pack-directories.js';
export type ArchiveEntry = import('./list-archive.js').ArchiveEntry;
export type CompareOptions = import('./compare-archive.js').CompareOptions;
export type CompareResult = import('./compare-archive.js').CompareResult;
export type ExtractOptions = import('./extract-archive.js').ExtractOptions;
export type CompressOptions = import('./compression/queue.js').CompressOptions;
export type ListOptions = import('./reading/options.js').ListOptions;
export type PackOptions = import('./pack-directories.js').PackOptions;
/** @typedef {import('./list-archive.js').ArchiveEntry} ArchiveEntry */
/** @typedef {import('./compare-archive.js').CompareOptions} CompareOptions */
/** @typedef {import('./compare-archive.js').CompareResult} CompareResult */
/** @typedef {import('./extract-archive.js').ExtractOptions} ExtractOptions */
/** @typedef {import('./compression/queue.js').CompressOptions} CompressOptions */
/** @typedef {import('./reading/options.js').ListOptions} ListOptions */
/** @typedef {import('./pack-directories.js').PackOptions} PackOptions */
