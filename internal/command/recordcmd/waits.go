package recordcmd

import (
	"strconv"
	"time"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/command/cli"
)

func (f *Flags) chooseWaits(job *capture.Job) error {
	if f.OffCPU {
		job.Waits = new(offcpu.Options)
	}
	if !f.given("off-cpu-thresh") {
		return nil
	}
	if !f.OffCPU {
		return cli.Usagef("--off-cpu-thresh is for --off-cpu, or for flame's --wall")
	}
	text := word(f.waitThreshold)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "ms" // perf's unit
	}
	threshold, err := time.ParseDuration(text)
	if err != nil || threshold < 0 {
		return cli.Usagef("--off-cpu-thresh %s: expected milliseconds, or a time such as 100us", f.waitThreshold)
	}
	job.Waits.Threshold = threshold
	return nil
}
