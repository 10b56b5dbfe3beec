// Package container builds the server's OCI image, and tests it and the Helm chart
// in deploy/. It trusts the checkout, and Debian's archive as apt does. The tests
// that need an engine have the build tag cluster, and run.sh starts them.
package container
