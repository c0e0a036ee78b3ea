package serve

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/command/version"
	"github.com/sideband-perf/sideband/internal/count/server"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/view/exposition"
	"github.com/sideband-perf/sideband/record"
)

const (
	profilePath    = server.ProfilePath
	profileEvent   = "cpu-clock"
	defaultSeconds = 30 // as in Go's own handler
	mostSeconds    = 3600
	mostFrequency  = 1000
	namingTimeout  = 2 * time.Minute
)

type profileFlags struct {
	on, descendants            bool
	cgroup, callGraph          string
	pid, frequency, maxSeconds int
}

func (f *profileFlags) register(set *pflag.FlagSet) {
	set.BoolVar(&f.on, "profile", false, "serve CPU profiles at "+profilePath+", by default of the whole machine")
	set.IntVar(&f.pid, "profile-pid", 0, "profile only the process with this `pid`")
	set.BoolVar(&f.descendants, "profile-descendants", false, "with --profile-pid: profile its descendants too")
	set.StringVar(&f.cgroup, "profile-cgroup", "", "profile only this `cgroup` and those below it")
	set.IntVar(&f.frequency, "profile-frequency", 99, "take `n` samples a second on each CPU")
	set.StringVar(&f.callGraph, "profile-call-graph", recorder.Unwound,
		"get stacks by this `method`: fp[,depth], dwarf[,size] or unwind[,size]")
	set.IntVar(&f.maxSeconds, "profile-max-seconds", 60, "refuse profiles longer than `n` seconds")
}

// profiler takes one profile at a time, and keeps the account of them all.
type profiler struct {
	profileFlags
	process *os.Process // unlike a pid, it never comes to mean another
	job     capture.Job // of every profile, but for its length and its file
	notice  func(string)
	busy    sync.Mutex

	mu       sync.Mutex
	profiles int
	sum      record.Loss
	metadata record.Figure
}

// profiler returns nil without --profile.
func (f profileFlags) profiler(set *pflag.FlagSet, notice func(string)) (p *profiler, err error) {
	if !f.on {
		set.Visit(func(flag *pflag.Flag) {
			if strings.HasPrefix(flag.Name, "profile-") {
				err = cli.Usagef("--%s needs --profile", flag.Name)
			}
		})
		return nil, err
	}
	f.cgroup = strings.TrimSpace(f.cgroup)
	switch {
	case set.Changed("profile-pid") && set.Changed("profile-cgroup"):
		return nil, cli.Usagef("--profile-pid and --profile-cgroup exclude each other")
	case set.Changed("profile-pid") && f.pid < 1: // neither this nor the next may widen the target to the machine
		return nil, cli.Usagef("--profile-pid %d names no process", f.pid)
	case set.Changed("profile-cgroup") && f.cgroup == "":
		return nil, cli.Usagef("--profile-cgroup names no cgroup")
	case f.descendants && f.pid == 0:
		return nil, cli.Usagef("--profile-descendants needs --profile-pid")
	case f.frequency < 1 || f.frequency > mostFrequency:
		return nil, cli.Usagef("--profile-frequency takes 1 to %d", mostFrequency)
	case f.maxSeconds < 1 || f.maxSeconds > mostSeconds:
		return nil, cli.Usagef("--profile-max-seconds takes 1 to %d", mostSeconds)
	}
	p = &profiler{profileFlags: f, notice: notice}
	if p.job, err = f.newJob(notice); err != nil {
		return nil, err
	}
	if f.pid != 0 {
		if p.process, err = os.FindProcess(f.pid); err != nil {
			return nil, err
		}
	}
	if err := p.checkProcess(); err != nil {
		return nil, err
	}
	if _, err = p.job.Check(); err != nil && f.cgroup != "" { // its service may start later
		notice("profiles will fail for now: " + err.Error())
		return p, nil
	}
	return p, err
}

