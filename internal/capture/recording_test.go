package capture

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// faultsOf returns a job that samples each page fault of a command, of which every command has some.
func faultsOf(t *testing.T, argv ...string) Job {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	return Job{
		Events:    []EventList{{Text: "page-faults:u"}},
		Sampling:  recorder.Sampling{Period: 1},
		Command:   workload.Command{Args: argv},
		NoBPF:     true,
		NoSymbols: true,
		Output:    Output{Path: filepath.Join(t.TempDir(), "perf.data")},
	}
}

func countSamples(t *testing.T, records iter.Seq2[record.Raw, error]) (n uint64) {
	t.Helper()
	for raw, err := range records {
		must(t, err)
		if raw.Type == record.TypeSample {
			n++
		}
	}
	return n
}

func samplesIn(t *testing.T, paths ...string) (n uint64) {
	t.Helper()
	for _, path := range paths {
		file, err := perfdata.Open(path)
		must(t, err)
		n += countSamples(t, file.Records())
		must(t, file.Close())
	}
	return n
}

func TestResultDescribesTheFile(t *testing.T) {
	job := faultsOf(t, "sh", "-c", `read line; echo "$line $WHO"; echo trouble >&2; exit 7`)
	dir := t.TempDir()
	open := func(name, content string) *os.File {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR, 0)
		must(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	job.Command.Stdin = open("in", "hello\n")
	job.Command.Stdout = open("out", "")
	job.Command.Stderr = open("err", "")
	job.Command.Env = []string{"WHO=world"}
	var announced uint64
	job.Progress.Written = func(s outcome.Summary) { announced = s.Samples }
	result, err := job.Run(t.Context())
	must(t, err)

	check(t, "status", 7, result.Exit.Status)
	check(t, "terminated", false, result.Terminated)
	check(t, "has samples", true, result.Samples > 0)
	check(t, "samples", samplesIn(t, job.Output.Path), result.Samples)
	check(t, "samples announced", result.Samples, announced)
	info, err := os.Stat(job.Output.Path)
	must(t, err)
	check(t, "size", info.Size(), result.Files.Stored)
	for name, want := range map[string]string{"out": "hello world\n", "err": "trouble\n"} {
		got, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		check(t, name, want, string(got))
	}
}

func TestOpenFileStaysTheCallers(t *testing.T) {
	job := faultsOf(t, "true")
	file, err := os.Create(job.Output.Path)
	must(t, err)
	job.Output = Output{File: file}
	result, err := job.Run(t.Context())
	must(t, err)
	must(t, file.Close())
	check(t, "has samples", true, result.Samples > 0)
	check(t, "samples", result.Samples, samplesIn(t, file.Name()))
}

func TestFailedStartLeavesNothing(t *testing.T) {
	job := faultsOf(t, "no-such-command")
	result, err := job.Run(t.Context())
	if !errors.As(err, new(*workload.StartError)) || result.Started {
		t.Errorf("got %+v, %v", result, err)
	}
	check(t, "files", nil, names(t, filepath.Dir(job.Output.Path)))
}

func TestEarlyEndsLeaveNoCommand(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		ctx      context.Context
		duration time.Duration
		maxSize  int64
	}{
		"cancelled":    {ctx: cancelled},
		"out of time":  {ctx: t.Context(), duration: time.Millisecond},
		"out of space": {ctx: t.Context(), maxSize: 1},
	} {
		job := faultsOf(t, "sleep", "600")
		job.Duration = c.duration
		job.Output.Series.MaxSize = c.maxSize
		result, err := job.Run(c.ctx)
		must(t, err)
		if !result.Terminated || result.Exit == nil || result.Exit.Signal != syscall.SIGTERM {
			t.Errorf("%s: got %+v", name, result)
		}
		check(t, name+": size reached", c.maxSize > 0, result.Files.SizeReached)
		check(t, name+": samples", result.Samples, samplesIn(t, job.Output.Path))
	}
}

func TestSwitchThenInterrupt(t *testing.T) {
	job := faultsOf(t, "sleep", "600")
	job.Output.Series.OnRequest = true
	var recording *Recording
	job.Progress.FileFinished = func(string) { recording.Interrupt(syscall.SIGUSR1) }
	plan, err := job.Check()
	must(t, err)
	recording, err = plan.Create()
	must(t, err)
	recording.Switch()
	result, err := recording.Run(t.Context())
	must(t, err)
	check(t, "the command's signal", syscall.SIGUSR1, result.Exit.Signal)
	check(t, "terminated", false, result.Terminated)
	check(t, "earlier files", 1, len(result.Files.Stamped))
	check(t, "samples", result.Samples, samplesIn(t, append(result.Files.Stamped, job.Output.Path)...))
}
