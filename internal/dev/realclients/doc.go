// Package realclients drives the client applications that people use, from the config
// that `init` prints, with a script in place of the model. It does not trust them: they
// get a fresh home, a made-up key and no network but loopback. `make test-clients` runs it.
package realclients
