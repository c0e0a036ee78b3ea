package flame

import (
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/reading"
)

// Needs returns what [WriteComparison] needs of a recording.
func Needs() load.Needs { return needs(false) }

// WriteComparison writes the page of flame --diff, without code, for the pooled runs of compare.
func WriteComparison(cmd *cobra.Command, path string, before, after *reading.Recording) error {
	page, err := new(options).page(cmd, before, after)
	if err != nil {
		return err
	}
	page.Caveat = "The colours allow for sampling noise, but not for how much runs differ. " +
		"For verdicts that do, see the table that compare printed."
	return output.Write(cmd, path, writer(page, path))
}
