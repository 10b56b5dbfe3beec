// Package interop checks the real server against clients, suites and an identity
// provider that others wrote. It trusts the npm packages in its lock file, and
// keeps all their traffic on loopback. `make interop` runs it.
package interop
