package workspace

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"testing"
)

// connect opens a database in a process of its own. Its end is a crash, unless it is told to quit.
func (r *rig) connect(dir, database string) (ask func(sql string) string, crash func()) {
	command := exec.CommandContext(r.Context(), "sqlite3", database)
	command.Dir = dir
	in, err := command.StdinPipe()
	r.must(err)
	pipe, err := command.StdoutPipe()
	r.must(err)
	r.must(command.Start())
	crash = func() { _, _ = command.Process.Kill(), command.Wait() }
	r.Cleanup(crash)
	out := bufio.NewScanner(pipe)
	return func(sql string) (answer string) {
		_, _ = io.WriteString(in, sql+"\n.print done\n")
		for out.Scan() && out.Text() != "done" {
			answer = out.Text()
		}
		return answer
	}, crash
}

const (
	tenRows  = "mkdir d; sqlite3 d/a.db 'create table t(x); insert into t select randomblob(900) from generate_series(1, 10)'"
	addRows  = "insert into t select randomblob(900) from generate_series(1, 90);"
	count    = `sqlite3 d/a.db 'pragma integrity_check; select count(*) from t' | xargs`
	writeLog = "pragma journal_mode=wal; "
	// spill has a transaction write to the files before it ends.
	spill = "pragma cache_size=2; begin; update t set x=1; insert into t select randomblob(900) from generate_series(1, 500);"
)

func TestADatabaseComesWithAllThatIsCommitted(t *testing.T) {
	for _, sql := range []string{writeLog + addRows, writeLog + addRows + spill, addRows + spill, "pragma synchronous=off; " + addRows + spill,
		"pragma journal_mode=persist; " + addRows, "pragma locking_mode=exclusive; " + writeLog + addRows,
		writeLog + addRows + addRows + "pragma wal_checkpoint(restart); delete from t where rowid > 100; vacuum;"} {
		for _, files := range []string{"d/a.db", "d"} {
			t.Run(sql+files, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, tenRows)
				ask, _ := r.connect(r.host, "d/a.db")
				ask(sql)
				o := r.do(func() { r.want("the copy", r.sh(r.box, "ls d; "+count), "a.db\nok 100") }, files)
				r.wantChanges(o, "")
				r.wantLeftOut(o, "")
			})
		}
	}
}

func TestADatabaseIsCopiedWholeWhileItIsWritten(t *testing.T) {
	for _, mode := range []string{"wal; pragma wal_autocheckpoint=20", "delete"} {
		r := newRig(t, tenRows)
		ask, crash := r.connect(r.host, "d/a.db")
		ask(".timeout 10000\npragma synchronous=off; pragma journal_mode=" + mode + ";" + addRows)
		done := make(chan string)
		go func() {
			done <- ask(strings.Repeat("begin; "+addRows+" delete from t where rowid in (select rowid from t limit 90); commit;\n", 300))
		}()
		for range 10 {
			r.do(func() { r.want(mode, r.sh(r.box, count), "ok 100") }, "d/a.db")
		}
		crash()
		<-done
	}
}

func TestADatabaseAndItsJournalsAreOneChange(t *testing.T) {
	for _, hostEnds := range []string{"crashes", "closes"} {
		r := newRig(t, tenRows)
		ask, crash := r.connect(r.host, "d/a.db")
		ask(writeLog + addRows)
		o := r.do(func() {
			ask, _ := r.connect(r.box, "d/a.db")
			ask(addRows + spill)
		}, "d")
		r.wantChanges(o, "~d/a.db")
		r.wantLeftOut(o, "")
		if hostEnds == "closes" {
			ask(".quit")
		}
		crash()
		r.apply(o.Changes)
		r.want("the host, which "+hostEnds, r.sh(r.host, "ls d; "+count), "a.db\nok 190")
		r.wantChanges(r.run(":"), "")
	}
}

func TestCommitsThatOnlyTheHostsLogHasAreNotOverwritten(t *testing.T) {
	r := newRig(t, tenRows)
	ask, crash := r.connect(r.host, "d/a.db")
	ask(writeLog + addRows)
	r.run(count, "d/a.db")
	ask(addRows)
	o := r.do(func() {
		r.want("a session's copy", r.sh(r.box, count), "ok 190")
		r.sh(r.box, "sqlite3 d/a.db 'delete from t'")
	})
	ask(addRows)
	crash()
	if err := r.tryApply(o.Changes); err == nil || !strings.Contains(err.Error(), "changed on the host") {
		t.Errorf("the apply gave %v", err)
	}
	r.want("the host", r.sh(r.host, count), "ok 280")
}
