// Package config turns flags, variables and cofferdam.toml into one checked
// Config. It trusts the operator who wrote them to mean what they say, but not
// to have spelled it right: whatever it does not understand is an error with a
// place and a cure.
package config
