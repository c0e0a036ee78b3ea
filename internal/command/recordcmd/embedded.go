package recordcmd

import "github.com/spf13/cobra"

// Record records for a command that goes on to read the file, given record's own flags
// and the workload. It prints no summary, and a signal ends only the recording. The
// workload's failure is a cli.Status.
func Record(parent *cobra.Command, flags, argv []string) error {
	cmd := newCommand(func(p *plan) error {
		p.embedded = true
		return p.run()
	})
	cmd.SetErr(parent.ErrOrStderr())
	if err := cmd.ParseFlags(flags); err != nil {
		return err
	}
	return cmd.RunE(cmd, argv)
}
