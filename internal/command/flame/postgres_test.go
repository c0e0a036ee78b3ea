//go:build linux

package flame

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// postgres returns one of Debian's programs, to be run as an ordinary user, for the server refuses root.
func postgres(t *testing.T, dir, name string, args ...string) *exec.Cmd {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	unpacked, _ := filepath.Glob(os.Getenv("SIDEBAND_TEST_POSTGRES") + "/usr/lib/postgresql/*/bin/" + name)
	if found = append(found, unpacked...); len(found) == 0 {
		t.Skip("needs PostgreSQL")
	}
	cmd := exec.Command(found[0], args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "PGHOST="+dir, "PGPORT=5432", "PGUSER=test", "PGDATABASE=postgres", "LC_ALL=C")
	return testenv.AsUser(t, cmd)
}

func TestRowLockOfPostgreSQL(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	dir := testenv.AsUser(t, exec.Command("true")).Dir
	run := func(name string, args ...string) testenv.Result {
		return testenv.Try(t, postgres(t, dir, name, args...))
	}
	start := func(stop os.Signal, name string, args ...string) *exec.Cmd {
		cmd := postgres(t, dir, name, args...)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = cmd.Process.Signal(stop), cmd.Wait() })
		return cmd
	}
	if got := run("initdb", "-D", "data", "-U", "test", "--no-sync"); got.Status != 0 {
		t.Fatalf("%+v", got)
	}
	server := start(syscall.SIGQUIT, "postgres", "-D", "data", "-k", dir, "-c", "listen_addresses=")
	testenv.Eventually(t, "the server answers", func() bool {
		return run("psql", "-c", "create table counter as select 0 as n").Status == 0
	})
	const script = "begin;\nupdate counter set n = n + 1;\nend;\n"
	if err := os.WriteFile(filepath.Join(dir, "update.sql"), []byte(script), 0o644); err != nil {
		t.Fatal(err)
	}
	start(os.Kill, "pgbench", "-n", "-c", "8", "-T", "600", "-f", "update.sql")
	var clients []string
	testenv.Eventually(t, "the clients are at work", func() bool {
		const query = "select pid from pg_stat_activity where application_name = 'pgbench' and query <> ''"
		clients = strings.Fields(run("psql", "-At", "-c", query).Stdout)
		return len(clients) == 8
	})

	cmd := command(t, "--wall", "--descendants", "-p", strconv.Itoa(server.Process.Pid), "--save", "perf.data", "--", "sleep", "2")
	if got := testenv.Try(t, cmd); got.Status != 0 {
		t.Fatalf("%+v", got)
	}
	if page, _ := os.ReadFile(filepath.Join(cmd.Dir, "flame.html")); !strings.Contains(string(page), `"LockAcquire`) {
		t.Error("the page has no frame of the lock")
	}
	folded := testenv.Run(t, testenv.Sideband(t), "convert", "--to", "folded", "-e", "offcpu-time",
		"--pid", strings.Join(clients, ","), "-i", filepath.Join(cmd.Dir, "perf.data")).Stdout
	var all, rowLock float64
	for line := range strings.Lines(folded) {
		ns, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		all += ns
		// A row's lock is a lock on the transaction that holds it, or on a place in the queue for that.
		if strings.Contains(line, ";LockAcquire") && strings.Contains(line, ";ProcSleep;") {
			rowLock += ns
		}
	}
	t.Logf("the row lock is %.1f%% of the clients' %.1f s of waiting", 100*rowLock/all, all/1e9)
	if !(rowLock > all/2) {
		t.Errorf("that is not the most:\n%s", folded)
	}
}
