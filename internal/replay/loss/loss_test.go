package loss_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func uprobes(t *testing.T) (hit, add string) {
	return "uprobe:" + probed(t) + ":main.hit", "uprobe:" + probed(t) + ":main.(*counter).add"
}

// No record follows the loss, so no ring ever announces it.
func TestSamplesAndLostAddUp(t *testing.T) {
	testenv.NeedRoot(t)
	hit, add := uprobes(t)
	hits, cases := 50_000, map[string]string{
		"one": "-e " + hit, "two": "-e " + hit + "," + add, "group": "-e {" + hit + "," + add + "}", "pipe": "-o - -e " + hit + "," + add,
	}
	if testenv.InGuest() {
		hits, cases = 500, map[string]string{"group": cases["group"]}
	}
	for name, flags := range cases {
		t.Run(name, func(t *testing.T) {
			r := recording(t, sideband(t), "-m 1 -c 1 "+flags, "-hits", strconv.Itoa(hits))
			r.workUnseen(t)
			closing := r.wait()
			a, lost := accountOf(t, r.path), 0
			if len(a.Events) != strings.Count(flags, "uprobe:") || !is(a.MetadataLost, 0) {
				t.Fatal(a.text)
			}
			for _, e := range a.Events {
				lost += hits - e.Samples
				if e.Samples > hits/2 || !is(e.Lost, hits-e.Samples) || !is(e.Dropped, 0) || !is(e.ProbeMissed, 0) || !is(e.RecursionMissed, 0) || !is(e.Throttled, 0) || e.AtLeast != nil {
					t.Errorf("want %d in all: %s", hits, a.text)
				}
			}
			contains(t, closing, fmt.Sprintf("; lost %d (", lost), "such as -m ")
			if testenv.InGuest() {
				return
			}
			total := fmt.Sprintf("# Total Lost Samples: %d\n", lost)
			report := testenv.Run(t, sideband(t), "report", "-i", r.path)
			contains(t, report.Stdout, total, "main.hit")
			contains(t, report.Stderr, fmt.Sprintf("lost %d (", lost))
			t.Run("perf", func(t *testing.T) {
				testenv.Mounts(t)
				peer := isolated(t, "sh", "-c", `"$0" report --stdio -i "$1" || "$0" report --stdio -i - <"$1"`, testenv.Tool(t, "perf"), r.path)
				contains(t, testenv.Try(t, peer).Stdout, total, "main.hit")
			})
		})
	}
}

// The dumps are several times what the backlog holds, and nothing reads the output meanwhile.
func TestUnwindingThatFallsBehind(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	const hits = 20_000
	hit, _ := uprobes(t)
	r := start(t, isolated(t, "sh", "-c", `mkfifo pipe go; (cat go; exec cat) <pipe >perf.data & "$@" 3>&1 >pipe; wait`, "sh",
		sideband(t), "record", "--no-bpf-event", "-o", "-", "-c", "1", "-e", hit, "--call-graph", "unwind,65528",
		"--", "sh", "-c", `exec "$@" >&3`, "sh", probed(t), "-serve", "-hits", strconv.Itoa(hits)))
	r.work(t)
	must(t, os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o600))
	closing := r.wait()
	a := accountOf(t, r.path)
	if len(a.Events) != 1 || a.Events[0].Samples == hits || !is(a.Events[0].Lost, hits-a.Events[0].Samples) {
		t.Fatalf("want %d in all, and some lost: %s", hits, a.text)
	}
	contains(t, closing, fmt.Sprintf("; lost %d (", hits-a.Events[0].Samples))
}

func TestAdviceWouldHavePreventedTheLoss(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	hit, _ := uprobes(t)
	closing := func(size string) string {
		r := recording(t, sideband(t), "-g -e "+hit+" -m "+size, "-hits", "50000")
		r.workUnseen(t)
		return r.wait()
	}
	_, advice, _ := strings.Cut(closing("1"), "such as -m ")
	contains(t, closing(strings.Trim(advice, " ]\n")), "(50000 samples) ]")
}

