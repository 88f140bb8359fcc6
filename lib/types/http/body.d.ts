/** Acquires an upload's body, parses its headers, and creates the errors that reject it. */
import { HttpError } from './http-error.js';
import type { InputReader } from '../container/input-reader.js';
import type { DataSource } from '../container/pump.js';
import type { HeaderSource } from './digest.js';
export type DeclaredAttributes = {
    name?: string;
    type?: string;
    length?: number;
};
export declare const createTruncatedBodyError: () => HttpError;
export declare const createLengthRequiredError: () => HttpError;
/** @param {number} [limit] Omitted if the limit is enforced elsewhere, as with multer's `fileSize`. */
export declare function createUploadTooLargeError(limit?: number): HttpError;
export declare const createConsumedRequestError: (handler?: string) => HttpError;
/**
 * Node decodes headers as Latin-1, but clients send file names in UTF-8. This decodes such a name again, if it is UTF-8.
 * @param {string} name
 * @returns {string}
 */
export declare function decodeUtf8Filename(name: string): string;
/**
 * Throws if the headers declare that the bytes of a raw upload, or of a form's part, are an encoding of the file.
 * @param {HeaderSource} request
 */
export declare function checkBodyEncoding(request: HeaderSource): void;
/**
 * Like `checkBodyEncoding`, and also throws if the bytes are only a range of the file.
 * @param {HeaderSource} request
 */
export declare function checkBodyIsWholeFile(request: HeaderSource): void;
/** @param {string | undefined} type A Content-Type. */
export declare const isFormRequest: (type: string | undefined) => boolean;
/**
 * @param {HeaderSource} request
 * @returns {number | undefined}
 */
export declare function parseContentLength(request: HeaderSource): number | undefined;
/**
 * Parses the headers of a raw upload. Throws if the body is a form, is content-encoded, or is a partial range.
 * @param {HeaderSource} request
 * @returns {DeclaredAttributes}
 */
export declare function parseUploadHeaders(request: HeaderSource): DeclaredAttributes;
/**
 * Acquires the body of a request, or a part of its form.
 * @param {DataSource} source
 * @param {object} [options]
 * @param {string | null} [options.length] The Content-Length. `parseUploadHeaders` rejects one that is malformed.
 * @param {{ aborted: boolean }} [options.disconnectSignal] As for `acquireInput`.
 * @returns {InputReader}
 */
export declare const acquireBody: (source: DataSource, { length, disconnectSignal }?: {
    length?: string | null;
    disconnectSignal?: {
        aborted: boolean;
    };
}) => InputReader;
/**
 * Returns a reader that ends cleanly only if `body` matches the digests that its headers declare.
 * @param {InputReader} body Must not have been read from yet. It is returned as it is if there is no digest.
 * @param {HeaderSource} request
 * @returns {InputReader}
 */
export declare function verifyBody(body: InputReader, request: HeaderSource): InputReader;
/**
 * Applies the rules for a request's headers to those of a form's part.
 * @param {InputReader} body The part's content.
 * @param {HeaderSource} part
 * @returns {InputReader} As for `verifyBody`.
 */
export declare function verifyPart(body: InputReader, part: HeaderSource): InputReader;
/**
 * Returns the error for the client when an upload's body could not be read to its end.
 * @param {InputReader} body
 * @param {string} [handler] The function to name in the error.
 * @returns {HttpError | undefined} Undefined if the body has not failed.
 */
export declare function getBodyError({ failure, received, limit }: InputReader, handler?: string): HttpError | undefined;
