export { copyTree } from './copy.js';
export { decryptTree } from './decrypt.js';
export { importTree } from './import.js';
export { inspectTree } from './inspect.js';
export { rekeyTree } from './rekey.js';
export { encryptAndRemove } from './remove-source.js';
export { verifyTree } from './verify.js';
export type Tree = import('./resolve.js').Tree;
export type TreeFile = import('./job.js').TreeFile;
export type TreeOptions = import('./job.js').TreeOptions;
export type TreeProgress = import('./job.js').TreeProgress;
export type TreeReport<Outcome extends string> = import('./job.js').TreeReport<Outcome>;
/** @typedef {import('./resolve.js').Tree} Tree */
/** @typedef {import('./job.js').TreeFile} TreeFile */
/** @typedef {import('./job.js').TreeOptions} TreeOptions */
/** @typedef {import('./job.js').TreeProgress} TreeProgress */
/**
 * @template {string} Outcome
 * @typedef {import('./job.js').TreeReport<Outcome>} TreeReport
 */
