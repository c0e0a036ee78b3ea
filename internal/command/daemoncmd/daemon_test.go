package daemoncmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestLifeOfADaemon(t *testing.T) {
	testenv.NeedHost(t)
	sideband, dir := testenv.Sideband(t), t.TempDir()
	config := filepath.Join(dir, "config")
	base := filepath.Join(dir, strings.Repeat("long", 30)) // too long for a socket's address
	configure := func(sessions string) {
		if err := os.WriteFile(config, []byte("[daemon]\r\nbase = "+base+"\r\n"+sessions), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args ...string) string {
		r := testenv.Try(t, exec.Command(sideband, append([]string{"daemon", "--config", config}, args...)...))
		return r.Stdout + r.Stderr
	}
	await := func(want string, args ...string) {
		t.Helper()
		testenv.Eventually(t, want, func() bool { return strings.Contains(run(args...), want) })
	}
	files := func(session string) int {
		names, _ := filepath.Glob(filepath.Join(base, "session-"+session, "perf.data.2*"))
		return len(names)
	}
	const line = "-e faults:u --no-bpf-event --switch-output sleep 600"
	configure("[session-a]\nrun = " + line + "\n[session-broken]\nrun = -e moon\n")
	t.Cleanup(func() { run("stop") })
	// On a slow machine, start may return before the broken session has failed.
	if got := run("start"); got != "" && !strings.Contains(got, "session 'broken' has ended") {
		t.Fatal(got)
	}
	await("session 'broken' has ended. See " + base + "/session-broken/output")
	await("failed: another perf daemon", "start")
	await("OK   a\nFAIL broken\n", "ping")
	await(":a] perf record " + line)
	await(";a;"+line+";"+base+"/session-a;", "-x;")
	await("sent to session 'a", "signal", "--session", "A")
	testenv.Eventually(t, "a file", func() bool { return files("a") == 1 })

	configure("[session-a]\nwalk = 1\n")
	testenv.Eventually(t, "the mistake to be noticed", func() bool {
		log, _ := os.ReadFile(filepath.Join(base, "output"))
		return strings.Contains(string(log), "keeping the sessions")
	})
	await("OK   a", "ping")

	configure("[session-b]\nrun = " + line + "\n")
	await("OK   b", "ping", "--session", "b")
	await("FAIL a (not found)", "ping", "--session", "a")
	run("stop")
	if files("a") != 2 || files("b") != 1 {
		t.Errorf("the sessions left %d and %d files, want 2 and 1", files("a"), files("b"))
	}
	await("no daemon is running")
}

func TestASharedFolderIsRefused(t *testing.T) {
	testenv.NeedHost(t)
	base := t.TempDir()
	if err := os.Chmod(base, 0o777); err != nil {
		t.Fatal(err)
	}
	r := testenv.Try(t, exec.Command(testenv.Sideband(t), "daemon", "start", "--config", os.DevNull, "--base", base))
	if r.Status != 1 || !strings.Contains(r.Stderr, "a folder of your own") {
		t.Errorf("got %+v", r)
	}
}
