package perfdata_test

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func runPerf(t *testing.T, stdin []byte, args ...string) testenv.Result {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "perf"), args...)
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
	if stdin != nil {
		cmd.Stdin = strings.NewReader(string(stdin))
	}
	result := testenv.Try(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: exit status %d\n%s", cmd, result.Status, result.Stderr)
	}
	return result
}

func TestPerfReadsEveryForm(t *testing.T) {
	testenv.NeedHost(t)
	topology := &perfdata.Topology{Sockets: []string{"0"}, Dies: []string{"0"}, Cores: []string{"0"}, CPUs: []perfdata.CPU{{Core: 3, Die: 2, Socket: 1}}}
	everyForm(t, func(t *testing.T, options perfdata.Options) {
		if options.ByteOrder == binary.BigEndian {
			options.Compression, options.Pipe = 0, false // perf swaps neither compressed records nor a pipe's features
		}
		w, path := create(t, perfdata.Header{Hostname: "host", Arch: "x86_64", CPUsAvailable: 1, CPUsOnline: 1, Topology: topology}, options)
		index := &record.IDIndex{Entries: []record.IDEntry{{ID: 11, TID: 5}, {ID: 13, TID: 5}}}
		check(t, w.WriteRecord(index), w.WriteRecord(&record.Comm{PID: 5, TID: 5, Name: "job"}), w.AddBPFProgram(testProgram(7, 100000)))
		writeSamples(t, w, 2000, 700)
		w.Header().BuildIDs = []record.BuildID{{Mode: record.ModeUser, PID: -1, ID: []byte{0xab, 0xcd}, Path: "/bin/job"}}
		w.Header().BPFCapture = &perfdata.BPFCapture{Method: "lookup"}
		check(t, w.Close())

		var stdin []byte
		if options.Pipe {
			stdin, path = contents(t, path), "-"
		}
		script := runPerf(t, stdin, "script", "-i", path, "-F", "comm,event")
		lines := strings.Join(strings.Fields(script.Stdout), " ")
		if options.ByteOrder == nil { // otherwise perf says that it skips the BPF program
			same(t, "", script.Stderr)
		}
		same(t, []int{1000, 1000}, []int{strings.Count(lines, "job first:"), strings.Count(lines, "job second:")})
		header := runPerf(t, stdin, "report", "--header-only", "-I", "-i", path).Stdout
		if !strings.Contains(header, "# CPU 0: Core ID 3, Die ID 2, Socket ID 1\n") {
			t.Errorf("perf shows the header:\n%s", header)
		}
		if !options.Pipe && options.ByteOrder == nil {
			same(t, "pair{first,second}\n", runPerf(t, nil, "evlist", "-g", "-i", path).Stdout)
			same(t, []string{"abcd", "/bin/job"}, strings.Fields(runPerf(t, nil, "buildid-list", "-i", path).Stdout))
		}
	})
}

func TestReadsPerfsForms(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	for _, flags := range [][]string{{"-z"}, {"--threads"}, {"--threads=package", "-z"}} {
		t.Run(strings.Join(flags, ""), func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "perf.data")
			runPerf(t, nil, slices.Concat([]string{"record", "--no-bpf-event", "-B", "-e", "page-faults", "-c", "1", "-g", "-o", path}, flags,
				[]string{"sh", "-c", "for i in 1 2 3 4 5 6 7 8; do ls / & done; wait"})...)
			r := open(t, path)
			all := samples(t, r)
			same(t, strings.Count(runPerf(t, nil, "script", "-i", path, "-F", "event").Stdout, "page-faults"), len(all))
			same(t, nil, r.Warnings())
			if r.Info().Directory && !slices.IsSortedFunc(all, func(a, b *record.Sample) int { return int(a.Time - b.Time) }) {
				t.Error("the samples are out of order")
			}
		})
	}
}
