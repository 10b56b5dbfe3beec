// Package vmpool keeps boxes warm, lends each to one call or one session, and
// destroys it. It trusts its configuration and the files in its cache once their
// digests match, and nothing that a box says or does.
package vmpool
