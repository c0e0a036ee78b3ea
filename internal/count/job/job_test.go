package job

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// timing returns a job that only times a shell script, and so needs no permission to count.
func timing(script string) Job {
	return Job{Command: workload.Command{Args: []string{"sh", "-c", script}}, Events: Events{NoDefault: true}}
}

func open(t *testing.T, j Job, interrupts <-chan os.Signal) *Session {
	t.Helper()
	plan, err := j.Plan()
	must(t, err)
	session, err := plan.Open(interrupts)
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

// repeat returns how many runs each report had.
func repeat(s *Session, n int) (runs []int, err error) {
	err = s.Repeat(n, func(total result.Total) error {
		runs = append(runs, len(total.Elapsed))
		return nil
	})
	return runs, err
}

func TestTwoCommandsInTurns(t *testing.T) {
	faulter := testenv.Program(t, "internal/test/prog/faulter")
	sessions := map[int]*Session{}
	for _, faults := range []int{2000, 12000} {
		sessions[faults] = open(t, Job{
			Command: workload.Command{Args: []string{faulter, "fault", strconv.Itoa(faults)}},
			Events:  Events{Lists: []EventList{{Text: "page-faults:u"}}},
		}, nil)
	}
	for _, faults := range []int{2000, 12000, 12000, 2000} {
		run, err := sessions[faults].Run()
		must(t, err)
		const startUp = 1500 // at most, for Go's runtime
		if rows := run.Rows(); len(rows) != 1 || int(rows[0].Value) < faults || int(rows[0].Value) > faults+startUp {
			t.Errorf("%d faults: got %+v", faults, rows)
		}
		if run.Status != 0 || run.Elapsed <= 0 || run.Usage == nil || run.Usage.User+run.Usage.System <= 0 {
			t.Errorf("%d faults: status %d after %v, with usage %+v", faults, run.Status, run.Elapsed, run.Usage)
		}
	}
}

func TestPeakMemory(t *testing.T) {
	testenv.NeedHost(t)
	own, _ := ownPeakMemory()
	size := own + 32<<20
	run, err := open(t, timing(fmt.Sprintf("exec dd if=/dev/zero of=/dev/null count=1 bs=%d 2>&-", size)), nil).Run()
	must(t, err)
	if peak, exact := run.PeakMemory(); !exact || peak < size-1<<20 || peak > size+8<<20 {
		t.Errorf("with a buffer of %d bytes: got %d, exact %v", size, peak, exact)
	}

	run, err = open(t, timing(":"), nil).Run()
	must(t, err)
	if peak, exact := run.PeakMemory(); exact || peak == 0 {
		t.Errorf("for a command smaller than this process: got %d, exact %v; want an upper bound", peak, exact)
	}
}

func TestStatus(t *testing.T) {
	for script, want := range map[string]int{"exit 3": 3, "kill -9 $$": 137} {
		run, err := open(t, timing(script), nil).Run()
		must(t, err)
		if run.Status != want {
			t.Errorf("%s: got status %d, want %d", script, run.Status, want)
		}
	}
}

func TestTimeoutIsNoFailure(t *testing.T) {
	j := timing("exec sleep 1000")
	j.Timing.Timeout = 20 * time.Millisecond
	run, err := open(t, j, nil).Run()
	must(t, err)
	if run.Status != 0 || run.Elapsed < j.Timing.Timeout {
		t.Errorf("got status %d after %v", run.Status, run.Elapsed)
	}
}

func TestRunsBeforeAFailureAreReported(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	j := timing("echo run >>" + log)
	j.Pre = "echo pre >>" + log
	j.Post = fmt.Sprintf("echo post >>%s; test $(grep -c run %[1]s) -lt 2", log)
	runs, err := repeat(open(t, j, nil), 5)
	if err == nil || !strings.Contains(err.Error(), "--post") || !cmp.Equal(runs, []int{2}) {
		t.Errorf("got reports of %v runs and %v; want one of 2, and the failure", runs, err)
	}
	got, err := os.ReadFile(log)
	must(t, err)
	if want := strings.Repeat("pre\nrun\npost\n", 2); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSignalBetweenRuns(t *testing.T) {
	for n, want := range map[int][]int{0: {1, 1, 1}, 10: {3}} {
		interrupts := make(chan os.Signal, 1)
		stopped := 0
		j := timing(":")
		j.Observer.Stopped = func(counting.Snapshot) {
			stopped++
			if stopped == 3 {
				interrupts <- unix.SIGTERM
			}
		}
		session := open(t, j, interrupts)
		runs, err := repeat(session, n)
		must(t, err)
		if !cmp.Equal(runs, want) {
			t.Errorf("Repeat(%d) reported %v runs, want %v", n, runs, want)
		}
		if status, interrupt := session.Status(); status != 143 || interrupt != unix.SIGTERM {
			t.Errorf("got status %d and signal %v", status, interrupt)
		}
		if _, err := session.Run(); !errors.Is(err, ErrEnded) {
			t.Errorf("one more run: got %v", err)
		}
	}
}

func TestIntervalsAddUpToTheRun(t *testing.T) {
	var sum float64
	intervals := 0
	j := Job{
		Target: target.Flags{PIDs: []string{strconv.Itoa(os.Getpid())}},
		Events: Events{Lists: []EventList{{Text: "task-clock:u"}}},
		Timing: Timing{Interval: 10 * time.Millisecond, Intervals: 3},
	}
	j.Observer.Interval = func(_ time.Duration, rows []result.Row) error {
		intervals++
		sum += rows[0].Value
		return nil
	}
	run, err := open(t, j, nil).Run()
	must(t, err)
	total := run.Rows()[0].Value
	if intervals != 3 || total == 0 || sum < total*0.999 || sum > total*1.001 {
		t.Errorf("%d intervals add up to %v, of %v", intervals, sum, total)
	}
	if run.Usage != nil {
		t.Errorf("without a command, the usage is %+v", run.Usage)
	}
}

func TestOrders(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "control")
	must(t, unix.Mkfifo(fifo, 0o600))
	j := timing(`printf 'Enable\ndance\ndisable\nstop\n' >` + fifo + "; exec sleep 1000")
	j.Control = "fifo:" + fifo
	j.Timing.Disabled = true
	var told []string
	j.Observer.Status = func(text string) { told = append(told, text) }
	runs, err := repeat(open(t, j, nil), 5)
	must(t, err)
	want := []string{
		"Events disabled",
		"Events enabled",
		`--control: ignoring "dance": the orders are enable, disable, ping and stop.`,
		"Events disabled",
	}
	if diff := cmp.Diff(want, told); diff != "" || !cmp.Equal(runs, []int{1}) {
		t.Errorf("reports of %v runs, want one of 1\n%s", runs, diff)
	}
}

func TestWrongJobs(t *testing.T) {
	for want, change := range map[string]func(*Job){
		"no-such-event":             func(j *Job) { j.Events.Lists = []EventList{{Text: "no-such-event"}} },
		"--filter must follow":      func(j *Job) { j.Events.Lists = []EventList{{Text: "cs", Filters: []string{"a"}}} },
		"--per-core needs -a or -C": func(j *Job) { j.Split = result.PerCore },
		"--per-thread needs":        func(j *Job) { j.Split = result.PerThread },
	} {
		j := timing(":")
		change(&j)
		_, err := j.Plan()
		if _, ok := errors.AsType[usageError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a usage error with %q", err, want)
		}
	}
}
