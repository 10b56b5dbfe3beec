// Package policy decides what a caller may do: which profile is theirs, how
// their token narrows it, and when a person must agree first. It trusts the
// config, the home folder and a Caller that auth has vouched for. It trusts no
// answer to a question until its own signature on that question checks out.
package policy
