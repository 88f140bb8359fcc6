/** The largest file that can be shared. The page checks it before it encrypts, and the server checks it again. */
export const MAX_FILE_BYTES = 2 * 2 ** 30

/** Encryption adds a header, and 16 bytes to every 64 KiB. */
export const MAX_UPLOAD_BYTES = MAX_FILE_BYTES + 2 ** 20
