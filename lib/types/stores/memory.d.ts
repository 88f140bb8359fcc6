import type { FullStore } from './contract.js';
/**
 * Keeps containers in this process's memory, for tests and short-lived data.
 * @returns {FullStore}
 */
export declare function memoryStore(): FullStore;