// newJob names the target but does not find it. Each profile does that anew, since threads
// come and go, and a cgroup may have been made again.
func (f profileFlags) newJob(notice func(string)) (capture.Job, error) {
	job := capture.Job{
		Events:   []capture.EventList{{Text: profileEvent}},
		Sampling: recorder.Sampling{Frequency: uint64(f.frequency), Flags: record.FlagExcludeIdle},
		Version:  version.String(),
		Notice:   notice,
	}
	if f.pid != 0 {
		job.Target.PIDs = []string{strconv.Itoa(f.pid)}
		job.Target.Descendants = f.descendants
	}
	_, err := target.SystemCgroups()
	job.SampleCgroups = err == nil
	if err != nil {
		notice("profiles will have no cgroup labels: " + err.Error())
	}
	if f.cgroup != "" {
		job.Cgroups = []string{f.cgroup}
	}
	if err := recordcmd.SetCallGraph(&job.Sampling, "--profile-call-graph", f.callGraph); err != nil {
		return job, err
	}
	if !job.Sampling.CallGraph {
		return job, cli.Usagef("a profile needs stacks. Use --profile-call-graph fp, dwarf or unwind")
	}
	return job, nil
}

// checkProcess refuses a process that has ended, whose pid may now be another's.
func (p *profiler) checkProcess() error {
	if p.process != nil && errors.Is(p.process.Signal(syscall.Signal(0)), os.ErrProcessDone) {
		return fmt.Errorf("process %d is not running", p.pid)
	}
	return nil
}

func (p *profiler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := p.parseQuery(r.URL.RawQuery)
	if errors.As(err, new(forbiddenError)) {
		server.RefuseProfile(w, http.StatusForbidden, err.Error())
		return
	}
	if err != nil {
		server.RefuseProfile(w, http.StatusBadRequest, err.Error())
		return
	}
	if !p.busy.TryLock() {
		server.RefuseProfile(w, http.StatusConflict, "another profile is being taken: try again when it ends")
		return
	}
	length := time.Duration(request.seconds) * time.Second
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + namingTimeout)) // our server supports it
	profile, err := func() ([]byte, error) {
		defer p.busy.Unlock()
		defer debug.FreeOSMemory()
		return p.take(r.Context(), &request)
	}()
	switch {
	case r.Context().Err() != nil:
		server.RefuseProfile(w, http.StatusServiceUnavailable, "the profile was cancelled")
	case err != nil:
		p.notice("cannot take a profile: " + err.Error())
		server.RefuseProfile(w, http.StatusInternalServerError, "cannot take a profile: "+err.Error())
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="profile.pb.gz"`)
		_, _ = w.Write(profile) // fails only if the client has gone
	}
}

func (p *profiler) add(account loss.Account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	one := account.Sum()
	one.Lost = account.LostSamples()
	p.profiles++
	if p.profiles == 1 {
		p.sum = one
		p.metadata = account.Metadata
		return
	}
	p.sum.Samples += one.Samples
	p.sum.Lost = p.sum.Lost.Add(one.Lost)
	p.sum.Throttled = p.sum.Throttled.Add(one.Throttled)
	p.metadata = p.metadata.Add(account.Metadata)
}

func (p *profiler) collect(page *exposition.Page) {
	p.mu.Lock()
	defer p.mu.Unlock()
	page.Family("sideband_profiles_total", "Profiles taken.").Add(float64(p.profiles))
	page.Family("sideband_profile_samples_total", "Samples in the profiles.").Add(float64(p.sum.Samples))
	add := func(name, help string, figure record.Figure, per float64) {
		if figure.Exact || p.profiles == 0 {
			page.Family(name, help).Add(float64(figure.N) / per)
		}
	}
	add("sideband_profile_lost_samples_total",
		"Samples that were taken for a profile, but never reached it.", p.sum.Lost, 1)
	add("sideband_profile_lost_metadata_total",
		"Lost records of mappings, names and tasks, for want of which frames may lack names.", p.metadata, 1)
	add("sideband_profile_throttled_seconds_total",
		"Time for which the kernel stopped the sampling, summed over CPUs.", p.sum.Throttled, float64(time.Second))
}
