// Package doctorcmd is the doctor command.
package doctorcmd

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/doctor"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// New returns the command.
func New() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [--json]",
		Short: "Show what works on this machine for this user, and how to fix the rest",
		Long: `Doctor tries each of sideband's features as the current user, and says for each that
does not work why, and the smallest fix. It changes no setting and leaves nothing behind.
Its exit status is 0 whatever it finds.`,
		Example: "  sideband doctor\n  sudo sideband doctor --json",
		Args:    cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := doctor.Examine()
			if !asJSON {
				return write(cmd.OutOrStdout(), findings)
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
				Checks []doctor.Finding `json:"checks"`
			}{findings})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func write(w io.Writer, findings []doctor.Finding) error {
	var b strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&b, "%-19s %s\n", f.Name, f.Status)
		if f.Why != "" {
			fmt.Fprintf(&b, "    why: %s\n", safe.Text(f.Why))
		}
		if f.Fix != "" {
			fmt.Fprintf(&b, "    fix: %s\n", safe.Text(f.Fix))
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
