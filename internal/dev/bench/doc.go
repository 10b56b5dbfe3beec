// Package bench is `make bench`: the real server and its peers, side by side,
// through one real MCP client. It is all in test files with the tag "bench".
// It trusts the peers that run.sh installs, and points them only at loopback.
package bench
