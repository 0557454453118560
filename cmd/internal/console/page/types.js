// What the daemon's API answers, as far as the page reads it. docs/api.md has the meanings.

/**
 * @typedef {{tenant: string, name: string, active: boolean}} Stack
 * @typedef {{name: string, addr: string}} Listener
 * @typedef {{tenant?: string, version?: string, throwaway?: boolean, draining?: boolean, errors?: number,
 *   store_fault?: string, stacks?: Stack[], listeners?: Listener[]}} Status
 * @typedef {{messages: number, bytes_in: number, bytes_out: number}} Counters
 * @typedef {Counters & {time: string, started: string, errors: number, conns: number}} Sample
 * @typedef {Counters & {tenant: string, stack: string, errors: number, conns: number}} StackActivity
 * @typedef {{started: string, stacks: StackActivity[]}} Activity
 * @typedef {Counters & {id: string, name?: string, client: string, tenant: string, stack: string, started: string}} Conn
 * @typedef {{time: string, first: string, count: number, tenant: string, stack: string, conn: string, client: string,
 *   name?: string, kind: string, rule?: string, cause: string}} ErrorEntry
 * @typedef {{tenant: string, name: string, epoch: string, records: number, bytes: number, last: number, newest?: string}} Stream
 * @typedef {{position: number, time: string, value: unknown, answer?: string}} StreamRecord
 * @typedef {{tenant: string, stack: string, name: string, stream: string, kind: string, state: string, pending: number,
 *   oldest?: string, rejected: number, error?: string}} Sink
 * @typedef {{files: {path: string, text: string}[]}} Source
 * @typedef {{file: string, line: number, end_line: number}} Place
 * @typedef {{name: string, start: number, end: number, bits?: string, value: unknown}} Field
 * @typedef {{call: string, fields?: Field[], data?: string}} Decoded
 * @typedef {Place & {name: string, fired: boolean, why?: string, op?: string, wrote?: object, error?: string,
 *   decoded?: Decoded[], decoded_truncated?: boolean}} TraceRule
 * @typedef {{stage: string, stack: string, version: number, rules: TraceRule[]}} TraceScope
 * @typedef {{time: string, conn: string, client: string, name?: string, tenant: string, stack: string,
 *   connect?: boolean, phase?: string, subject?: string, framing?: string, line?: string, line_hidden?: boolean,
 *   data?: string, size?: number, sent?: string, sent_size?: number, sent_hidden?: boolean, masked?: boolean,
 *   note?: string, note_kind?: string, scopes: TraceScope[], truncated?: boolean, unmatched?: boolean,
 *   notices?: {kind: string, cause: string}[], status: string, error?: string, fuel: number, duration_us: number,
 *   missed?: number, saw?: {ended?: unknown}}} Trace
 */

/**
 * What a screen is given. The signal ends when the screen is left.
 * @typedef {{query: URLSearchParams, status: () => Status, tenants: string, signal: AbortSignal}} Visit
 */

export {};
