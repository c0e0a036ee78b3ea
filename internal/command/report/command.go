// Package report is the report command.
package report

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "report", Hidden: true}
}
