/**
 * Stores each object at `<prefix><id>.ccr`, in S3 or a compatible server.
 * @param {import('@aws-sdk/client-s3').S3Client} client
 * @param {{ bucket: string, prefix?: string } & import('./s3/store.js').S3Settings} options The bucket must exist. End
 *   the prefix with a slash to make a directory.
 * @returns {import('./s3/store.js').S3Store}
 */
export declare function s3Store(client: import('@aws-sdk/client-s3').S3Client, options: {
    bucket: string;
    prefix?: string;
} & import('./s3/store.js').S3Settings): import('./s3/store.js').S3Store;
