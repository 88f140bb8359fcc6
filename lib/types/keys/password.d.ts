import { Key } from './key.js';
export type PasswordOptions = {
    /**
     * Argon2id memory in KiB, for writing. Default 262,144.
     */
    memory?: number;
    /**
     * For writing. Default 3.
     */
    passes?: number;
    /**
     * The maximum KiB that a header may require. Default and upper limit: 1,048,576.
     */
    maxMemory?: number;
    /**
     * The maximum passes that a header may require. Default and upper limit: 16.
     */
    maxPasses?: number;
    /**
     * Declares that a U+FFFD in the password is intentional. Otherwise such
     * a password cannot encrypt, and decrypts with a warning.
     */
    allowReplacementCharacter?: boolean;
};
/**
 * Creates a key from a password. Reuse the object: it runs Argon2 once for all the files that it seals, and once for
 * each salt that it reads.
 * @param {string} text
 * @param {PasswordOptions} [options]
 * @returns {Key}
 */
export declare function password(text: string, options?: PasswordOptions): Key;
