/** `uploadForm` without a framework: parses a form, collects its fields, and stores all of its files or none. */
import type { InputReader } from '../container/input-reader.js';
import type { StoredFile, Vault } from '../vault/vault.js';
import type { PlannedRequest } from './plan.js';
import type { Incoming } from './receive.js';
import type { AccessOptions, ReceiveOptions } from './types.js';
export type FormFields = Record<string, string | string[]>;
export type PartAttributes = {
    fieldname: string;
    originalname: string;
    mimetype: string;
};
export type FormPart = PartAttributes & {
    fields: FormFields;
};
export type StoredFormFile = PartAttributes & StoredFile;
export type StoredForm = {
    files: StoredFormFile[];
    fields: FormFields;
};
export type FormLimits = {
    /**
     * Default 1, because `authorize` is not called for a form with no file.
     */
    minFiles?: number;
    /**
     * Default 100.
     */
    maxFiles?: number;
    /**
     * Default 1,000.
     */
    maxFields?: number;
    /**
     * The total size of the fields' names and values. Default `'1mb'`.
     */
    maxFieldBytes?: number | string;
};
export type IncomingForm = Omit<Incoming, 'open'> & {
    open: () => {
        boundary: string;
        body: InputReader;
    };
};
/** @import { InputReader } from '../container/input-reader.js' */
/** @import { StoredFile, Vault } from '../vault/vault.js' */
/** @import { Part } from './multipart.js' */
/** @import { PlannedRequest } from './plan.js' */
/** @import { Incoming } from './receive.js' */
/** @import { AccessOptions, ReceiveOptions } from './types.js' */
/** @typedef {Record<string, string | string[]>} FormFields It has no prototype. A repeated name has an array. */
/** @typedef {{ fieldname: string, originalname: string, mimetype: string }} PartAttributes As the client sent them. */
/** @typedef {PartAttributes & { fields: FormFields }} FormPart `fields` has the fields that precede the file. */
/** @typedef {PartAttributes & StoredFile} StoredFormFile */
/** @typedef {{ files: StoredFormFile[], fields: FormFields }} StoredForm */
/**
 * @typedef {object} FormLimits
 * @property {number} [minFiles] Default 1, because `authorize` is not called for a form with no file.
 * @property {number} [maxFiles] Default 100.
 * @property {number} [maxFields] Default 1,000.
 * @property {number | string} [maxFieldBytes] The total size of the fields' names and values. Default `'1mb'`.
 */
/** @typedef {Omit<Incoming, 'open'> & { open: () => { boundary: string, body: InputReader } }} IncomingForm */
export declare const FORM_OPTIONS: string[];
export declare const FORM_METHODS: string[];
/**
 * Parses the headers of a form's request. Throws if the body is anything else.
 * @param {PlannedRequest} request
 * @returns {{ boundary: string, length?: number }}
 */
export declare function parseFormHeaders(request: PlannedRequest): {
    boundary: string;
    length?: number;
};
/**
 * @template Req
 * @param {Vault} vault
 * @param {AccessOptions<Req> & ReceiveOptions<[req: Req, file: FormPart]> & FormLimits} options
 * @returns {(incoming: IncomingForm, req: Req) => Promise<StoredForm>} Rejects as the function of `createReceiver` does,
 *   after the rollback.
 */
export declare function createFormReceiver<Req>(vault: Vault, options: AccessOptions<Req> & ReceiveOptions<[req: Req, file: FormPart]> & FormLimits): (incoming: IncomingForm, req: Req) => Promise<StoredForm>;
/**
 * @param {StoredFile | StoredForm} stored
 * @returns {Record<string, string>} The response's ETag header. A form has one only if it has exactly one file.
 */
export declare function getEtagHeader(stored: StoredFile | StoredForm): Record<string, string>;