// With :S the group is read as one, and then the kernel gives a living child's 0 for the loss.
func TestGroupReadWithChildren(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	hit, add := uprobes(t)
	r := recording(t, sideband(t), "-m 1 -e {"+hit+","+add+"}:S", "-hits", "5000")
	r.workUnseen(t)
	r.wait()
	if a := accountOf(t, r.path); a.Events[0].Lost != nil && a.Events[0].Samples+*a.Events[0].Lost != 5000 {
		t.Errorf("want 5000 in all, or unknown: %s", a.text)
	}
}

func TestRecordingsOfPerf(t *testing.T) {
	testenv.NeedRoot(t)
	perf := testenv.Tool(t, "perf")
	testenv.Mounts(t)
	// The flood opens a file for each renaming, and perf's one ring loses both kinds of record.
	const flags = "-m 1 -c 1 -e syscalls:sys_enter_openat"
	const opens = 40_001
	r := recording(t, perf, flags, "-flood")
	r.workUnseen(t)
	r.wait()
	a := accountOf(t, r.path)
	if e := a.Events[0]; e.Lost == nil || e.Samples+*e.Lost < opens || a.MetadataLost != nil || e.RecursionMissed != nil || !is(e.ProbeMissed, 0) {
		t.Errorf("a file: %s", a.text)
	}

	cmd := isolated(t, "sh", "-c", `"$0" record --no-bpf-event -e cpu-clock -o perf.data true && "$0" record --no-bpf-event -e cpu-clock -o - true >pipe`, perf)
	testenv.Try(t, cmd)
	if a := accountOf(t, filepath.Join(cmd.Dir, "perf.data")); !is(a.Events[0].Lost, 0) || !is(a.MetadataLost, 0) {
		t.Errorf("a whole file: %s", a.text)
	}
	if a := accountOf(t, filepath.Join(cmd.Dir, "pipe")); a.Events[0].Lost != nil || a.MetadataLost != nil {
		t.Errorf("perf gives a pipe no totals: %s", a.text)
	}
	contains(t, testenv.Run(t, sideband(t), "report", "-i", filepath.Join(cmd.Dir, "pipe")).Stdout, "# Total Lost Samples: unknown\n")
}

func TestLostMetadataIsMended(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	hit, _ := uprobes(t)
	r := recording(t, sideband(t), "-e "+hit, "-flood", "-hits", "10")
	r.workUnseen(t)
	testenv.Eventually(t, "the new name to be recorded", func() bool {
		data, _ := os.ReadFile(r.path)
		return strings.Contains(string(data), "renamed\x00")
	})
	r.work(t)
	contains(t, r.wait(), "names may be wrong")
	if a := accountOf(t, r.path); a.MetadataLost == nil || *a.MetadataLost == 0 || a.Events[0].Samples != 20 || !is(a.Events[0].Lost, 0) {
		t.Error(a.text)
	}
	report := testenv.Run(t, sideband(t), "report", "-i", r.path, "--comms", "renamed", "--sort", "sym")
	contains(t, report.Stdout, "main.hit", "# Total Lost Samples: 0\n")
	contains(t, report.Stderr, "names may be wrong")
}

func TestThrottledTime(t *testing.T) {
	testenv.NeedGuest(t)
	if testenv.Guest() != "6.12" {
		t.Skip("one guest is enough")
	}
	// The kernel takes a rate only while the percentage is neither 0 nor 100.
	for _, setting := range [][2]string{{"perf_cpu_time_max_percent", "99"}, {"perf_event_max_sample_rate", "250"}} {
		path := "/proc/sys/kernel/" + setting[0]
		before, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, []byte(setting[1]), 0))
		t.Cleanup(func() { must(t, os.WriteFile(path, before, 0)) })
	}
	r := recording(t, sideband(t), "-e cpu-clock -c 200000", "-hits", "1000000")
	r.work(t)
	contains(t, r.wait(), "the kernel throttled sampling for ")
	if a := accountOf(t, r.path); a.Events[0].Throttled == nil || *a.Events[0].Throttled == 0 {
		t.Error(a.text)
	}
}
