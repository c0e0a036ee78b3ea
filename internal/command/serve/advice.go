package serve

import (
	"strings"

	"github.com/sideband-perf/sideband/internal/text/advice"
)

// forServe fits a warning that was worded for record and report to the flags that serve has.
func forServe(warning string) string {
	warning = advice.Without(warning, "--symfs", "--kallsyms", "--vmlinux", "sideband report")
	return strings.NewReplacer("Record with --call-graph", "Serve with --profile-call-graph",
		"add --descendants", "add descendants=1, which beside --profile-pid needs --profile-descendants",
		"--call-graph", "--profile-call-graph").Replace(warning)
}
