//go:build slow

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/dev/postgrestest"
	"cofferdam/tools"
)

// BenchmarkAMillionRows is `make bench-postgres`: an analyst's session, and then a COPY
// of 100 MB by psql, in turn from a box and from the host.
func BenchmarkAMillionRows(b *testing.B) {
	packages := os.Getenv("COFFERDAM_TEST_PG")
	if packages == "" {
		b.Fatal("run `make bench-postgres`, which installs Node's pg")
	}
	db := postgrestest.Start(b)
	db.Do(b, `REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		CREATE UNLOGGED TABLE orders AS SELECT n AS id, date '2025-01-01' + n % 365 AS day, 'region ' || n % 8 AS region,
			(n % 1000)::numeric / 4 AS amount, repeat('x', 54) AS note FROM generate_series(1, 1000000) n;
		CREATE ROLE reader LOGIN$; GRANT SELECT ON orders TO reader`)
	url := db.URL("reader") + "?sslmode=disable"
	s := harness.HTTP(b, harness.Options{
		Env: []string{"SALES=" + url}, Args: []string{"--driver", "gvisor", "--root", packages},
		Config: "sessions = 1\nmemory = \"1GiB\"\n[databases.SALES]\n",
	})
	c := s.Connect(b)
	step := func(language, code string, wants ...string) harness.Result {
		b.Helper()
		return c.Call(b, "run_code", harness.Args{"language": language, "code": code, "session": "analysis", "timeout_seconds": 300}).Want(b, tools.OK, wants...)
	}
	memory := func(field string) float64 {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID))
		kB, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
		return kB / 1000
	}

	step("bash", `psql "$SALES" -c '\dt' -c '\d orders'`, "orders", "numeric")
	before := memory("VmRSS")
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.PID), []byte("5"), 0); err != nil { // resets the peak
		b.Fatal(err)
	}
	const export = `TIMEFORMAT='took %R'; time psql "$SALES" -c 'COPY orders TO STDOUT' -o /dev/null`
	var direct, brokered []float64
	took := func(text string) float64 {
		seconds, _ := strconv.ParseFloat(regexp.MustCompile(`took ([\d.]+)`).FindStringSubmatch(text)[1], 64)
		return seconds
	}
	var last harness.Result
	for range 5 {
		cmd := exec.Command("bash", "-c", export)
		cmd.Env = []string{"SALES=" + url, "PATH=" + db.Programs}
		out, err := cmd.CombinedOutput()
		if err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		last = step("bash", export)
		direct, brokered = append(direct, took(string(out))), append(brokered, took(last.Text))
	}
	grown := memory("VmHWM") - before
	copied := s.Home.Record(b, last.Meta.CallID).Statements[0]
	if copied.Rows != 1e6 || copied.BytesReceived < 100e6 {
		b.Fatalf("on record: %+v", copied)
	}
	b.Logf("direct %v, brokered %v, %d bytes", direct, brokered, copied.BytesReceived)

	began := time.Now()
	step("python", `import os, pandas as pd, sqlalchemy
engine = sqlalchemy.create_engine(os.environ["SALES"], pool_pre_ping=True)
orders = pd.read_sql("SELECT day, region, amount::float FROM orders", engine)
print(len(orders), orders.amount.sum())`, "1000000 124875000.0")
	plot := step("python", `daily = pd.read_sql("SELECT day, sum(amount) AS total FROM orders GROUP BY day ORDER BY day", engine)
daily.plot(x="day").figure.savefig("daily.png")
print(daily.total.sum())`, "124875000.0")
	exported := step("bash", `mkdir -p out; psql "$SALES" -c "\copy (SELECT * FROM orders WHERE region = 'region 1') TO 'out/region.csv' CSV HEADER"`, "COPY 125000")
	if len(plot.Images) == 0 || !slices.ContainsFunc(exported.Links, func(l tools.Link) bool { return strings.HasSuffix(l.Name, "region.csv") }) {
		b.Fatalf("no picture, or no export:\n%s\n%s", plot.Text, exported.Text)
	}
	session := time.Since(began)
	c.Call(b, "run_code", harness.Args{"language": "javascript", "files": []string{packages + "/pg.tar"}, "timeout_seconds": 300, "code": `
require("child_process").execSync("tar xf pg.tar");
const pool = new (require("/work/node_modules/pg").Pool)({ connectionString: process.env.SALES });
const counts = await Promise.all([1, 2, 3].map((n) => pool.query("SELECT count(*) FROM orders WHERE id <= $1", [n])));
console.log(counts.map((result) => result.rows[0].count).join());
await pool.end();`}).Want(b, tools.OK, "1,2,3")

	slices.Sort(direct)
	slices.Sort(brokered)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(brokered[2]/direct[2], "times-direct")
	b.ReportMetric(grown, "MB-grown")
	b.ReportMetric(session.Seconds(), "session-s")
}
