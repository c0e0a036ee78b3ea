// Package stat is the stat command.
package stat

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "stat", Hidden: true}
}
