// Package image builds and keeps the guest images: a kernel, its modules, gVisor
// and a read-only root file system, named by the digest of their manifest.
//
// It trusts the cache folder's owner, the host's apt settings and Debian's
// signing keys. It does not trust what it installs or imports: packages' scripts
// run in a jail that holds only the tree being built, and archives are unpacked
// through os.Root. That jail has the host's network.
//
// The cache holds:
//
//	images/names/NAME.json  which image a name stands for, and how to build it again
//	images/sha256/DIGEST/   manifest.json and the files that it lists
//	images/work/            the build under way
//	images/lock             held while anything above is changed
package image
