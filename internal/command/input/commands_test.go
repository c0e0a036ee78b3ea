package input_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/buildidlist"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/evlist"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// run runs one of the two commands that do little but open a recording.
func run(stdin io.Reader, args ...string) testenv.Result {
	var stdout, stderr strings.Builder
	root := &cobra.Command{Use: "sideband"}
	root.AddCommand(evlist.New(), buildidlist.New())
	root.SetIn(stdin)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	status := cli.Run(root, args)
	return testenv.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, got testenv.Result, status int, stdout, inStderr string) {
	t.Helper()
	if got.Status != status || got.Stdout != stdout || !strings.Contains(got.Stderr, inStderr) || inStderr == "" && got.Stderr != "" {
		t.Errorf("got %+v\nwant status %d, output %q, and a message with %q", got, status, stdout, inStderr)
	}
}

// recording has a binary with its id in the header, and two with theirs in mappings.
func recording(t *testing.T) []byte {
	var pipe bytes.Buffer
	events := []perfdata.Event{{Name: "tick\x1b", Attr: record.Attr{SampleType: record.SampleIP | record.SampleTID, SamplePeriod: 7}}}
	header := perfdata.Header{BuildIDs: []record.BuildID{{ID: []byte{0xaa}, Path: "/listed"}}}
	w, err := perfdata.NewWriter(&pipe, events, header, perfdata.Options{Pipe: true})
	check(t, err)
	for i, m := range []record.Mmap{{Path: "/listed"}, {Path: "/hit", BuildID: []byte{0xbb}}, {Path: "/idle", BuildID: []byte{0xcc}}} {
		m.Mode, m.PID, m.TID, m.Addr, m.Len, m.Prot = record.ModeUser, 1, 1, uint64(i+1)<<12, 1<<12, 5
		check(t, w.WriteRecord(&m), w.WriteRecord(&m))
	}
	for _, ip := range []uint64{0x1000, 0x2000, 0x9000} {
		check(t, w.WriteRecord(&record.Sample{Stamp: record.Stamp{PID: 1, TID: 1}, Mode: record.ModeUser, IP: ip}))
	}
	check(t, w.Close())
	return pipe.Bytes()
}

func pipeOf(t *testing.T, data []byte) *os.File {
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	_, err = w.Write(data)
	check(t, err, w.Close())
	return r
}

func TestWhichRecordingIsRead(t *testing.T) {
	t.Chdir(t.TempDir())
	data, none, name := recording(t), strings.NewReader(""), `tick\x1b`
	want(t, run(none, "evlist"), 1, "", "sideband record")
	want(t, run(none, "evlist", "-i", "other"), 1, "", "other: there is no such file")
	want(t, run(pipeOf(t, data), "evlist", "-F"), 0, name+": sample_period=7\n", "")
	want(t, run(pipeOf(t, nil), "evlist"), 1, "", "-i perf.data")
	want(t, run(bytes.NewReader(append(data, "[ done ]\n"...)), "evlist", "-i", "-"), 0, name+"\n", `"[ done ]\n"`)
	check(t, os.WriteFile("perf.data", data, 0o600), os.WriteFile("notes", []byte("plain text\n"), 0o600))
	want(t, run(none, "evlist"), 0, name+"\n", "")
	want(t, run(none, "evlist", "-i", "notes"), 1, "", "notes: at offset 0x0: expected a perf.data recording")
	want(t, run(none, "evlist", "-g", "-v"), 129, "", "--group")
}

func TestAnotherUsersFile(t *testing.T) {
	testenv.NeedRoot(t)
	path := filepath.Join(t.TempDir(), "perf.data")
	check(t, os.WriteFile(path, recording(t), 0o600), os.Chown(path, 65534, 65534))
	want(t, run(nil, "evlist", "-i", path), 1, "", "belongs to user 65534")
	want(t, run(nil, "evlist", "-f", "-i", path), 0, `tick\x1b`+"\n", "")
}

func TestBuildIDsOfMappings(t *testing.T) {
	hits := fmt.Sprintf("%-40s /listed\n%-40s /hit\n", "aa", "bb")
	want(t, run(pipeOf(t, recording(t)), "buildid-list"), 0, hits+fmt.Sprintf("%-40s /idle\n", "cc"), "")
	want(t, run(pipeOf(t, recording(t)), "buildid-list", "-H"), 0, hits, "")
}

func TestCommandsMatchPerf(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	compare := func(args ...string) {
		t.Helper()
		cmd := exec.Command(perf, args...)
		cmd.Env = append(os.Environ(), "HOME="+t.TempDir())
		want(t, run(nil, args...), 0, testenv.Try(t, cmd).Stdout, "")
	}
	compare("buildid-list", "-i", perf)
	if _, err := object.KernelBuildID(); err == nil {
		compare("buildid-list", "-k")
	}
	for _, name := range []string{"group_desc-4.14", "hybrid_topology", "callgraph-3.8", "weight_struct"} {
		path := filepath.Join(testenv.Corpus(t), "perf_data_converter", "perf.data."+name)
		for _, command := range []string{"evlist", "evlist -v", "evlist -F", "evlist -g", "buildid-list", "buildid-list -H"} {
			compare(append(strings.Fields(command), "-f", "-i", path)...)
		}
	}
}
