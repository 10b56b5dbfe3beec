// Package e2e tests the real binary on real VMs, through internal/dev/harness. It
// trusts nothing that the server says of itself where a test can look instead.
package e2e
