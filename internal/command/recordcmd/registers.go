package recordcmd

import (
	"runtime"
	"strings"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/view/lines"
)

// allRegisters is the value of a flag that names none.
const allRegisters = "all"

func (f *Flags) chooseRegisters(job *capture.Job) (err error) {
	s := &job.Sampling
	if f.given("user-regs") {
		if s.UserRegisters, err = parseRegisters("--user-regs", f.userRegisters, runtime.GOARCH); err != nil {
			return err
		}
	}
	if f.given("intr-regs") {
		s.InterruptRegisters, err = parseRegisters("--intr-regs", f.intrRegisters, runtime.GOARCH)
	}
	return err
}

// parseRegisters turns a list of names into an attr's mask.
func parseRegisters(flag, text, goarch string) (mask uint64, err error) {
	all := unwind.SampledRegisters(object.MachineOf(goarch))
	masks := map[string]uint64{allRegisters: all}
	available := "available registers:" // Scripts look for these words.
	for bit := range 64 {
		if all>>bit&1 != 0 {
			name := lines.RegisterName(strings.Replace(goarch, "amd64", "x86_64", 1), bit)
			masks[word(name)] = 1 << bit
			available += " " + name
		}
	}
	for name := range strings.SplitSeq(text, ",") {
		switch {
		case word(name) == "?":
			return 0, cli.Usagef("%s", available)
		case masks[word(name)] == 0:
			return 0, cli.Usagef("%s: unknown register %q; %s", flag, name, available)
		}
		mask |= masks[word(name)]
	}
	return mask, nil
}
