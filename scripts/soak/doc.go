// Soak keeps the real txco binary busy on loopback with good and bad clients while
// its stacks change and it is upgraded, and checks every answer, the bill, and that
// nothing is left behind. It prints what it counted, and exits with 1 if anything was wrong.
//
//	go run ./scripts/soak                        # ten minutes
//	go run ./scripts/soak -race -duration 1m -seed 7
//
// It needs Linux. A violation names one of these checks:
//
//   - replies, own connection: each reply has the line that it answers, and the ID, state,
//     address and tenant of its connection.
//   - versions, deactivation: a run sees one version, no older than the last push acknowledged,
//     and a deactivated stack answers nothing.
//   - hashes, resets: what goes through a relay or tunnel has the same SHA-256 at both ends, and
//     a reset never looks like a whole stream.
//   - service: no client fails unless its stack was deactivated, and none is left waiting.
//   - usage, close lines, bytes: each run has one usage line and each connection one close line,
//     which agree with the client and with a count in kv.
//   - fuel, metrics: a connection's fuel adds up to its runs and bytes, and the metrics' totals
//     to the log's.
//   - goroutines, descriptors, memory, open gauges: each returns to what it was before the
//     traffic, within the slack in baseline.go.
//   - topics, publishing, reloads: each member of a topic gets consecutive numbers from every
//     sender and from its timer, and nothing of another tenant's.
//   - streams, sinks: each reading is acknowledged, and reaches two destinations with none
//     skipped, though they answer 503, hang, hang up and refuse some records.
//   - console: it still shows traces, connections and activity after the last upgrade.
//   - hogs: afterwards, clients try six ways to take a node that may hold 256 MiB. It stays
//     under 1 GiB, and answers another tenant.
//   - upgrades: each successor serves on the same addresses, or ends with 1 and the cause if it
//     is meant to fail.
//   - commands, log, exit: every command succeeds, nothing logs an error, a panic or a race, and
//     each process ends with 0: by itself if it has handed over, or else at SIGTERM.
package main
