package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// powersQuery lists a few things that the role, or one that it can become, could do
// besides reading. Each comes with the SQL that takes it from PUBLIC, if every role has it.
//
// It cannot see into functions, and passes over what every role may do by default:
// temporary tables, large objects, locks, and its own password and settings.
//
//go:embed powers.sql
var powersQuery string

// checkRole is all that makes a connection read-only. A setting or an open transaction
// would not, since code can undo them.
func (d *Database) checkRole(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, powersQuery).ReadAll()
	if err != nil {
		return fmt.Errorf("the role's privileges could not be checked, as read_only needs: %w", err)
	}
	answer := slices.IndexFunc(results, func(r *pgconn.Result) bool { return r.CommandTag.Select() })
	if answer < 0 {
		return errors.New("the server did not say what the role may do, as read_only needs")
	}
	var powers, revokes []string
	for _, row := range results[answer].Rows {
		if len(row) != 2 {
			return errors.New("the server's list of what the role may do is malformed")
		}
		if powers = append(powers, string(row[0])); len(row[1]) > 0 && !slices.Contains(revokes, string(row[1])) {
			revokes = append(revokes, string(row[1]))
		}
	}
	if len(powers) == 0 {
		return nil
	}
	database := `"` + strings.ReplaceAll(cmp.Or(d.config.Database, d.config.User), `"`, `""`) + `"`
	sql := slices.Concat([]string{
		"CREATE ROLE cofferdam_reader LOGIN PASSWORD 'choose one';",
		"GRANT CONNECT ON DATABASE " + database + " TO cofferdam_reader;",
		"GRANT USAGE ON SCHEMA public TO cofferdam_reader;",
		"GRANT SELECT ON ALL TABLES IN SCHEMA public TO cofferdam_reader;",
	}, revokes)
	return &Refusal{
		Rule: "read_only", Reason: fmt.Sprintf("the role %q %s", d.config.User, strings.Join(powers, ", and ")),
		Cure: "the operator can set read_only = false, or put a role that only reads in the URL: " + strings.Join(sql, " "),
	}
}
