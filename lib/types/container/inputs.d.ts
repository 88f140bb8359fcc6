import fs from 'node:fs';
import type { DataSource } from './pump.js';
import type { Source, StoreObject } from './source.js';
export type OpenDescriptor = {
    fd: number;
    name?: string;
};
export type Input = URL | OpenDescriptor | StoreObject | DataSource;
export type InputUsage = {
    /**
     * The input is a container. The header of a file is then read once, and is recovered
     * if a rekey was killed while writing it.
     */
    container?: boolean;
    /**
     * The input will be read by ranges.
     */
    seek?: boolean;
};
/** @import { DataSource } from './pump.js' */
/** @import { Source, StoreObject } from './source.js' */
/** @typedef {{ fd: number, name?: string }} OpenDescriptor It is read from its position, and stays open. `name` is for messages. */
/**
 * A path, bytes, an open descriptor, an object in a store, or a stream. A string is a path.
 * @typedef {URL | OpenDescriptor | StoreObject | DataSource} Input
 */
/**
 * @typedef {object} InputUsage
 * @property {boolean} [container] The input is a container. The header of a file is then read once, and is recovered
 *   if a rekey was killed while writing it.
 * @property {boolean} [seek] The input will be read by ranges.
 */
/**
 * @param {any} value
 * @returns {value is OpenDescriptor}
 */
export declare const isOpenDescriptor: (value: any) => value is OpenDescriptor;
/**
 * @param {Input} input
 * @param {boolean} includeObjects Also locates store objects, which may cost a request.
 * @returns {Promise<(string | URL | fs.Stats)[]>} The files that `input` reads, directly or through its upstream.
 */
export declare function getInputFiles(input: Input, includeObjects: boolean): Promise<(string | URL | fs.Stats)[]>;
/**
 * @param {StoreObject} object
 * @returns {Promise<string[]>} The object's path, if it is in a file store.
 */
export declare function getObjectFiles({ store, id }: StoreObject): Promise<string[]>;
/**
 * A public function that takes an input must call this before anything else. It acquires a stream synchronously, and
 * closes it when `use` settles, even on an early failure.
 * @template Result
 * @param {Input} input
 * @param {InputUsage} purpose
 * @param {(claimed: Input) => Promise<Result>} use
 * @returns {Promise<Result>}
 */
export declare function withInput<Result>(input: Input, purpose: InputUsage, use: (claimed: Input) => Promise<Result>): Promise<Result>;
/**
 * `withInput` for a public function that returns a generator, whose own code would run only at the first `next`.
 * @template Value
 * @param {Input} input
 * @param {InputUsage} purpose
 * @param {(claimed: Input) => AsyncIterable<Value>} generate
 * @returns {AsyncGenerator<Value, void>}
 */
export declare function iterateInput<Value>(input: Input, purpose: InputUsage, generate: (claimed: Input) => AsyncIterable<Value>): AsyncGenerator<Value, void>;
/**
 * @param {Input} input
 * @param {InputUsage} purpose
 * @returns {Promise<Source>} The caller closes it.
 */
export declare function createInputSource(input: Input, purpose: InputUsage): Promise<Source>;
/**
 * @template T
 * @param {Input} input
 * @param {InputUsage} purpose
 * @param {(source: Source) => Promise<T>} use
 * @returns {Promise<T>}
 */
export declare function withSource<T>(input: Input, purpose: InputUsage, use: (source: Source) => Promise<T>): Promise<T>;
