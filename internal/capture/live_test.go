package capture

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

func openLive(t *testing.T, job Job) *Live {
	t.Helper()
	plan, err := job.Check()
	must(t, err)
	live, err := plan.OpenLive()
	must(t, err)
	t.Cleanup(func() { must(t, live.Close()) })
	return live
}

func TestLiveCommandWithEachStackMethod(t *testing.T) {
	for _, method := range []string{recorder.FramePointers, recorder.Dumps, recorder.Unwound} {
		job := faultsOf(t, "sh", "-c", "exit 3")
		job.Sampling.CallGraph = true
		job.Sampling.StackMethod = method
		live := openLive(t, job)
		must(t, live.Start(t.Context()))
		var samples, dumps uint64
		for raw, err := range live.Records() {
			must(t, err)
			if raw.Type != record.TypeSample {
				continue
			}
			var sample record.Sample
			must(t, live.Layout().Sample(raw, &sample))
			samples++
			if live.Events()[sample.Event].Attr.SampleType&record.SampleStackUser != 0 {
				dumps++
			} else if len(sample.Callchain) < 2 {
				t.Errorf("%s: the chain %x has no frame", method, sample.Callchain)
			}
		}
		result, err := live.Wait()
		must(t, err)
		check(t, method+": has samples", true, samples > 0)
		check(t, method+": has dumps", method == recorder.Dumps, dumps > 0)
		check(t, method+": samples in the result", samples, result.Samples)
		check(t, method+": samples so far", samples, live.Loss().Sum().Samples)
		check(t, method+": status", 3, result.Exit.Status)
	}
}

func TestStopLeavesARunningProcessAlone(t *testing.T) {
	job := faultsOf(t)
	busy := exec.Command("sh", "-c", "while :; do /bin/true; sleep 0.01; done")
	must(t, busy.Start())
	defer func() { _ = busy.Wait() }()
	defer func() { must(t, busy.Process.Kill()) }()
	job.Target.PIDs = []string{strconv.Itoa(busy.Process.Pid)}
	live := openLive(t, job)
	must(t, live.Start(t.Context()))
	testenv.Eventually(t, "a sample", func() bool { return live.Loss().Sum().Samples > 0 })
	live.Stop()
	samples := countSamples(t, live.Records())
	result, err := live.Wait()
	must(t, err)
	check(t, "samples", samples, result.Samples)
	var status syscall.WaitStatus
	ended, err := syscall.Wait4(busy.Process.Pid, &status, syscall.WNOHANG, nil)
	must(t, err)
	check(t, "the process that ended", 0, ended)
}

func TestCloseWithoutReadingEndsTheCommand(t *testing.T) {
	live := openLive(t, faultsOf(t, "sleep", "600"))
	must(t, live.Start(t.Context()))
	must(t, live.Close())
	result, err := live.Wait()
	must(t, err)
	check(t, "the command's signal", syscall.SIGTERM, result.Exit.Signal)
}

func TestCloseBeforeStartRunsNothing(t *testing.T) {
	dir := t.TempDir()
	live := openLive(t, faultsOf(t, "touch", filepath.Join(dir, "ran")))
	pid := live.command.PID()
	must(t, live.Close())
	check(t, "the held process is gone", true, errors.Is(syscall.Kill(pid, 0), syscall.ESRCH))
	check(t, "files", nil, names(t, dir))
}

func TestReaderLearnsOfAFailedStart(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk")
	must(t, os.WriteFile(junk, []byte("\x00 is no program"), 0o700))
	live := openLive(t, faultsOf(t, junk))
	startErr := live.Start(t.Context())
	var readErr error
	for _, err := range live.Records() {
		readErr = err
	}
	for _, err := range []error{startErr, readErr} {
		if !errors.As(err, new(*workload.StartError)) {
			t.Errorf("got %v", err)
		}
	}
}
