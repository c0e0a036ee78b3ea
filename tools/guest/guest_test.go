//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReleases(t *testing.T) {
	packages := strings.Fields(`linux-image-6.12.99+deb12-cloud-amd64 linux-image-6.12.121+deb12-cloud-amd64
		linux-image-6.12.122+deb12-cloud-amd64 linux-image-6.12.122+deb12-cloud-amd64-dbg linux-image-6.12.122+deb12-amd64 linux-image-6.12-cloud-amd64`)
	for prefer, want := range map[string]string{"6.12.121+deb12": "6.12.121 6.12.122 6.12.99", "retired": "6.12.122 6.12.121 6.12.99"} {
		got := strings.Join(guest{arch: "amd64", series: "6.12.", prefer: prefer}.releases(packages), " ")
		if got = strings.ReplaceAll(got, "+deb12-cloud-amd64", ""); got != want {
			t.Errorf("preferring %s: got %s, want %s", prefer, got, want)
		}
	}
}

const hostLog = `=== RUN   TestGuestOnly
    a_test.go:1: needs a guest
--- SKIP: TestGuestOnly (0.00s)
=== RUN   TestCorpus
    a_test.go:2: needs the corpus
--- SKIP: TestCorpus (0.00s)
=== RUN   TestTable
=== RUN   TestTable/never
=== PAUSE TestTable/never
=== CONT  TestTable/never
    a_test.go:3: needs a unicorn
--- PASS: TestTable (0.00s)
    --- SKIP: TestTable/never (0.00s)
PASS
ok  	m/a	0.1s
=== RUN   TestGood
    b_test.go:1: chatter
--- PASS: TestGood (0.00s)
=== RUN   TestBad
    b_test.go:2: got 1, want 2
--- FAIL: TestBad (0.00s)
FAIL
FAIL	m/b	0.1s
`

const guestLog = `guest: Linux 6.1
=== RUN   TestGuestOnly
--- PASS: TestGuestOnly (0.00s)
PASS
ok  	m/a	1s
guest: exit status 0
`

func TestBrief(t *testing.T) {
	var got strings.Builder
	writeBrief(&got, hostLog)
	want := "ok  \tm/a\t0.1s\n--- FAIL: TestBad\n    b_test.go:2: got 1, want 2\nFAIL\nFAIL\tm/b\t0.1s\n"
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestCheckSkips(t *testing.T) {
	check := func(logs ...string) (string, error) {
		var paths []string
		for _, log := range logs {
			paths = append(paths, filepath.Join(t.TempDir(), "log"))
			if err := os.WriteFile(paths[len(paths)-1], []byte(log), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var out strings.Builder
		err := checkSkips(&out, paths)
		return out.String(), err
	}
	got, err := check(hostLog, guestLog)
	want := `not run without the corpus: m/a TestCorpus
SKIPPED EVERYWHERE: m/a TestTable/never: a_test.go:3: needs a unicorn
4 tests ran on at least one of 2 kernels
`
	if diff := cmp.Diff(want, got); diff != "" || err == nil {
		t.Errorf("error %v, output:\n%s", err, diff)
	}
	if got, err := check(strings.Replace(hostLog, "SKIP: TestTable/", "PASS: TestTable/", 1), guestLog); err != nil {
		t.Errorf("the corpus alone failed the check: %v\n%s", err, got)
	}
}

func FuzzResults(f *testing.F) {
	f.Add(hostLog)
	f.Add(guestLog)
	f.Fuzz(func(t *testing.T, log string) {
		var out strings.Builder
		writeBrief(&out, log)
		if _, ran := neverRun([]string{log}); ran > strings.Count(log, "=== RUN") {
			t.Errorf("%d tests ran, which is more than began", ran)
		}
	})
}
