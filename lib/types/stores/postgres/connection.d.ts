export type PostgresClient = {
    query(config: any): any;
};
export type PostgresPool = {
    totalCount: number;
    connect(): Promise<any>;
};
export type Session = <T>(statement: (client: PostgresClient) => Promise<T>) => Promise<T>;
export type WithTimeout = import('../shared/timeout.js').WithTimeout;
/**
 * @param {PostgresPool} pool
 * @param {WithTimeout} withTimeout
 * @returns {Session}
 */
export declare const createPooledSession: (pool: PostgresPool, withTimeout: WithTimeout) => Session;
/**
 * Runs statements on the caller's own connection, one at a time.
 * @param {PostgresClient} client
 * @param {WithTimeout} withTimeout
 * @returns {Session}
 */
export declare const createBorrowedSession: (client: PostgresClient, withTimeout: WithTimeout) => Session;
/**
 * @param {Session} session
 * @param {string} text
 * @param {unknown[]} [values]
 * @returns {Promise<{ rows: Record<string, string>[], rowCount: number }>}
 */
export declare const runQuery: (session: Session, text: string, values?: unknown[]) => Promise<{
    rows: Record<string, string>[];
    rowCount: number;
}>;
/**
 * @param {PostgresClient} client
 * @param {string} select Returns `n` (integer) and `data` (bytea). COPY takes no parameters.
 * @returns {Promise<Map<number, Buffer>>}
 */
export declare function selectChunks(client: PostgresClient, select: string): Promise<Map<number, Buffer>>;
