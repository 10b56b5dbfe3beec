// Package postgres lets code in a box use a PostgreSQL server without holding its
// password. It logs in itself, tells the box that it is in, and relays framed messages.
//
// It trusts the operator's URL, and neither the box nor the server. It parses no SQL,
// so what code may do is what the role may do. It dials nothing by itself.
package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

const (
	// defaultConnections is what SQLAlchemy's pool opens at its fullest, and one more.
	defaultConnections = 16
	defaultBytes       = 1024 * units.MiB
	defaultStatement   = 5 * time.Minute
)

// A Spec is a [databases.NAME] section. With no source, the URL is the server's
// variable of the same name.
type Spec struct {
	Env     string         `toml:"env,omitempty" help:"The variable that holds the real postgres:// URL, if not NAME."`
	Dotenv  string         `toml:"dotenv,omitempty" help:"A .env file to take that variable from, read for each call."`
	File    string         `toml:"file,omitempty" help:"A file that holds the URL, read for each call."`
	Command []string       `toml:"command,omitempty" help:"A program that prints it, with its arguments. No shell is used."`
	Refresh units.Duration `toml:"refresh,omitempty" help:"How long the command's output is reused (1m)."`

	ReadOnly       *bool          `toml:"read_only,omitempty" help:"Refuse a role that could write or run programs (true)."`
	MaxConnections int            `toml:"max_connections,omitempty" help:"The most connections that one call may hold (16)."`
	MaxBytes       units.Size     `toml:"max_bytes,omitempty" help:"The most bytes that one call may send and receive, together (1GiB)."`
	MaxStatement   units.Duration `toml:"max_statement,omitempty" help:"The longest that one statement may take (5m)."`
}

// Source is where the URL comes from.
func (s Spec) Source() secrets.Spec {
	return secrets.Spec{Env: s.Env, Dotenv: s.Dotenv, File: s.File, Command: s.Command, Refresh: s.Refresh}
}

// Writable says that the operator has turned read_only off.
func (s Spec) Writable() bool { return s.ReadOnly != nil && !*s.ReadOnly }

func (s Spec) connections() int  { return cmp.Or(s.MaxConnections, defaultConnections) }
func (s Spec) bytes() units.Size { return cmp.Or(s.MaxBytes, defaultBytes) }
func (s Spec) statement() time.Duration {
	return cmp.Or(time.Duration(s.MaxStatement), defaultStatement)
}

// Covers reports whether s allows all that was does, of the same source.
func (s Spec) Covers(was Spec) bool {
	return (s.Writable() || !was.Writable()) && s.connections() >= was.connections() && s.bytes() >= was.bytes() && s.statement() >= was.statement()
}

// Validate checks the spec without reading the URL.
func (s Spec) Validate(name string) error {
	err := s.Source().ValidateSource(name)
	switch {
	case strings.Contains(s.Env+s.File, "://"):
		err = errors.New("the URL itself does not go in the config; put it in a variable or a file, and name that")
	case s.MaxConnections < 0 || s.MaxBytes < 0 || s.MaxStatement < 0:
		err = errors.New("a negative cap would allow nothing; remove the key for its default")
	}
	if err != nil {
		return fmt.Errorf("database %s: %w", name, err)
	}
	return nil
}

// An Account is what a URL says: a server, and how to log in to it.
type Account struct {
	Target hosts.Target
	config *pgconn.Config
}

var errURL = errors.New("its value is not a URL with a user and one host; write it like postgres://reader:PASSWORD@db.example.com:5432/sales, " +
	"with localhost for a server on this machine, and with @ / ? # % in the password as %40 %2F %3F %23 %25")

// ParseURL reads a URL as psql would. No error quotes it.
func ParseURL(text string) (*Account, error) {
	u, err := url.Parse(text)
	// A password with a bare @ or / spills into the parts that errors and records show.
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.Fragment, "@") || u.User.Username()+u.Query().Get("user") == "" {
		return nil, errURL
	}
	// Applications that use SQLAlchemy keep the driver's name in the scheme.
	if scheme, _, _ := strings.Cut(u.Scheme, "+"); scheme != "postgres" && scheme != "postgresql" {
		return nil, errURL
	}
	u.Scheme = "postgres"
	config, err := pgconn.ParseConfig(u.String())
	if failed, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bare := *failed
		bare.ConnString = "the URL"
		return nil, &bare
	}
	if err != nil {
		return nil, errURL
	}
	host, err := hosts.Canonical(config.Host)
	for _, other := range config.Fallbacks {
		if other.Host != config.Host || other.Port != config.Port {
			err = errURL
		}
	}
	if err != nil {
		return nil, errURL
	}
	return &Account{Target: hosts.Target{Host: host, Port: config.Port}, config: config}, nil
}

// Password returns the part of a URL that must never be shown: all of it, if it
// cannot be understood.
func Password(text string) string {
	account, err := ParseURL(text)
	if err != nil {
		return text
	}
	return account.config.Password
}

// Verified reports whether the URL has the server prove who it is.
func (a *Account) Verified() bool {
	secure := a.config.TLSConfig
	return secure != nil && len(a.config.Fallbacks) == 0 &&
		(!secure.InsecureSkipVerify || secure.VerifyPeerCertificate != nil || a.config.ChannelBinding == "require")
}
