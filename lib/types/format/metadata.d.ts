export type Metadata = {
    name?: string;
    /**
     * A media type.
     */
    type?: string;
    /**
     * ISO 8601, in UTC.
     */
    modified?: string;
    mode?: number;
    /**
     * The application's own JSON.
     */
    user?: Record<string, any>;
};
export type MetadataInput = Omit<Metadata, 'modified'> & {
    modified?: string | Date;
};
/**
 * A container's description of its content. The file's writer controls it, so treat it as untrusted input.
 * @typedef {object} Metadata
 * @property {string} [name]
 * @property {string} [type] A media type.
 * @property {string} [modified] ISO 8601, in UTC.
 * @property {number} [mode]
 * @property {Record<string, any>} [user] The application's own JSON.
 */
/** @typedef {Omit<Metadata, 'modified'> & { modified?: string | Date }} MetadataInput */
export declare const MIN_SEALED_METADATA: number;
export declare const MAX_SEALED_METADATA = 65536;
/**
 * Validates `metadata` and serializes it immediately, so that later changes to the object have no effect.
 * @param {MetadataInput} [metadata]
 * @returns {string}
 */
export declare function metadataToJson(metadata?: MetadataInput): string;
/**
 * Adds fields that are sealed with the metadata, but that readers do not show, such as `id`.
 * @param {string} json From `metadataToJson`.
 * @param {Record<string, unknown>} reservedFields
 * @returns {string}
 */
export declare const addReservedFields: (json: string, reservedFields: Record<string, unknown>) => string;
/**
 * Pads the JSON with spaces, to obscure its length, and seals it.
 * @param {string} json
 * @param {Uint8Array} key It is zeroed after its use.
 * @param {{ revised?: boolean }} [options] `revised` is for metadata that replaces earlier metadata. It is padded to an
 *   odd length, which lets `computeEtag` detect the change without a key.
 * @returns {Promise<Uint8Array>}
 */
export declare function sealMetadata(json: string, key: Uint8Array, { revised }?: {
    revised?: boolean;
}): Promise<Uint8Array>;
/**
 * Returns every stored field, including unknown ones.
 * @param {Uint8Array} sealed
 * @param {Uint8Array} key It is zeroed after its use.
 * @returns {Promise<Record<string, unknown> | null>} Null if it does not open, or is not a serializable JSON object.
 */
export declare function openMetadata(sealed: Uint8Array, key: Uint8Array): Promise<Record<string, unknown> | null>;
/**
 * Drops reserved names, and fields of the wrong type.
 * @param {Record<string, unknown>} fields
 * @returns {Metadata}
 */
export declare function pickKnownFields(fields: Record<string, unknown>): Metadata;
