// Package cluster tests replicas as they are deployed: behind HAProxy, on a real
// Valkey, each in a network namespace of its own. It trusts the checkout, and needs
// root and the build tag cluster; run.sh provides both.
package cluster
