/**
 * Reports whether large jobs use the faster native calls or the portable path. Both produce the same output.
 * @returns {{ native: true } | { native: false, reason: string }}
 */
export declare function nativeStatus(): {
    native: true;
} | {
    native: false;
    reason: string;
};
