package recordcmd

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/perf"
)

// registerTuning adds the flags that tune how perf records, and change nothing in what it records.
func registerTuning(set *pflag.FlagSet) {
	set.Uint("aio", 0, "no effect, whatever `n` is: rings are sized to outlast a write")
	set.Lookup("aio").NoOptDefVal = "1"
	set.String("threads", "", "no effect, whatever the `layout`: one thread drains the rings, into one file")
	set.Lookup("threads").NoOptDefVal = "cpu"
	set.Uint("proc-map-timeout", 0, "no effect, whatever the `milliseconds`: mappings are always read in full")
}

func (f *Flags) checkTuning(job *capture.Job) error {
	if !f.given("threads") {
		return nil
	}
	layout, _ := f.set.GetString("threads") // It is a string.
	if !isThreadLayout(word(layout)) {
		return cli.Usagef("--threads=%s: expected cpu, core, package, numa, or CPUS/AFFINITY pairs such as 0-3/0:4-7/4",
			layout)
	}
	job.Notice("--threads: one thread drains all rings, and the recording is a file, not a directory.")
	return nil
}

func isThreadLayout(text string) bool {
	if slices.Contains([]string{"", "cpu", "core", "package", "numa"}, text) {
		return true
	}
	for pair := range strings.SplitSeq(text, ":") {
		cpus, affinity, found := strings.Cut(pair, "/")
		_, cpusErr := perf.ParseCPUs(cpus)
		_, affinityErr := perf.ParseCPUs(affinity)
		if !found || cpusErr != nil || affinityErr != nil {
			return false
		}
	}
	return true
}
