export type Owner = {
    uid: number | bigint;
    gid: number | bigint;
};
/**
 * Sets the mode of an open file, if the file system has modes.
 * @param {number} fd
 * @param {number} mode
 * @param {string} [path] The same file's path, used if the call by descriptor is denied.
 */
export declare const setMode: (fd: number, mode: number, path?: string) => Promise<void | undefined>;
/**
 * Sets an open file's owner and group, or else only its group, if this process is permitted to.
 * @param {number} fd
 * @param {Owner} owner
 * @param {string} [path] The same file's path, used if the call by descriptor is denied.
 */
export declare function setOwner(fd: number, { uid, gid }: Owner, path?: string): Promise<void>;
/**
 * Copies the owner, group and mode of `reference` to an open file, where permissions and the file system allow.
 * @param {number} fd
 * @param {Owner & { mode: number | bigint }} reference
 * @param {number} modeMask
 * @param {string} [path] The open file's path.
 */
export declare function copyOwnership(fd: number, reference: Owner & {
    mode: number | bigint;
}, modeMask: number, path?: string): Promise<void>;
