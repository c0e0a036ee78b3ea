package recordcmd

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/record"
)

// Open opens a recorder for a command that reads the samples as they come, given
// record's own flags. They must name a target.
func Open(parent *cobra.Command, flags []string) (r *recorder.Recorder, err error) {
	cmd := newCommand(func(p *plan) (err error) {
		if !p.noBPF {
			p.options.MaxMissedBPF = 1 // a run without end shows only their number
			favourLookups()
			debug.SetGCPercent(100) // unlike record's, the reader's heap is large
		}
		for i := range p.specs {
			if spec := &p.specs[i]; spec.CallGraph == recorder.Unwound {
				spec.CallGraph = recorder.Dumps // the reader unwinds them at once
				spec.Attr.Flags |= record.FlagExcludeCallchainUser
			}
		}
		r, err = recorder.Open(p.target.Target, p.specs, p.options)
		return err
	})
	cmd.SetErr(parent.ErrOrStderr())
	cmd.SetContext(parent.Context())
	if err := cmd.ParseFlags(flags); err != nil {
		return nil, err
	}
	err = cmd.RunE(cmd, nil)
	return r, err
}
