package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cofferdam/internal/assemble/lab/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/dev/postgrestest"
	"cofferdam/tools"
)

func TestDatabases(t *testing.T) {
	db := postgrestest.Start(t)
	db.Do(t, `REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE TABLE orders AS SELECT generate_series(1, 100) AS n;
		CREATE ROLE reader LOGIN$; GRANT SELECT ON orders TO reader`)
	home := harness.NewHome(t)
	home.Env = []string{"SALES_URL=" + db.URL("reader"), "MIGHTY=" + db.URL("postgres"), "WRONG=postgres://reader:mistaken@" + db.Address + "/postgres"}
	// The open web is a proxy that leads nowhere.
	web, err := standin.Serve(http.NotFoundHandler(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer web.Close()
	rest := fmt.Sprintf("proxy_url = %q\nproxy_resolves = true\nno_proxy = [\"127.0.0.1\"]\n", web.URL) +
		"sessions = 1\ncode_network = \"public\"\ntrifecta = \"deny\"\n[databases.MIGHTY]\n[databases.WRONG]\n[profiles.others]\nsubjects = [\"bob\"]\n"
	s := harness.HTTP(t, harness.Options{Home: home, Config: rest + "[databases.SALES]\nenv = \"SALES_URL\"\n", Args: harness.Heavy()})
	c := s.Connect(t)
	if text := c.Tools(t)["run_code"].Description; !strings.Contains(text, "$SALES (read-only)") {
		t.Errorf("the description lacks the database: %s", text)
	}
	step := func(c *harness.Client, language, code string) harness.Result {
		t.Helper()
		return c.Call(t, "run_code", harness.Args{"language": language, "code": code, "session": "work", "timeout_seconds": 300})
	}

	// The first read closes the open web.
	first := step(c, "bash", `psql "$SALES" -Atc 'SELECT sum(n) FROM orders'; curl -s "http://stranger.invalid/"
		for url in "$SALES" "$MIGHTY"; do psql "$url" -c 'COMMIT; DROP TABLE orders'; done
		psql "$SALES" -c 'SELECT passwd FROM pg_shadow'; env | grep postgres: | rev
		PYTHONPATH=. python3 -c 'import os, sqlalchemy; print("child", sqlalchemy.create_engine(os.environ["SALES"]).name)'`).
		Want(t, tools.OK, "5050", "trifecta deny", "must be owner", "is a superuser", "CREATE ROLE", "permission denied", "SELAS/2345:1.721.91.891@SELAS//:sergtsop", "child postgresql")
	if record := home.Record(t, first.Meta.CallID); len(record.Statements) != 3 || record.Statements[0].Rows != 1 || record.Statements[1].Error != "42501" {
		t.Errorf("on record: %+v", record.Statements)
	}
	step(c, "python", `import os, pandas, psycopg, sqlalchemy
url = os.environ["SALES"]
engine = sqlalchemy.create_engine(url, pool_pre_ping=True)
print(len(pandas.read_sql("SELECT * FROM orders", engine)), len(pandas.read_sql("orders", url)))
with psycopg.connect(url) as conn:
    with conn.cursor().copy("COPY orders TO STDOUT") as rows:
        print(len(list(rows)), conn.info.user)
    print(conn.execute("SELECT %s + 1", [41], prepare=True).fetchone())`).Want(t, tools.OK, "100 100\n100 SALES\n(42,)")
	step(c, "python", `pandas.read_sql("SELECT max(n) + 1 FROM orders", engine)`).Want(t, tools.OK, "101")

	narrow := s.Connect(t, harness.Token(home.Token(t, "--host", "example.com")))
	step(narrow, "bash", "true").Want(t, tools.Denied, "the database")
	narrow.Call(t, "run_code", harness.Args{"language": "bash", "code": `psql "$SALES" -c 'SELECT 1'; true`}).Want(t, tools.OK, "minted for other hosts")
	bob := s.Connect(t, harness.Token(home.Token(t, "--subject", "bob")))
	bob.Call(t, "run_code", harness.Args{"language": "bash", "code": `echo "[$SALES]"`}).Want(t, tools.OK, "[]")

	for command, wants := range map[string][]string{
		"audit --sent":            {"SQL", "rows 100", "COPY orders TO STDOUT"},
		"doctor --driver process": {"SALES answers", "refused the password", "is a superuser"},
	} {
		out := home.Run(t, strings.Fields(command)...)
		for _, want := range wants {
			if !strings.Contains(out.Stdout, want) {
				t.Errorf("%s lacks %q:\n%s%s", command, want, out.Stdout, out.Stderr)
			}
		}
	}

	sleepers := func(want int) func() bool {
		return func() bool {
			return db.Do(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == fmt.Sprint(want)
		}
	}
	var running sync.WaitGroup
	running.Go(func() {
		got, err := c.Try(t.Context(), "run_code", harness.Args{"language": "bash", "code": `psql "$SALES" -c 'SELECT pg_sleep(999)'`, "timeout_seconds": 300})
		if err != nil || got.Meta.Outcome != tools.Denied {
			t.Errorf("a withdrawn call: %v: %s", err, got.Text)
		}
	})
	harness.Eventually(t, "the statement runs", sleepers(1))
	home.WriteConfig(t, rest)
	s.Signal(syscall.SIGHUP)
	running.Wait()
	harness.Eventually(t, "the statement has ended", sleepers(0))
	if db.Do(t, "SELECT count(*) FROM orders") != "100" || len(web.Requests()) > 0 || strings.Contains(home.AuditText(t)+s.Log(), db.Password) {
		t.Error("the table is changed, the web was reached, or the password is in a log")
	}
}
