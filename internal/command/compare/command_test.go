package compare

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The arguments are the pages that each of two functions touches, so the page faults are known exactly.
const toucher = `
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#define TOUCH(name, value) __attribute__((noinline)) void name(long pages) { \
	long size = getpagesize(); \
	volatile char *p = mmap(0, pages * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
	madvise((void *)p, pages * size, MADV_NOHUGEPAGE); \
	while (pages--) p[pages * size] = value; }
TOUCH(same, 1)
TOUCH(grown, 2)
int main(int argc, char **argv) { same(atoi(argv[1])); grown(atoi(argv[2])); return 0; }`

type row struct {
	Name, Verdict string
	Old           struct{ Values []float64 }
	Change        *struct{ Estimate float64 }
}

type report struct {
	Runs     int
	EndedBy  string `json:"ended_by"`
	Measures []row
	Profile  struct{ Functions []row }
}

func try(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	cmd := exec.Command(testenv.Sideband(t), append([]string{"compare"}, args...)...)
	cmd.Dir = t.TempDir()
	return testenv.Try(t, cmd)
}

func decode(t *testing.T, status int, args ...string) (r report) {
	t.Helper()
	got := try(t, append(args, "--json")...)
	if err := json.Unmarshal([]byte(got.Stdout), &r); err != nil || got.Status != status {
		t.Fatalf("%v: %v in %+v", args, err, got)
	}
	return r
}

func TestVerdictsAndLimit(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	program := testenv.Compile(t, "touch.c", toucher, "-O1")
	small, large := program+" 500 500", program+" 500 1000"
	r := decode(t, 1, "-e", "page-faults", "--fail-above", " 10 %", "--time-limit", "5m", small, large)
	faults := r.Measures[3]
	if r.EndedBy != "decided" || faults.Verdict != "worse" || faults.Change.Estimate < 43 || faults.Change.Estimate > 50 {
		t.Errorf("500 more faults on about 1,050: %+v, %+v", r, faults.Change)
	}
	if memory := r.Measures[2]; os.Getpagesize() == 4096 && (memory.Change != nil || memory.Verdict != "cannot tell") {
		t.Errorf("a peak below sideband's own: %+v", memory)
	}
	r = decode(t, 0, "-e", "page-faults", "--fail-above", "60", "-r", "10", small, large)
	if r.Runs != 10 || len(r.Measures[0].Old.Values) != 10 {
		t.Errorf("-r 10: %+v", r)
	}
	r = decode(t, 0, "-r", "8", program+" 1 24000", program+" 1 12000")
	if memory := r.Measures[2]; memory.Verdict != "better" || memory.Change.Estimate < -52 || memory.Change.Estimate > -45 {
		t.Errorf("half the memory: %+v, %+v", memory, memory.Change)
	}
}

func TestProfileNamesTheFunction(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	before := testenv.Compile(t, "before.c", toucher, "-O1")
	after := testenv.Compile(t, "after.c", toucher, "-O1")
	page := filepath.Join(t.TempDir(), "page.html")
	r := decode(t, 0, "-e", "page-faults/period=1/", "-r", "10", "--flame", page, before+" 100 100", after+" 100 110")
	verdicts := map[string]string{}
	for _, f := range r.Profile.Functions {
		verdicts[f.Name] = f.Verdict
		if f.Name == "grown" && f.Change.Estimate != 10 {
			t.Errorf("grown changed by %v faults", f.Change.Estimate)
		}
	}
	if verdicts["grown"] != "worse" || verdicts["same"] != "cannot tell" {
		t.Errorf("got %v", verdicts)
	}
	if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "table that compare printed") {
		t.Errorf("no page with its caveat: %v", err)
	}
}

func TestOrderIsInterleavedAndRandom(t *testing.T) {
	testenv.NeedHost(t)
	log := filepath.Join(t.TempDir(), "log")
	decode(t, 0, "-r", "40", "--warmup", "2", "echo noise; printf o >>"+log, "printf n >>"+log)
	order, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	inRounds := regexp.MustCompile(`^onon(on|no){40}$`).Match(order)
	if !inRounds || !strings.Contains(string(order[4:]), "oo") && !strings.Contains(string(order[4:]), "nn") {
		t.Errorf("got %s", order)
	}
}

func TestCommandsStayText(t *testing.T) {
	testenv.NeedHost(t)
	for flag, want := range map[string]string{
		"--markdown":    "- New: `true | true # <b>\\x1b`\n",
		"--no-markdown": `New: true | true # <b>\x1b` + "\n",
	} {
		got := try(t, flag, "-r", "1", "true", "true | true # <b>\x1b")
		if !strings.Contains(got.Stdout, want) || !strings.Contains(got.Stdout, "needs more runs") {
			t.Errorf("no %q in %+v", want, got)
		}
	}
}

func TestInterruptKeepsTheRunsSoFar(t *testing.T) {
	testenv.NeedHost(t)
	got := try(t, "-r", "100", "true", `echo >>log; [ $(wc -l <log) -lt 5 ] || { kill -TERM $PPID; exec sleep 60; }`)
	if got.Status == 0 || !strings.Contains(got.Stdout, "random order: 3,") || !strings.Contains(got.Stdout, "A signal ended") {
		t.Errorf("got %+v", got)
	}
}

func TestErrors(t *testing.T) {
	testenv.NeedHost(t)
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"true", "echo broken >&2; exit 3"}, 2, "new command failed with status 3: echo broken >&2; exit 3\nbroken"},
		{[]string{"./absent", "true"}, 2, "old command failed with status 127"},
		{[]string{"-r", "2", "--fail-above", "1%", "true", "true"}, 2, "Allow 7 runs"},
		{[]string{"sleep", "1", "sleep", "2"}, 129, "each in quotes"},
		{[]string{"-r", "0", "true", "true"}, 129, "1 or more"},
		{[]string{"--fail-above", "nan", "true", "true"}, 129, "such as 1%"},
		{[]string{"-e", "no-such-event", "true", "true"}, 129, "no-such-event"},
	} {
		if got := try(t, c.args...); got.Status != c.status || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%v: %+v", c.args, got)
		}
	}
}
